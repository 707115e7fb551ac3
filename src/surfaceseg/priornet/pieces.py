"""Dropping stray pieces from a label map, and filling its cavities."""

import numpy as np
from scipy import ndimage

from surfaceseg.geometry.topology import filled


def without_strays(classes: np.ndarray, least_share: float = 0.2) -> np.ndarray:
    """Keep the connected pieces that hold at least that share of what the largest piece holds of some structure."""
    inside = classes > 0
    pieces, count = ndimage.label(inside, np.ones((3, 3, 3)))
    if count < 2:
        return classes
    base = int(classes.max()) + 1
    pairs, sizes = np.unique(pieces[inside].astype(np.int64) * base + classes[inside], return_counts=True)
    largest = np.zeros(base, int)
    np.maximum.at(largest, pairs % base, sizes)
    kept = np.zeros(count + 1, bool)
    kept[pairs[sizes >= least_share * largest[pairs % base]] // base] = True
    return np.asarray(classes * kept[pieces])


def cavities(classes: np.ndarray) -> np.ndarray:
    """The background that the structures enclose."""
    return np.asarray(filled(np.pad(classes > 0, 1))[1:-1, 1:-1, 1:-1] & (classes == 0))


def without_cavities(classes: np.ndarray) -> np.ndarray:
    """Each enclosed voxel takes the class of the nearest structure."""
    pieces, solid = ndimage.label(cavities(classes), np.ones((3, 3, 3)))[0], classes.copy()
    for place in ndimage.find_objects(pieces):
        near = tuple(slice(max(each.start - 1, 0), each.stop + 1) for each in place)
        nearest = ndimage.distance_transform_edt(classes[near] == 0, return_distances=False, return_indices=True)
        np.copyto(solid[near], classes[near][tuple(nearest)], where=pieces[near] > 0)
    return solid
