import numpy as np
import pytest

from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere, split_faces
from surfaceseg.geometry.mesh import cone_volumes, triangulate


def test_the_result_level_has_the_published_counts():
    sphere = cube_sphere(MESH_LEVEL)
    assert (sphere.points.shape, sphere.quads.shape, sphere.faces.shape) == ((6146, 3), (6144, 4), (6, 33, 33))
    assert np.bincount(np.bincount(sphere.quads.ravel())).tolist() == [0, 0, 0, 8, 6138]


@pytest.mark.parametrize("level", range(5))
def test_it_is_a_closed_outward_unit_sphere(level):
    sphere = cube_sphere(level)
    edges = {(quad[i - 1], quad[i]) for quad in sphere.quads.tolist() for i in range(4)}
    assert len(edges) == sphere.quads.size and edges == {(b, a) for a, b in edges}
    np.testing.assert_allclose(np.linalg.norm(sphere.points, axis=1), 1)
    assert cone_volumes(sphere.points, triangulate(sphere.quads)).min() > 0


def test_the_faces_look_right_left_front_back_up_down():
    sphere = cube_sphere(2)
    expected = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]
    np.testing.assert_allclose(sphere.points[sphere.faces[:, 2, 2]], expected, atol=1e-12)


def test_a_level_keeps_the_points_of_the_one_below():
    fine, coarse = cube_sphere(3), cube_sphere(2)
    np.testing.assert_allclose(fine.points[fine.faces[:, ::2, ::2]], coarse.points[coarse.faces])


def test_the_mirror_swaps_left_and_right():
    sphere = cube_sphere(3)
    np.testing.assert_allclose(sphere.points[sphere.mirror], sphere.points * (-1, 1, 1), atol=1e-12)


def test_splitting_is_exact_for_a_bilinear_function():
    def values(count):
        face, u, v = np.meshgrid(range(6), *[np.linspace(0, 1, count)] * 2, indexing="ij")
        return face + 2 * u - v + 3 * u * v

    np.testing.assert_allclose(split_faces(values(3)), values(5))


def test_a_smooth_function_runs_on_smoothly_into_the_padding():
    sphere = cube_sphere(MESH_LEVEL)
    x, y, z = sphere.points.T
    padded = (np.sin(x + 2 * y) + z + x * z)[sphere.padded_faces]
    for grid in (padded, padded.transpose(0, 2, 1)):
        steps = np.abs(np.diff(grid, axis=1))
        assert steps[:, [0, -1]].max() < 1.2 * steps[:, 1:-1].max() < 0.2


@pytest.mark.parametrize("level", [0, 1, 3])
def test_the_padding_gives_every_vertex_its_true_neighbours(level):
    sphere = cube_sphere(level)
    padded = sphere.padded_faces
    np.testing.assert_array_equal(padded[:, 1:-1, 1:-1], sphere.faces)
    np.testing.assert_array_equal(
        padded[:, :: sphere.n + 2, :: sphere.n + 2], sphere.faces[:, :: sphere.n, :: sphere.n]
    )
    edges = {(quad[i - 1], quad[i]) for quad in sphere.quads.tolist() for i in range(4)}
    for face in padded:
        sides = (face[:-2, 1:-1], face[2:, 1:-1], face[1:-1, :-2], face[1:-1, 2:])
        seen = {pair for side in sides for pair in zip(face[1:-1, 1:-1].flat, side.flat, strict=True)}
        own = set(face[1:-1, 1:-1].flat)
        assert seen == {edge for edge in edges if edge[0] in own}
