"""The real worker around a model that needs no torch: it finds the edge of a bright blob along rays.

Before each segmentation it runs the Python in $FAKE_WORKER_SCRIPT, if that file exists, so that a test can make it
hang, print or die.
"""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.ndimage import map_coordinates

import surfaceseg
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg_slicer.worker.operations import OPERATIONS
from surfaceseg_slicer.worker.server import serve_requests

hooks = []  # what torch would call before each layer


def segment(volume, prompt):
    script = Path(os.environ["FAKE_WORKER_SCRIPT"])
    if script.exists():
        exec(script.read_text(), {"hooks": hooks})
    sphere, step = cube_sphere(4), 0.1
    rays = sphere.points / np.linalg.norm(sphere.points, axis=1, keepdims=True)
    samples = volume.to_index(prompt.center + rays[:, None] * np.arange(step / 2, 30, step)[:, None])
    inside = map_coordinates(volume.array.astype(float), np.moveaxis(samples, -1, 0), order=1) > 500
    radii = np.maximum(inside.cumprod(axis=1).sum(axis=1) * step, 2)
    start = rays * prompt.size / 2 @ prompt.axes.T if isinstance(prompt, surfaceseg.Box) else rays * 5
    return SimpleNamespace(
        mesh=surfaceseg.QuadMesh(prompt.center + rays * radii[:, None], sphere.quads),
        presegmentation=surfaceseg.QuadMesh(prompt.center + start, sphere.quads),
    )


layer = SimpleNamespace(register_forward_pre_hook=hooks.append)
network = SimpleNamespace(modules=lambda: [layer])
model = SimpleNamespace(segment=segment, network=network, device_name="CPU", device_note="the GPU is too new")
surfaceseg.load_model = lambda path: model
serve_requests(OPERATIONS)
