import numpy as np
import pytest
from crossings import crossing_triangles
from grids import ellipsoid_mesh

from surfaceseg import QuadMesh
from surfaceseg.geometry.deform import displace, is_star_shaped

BALL = ellipsoid_mesh((0, 0, 0), (20, 20, 20), 3)
EGG = ellipsoid_mesh((40, -70, 100), (30, 12, 20), 3)
BANANA = QuadMesh(BALL.points * (2, 0.4, 0.4) + BALL.points[:, :1] ** 2 * (0, 0.1, 0), BALL.quads)


def test_what_is_star_shaped():
    assert is_star_shaped(EGG)
    assert not is_star_shaped(BANANA)
    assert not is_star_shaped(QuadMesh(-EGG.points, EGG.quads))
    assert not is_star_shaped(QuadMesh(0 * EGG.points, EGG.quads))
    assert not is_star_shaped(QuadMesh(np.nan * EGG.points, EGG.quads))


def test_a_surface_that_goes_round_twice_is_not_star_shaped():
    x, y, z = BALL.points.T
    twice = (x + 1j * y) ** 2 / np.maximum(np.hypot(x, y), 1e-9)
    assert not is_star_shaped(QuadMesh(np.column_stack([twice.real, twice.imag, z]), BALL.quads))


@pytest.mark.parametrize("goal", [1.3 * EGG.points + 5, BANANA.points], ids=["convex", "bent"])
def test_a_harmless_move_is_made_in_full(goal):
    np.testing.assert_allclose(displace(EGG, goal - EGG.points).points, goal, atol=1e-9)


def test_a_dent_stops_short_of_the_far_side_and_the_rest_moves_in_full():
    ball = ellipsoid_mesh((0, 0, 0), (20, 20, 20))
    x, y, z = ball.points.T
    shifts = np.outer(np.exp(-(x**2 + y**2) / 30) * (z > 0), (0, 0, -50)) + np.array([1, 0, 0])
    moved = displace(ball, shifts)
    assert not crossing_triangles(moved).any()
    assert -20 < moved.points[z.argmax(), 2] < 10
    np.testing.assert_allclose(moved.points[abs(z) < 2], (ball.points + shifts)[abs(z) < 2], atol=0.1)


@pytest.mark.parametrize("factor", [(-2, -2, -2), (-1, -1, -1), (0, 0, -1), (0, 0, -2)])
def test_a_mesh_is_never_flattened_or_turned_inside_out(factor):
    moved = displace(BALL, BALL.points * factor)
    assert moved.volume_ml > 1e-3
    assert not crossing_triangles(moved).any()


@pytest.mark.parametrize("seed", range(12))
def test_wild_shifts_leave_a_valid_mesh(seed):
    rng, mesh = np.random.default_rng(seed), (EGG, BANANA)[seed % 2]
    waves = np.sin(mesh.points @ rng.normal(0, 0.15, (3, 4)) + rng.uniform(0, 6, 4)) @ rng.normal(0, 12, (4, 3))
    noise = rng.normal(size=mesh.points.shape)
    shifts = (waves, 4 * noise, 300 * noise * (rng.random((len(noise), 1)) < 0.03))[seed % 3]
    assert crossing_triangles(QuadMesh(mesh.points + shifts, mesh.quads)).any()
    before = mesh.points.copy(), shifts.copy()
    moved = displace(mesh, shifts)
    assert moved.volume_ml > 0
    assert not crossing_triangles(moved).any()
    np.testing.assert_array_equal((mesh.points, shifts), before)
