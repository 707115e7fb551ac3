from itertools import permutations, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.prompts import Box, Point, format_position


def test_a_point_keeps_its_own_copy():
    given = np.array([1.0, 2, 3])
    point = Point(given)
    given[0] = 9
    assert point.center.tolist() == [1, 2, 3]


def test_a_box_from_any_two_opposite_corners():
    box = Box.from_corners((10, 0, 6), (0, 4, -2))
    assert (box.center.tolist(), box.size.tolist()) == ([5, 2, 2], [10, 4, 8])
    assert set(map(tuple, box.corners)) == set(product((0, 10), (0, 4), (-2, 6)))


def test_the_box_around_a_turned_square():
    turned = Box((1, 2, 3), (2, 2, 6), Rotation.from_euler("z", 45, degrees=True).as_matrix())
    around = Box.around(turned.corners)
    np.testing.assert_allclose([around.center, around.size], [(1, 2, 3), (8**0.5, 8**0.5, 6)])


def test_every_description_of_a_box_gives_the_same_box():
    axes, size = Rotation.from_rotvec((0.2, -0.3, 0.1)).as_matrix(), np.array([10, 20, 30])
    for order, signs in product(map(list, permutations(range(3))), product((1, -1), repeat=3)):
        box = Box((0, 0, 0), size[order], axes[:, order] * signs)
        np.testing.assert_allclose(box.axes, axes)
        np.testing.assert_array_equal(box.size, size)


def test_any_box_keeps_its_corners_and_gets_right_handed_axes():
    rng = np.random.default_rng(0)
    for axes in Rotation.from_quat(rng.normal(size=(200, 4))).as_matrix():
        box = Box((0, 0, 0), (2, 4, 6), -axes)
        np.testing.assert_allclose(np.abs(box.corners @ axes), np.tile((1, 2, 3), (8, 1)))
        assert np.linalg.det(box.axes) == pytest.approx(1)


@pytest.mark.parametrize(
    "make, reason",
    [
        (lambda: Point((1, 2)), "must be 3 numbers"),
        (lambda: Point("middle"), "must be 3 numbers"),
        (lambda: Point((1, 2, np.nan)), "finite"),
        (lambda: Box.from_corners((0, 0, 0), (5, 0, 5)), r"empty: its size is \(5, 0, 5\)"),
        (lambda: Box.from_corners((0, 0, 0), (5, np.inf, 5)), "finite"),
        (lambda: Box((0, 0, 0), (1, 1, 1), 2 * np.eye(3)), "perpendicular unit"),
    ],
)
def test_bad_prompts_name_their_cause(make, reason):
    with pytest.raises(SurfaceSegError, match=reason):
        make()


def test_positions_read_to_a_tenth_of_a_millimetre():
    assert format_position(np.array([1.26, -1234.56, 7])) == "(1.3, -1234.6, 7)"
