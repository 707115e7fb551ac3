"""The nearest places on a mesh to a few points."""

from dataclasses import dataclass

import numpy as np

from surfaceseg.geometry.mesh import QuadMesh


@dataclass(frozen=True)
class Places:
    """P places on a mesh, which follow its vertices."""

    corners: np.ndarray  # (P, 3) vertex indices
    weights: np.ndarray  # (P, 3) barycentric

    def of(self, values: np.ndarray) -> np.ndarray:
        """(P, C) interpolated from (V, C) values at the vertices."""
        return np.einsum("pi,pic->pc", self.weights, values[self.corners])


def nearest_places(mesh: QuadMesh, points: np.ndarray) -> Places:
    """For (P, 3) points. Only triangles at a point's eight nearest vertices are tried."""
    triangles = mesh.triangles
    corners, weights = np.zeros((len(points), 3), int), np.zeros((len(points), 3))
    for index, point in enumerate(points):
        offsets = mesh.points - point
        close = np.zeros(len(offsets), dtype=bool)
        close[np.einsum("ij,ij->i", offsets, offsets).argpartition(7)[:8]] = True
        near = triangles[close[triangles[:, 0]] | close[triangles[:, 1]] | close[triangles[:, 2]]]
        options = _nearest_to_origin(offsets[near])
        distances = np.linalg.norm(options @ offsets[near], axis=-1)
        triangle, option = np.unravel_index(distances.argmin(), distances.shape)
        corners[index], weights[index] = near[triangle], options[triangle, option]
    return Places(corners, weights)


def _nearest_to_origin(corners: np.ndarray) -> np.ndarray:
    """(T, 4, 3) weights in (T, 3, 3) triangles, among them the nearest place: one on each edge, and one within."""
    edges, own = np.roll(corners, -1, axis=1) - corners, np.eye(3)
    along = (-(corners * edges).sum(-1) / np.maximum((edges * edges).sum(-1), 1e-30)).clip(0, 1)[..., None]
    areas = np.cross(np.roll(corners, -1, axis=1), np.roll(corners, 1, axis=1))
    within = np.maximum(np.einsum("tij,tj->ti", areas, areas.sum(axis=1)), 1e-300)
    on_edges = (1 - along) * own + along * np.roll(own, -1, axis=0)
    return np.concatenate([on_edges, (within / within.sum(axis=1, keepdims=True))[:, None]], axis=1)
