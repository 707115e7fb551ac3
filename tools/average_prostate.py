"""Make the population-average prostate that phantoms are warped from.

python tools/average_prostate.py DATASET
"""

import sys
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from surfaceseg.files.model_file import find_model, read_model_info
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.sampling import Sampler
from surfaceseg.geometry.volume import Volume, transform
from surfaceseg.phantom import AVERAGE
from surfaceseg.training.clock import Watch
from surfaceseg.training.held_cases import Case
from surfaceseg.training.reading import read_cases

SHAPE, SPACING_MM = np.array([112, 112, 48]), np.array([1.1, 1.1, 1.8])


def sample(volume: Volume, points: np.ndarray) -> np.ndarray:
    """(2, ...) values and coverage at (..., 3) RAS points."""
    return torch.cat(Sampler(volume, torch.device("cpu"))(torch.tensor(points[None]).float())).numpy()


def radii(case: Case, directions: np.ndarray) -> np.ndarray:
    """(V,) mm from the gland's centre to its boundary."""
    steps = np.arange(0.25, 70, 0.5)
    return sample(case.mask, case.bounds.center + directions[:, None] * steps[:, None]).prod(0).sum(-1) * 0.5


def main(dataset: Path) -> None:
    cases = read_cases(dataset, read_model_info(find_model("prostate")), Watch(1e6))[1]
    affine = np.diag([*SPACING_MM, 1.0])
    affine[:3, 3] = -SPACING_MM * (SHAPE - 1) / 2
    points = transform(affine, np.indices(SHAPE).reshape(3, -1).T)
    lengths, directions = np.linalg.norm(points, axis=1), cube_sphere(5).points
    near = KDTree(directions).query(points / lengths[:, None], 16)[1]
    boundaries = np.array([radii(case, directions)[near].mean(axis=1) for case in cases])
    mean = np.median(boundaries, axis=0)

    # Each gland is stretched along rays onto the median shape, which keeps the boundary sharp in the average.
    total, weight = np.zeros(len(points)), np.zeros(len(points))
    for case, boundary in zip(cases, boundaries, strict=True):
        along = lengths + (boundary - mean) * np.minimum(lengths / mean, 1)
        values, covered = sample(case.image, case.bounds.center + points * (along / lengths)[:, None])
        covered += 1e-3  # where no scan reaches, the nearest slices stand in
        total += covered * values / values[lengths < mean].mean()
        weight += covered
    parts = {"image": total / weight / (total / weight).max(), "inside": (0.5 + (mean - lengths) / 4).clip(0, 1)}
    stored = {name: (255 * part).round().astype(np.uint8).reshape(SHAPE) for name, part in parts.items()}
    np.savez_compressed(AVERAGE, affine=affine, **stored)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
