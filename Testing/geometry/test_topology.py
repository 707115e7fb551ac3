import numpy as np
import pytest
from scipy import ndimage

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.isosurface import contour
from surfaceseg.geometry.topology import euler_number, repair_to_ball
from surfaceseg.geometry.volume import Volume

X, Y, Z = np.mgrid[-22:23, -22:23, -22:23]
RADIUS, RING = np.sqrt(X**2 + Y**2 + Z**2), np.hypot(X, Y)


def surface_euler_number(mask):
    points, triangles = contour(Volume(np.where(mask, 1.0, -1.0), np.eye(4)))
    return len(points) - len(triangles) // 2


def test_euler_numbers_known_on_paper():
    assert euler_number(RADIUS < 10) == 1
    assert euler_number((RADIUS < 10) & (RADIUS > 5)) == 2
    assert euler_number(np.hypot(RING - 12, Z) < 4) == 0


@pytest.mark.parametrize("density", [0.3, 0.5, 0.7])
def test_cells_are_joined_as_the_contour_joins_them(density):
    mask = np.pad(np.random.default_rng(0).random((12, 12, 12)) < density, 2)
    assert surface_euler_number(mask) == 2 * euler_number(mask)


def test_islands_go_and_cavities_are_filled():
    ball = RADIUS < 14
    damaged = (ball & (RADIUS > 3)) | ((X == 18) & (RADIUS < 19))
    np.testing.assert_array_equal(repair_to_ball(damaged), ball)


def test_a_thin_handle_is_cut_and_a_narrow_tunnel_plugged_in_the_same_mask():
    handle = np.hypot(np.hypot(X - 12, Y) - 7, Z) < 1.5
    mask = ((RADIUS < 12) & (RING > 1.5)) | handle
    assert euler_number(mask) == -1
    repaired = repair_to_ball(mask)
    cut, plug = mask & ~repaired, repaired & ~mask
    assert surface_euler_number(repaired) == 2
    assert 0 < cut.sum() <= 20 and handle[cut].all()
    assert 0 < plug.sum() <= 20 and (RING[plug] <= 1.5).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_spongy_mask_becomes_one_surface_of_genus_zero(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), 1)
    mask = (RADIUS < 15) & (noise > -noise.std())
    assert euler_number(mask) != 1
    repaired = repair_to_ball(mask)
    assert surface_euler_number(repaired) == 2
    assert ndimage.label(repaired)[1] == 1


@pytest.mark.parametrize(
    "mask, reason",
    [((RADIUS < 15) & (X != 0), "separate pieces.*50%"), ((RADIUS < 15) & (RADIUS > 12), "hollow")],
)
def test_what_is_far_from_a_ball_is_refused(mask, reason):
    with pytest.raises(SurfaceSegError, match=reason):
        repair_to_ball(mask)
