"""From a mask of any topology to a smooth closed surface with the same voxels inside and the same volume.

Marching cubes puts one vertex on each line from the centre of a voxel inside to that of a neighbour outside. Here the
vertices only slide along those lines, so no part is lost or joined to another, however thin it is.
"""

import numpy as np
from scipy import ndimage

from surfaceseg.geometry.isosurface import contour, smooth
from surfaceseg.geometry.labels import grid_offset, trim, window
from surfaceseg.geometry.mesh import TriangleMesh
from surfaceseg.geometry.triangles import corner_rows, cross_rows, spans, unit
from surfaceseg.geometry.volume import Volume

_RIM = 2  # empty voxels around the mask
_MARGIN = 0.05  # how near to a voxel's centre the surface may come, in voxels
_THIN_MARGINS = (0.25, 0.4)  # the same where the mask, or a gap in it, is only two voxels or one voxel across
_ROUNDS = 3
_VOLUME_ROUNDS = 12
_MOST_ANISOTROPY = 8  # bounds the time spent on the terraces of thick slices


def smooth_surface(mask: Volume, image: Volume | None = None) -> TriangleMesh:
    """The boundary of the non-zero voxels. It is flat at the edge of `image`, which the mask is a crop of."""
    mask = trim(mask)
    mask = window(mask, np.full(3, -_RIM), np.array(mask.array.shape) + _RIM)
    inside = mask.array != 0
    middles, triangles = contour(Volume(np.where(inside, np.float32(1), np.float32(-1)), np.eye(4)))
    below, above = np.floor(middles + 0.25).astype(int), np.ceil(middles - 0.25).astype(int)
    outward = np.where(inside[tuple(below.T)][:, None], above - below, below - above)
    start = np.rint(middles - outward / 2).astype(int)

    low, high = np.full(len(start), _MARGIN), np.full(len(start), 1 - _MARGIN)
    for across, margin in zip((2, 1), _THIN_MARGINS, strict=True):
        low[~inside[tuple((start - across * outward).T)]] = margin
        high[inside[tuple((start + (across + 1) * outward).clip(0, np.array(inside.shape) - 1).T)]] = 1 - margin
    if image is not None:
        beyond = start + outward + grid_offset(mask, image)
        cut = ((beyond < 0) | (beyond >= image.array.shape)).any(axis=1)
        low[cut] = high[cut] = 0.5

    along = np.full(len(start), 0.5)  # each vertex's way from the centre inside to the one outside
    anisotropy = min(float(mask.spacing.max() / mask.spacing.min()), _MOST_ANISOTROPY)
    for _ in range(_ROUNDS):
        points = start + along[:, None] * outward
        smoothed = smooth(points, triangles, 1, anisotropy)
        normals = unit(_area_vectors(smoothed, triangles))
        facing, gap = np.einsum("vi,vi->v", normals, outward), np.einsum("vi,vi->v", normals, smoothed - points)
        along = (along + gap * facing / (facing**2 + 0.02)).clip(low, high)

    pieces = ndimage.label(inside)[0]
    wanted, piece = np.bincount(pieces[inside] - 1), pieces[tuple(start.T)] - 1
    for _ in range(_VOLUME_ROUNDS):  # Newton's method, for each piece apart
        points = start + along[:, None] * outward
        lacking = wanted - np.bincount(piece[triangles[:, 0]], spans(*corner_rows(points, triangles)) / 6)
        if (np.abs(lacking) < 1e-3 * wanted).all():
            break
        free = np.where(lacking[piece] > 0, along < high, along > low)
        gain = np.bincount(piece, free * np.einsum("vi,vi->v", _area_vectors(points, triangles), outward))
        along = (along + (lacking / gain.clip(1e-6)).clip(-0.25, 0.25)[piece]).clip(low, high)

    mirrored = np.linalg.det(mask.affine) < 0
    return TriangleMesh(mask.to_world(start + along[:, None] * outward), triangles[:, ::-1] if mirrored else triangles)


def _area_vectors(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """As `vertex_area_vectors`, in the layout that is quickest for a million triangles."""
    a, b, c = corner_rows(points, triangles)
    return np.stack([np.bincount(triangles.T.ravel(), np.tile(row, 3)) for row in cross_rows(b - a, c - a) / 6], axis=1)
