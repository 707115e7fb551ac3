"""Dropping stray pieces from a label map."""

import numpy as np
from scipy import ndimage

_LEAST_SHARE = 0.2


def without_strays(classes: np.ndarray) -> np.ndarray:
    """Keep the connected pieces that hold a good share of some structure."""
    inside = classes > 0
    pieces, count = ndimage.label(inside, np.ones((3, 3, 3)))
    if count < 2:
        return classes
    base = int(classes.max()) + 1
    pairs, sizes = np.unique(pieces[inside].astype(np.int64) * base + classes[inside], return_counts=True)
    largest = np.zeros(base, int)
    np.maximum.at(largest, pairs % base, sizes)
    kept = np.zeros(count + 1, bool)
    kept[pairs[sizes >= _LEAST_SHARE * largest[pairs % base]] // base] = True
    return np.asarray(classes * kept[pieces])
