"""Whether a quad mesh bounds a solid: finite, facing outward, and nowhere cutting itself."""

from collections.abc import Iterator

import numpy as np

from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.triangles import cross_rows

_BATCH = 20_000  # pairs handled at once, so that a wild mesh costs time but no memory
_INSET = 1e-6  # share of the way to its triangle's centre that a shared corner is moved, so that neighbours part
_TOUCH = 1e-13  # a gap below this share of the mesh's size is none


def is_valid(mesh: QuadMesh) -> bool:
    """Whether a closed, connected mesh is finite, faces outward and does not cut or touch itself."""
    return bool(np.isfinite(mesh.points).all() and mesh.volume_ml > 0 and not intersecting_vertices(mesh).any())


def intersecting_vertices(mesh: QuadMesh) -> np.ndarray:
    """(V,) True for the corners of the triangles in `intersecting_triangles`."""
    found = np.zeros(len(mesh.points), dtype=bool)
    found[mesh.triangles[intersecting_triangles(mesh)]] = True
    return found


def intersecting_triangles(mesh: QuadMesh) -> np.ndarray:
    """(2F,) True for each of `mesh.triangles` that meets another anywhere but in their shared corner or edge.

    The points must be finite.
    """
    points = mesh.points.astype(np.float64) - mesh.points.mean(axis=0)
    points = np.ascontiguousarray(points.T) / (np.abs(points).max() or 1)  # (3, V): sums over x, y, z run along rows
    quads, triangles = np.ascontiguousarray(mesh.quads.T), mesh.triangles
    corners = points.take(quads, axis=1)  # (3, 4, F)
    unfolded = _unfolded_vertices(corners, quads, points.shape[1])[quads]
    safe_corners = np.where(unfolded, quads, -1).astype(np.int32)
    quads = quads.astype(np.int32)
    found = np.zeros(len(triangles), dtype=bool)

    def test(first: np.ndarray, second: np.ndarray) -> None:
        news = ~(found[first] & found[second])
        first, second = first[news], second[news]
        meet = _triangles_meet(points, triangles[first].T, triangles[second].T)
        found[first[meet]] = found[second[meet]] = True

    doubtful = np.flatnonzero(~unfolded.any(axis=0))
    test(2 * doubtful, 2 * doubtful + 1)
    for a, b in _overlapping_boxes(corners.min(axis=1), corners.max(axis=1)):
        apart = (safe_corners.take(a, axis=1)[:, None] == quads.take(b, axis=1)).any(axis=(0, 1))
        a, b = a[~apart], b[~apart]
        p, q = corners.take(a, axis=2), corners.take(b, axis=2)
        near = ~_separates(p.sum(axis=1) - q.sum(axis=1), p, q)
        test((2 * a[near, None] + (0, 0, 1, 1)).ravel(), (2 * b[near, None] + (0, 1, 0, 1)).ravel())
    return found


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", a, b)


def _unfolded_vertices(corners: np.ndarray, quads: np.ndarray, count: int) -> np.ndarray:
    """(V,) True where the quads round a vertex, seen along its normal, are convex and go round once.

    Such quads cannot cut each other, which settles nearly all pairs of neighbours at once.
    """
    ahead = np.roll(corners, -1, axis=1) - corners
    behind = -np.roll(ahead, 1, axis=1)
    corner_normals = cross_rows(ahead, behind)
    owners = quads.ravel()
    normals = np.stack([np.bincount(owners, axis.ravel(), count) for axis in corner_normals])
    normals = (normals / np.sqrt(_dot(normals, normals) + 1e-300)).take(quads, axis=1)
    convex = _dot(normals[:, :, None], corner_normals[:, None]).min(axis=1) > _TOUCH
    cosines = _dot(ahead, behind) - _dot(ahead, normals) * _dot(behind, normals)
    angles = np.where(convex, np.arctan2(_dot(normals, corner_normals), cosines), np.inf)
    return np.bincount(owners, angles.ravel(), count) < 3 * np.pi


def _overlapping_boxes(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the index pairs among (3, N) boxes that overlap, each pair once, from a balanced tree of boxes."""
    count = low.shape[1]
    depth = (count - 1).bit_length()
    leaves = np.arange(2**depth) * count // 2**depth  # some boxes twice, to fill the tree
    spare = np.diff(leaves, prepend=-1) == 0
    centres, order = (low + high).astype(np.float32).take(leaves, axis=1), np.arange(2**depth)
    for level in range(depth - 1):
        nodes = centres.take(order, axis=1).reshape(3, 2**level, -1)
        widest = np.einsum("ijk,ijk->ij", *[nodes - nodes[..., :1]] * 2).argmax(axis=0)
        halves = nodes[widest, np.arange(2**level)].argpartition(nodes.shape[2] // 2, axis=1)
        order = np.take_along_axis(order.reshape(2**level, -1), halves, axis=1).ravel()
    leaves = leaves[order]
    # Rounding keeps order, so single precision loses no overlap.
    low, high = (side.astype(np.float32).take(leaves, axis=1) for side in (low, high))
    low[:, spare[order]], high[:, spare[order]] = np.inf, -np.inf

    tree, pending = [], []
    for level in range(depth):
        tree.append((low, high))
        left = np.arange(0, low.shape[1], 2)
        pending.append((level, left, left + 1))
        low, high = np.minimum(low[:, ::2], low[:, 1::2]), np.maximum(high[:, ::2], high[:, 1::2])
    while pending:
        level, a, b = pending.pop()
        low, high = tree[level]
        overlap = (low.take(a, axis=1) <= high.take(b, axis=1)) & (low.take(b, axis=1) <= high.take(a, axis=1))
        keep = np.flatnonzero(overlap.all(axis=0))
        a, b = a[keep], b[keep]
        if level == 0:
            yield leaves[a], leaves[b]
            continue
        a, b = (2 * a + [[0], [0], [1], [1]]).ravel(), (2 * b + [[0], [1], [0], [1]]).ravel()
        if pending and pending[-1][0] == level - 1 and len(pending[-1][1]) < _BATCH:
            _, more_a, more_b = pending.pop()
            a, b = np.concatenate([a, more_a]), np.concatenate([b, more_b])
        pending += [(level - 1, a[i : i + 2 * _BATCH], b[i : i + 2 * _BATCH]) for i in range(0, len(a), 2 * _BATCH)]


def _separates(axes: np.ndarray, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """(..., N) whether the shadows of (3, corners, N) shapes on (3, ..., N) axes lie apart."""
    first, second = (np.einsum("i...n,icn->c...n", axes, shape) for shape in (p, q))
    gap = np.maximum(first.min(axis=0) - second.max(axis=0), second.min(axis=0) - first.max(axis=0))
    return gap > _TOUCH * np.sqrt(_dot(axes, axes))


def _triangles_meet(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) whether no axis separates the triangles of (3, N) corners, once their shared corners are set in."""
    shared = first[:, None] == second
    p, q = points.take(first, axis=1), points.take(second, axis=1)
    p += _INSET * shared.any(axis=1) * (p.mean(axis=1, keepdims=True) - p)
    q += _INSET * shared.any(axis=0) * (q.mean(axis=1, keepdims=True) - q)
    meet = np.ones(first.shape[1], dtype=bool)
    for axes_of in (_in_plane_axes, _crossing_axes):
        undecided = np.flatnonzero(meet)
        a, b = p.take(undecided, axis=2), q.take(undecided, axis=2)
        axes = axes_of(np.roll(a, 1, axis=1) - a, np.roll(b, 1, axis=1) - b)
        meet[undecided] = ~_separates(axes, a, b).any(axis=0)
    return meet


def _in_plane_axes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(3, 6, N) the normals of (3, 3, N) edges within their triangles' planes. They part most pairs."""
    return np.concatenate(
        [cross_rows(cross_rows(edges[:, :1], edges[:, 1:2]), edges) for edges in (first, second)], axis=1
    )


def _crossing_axes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(3, 11, N) both triangles' normals, and the normal of each pair of their (3, 3, N) edges."""
    normals = [cross_rows(edges[:, :1], edges[:, 1:2]) for edges in (first, second)]
    return np.concatenate([*normals, *(cross_rows(first[:, [i]], second) for i in range(3))], axis=1)
