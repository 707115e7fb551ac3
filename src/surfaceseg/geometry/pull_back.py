"""Carrying the cube-sphere's vertices from the sphere to a surface."""

import numpy as np
from scipy.spatial import cKDTree

from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.triangles import neighbour_mean, unit, vertex_area_vectors


def pull_back(directions: np.ndarray, sphere: np.ndarray, points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(N, 3) places on a mesh for (N, 3) unit vectors, given the mesh's (V, 3) points and their map to the sphere."""
    a, b, c = sphere[triangles.T]
    sides = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=1)  # (T, 3, 3)
    tree = cKDTree(unit(a + b + c))
    places = np.empty_like(directions)
    missing, count = np.arange(len(directions)), 2
    while missing.size:
        count = min(2 * count, len(triangles))
        near = tree.query(directions[missing], count)[1]
        weights = np.einsum("nkij,nj->nki", sides[near], directions[missing])
        best = np.arange(len(missing)), weights.min(axis=2).argmax(axis=1)
        weights, holders = weights[best], triangles[near[best]]
        places[missing] = np.einsum("ni,nij->nj", weights / weights.sum(axis=1, keepdims=True), points[holders])
        missing = missing[(weights.min(axis=1) < -1e-14) & (count < len(triangles))]
    return places


def settle(mesh: QuadMesh, points: np.ndarray, triangles: np.ndarray) -> QuadMesh:
    """Move a mesh that was pulled back to a coarse copy of a surface on to the surface's own points and triangles."""
    areas = vertex_area_vectors(points, triangles)
    # Matching normals as well as places keeps each side of a thin part to its own side.
    reach = 1.5 * np.sqrt(np.linalg.norm(areas, axis=1).sum() / len(mesh.points))
    normals = unit(areas)
    tree = cKDTree(np.hstack([points, reach * normals]), balanced_tree=False)
    mean, places, faces = neighbour_mean(mesh.quads), mesh.points, mesh.triangles
    for relax in (0.5, 0.5, 0.25):
        places = places + relax * (mean @ places - places)
        near = tree.query(np.hstack([places, reach * unit(vertex_area_vectors(places, faces))]), eps=0.5)[1]
        places = places + normals[near] * np.einsum("ij,ij->i", points[near] - places, normals[near])[:, None]
    return QuadMesh(places, mesh.quads)
