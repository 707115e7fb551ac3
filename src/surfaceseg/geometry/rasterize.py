"""From a closed mesh to the voxels inside it."""

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import window
from surfaceseg.geometry.mesh import Mesh
from surfaceseg.geometry.volume import Volume

# Vertices are snapped to this many steps per voxel, so that "which side of an edge" is exact integer arithmetic.
_STEPS = 2**16


def rasterize(mesh: Mesh, volume: Volume) -> Volume:
    """The voxels whose centres lie inside the mesh: uint8 0/1 on the volume's grid, cropped to the mesh's bounds.

    A centre exactly on the surface counts on one side of the mesh only, so touching meshes share no voxel.
    A mesh that misses the image gives zeros.
    """
    if not np.isfinite(mesh.points).all():
        raise SurfaceSegError("The mesh has points that are not finite numbers.")
    vertices = np.rint(volume.to_index(mesh.points) * _STEPS).astype(np.int64)
    last = np.array(volume.array.shape) - 1
    low = (vertices.min(axis=0) // _STEPS).clip(0, last)
    high = _ceil(vertices.max(axis=0)).clip(0, last) + 1

    order = np.argsort(high - low)  # rows run along the longest side, so that there are fewest of them
    shape = (high - low)[order]
    i, j, k, turn = _crossings((vertices - low * _STEPS)[:, order], mesh.triangles, shape)
    winding = np.zeros(shape + np.array([0, 0, 1]), np.int8)
    np.add.at(winding, (i, j, k), turn)
    inside = np.cumsum(winding[..., :-1], axis=2, dtype=np.int8) != 0
    return Volume(inside.view(np.uint8).transpose(np.argsort(order)), window(volume, low, high).affine)


def _ceil(steps: np.ndarray) -> np.ndarray:
    return -(-steps // _STEPS)


def _crossings(vertices: np.ndarray, triangles: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where the rows along the last axis pass through triangles; `vertices` is (V, 3) in steps.

    Gives four (N,) arrays: the row (i, j), the first voxel k at or past the crossing, and +1 or -1 for its direction.
    """
    x, y = vertices[:, 0][triangles.T], vertices[:, 1][triangles.T]  # (3, T)
    first_i, end_i = _ceil(x.min(axis=0)).clip(0, shape[0]), _ceil(x.max(axis=0)).clip(0, shape[0])
    first_j, end_j = _ceil(y.min(axis=0)).clip(0, shape[1]), _ceil(y.max(axis=0)).clip(0, shape[1])
    counts = (end_i - first_i) * (end_j - first_j)
    owner = np.repeat(np.arange(len(triangles)), counts)
    i, j = np.divmod(np.arange(len(owner)) - (counts.cumsum() - counts)[owner], (end_j - first_j)[owner])
    i, j = i + first_i[owner], j + first_j[owner]

    x, y = x[:, owner] - i * _STEPS, y[:, owner] - j * _STEPS
    (x0, x1), (y0, y1) = ((c[[1, 2, 0]], c[[2, 0, 1]]) for c in (x, y))  # the edge opposite each corner
    areas = x0 * y1 - x1 * y0
    # A row that meets an edge is moved a hair along i, then along j: the same way for both triangles on that edge.
    sides = np.sign(np.where(areas != 0, areas, np.where(y0 != y1, y0 - y1, x1 - x0)))
    hit = np.abs(sides.sum(axis=0)) == 3

    z = vertices[:, 2][triangles[owner[hit]].T]
    weights = areas[:, hit] / areas[:, hit].sum(axis=0)
    depth = np.rint((weights * z).sum(axis=0)).astype(np.int64)
    return i[hit], j[hit], _ceil(depth).clip(0, shape[2]), sides[0, hit].astype(np.int8)
