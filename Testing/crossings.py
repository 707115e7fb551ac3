"""A slow, plain check for self-intersection that shares no code or method with the library's."""

import numpy as np
from scipy.spatial import cKDTree


def crossing_triangles(mesh):
    """(2F,) True for the triangles that another's edge passes through, or whose edge does so."""
    triangles = mesh.triangles
    corners = mesh.points[triangles]
    centres = corners.mean(axis=1)
    radii = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
    near = cKDTree(centres).query_ball_point(centres, 2 * radii)  # the larger of a pair finds the smaller
    a, b = np.repeat(np.arange(len(near)), [len(n) for n in near]), np.concatenate(near)
    keep = (radii[a] >= radii[b]) & (np.linalg.norm(centres[a] - centres[b], axis=1) <= radii[a] + radii[b])
    a, b = a[keep], b[keep]
    found = np.zeros(len(triangles), dtype=bool)
    for edged, pierced in ((a, b), (b, a)):
        for ends in ([0, 1], [1, 2], [2, 0]):
            apart = (triangles[edged][:, ends, None] != triangles[pierced][:, None]).all(axis=(1, 2))
            first, second = edged[apart], pierced[apart]
            (start, end), (p, q, r) = corners[first][:, ends].transpose(1, 0, 2), corners[second].transpose(1, 0, 2)
            system = np.stack([start - end, q - p, r - p], axis=2)
            ok = np.abs(np.linalg.det(system)) > 1e-12 * np.linalg.norm(system, axis=1).prod(axis=1)
            t, u, v = np.linalg.solve(system[ok], (start - p)[ok, :, None])[..., 0].T
            hit = (t >= 0) & (t <= 1) & (u >= 0) & (v >= 0) & (u + v <= 1)
            found[first[ok][hit]] = found[second[ok][hit]] = True
    return found
