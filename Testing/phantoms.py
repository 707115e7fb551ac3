"""Small made-up data sets."""

import numpy as np

from surfaceseg import Volume
from surfaceseg.training.dataset import add_case
from surfaceseg.training.held_cases import Case


def egg(seed):
    """A bright, lopsided ellipsoid off the centre of a noisy image with thick slices, and its label."""
    rng = np.random.default_rng(seed)
    affine = np.array([[-1.5, 0, 0, 60], [0, 1.5, 0, -70], [0, 0, 3, 100], [0, 0, 0, 1]])
    points = Volume(np.zeros((1, 1, 1)), affine).to_world(np.moveaxis(np.indices((64, 64, 28)), 0, -1))
    offsets = (points - rng.normal((12, -22, 140), 3)) / rng.uniform(17, 25, 3)
    inside = np.linalg.norm(offsets, axis=-1) < 1 + 0.2 * offsets[..., 1] * offsets[..., 2]
    image = 100 + 200 * inside + rng.normal(0, 25, inside.shape)
    return Volume(image.astype(np.int16), affine), Volume(inside.astype(np.uint8), affine)


def egg_case(seed):
    return Case(str(seed), str(seed), "", *egg(seed))


def bean(seed):
    """A bright tube, bent so far that the middle of its box is outside it, and its label."""
    rng = np.random.default_rng(seed)
    affine = np.diag([1.5, 1.5, 1.5, 1])
    x, y, z = (np.indices((64, 64, 40)) * 1.5) - rng.normal((40, 47, 29), 1.5)[:, None, None, None]
    turn, bend = np.arctan2(y, x).clip(-1.5, 1.5), rng.uniform(19, 23)
    inside = (x - bend * np.cos(turn)) ** 2 + (y - bend * np.sin(turn)) ** 2 + z**2 < rng.uniform(7, 8.5) ** 2
    image = 100 + 200 * inside + rng.normal(0, 25, inside.shape)
    return Volume(image.astype(np.int16), affine), Volume(inside.astype(np.uint8), affine)


def egg_dataset(folder, count=4):
    for seed in range(count):
        add_case(folder, f"patient_{seed}", *egg(seed))
    return folder
