import numpy as np
import pytest

from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.mesh import QuadMesh, cone_volumes, triangulate


def test_a_quad_is_split_from_its_first_corner_and_keeps_its_winding():
    assert triangulate(np.array([[4, 5, 6, 7], [0, 1, 2, 3]])).tolist() == [[4, 5, 6], [4, 6, 7], [0, 1, 2], [0, 2, 3]]


def test_a_cone_changes_sign_with_its_winding():
    np.testing.assert_allclose(cone_volumes(np.eye(3), np.array([[0, 1, 2], [0, 2, 1]])), [1 / 6, -1 / 6])


@pytest.mark.parametrize("shift", [0, 1e6])
def test_the_volume_of_a_brick_anywhere(shift):
    cube = cube_sphere(0)
    assert QuadMesh(cube.lattice * (10.0, 20, 30) + shift, cube.quads).volume_ml == pytest.approx(6)


def test_the_volume_of_a_ball_is_negative_when_inside_out():
    sphere = cube_sphere(5)
    assert QuadMesh(10 * sphere.points, sphere.quads).volume_ml == pytest.approx(4 / 3 * np.pi, rel=2e-3)
    assert QuadMesh(-10 * sphere.points, sphere.quads).volume_ml == pytest.approx(-4 / 3 * np.pi, rel=2e-3)
