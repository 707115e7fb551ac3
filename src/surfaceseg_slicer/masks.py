"""Segments' voxels as arrays. The worker uses this too, so it needs no Slicer."""

import numpy as np

from surfaceseg.geometry.labels import grid_offset
from surfaceseg.geometry.volume import Volume


def merged(masks: dict[int, Volume]) -> Volume:
    """Masks on one lattice as a map of these label values. Where they overlap, the later shows."""
    first = next(iter(masks.values()))
    lows = {value: grid_offset(mask, first) for value, mask in masks.items()}
    low = np.min(list(lows.values()), axis=0)
    high = np.max([lows[value] + mask.array.shape for value, mask in masks.items()], axis=0)
    array, affine = np.zeros(high - low, np.min_scalar_type(max(masks)), order="F"), first.affine.copy()
    affine[:3, 3] = first.to_world(low)
    for value, mask in masks.items():
        start = lows[value] - low
        array[tuple(map(slice, start, start + mask.array.shape))][mask.array != 0] = value
    return Volume(array, affine)
