"""Any mask or closed surface as a valid quad mesh, whose vertex i is the same place on every organ of its kind."""

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.isosurface import contour, resample_region, smooth
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.pull_back import pull_back, settle
from surfaceseg.geometry.remesh import remesh
from surfaceseg.geometry.spherical_map import spherical_map
from surfaceseg.geometry.topology import repair_to_ball
from surfaceseg.geometry.triangles import neighbour_mean, rounding_matrix
from surfaceseg.geometry.validity import intersecting_vertices
from surfaceseg.geometry.volume import Volume, transform

_MAP_VERTICES = 1200  # of the mesh that is mapped to the sphere
_MENDING_ROUNDS = 10


def quad_mesh_of(field: Volume, level: float = 0.5) -> QuadMesh:
    """The boundary of the region where `field` is above `level`, with the quads of `cube_sphere(MESH_LEVEL)`.

    The field may be a mask, a probability or a negated signed distance. Small islands, cavities and handles are
    repaired; a region that is far from a ball is refused. The mesh passes `is_valid`. On an ellipsoid, vertex i is
    the cube-sphere's vertex i, stretched along the ellipsoid's axes.
    """
    grid = resample_region(field, level)
    values, step = grid.array, grid.spacing[0]
    ball = repair_to_ball(values > 0)
    size = np.abs(values)
    size = np.maximum(size, 1e-3 * size[ball].mean())
    points, triangles = contour(Volume(np.where(ball, size, -size), grid.affine))
    points = smooth(points, triangles, step, float(np.median(field.spacing)))
    mesh = mend(_quad_mesh_of_contour(points, triangles))
    if mesh is None:
        raise SurfaceSegError("The shape is too thin or too folded for a mesh that does not cut itself.")
    return mesh


def _quad_mesh_of_contour(points: np.ndarray, triangles: np.ndarray) -> QuadMesh:
    # The map is made for the shape stretched to be round: long and flat organs then need little distortion, their
    # tips and rims get more vertices, and differences of length, width and height do not shift the numbering.
    to_round = rounding_matrix(points, triangles)
    coarse, coarse_triangles = remesh(transform(to_round, points), triangles, min(_MAP_VERTICES, len(points) // 4))
    target = cube_sphere(MESH_LEVEL)
    places = pull_back(target.points, spherical_map(coarse, coarse_triangles), coarse, coarse_triangles)
    return settle(QuadMesh(transform(np.linalg.inv(to_round), places), target.quads), points, triangles)


def mend(mesh: QuadMesh) -> QuadMesh | None:
    """The mesh, smoothed where it cuts itself until it is valid, and unchanged elsewhere. None if that fails."""
    mean, points = neighbour_mean(mesh.quads), mesh.points.copy()
    for attempt in range(_MENDING_ROUNDS):
        mesh = QuadMesh(points, mesh.quads)
        cut = intersecting_vertices(mesh)
        if not cut.any():
            return mesh if mesh.volume_ml > 0 else None
        for _ in range(attempt // 2):
            cut |= mean @ cut > 0
        for _ in range(2 + attempt**2):
            points[cut] += 0.7 * ((mean @ points)[cut] - points[cut])
    return None
