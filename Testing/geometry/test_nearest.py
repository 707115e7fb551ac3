import numpy as np
import pytest

from surfaceseg import QuadMesh, Volume
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.metrics import vertex_errors, worst_place
from surfaceseg.geometry.nearest import nearest_places

CUBE = QuadMesh(cube_sphere(2).lattice * 2.5, cube_sphere(2).quads)  # from 0 to 10 mm
BLOCK = Volume(np.ones((10, 5, 2)), [[1, 0, 0, 0.5], [0, 2, 0, 1], [0, 0, 5, 2.5], [0, 0, 0, 1]])  # the same cube
POINTS = np.array([(3.3, 4.1, 12), (13, 14, 6.2), (-1, -2, -2), (4, 9.2, 5.5)])
FEET = np.array([(3.3, 4.1, 10), (10, 10, 6.2), (0, 0, 0), (4, 10, 5.5)])


def test_the_nearest_place_may_be_on_a_face_an_edge_or_a_corner():
    np.testing.assert_allclose(nearest_places(CUBE, POINTS).of(CUBE.points), FEET, atol=1e-9)


def test_errors_are_measured_to_the_voxels_faces_and_not_their_centres():
    np.testing.assert_allclose(vertex_errors(POINTS, BLOCK), np.linalg.norm(POINTS - FEET, axis=1))


@pytest.mark.parametrize("mm", [-8, 8])
def test_the_worst_place_is_on_the_label_whether_the_mesh_falls_short_or_overshoots(mm):
    points = CUBE.points * (1, 1, 1 + mm / 10)
    assert worst_place(QuadMesh(points, CUBE.quads), BLOCK)[2] == pytest.approx(10)
