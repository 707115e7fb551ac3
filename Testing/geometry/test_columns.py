import numpy as np
import pytest
import torch

from surfaceseg import QuadMesh, Volume
from surfaceseg.geometry.columns import boundary_logits, expected_positions, flow_columns, true_positions
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.mesh import triangulate
from surfaceseg.geometry.sampling import Sampler
from surfaceseg.geometry.triangles import unit, vertex_area_vectors
from surfaceseg.geometry.validity import is_valid

CPU = torch.device("cpu")
SHEARED = np.array([[0, -0.9, 0.3, 20], [1.1, 0, 0, -25], [0.2, 0, 1.4, -30], [0, 0, 0, 1]])


def volume_of(function):
    grid = Volume(np.zeros((44, 60, 36)), SHEARED)
    return Volume(function(grid.to_world(np.moveaxis(np.indices(grid.array.shape), 0, -1))), SHEARED)


def test_sampling_is_exact_for_a_linear_image_on_sheared_axes():
    points = np.random.default_rng(0).uniform(-10, 10, (2, 50, 3))
    values, inside = Sampler(volume_of(lambda p: p @ [1, 2, -3]), CPU)(torch.tensor(points).float())
    np.testing.assert_allclose(values, points @ [1, 2, -3], atol=1e-3)
    assert (inside == 1).all()


def test_the_image_ends_at_its_voxels_outer_faces():
    sampler = Sampler(Volume(np.ones((4, 4, 4)), np.diag([2.0, 2, 2, 1])), CPU)
    _, inside = sampler(torch.tensor([[[6.0, 3, 3], [7, 3, 3], [8, 3, 3], [3, 3, -2]]]))
    np.testing.assert_allclose(inside[0], [1, 0.5, 0, 0], atol=1e-5)


def test_stray_values_that_are_not_finite_read_as_the_darkest_and_stay_in_the_users_array():
    array = np.array([[[np.nan, 3, np.inf, 5]]], np.float32)
    assert Sampler(Volume(array, np.eye(4)), CPU).voxels.ravel().tolist() == [3, 3, 3, 5]
    assert np.isnan(array[0, 0, 0])


def test_ground_truth_along_columns_finds_a_balls_radius():
    ball = Sampler(volume_of(lambda p: (0.5 + (13 - np.linalg.norm(p, axis=-1)) / 6).clip(0, 1)), CPU)
    columns = flow_columns(11 * torch.tensor(cube_sphere(3).points[None]).float(), 3, torch.tensor([0.5]), 16)
    np.testing.assert_allclose(columns.at(true_positions(ball(columns.points)[0])).norm(dim=-1), 13, atol=0.06)


def test_columns_on_a_large_ball_are_its_radii_with_the_step_asked_for():
    normals = torch.tensor(cube_sphere(4).points[None]).float()
    points = flow_columns(500 + 30 * normals, 4, torch.tensor([0.625]), 24).points - 500
    expected = (30 + 0.625 * (torch.arange(24) - 11.5))[:, None] * normals[:, :, None]
    np.testing.assert_allclose(points, expected, atol=0.25)


def test_columns_in_a_flat_bent_shape_do_not_cross_where_its_normals_do():
    sphere = cube_sphere(4)
    surface = sphere.points * (30, 20, 5)
    surface[:, 2] += surface[:, 0] ** 2 / 50
    normals = unit(vertex_area_vectors(surface, triangulate(sphere.quads)))
    assert not is_valid(QuadMesh(surface - 6 * normals, sphere.quads))
    layers = flow_columns(torch.tensor(surface[None]).float(), 4, torch.tensor([0.6]), 24).points[0].transpose(0, 1)
    assert all(is_valid(QuadMesh(layer.numpy(), sphere.quads)) for layer in layers)


@pytest.mark.parametrize(
    ("label", "position"),
    [([1, 1, 0.75, 0.25, 0, 0], 2.5), ([1, 0, 1, 1, 0, 0], 3.5), ([1] * 6, 5), ([0] * 6, 0), ([0, 0, 1, 0, 0, 0], 2.5)],
)
def test_ground_truth_is_the_outward_crossing_nearest_the_middle_or_an_end(label, position):
    assert true_positions(torch.tensor([label]).float()).item() == pytest.approx(position)


def test_log_odds_place_the_boundary_between_samples_where_they_cross_zero():
    inside = 0.8 * (9.3 - torch.arange(24))
    assert expected_positions(boundary_logits(inside)).item() == pytest.approx(9.3, abs=0.01)
