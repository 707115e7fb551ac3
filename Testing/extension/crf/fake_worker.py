"""The real worker around a model that needs no torch: it finds the edge of a bright blob along rays.

Before each segmentation it runs the Python in $FAKE_WORKER_SCRIPT, if that file exists, so that a test can make it
hang, print or die. Pins, uncertainty and the mark of a cut are the library's own. It is least sure at the top.
"""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.ndimage import map_coordinates

import surfaceseg
from surfaceseg.geometry.cube_sphere import cube_sphere, refine
from surfaceseg.surface.evidence import Evidence, Fit
from surfaceseg.surface.result import SurfaceResult
from surfaceseg_slicer.worker.operations import OPERATIONS
from surfaceseg_slicer.worker.server import serve_requests

hooks = []  # what torch would call before each layer


SPHERE = cube_sphere(4)
RAYS = SPHERE.points / np.linalg.norm(SPHERE.points, axis=1, keepdims=True)


def mesh_of(points):
    return surfaceseg.QuadMesh(refine(points, 4), cube_sphere(5).quads, "radial")


def result(volume, surface, start):
    script, warnings = Path(os.environ["FAKE_WORKER_SCRIPT"]), []
    if script.exists():
        exec(script.read_text(), {"hooks": hooks, "warnings": warnings})
    middles = surface.points[cube_sphere(5).coarser(4)]
    columns = middles[:, None] + RAYS[:, None] * np.arange(-4, 5)[:, None]
    evidence = Evidence(4, columns, np.full(columns.shape[:2], 1 / 9), np.full(len(RAYS), 4.0), 0)
    fit = Fit(surface, evidence, 1.5 + RAYS[:, 2], "radial")
    return SurfaceResult(surface, start, volume, None, fit, tuple(warnings))


def segment(volume, prompt):
    if isinstance(prompt, surfaceseg.QuadMesh):
        center, start = prompt.points.mean(axis=0), prompt
    else:
        offsets = RAYS * prompt.size / 2 @ prompt.axes.T if isinstance(prompt, surfaceseg.Box) else RAYS * 5
        center, start = prompt.center, mesh_of(prompt.center + offsets)
    step = 0.1
    samples = volume.to_index(center + RAYS[:, None] * np.arange(step / 2, 30, step)[:, None])
    inside = map_coordinates(volume.array.astype(float), np.moveaxis(samples, -1, 0), order=1, mode="nearest") > 500
    radii = np.maximum(inside.cumprod(axis=1).sum(axis=1) * step, 2)
    return result(volume, mesh_of(center + RAYS * radii[:, None]), start)


layer = SimpleNamespace(register_forward_pre_hook=hooks.append)
network = SimpleNamespace(modules=lambda: [layer])
model = SimpleNamespace(segment=segment, network=network, device_name="CPU", device_note="the GPU is too new")
model.refit = lambda volume, mesh: result(volume, mesh, mesh)
surfaceseg.load_model = lambda path: model
serve_requests(OPERATIONS)
