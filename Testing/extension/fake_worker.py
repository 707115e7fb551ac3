"""The real worker around models that need no torch.

The surface model finds the edge of a bright blob along rays. Pins, uncertainty and the mark of a cut are the library's
own, and it is least sure at the top. The Prior-Net model cuts what is bright in two at its middle: label 2 behind and 7
in front. Its warnings say where each template's labels lie.

Before each segmentation it runs the Python in $FAKE_WORKER_SCRIPT, if that file exists, so that a test can make it
hang, print or die.
"""

import json
import os
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.ndimage import map_coordinates

import surfaceseg
from surfaceseg.files.model_file import read_model_info
from surfaceseg.geometry.cube_sphere import cube_sphere, refine
from surfaceseg.priornet.result import LabelResult
from surfaceseg.priornet.template import checked_templates
from surfaceseg.provenance import Provenance
from surfaceseg.surface.evidence import Evidence, Fit
from surfaceseg.surface.result import SurfaceResult
from surfaceseg_slicer.worker.operations import OPERATIONS
from surfaceseg_slicer.worker.server import serve_requests

hooks = []  # what torch would call before each layer


SPHERE = cube_sphere(4)
RAYS = SPHERE.points / np.linalg.norm(SPHERE.points, axis=1, keepdims=True)


def mesh_of(points):
    return surfaceseg.QuadMesh(refine(points, 4), cube_sphere(5).quads, "radial")


def run_script():
    script, warnings = Path(os.environ["FAKE_WORKER_SCRIPT"]), []
    if script.exists():
        exec(script.read_text(), {"hooks": hooks, "warnings": warnings})
    return warnings


def result(volume, surface, start):
    warnings = run_script()
    middles = surface.points[cube_sphere(5).coarser(4)]
    columns = middles[:, None] + RAYS[:, None] * np.arange(-4, 5)[:, None]
    evidence = Evidence(4, columns, np.full(columns.shape[:2], 1 / 9), np.full(len(RAYS), 4.0), 0)
    fit = Fit(surface, evidence, 1.5 + RAYS[:, 2], "radial")
    return SurfaceResult(surface, start, volume, None, fit, tuple(warnings), provenance=Provenance("Rays", "a click"))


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


def label(path, volume, templates, region, on_progress):
    info = read_model_info(path)
    on_progress("Aligning the template", 0.5)
    warnings = run_script()
    for template in checked_templates(info, path, templates) if templates else ():
        middle = template.labels.to_world(np.argwhere(template.labels.array == 7)).mean(axis=0)
        warnings.append(json.dumps(middle.tolist()))
    bright, front = volume.array > 500, volume.to_world(np.moveaxis(np.indices(volume.array.shape), 0, -1))[..., 1]
    front -= front[bright].mean() + 0.01
    labels, near = (
        surfaceseg.Volume(array.astype(np.uint16), volume.affine)
        for array in (bright * np.where(front > 0, 7, 2), bright & (front > 0) & (front < 2))
    )
    record = Provenance(info.identity, f"{len(templates)} | templates: 100%")
    return LabelResult(labels, volume, info.by_label, near if templates[1:] else None, 1, tuple(warnings), record)


def load_model(path):
    path = Path(path)
    if path.stem not in ("prostate-zones", "gland"):
        return model
    return SimpleNamespace(**vars(model) | {"info": read_model_info(path), "segment": partial(label, path)})


layer = SimpleNamespace(register_forward_pre_hook=hooks.append)
network = SimpleNamespace(modules=lambda: [layer])
model = SimpleNamespace(segment=segment, network=network, device_name="CPU", device_note="the GPU is too new")
model.refit = lambda volume, mesh: result(volume, mesh, mesh)
surfaceseg.load_model = load_model
serve_requests(OPERATIONS)
