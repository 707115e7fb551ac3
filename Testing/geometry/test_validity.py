import numpy as np
import pytest
from crossings import crossing_triangles

from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.validity import intersecting_triangles, intersecting_vertices, is_valid


def ball(level, move=lambda points: points):
    sphere = cube_sphere(level)
    return QuadMesh(move(sphere.points.copy()), sphere.quads)


@pytest.mark.parametrize("level", [0, 1, 5])
@pytest.mark.parametrize("size", [(1, 1, 1), (1e-3, 1e-3, 1e-3), (100, 20, 0.1)])
def test_an_ellipsoid_is_valid_wherever_it_lies(level, size):
    assert is_valid(ball(level, lambda points: points * size + 900))


def test_flat_neighbours_do_not_count_as_crossing():
    sphere = cube_sphere(3)
    assert is_valid(QuadMesh(sphere.lattice.astype(float), sphere.quads))


def test_a_spiky_star_is_valid():
    radii = np.random.default_rng(0).uniform(1, 3, (len(cube_sphere(4).points), 1))
    assert is_valid(ball(4, lambda points: points * radii))


@pytest.mark.parametrize(
    "move",
    [np.negative, np.zeros_like, lambda p: p * (1, 1, 0), lambda p: np.where(p > 0.99, np.nan, p)],
    ids=["inside out", "a point", "flat", "not finite"],
)
def test_what_bounds_no_solid_is_invalid(move):
    assert not is_valid(ball(2, move))


def test_only_the_place_of_the_crossing_is_reported():
    mesh = ball(5)
    top = mesh.points[:, 2].argmax()
    mesh.points[top] = (0.01, 0.02, -1.5)
    found = intersecting_vertices(mesh)
    assert found[top] and not is_valid(mesh)
    assert (np.abs(mesh.points[found, 2]) > 0.99).all()
    assert (cube_sphere(5).points[found, 2] < 0).any()


def test_a_fold_within_one_plane_is_found():
    sphere = cube_sphere(3)
    mesh = QuadMesh(sphere.lattice.astype(float), sphere.quads)
    vertex = sphere.faces[4, 4, 4]
    mesh.points[vertex, 0] += 1.3  # past its neighbour
    assert intersecting_vertices(mesh)[vertex]


def test_two_sides_that_touch_are_found():
    sphere = cube_sphere(2)
    mesh = QuadMesh(sphere.lattice.astype(float), sphere.quads)
    vertex = sphere.faces[4, 2, 2]
    mesh.points[vertex, 2] = 1e-6
    assert is_valid(mesh)
    mesh.points[vertex, 2] = 0
    assert not is_valid(mesh)


@pytest.mark.parametrize("level, noise", [(1, 0.4), (2, 0.1), (2, 3), (3, 0.05), (3, 0.15), (4, 0.03), (5, 0.01)])
def test_it_finds_the_same_triangles_as_a_plain_check(level, noise):
    found = 0
    for seed in range(4 if level < 4 else 1):
        shift = np.random.default_rng(seed).normal(0, noise, cube_sphere(level).points.shape)
        mesh = QuadMesh((cube_sphere(level).points + shift) * (30, 20, 10), cube_sphere(level).quads)
        expected = crossing_triangles(mesh)
        np.testing.assert_array_equal(intersecting_triangles(mesh), expected)
        found += expected.sum()
    assert found
