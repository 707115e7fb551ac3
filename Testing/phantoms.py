"""Small made-up data sets."""

import numpy as np

from surfaceseg import Volume
from surfaceseg.training.dataset import add_case


def egg(seed):
    """A bright, lopsided ellipsoid off the centre of a noisy image with thick slices, and its label."""
    rng = np.random.default_rng(seed)
    affine = np.array([[-1.5, 0, 0, 60], [0, 1.5, 0, -70], [0, 0, 3, 100], [0, 0, 0, 1]])
    points = Volume(np.zeros((1, 1, 1)), affine).to_world(np.moveaxis(np.indices((64, 64, 28)), 0, -1))
    offsets = (points - rng.normal((12, -22, 140), 3)) / rng.uniform(17, 25, 3)
    inside = np.linalg.norm(offsets, axis=-1) < 1 + 0.2 * offsets[..., 1] * offsets[..., 2]
    image = 100 + 200 * inside + rng.normal(0, 25, inside.shape)
    return Volume(image.astype(np.int16), affine), Volume(inside.astype(np.uint8), affine)


def egg_dataset(folder, count=4):
    for seed in range(count):
        add_case(folder, f"patient_{seed}", *egg(seed))
    return folder
