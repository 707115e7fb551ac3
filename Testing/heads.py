"""A made-up head for Prior-Net: two structures that mirror each other, and one on the midline."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from surfaceseg import Volume
from surfaceseg.files.model_file import ModelInfo
from surfaceseg.priornet.guide import as_classes
from surfaceseg.priornet.settings import RECIPES
from surfaceseg.structure import Structure
from surfaceseg.training.clock import Watch
from surfaceseg.training.dataset import add_case
from surfaceseg.training.fitting import fit
from surfaceseg.training.held_cases import Case
from surfaceseg.training.jobs import Job
from surfaceseg.training.priornet.planning import plan_job

NAMES = {3: "Left nucleus", 7: "Right nucleus", 300: "Stem"}
TINY = {"widths": ((8,), (8,), (16,)), "patch": (16, 16, 16)}
CPU = torch.device("cpu")
# Centre and radii in mm, brightness and label.
_PARTS = [
    ((0, 0, 0), (40, 48, 36), 100, 0),
    ((0, 30, 12), (16, 8, 8), 30, 0),
    ((0, -30, -14), (20, 9, 9), 160, 0),
    ((-18, 6, 6), (9, 13, 9), 220, 3),
    ((18, 6, 6), (9, 13, 9), 220, 7),
    ((0, -10, -8), (7, 7, 14), 20, 300),
]


def head(seed, degrees=(0, 0, 0), shift=(0, 0, 0), spacing=(3, 3, 3), shape=(32, 36, 28), wobble=1.0):
    """An image and its labels. The patient is turned about the origin, then shifted, in a grid about the origin."""
    rng = np.random.default_rng(seed)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = -np.multiply(spacing, np.array(shape) - 1) / 2
    points = Volume(np.zeros((1, 1, 1)), affine).to_world(np.moveaxis(np.indices(shape), 0, -1))
    points = (points - shift) @ Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    points += np.sin(points @ rng.normal(0, 0.06, (3, 5)) + rng.uniform(0, 7, 5)) @ rng.normal(0, wobble, (5, 3))
    image, labels = np.zeros(shape), np.zeros(shape, np.int16)
    for center, radii, brightness, value in _PARTS:
        inside = np.linalg.norm((points - center) / radii, axis=-1) < 1
        image[inside], labels[inside] = brightness, value
    return Volume((image + rng.normal(20, 5, shape)).astype(np.int16), affine), Volume(labels, affine)


def head_dataset(folder, count):
    for seed in range(count):
        add_case(folder, f"patient_{seed}", *head(seed))
    (folder / "structures.csv").write_text("value,name\n" + "".join(f"{v},{name}\n" for v, name in NAMES.items()))
    return folder


def head_job(count, recipe="default", values=tuple(NAMES), **changes):
    cases = []
    for seed in range(count):
        image, labels = head(seed)
        labels.array[~np.isin(labels.array, values)] = 0
        cases.append(Case(str(seed), str(seed), "", image, as_classes(labels, values)))
    info = ModelInfo(
        "priornet", Structure("Head"), "", values, {}, structures=tuple(Structure(NAMES[v]) for v in values)
    )
    return plan_job(Job(info, {}, recipe, cases, []), replace(RECIPES[recipe].settings, **changes), Watch(1e6), CPU)


def fitted(path, job, steps, device=CPU):
    fit(job, path, device, Watch(1e6), steps=steps)
    return path


def dice(result, labels, value):
    ours, theirs = result.labels.array == value, labels.array == value
    return 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())
