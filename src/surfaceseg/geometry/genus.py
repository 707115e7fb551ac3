"""Telling a mask that is a ball but for flaws the size of a voxel from one of another topology."""

import numpy as np
from scipy import ndimage

from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.topology import euler_number, filled, largest_piece
from surfaceseg.geometry.volume import Volume

_SPECKS = 0.05  # share of the volume that loose pieces, or threads, may hold
_THICK = 1.5  # a slice this many times the pixel size is no voxel-sized flaw


def why_no_ball(mask: Volume) -> str:
    """What keeps the non-zero voxels from being of genus 0, such as "is hollow", or "" if only small flaws do."""
    inside = np.pad(trim(mask).array != 0, 2)
    piece = largest_piece(inside)
    if (share := np.count_nonzero(piece) / np.count_nonzero(inside)) < 1 - _SPECKS:
        return f"is in several pieces, of which the largest holds {share:.0%}"
    if euler_number(piece) == 1 and np.array_equal(filled(piece), piece):
        return ""
    size = np.where(mask.spacing < _THICK * np.median(mask.spacing), 3, 1)
    closed = _closed(piece, size)
    if (filled(piece) & ~closed).any():
        return "is hollow"
    # Closing plugs pinholes, but may bridge a groove; opening cuts threads, but may pierce a film.
    opened = ~_closed(~piece, size)
    for mended in piece, closed, opened, _closed(opened, size), ~_closed(~closed, size):
        main = filled(largest_piece(mended))
        if euler_number(main) == 1 and np.count_nonzero(piece & ~main) <= _SPECKS * np.count_nonzero(piece):
            return ""
    return "is a ring, or has a tunnel through it"


def _closed(inside: np.ndarray, size: np.ndarray) -> np.ndarray:
    return ndimage.minimum_filter(ndimage.maximum_filter(inside, size), size)
