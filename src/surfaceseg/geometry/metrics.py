"""How well a mask agrees with a reference."""

from math import inf
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from surfaceseg.geometry.labels import paste, surface_voxels, trim
from surfaceseg.geometry.volume import Volume


class Scores(NamedTuple):
    """Distances run from each surface voxel of either mask to the nearest one of the other, and are pooled."""

    dice: float
    asd_mm: float  # their mean
    hd_mm: float  # their maximum
    hd95_mm: float  # their 95th percentile


def score(mask: Volume, reference: Volume) -> Scores:
    """Compare the non-zero voxels of two crops of one grid. An empty mask scores 0, at an infinite distance."""
    reference = trim(reference)
    shared = np.count_nonzero(np.logical_and(paste(mask, reference).array, reference.array))
    if not mask.array.any():
        return Scores(0.0, inf, inf, inf)
    dice = 2 * shared / (np.count_nonzero(mask.array) + np.count_nonzero(reference.array))
    ours, theirs = surface_voxels(mask), surface_voxels(reference)
    distances = np.concatenate([KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]])
    return Scores(float(dice), float(distances.mean()), float(distances.max()), float(np.percentile(distances, 95)))
