import numpy as np
import pytest
from grids import box_mesh
from scipy.spatial.transform import Rotation

from surfaceseg import SurfaceSegError
from surfaceseg.geometry.mesh import TriangleMesh
from surfaceseg.geometry.sections import sections

AXES = Rotation.from_rotvec((0.3, -0.5, 0.2)).as_matrix()


def boxes(*corners):
    """Turned by AXES. A box with its corners exchanged faces inward."""
    meshes = [box_mesh(low, high) for low, high in corners]
    triangles = np.vstack([mesh.triangles + 8 * n for n, mesh in enumerate(meshes)])
    return TriangleMesh(np.vstack([mesh.points for mesh in meshes]) @ AXES.T, triangles)


def areas(polygons):
    return sorted(np.cross(p, np.roll(p, -1, axis=0)).sum(axis=0) @ AXES[:, 2] / 2 for p in polygons)


@pytest.mark.parametrize("inside_out", [False, True])
def test_holes_are_taken_from_their_own_island(inside_out):
    cavities = ((8, 8, 4), (2, 2, 2)), ((18, 7, 6), (12, 3, 2))
    mesh = boxes(((0, 0, 0), (20, 10, 8)), *cavities, ((4, 4, 2.5), (6, 5, 3.5)), ((30, 0, 0), (33, 10, 2)))
    mesh = TriangleMesh(mesh.points, mesh.triangles[:, ::-1]) if inside_out else mesh
    heights = np.array([-1, 1, 3, 5, 9])
    planes = list(sections(mesh, AXES, heights))
    for polygons, height, expected in zip(planes, heights, [[], [30, 200], [2, 140], [176], []], strict=True):
        assert areas(polygons) == pytest.approx(expected)
        assert all(np.allclose(polygon @ AXES[:, 2], height) for polygon in polygons)


def test_an_open_surface_is_refused():
    mesh = boxes(((0, 0, 0), (2, 2, 2)))
    with pytest.raises(SurfaceSegError, match="not closed"):
        list(sections(TriangleMesh(mesh.points, mesh.triangles[1:]), AXES, np.array([1])))
