import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.mesh import cone_volumes, triangulate
from surfaceseg.geometry.pull_back import pull_back
from surfaceseg.geometry.remesh import remesh
from surfaceseg.geometry.spherical_map import conformal_map, spherical_map
from surfaceseg.geometry.triangles import area_vectors, rounding_matrix, unit
from surfaceseg.geometry.volume import transform

FINE, FINE_TRIANGLES = cube_sphere(5).points, triangulate(cube_sphere(5).quads)
SHAPES = {
    "ball": FINE,
    "cigar": FINE * (4, 1, 1),
    "disc": FINE * (4, 4, 1),
    "banana": FINE * (3, 1, 1) + FINE[:, :1] ** 2 * (0, 2, 0),
}


def shares(points, triangles):
    areas = np.linalg.norm(area_vectors(points, triangles), axis=1)
    return areas / areas.sum()


def angles(points, triangles):
    corners = points[triangles]
    ahead, behind = (unit(np.roll(corners, shift, axis=1) - corners) for shift in (1, -1))
    return np.degrees(np.arccos((ahead * behind).sum(axis=2)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [6, 600, 3000])
def test_remeshing_gives_a_closed_outward_manifold_of_genus_zero(shape, count):
    points, triangles = remesh(SHAPES[shape], FINE_TRIANGLES, count)
    edges = {(t[i - 1], t[i]) for t in triangles.tolist() for i in range(3)}
    assert len(edges) == 3 * len(triangles) and edges == {(b, a) for a, b in edges}
    assert len(points) - len(triangles) / 2 == 2
    assert cone_volumes(points, triangles).sum() > 0


def test_remeshing_evens_out_the_triangles():
    coarse = shares(*remesh(SHAPES["disc"], FINE_TRIANGLES, 300))
    fine = shares(SHAPES["disc"], FINE_TRIANGLES)
    assert coarse.std() / coarse.mean() < 0.6 * fine.std() / fine.mean()


def test_the_conformal_map_keeps_angles_better_on_a_finer_mesh_and_starves_tips():
    errors = []
    for level in (3, 5):
        points, triangles = remesh(
            cube_sphere(level + 1).points * (4, 1, 1), triangulate(cube_sphere(level + 1).quads), 6 * 4**level // 3
        )
        sphere = conformal_map(points, triangles)
        assert cone_volumes(sphere, triangles).min() > 0
        assert (shares(sphere, triangles) / shares(points, triangles)).min() < 0.05
        errors.append(np.median(np.abs(angles(sphere, triangles) - angles(points, triangles))))
    assert errors[1] < min(4, errors[0] / 2)  # degrees; straight sides cannot follow a conformal map exactly


@pytest.mark.parametrize("shape", SHAPES)
def test_the_map_flips_no_triangle_and_starves_no_tip(shape):
    points, triangles = remesh(SHAPES[shape], FINE_TRIANGLES, 600)
    sphere = spherical_map(points, triangles)
    np.testing.assert_allclose(np.linalg.norm(sphere, axis=1), 1)
    assert cone_volumes(sphere, triangles).min() > 0
    assert cone_volumes(sphere, triangles).sum() == pytest.approx(4 / 3 * np.pi, rel=0.05)  # it covers the sphere once
    ratios = shares(sphere, triangles) / shares(points, triangles)
    assert ratios.min() > 0.5 and ratios.max() < 2


def test_a_ball_maps_to_itself():
    points, triangles = remesh(FINE, FINE_TRIANGLES, 600)
    np.testing.assert_allclose(spherical_map(30 * points + 100, triangles), unit(points), atol=0.01)


def test_pulling_back_is_barycentric_even_among_very_uneven_triangles():
    sphere, triangles = unit(cube_sphere(2).points * (1, 1, 30)), triangulate(cube_sphere(2).quads)
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=sphere.shape), rng.dirichlet((1, 1, 1), len(triangles))[..., None]
    directions = unit((weights * sphere[triangles]).sum(axis=1))
    expected = (weights * points[triangles]).sum(axis=1)
    np.testing.assert_allclose(pull_back(directions, sphere, points, triangles), expected, atol=1e-8)


def test_rounding_undoes_a_stretch_along_any_axes():
    turn = Rotation.from_rotvec((0.3, 0.5, -0.2)).as_matrix()
    points = FINE @ turn @ np.diag([40, 9, 15]) @ turn.T + (100, -50, 7)
    np.testing.assert_allclose(transform(rounding_matrix(points, FINE_TRIANGLES), points), FINE, atol=2e-3)
