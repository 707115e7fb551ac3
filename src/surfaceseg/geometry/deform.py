"""Moving a valid mesh's vertices, as far as it stays valid."""

import numpy as np

from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.triangles import corner_rows, neighbour_mean, spans, unit
from surfaceseg.geometry.validity import intersecting_vertices

_ROUNDS = 12


def is_star_shaped(mesh: QuadMesh) -> bool:
    """Whether rays from the middle meet the mesh once each. That proves it valid with no search for cuts."""
    a, b, c = corner_rows(unit(mesh.points - mesh.points.mean(axis=0)), mesh.triangles)
    facing = spans(a, b, c)
    if not facing.min() > 1e-12:
        return False
    solid_angles = 2 * np.arctan2(facing, 1 + np.einsum("it,it->t", a, b + c) + np.einsum("it,it->t", b, c))
    return bool(solid_angles.sum() < 6 * np.pi)  # 4 pi for each time round


def displace(mesh: QuadMesh, shifts: np.ndarray) -> QuadMesh:
    """The valid mesh moved by finite (V, 3) mm, less wherever it would cut itself. At worst it does not move."""
    mean = None
    for attempt in range(_ROUNDS):
        moved = QuadMesh(mesh.points + shifts, mesh.quads)
        if is_star_shaped(moved):
            return moved
        cut = intersecting_vertices(moved)
        if not cut.any():
            if moved.volume_ml > 0:
                return moved
            cut[:] = True  # turned inside out
        mean = neighbour_mean(mesh.quads) if mean is None else mean
        # Back off in a patch that grows with each round and has a soft edge, so that no crease is left.
        for _ in range(1 + attempt):
            cut |= mean @ cut > 0
        share = cut * min(1.0, 0.3 + 0.15 * attempt)
        for _ in range(3 + attempt):
            share = np.maximum(share, mean @ share)
        shifts = shifts * (1 - share[:, None])
    return QuadMesh(mesh.points, mesh.quads)
