"""Dropping stray pieces and specks from a label map, and filling its cavities."""

import numpy as np
from scipy import ndimage

from surfaceseg.geometry.topology import filled

_TOUCHING = np.ones((3, 3, 3))
_SPECK_CELLS, _SPECK_SHARE = 50, 0.05  # a speck is at most both; the share is of the largest piece


def without_strays(classes: np.ndarray, least_share: float = 0.2) -> np.ndarray:
    """Keep the connected pieces that hold at least that share of what the largest piece holds of some structure."""
    inside = classes > 0
    pieces, count = ndimage.label(inside, _TOUCHING)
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
    return _taken_over(classes, cavities(classes))


def without_specks(classes: np.ndarray) -> np.ndarray:
    """A tiny piece of a structure that lies beyond all its larger ones goes to whatever surrounds it."""
    specks = np.zeros(classes.shape, bool)
    for value, place in enumerate(ndimage.find_objects(classes), 1):
        if place is None:
            continue
        pieces, count = ndimage.label(classes[place] == value, _TOUCHING)
        if count > 1:
            sizes = np.bincount(pieces[pieces > 0])
            tiny = (sizes <= min(_SPECK_CELLS, _SPECK_SHARE * sizes.max()))[pieces] & (pieces > 0)
            tiny[ndimage.find_objects(((pieces > 0) & ~tiny).view(np.uint8))[0]] = False
            specks[place] |= tiny
    return _taken_over(classes, specks)


def _taken_over(classes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each chosen cell takes the class of the nearest one that is not."""
    if not chosen.any():
        return classes
    mended = classes.copy()
    for place in ndimage.find_objects(ndimage.label(chosen, _TOUCHING)[0]):
        near = tuple(slice(max(each.start - 1, 0), each.stop + 1) for each in place)
        nearest = ndimage.distance_transform_edt(chosen[near], return_distances=False, return_indices=True)
        mended[near] = classes[near][tuple(nearest)]
    return mended
