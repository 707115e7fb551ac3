import numpy as np
import pytest
from crossings import crossing_triangles
from scipy.spatial.transform import Rotation

from surfaceseg import QuadMesh, SurfaceSegError
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.numbering import renumber
from surfaceseg.geometry.triangles import unit

SPHERE = cube_sphere(MESH_LEVEL)
SLID = unit(Rotation.from_rotvec((0.5, -0.3, 0.8)).apply(SPHERE.points) + 0.15)  # the sphere, numbered otherwise


def meshes(shape):
    return [QuadMesh(shape(points) + np.array([40, -90, 200]), SPHERE.quads) for points in (SPHERE.points, SLID)]


def bent(amount):
    return lambda points: points * (30, 9, 11) + points[:, :1] ** 2 * (0, amount, 0)


def lumpy(points):
    return points * (1 + 0.2 * np.sin(3 * points[:, :1] + 2 * points[:, 1:2])) * (25, 18, 22)


def gaps(first, second):
    return np.linalg.norm(first.points - second.points, axis=1)


@pytest.mark.parametrize(("numbering", "mm"), [("radial", 0.05), ("conformal", 0.5)])
def test_an_oblique_ellipsoid_gets_the_stretched_cube_sphere(numbering, mm):
    turn = Rotation.from_rotvec((0.2, 0.6, -0.3)).as_matrix()
    expected, slid = meshes(lambda points: points @ turn @ np.diag([30, 15, 22]) @ turn.T)
    mesh = renumber(slid, numbering)
    assert mesh.numbering == numbering
    assert gaps(mesh, expected).max() < mm
    np.testing.assert_array_equal(mesh.quads, SPHERE.quads)
    assert not np.shares_memory(mesh.quads, SPHERE.quads)


@pytest.mark.parametrize(
    ("shape", "asked", "given", "mm"),
    [(lumpy, "radial", "radial", 0.05), (bent(14), "radial", "radial", 0.2), (bent(35), "radial", "conformal", 1)],
    ids=["lumpy", "overhanging", "centre outside"],
)
def test_the_numbering_follows_from_the_shape_alone(shape, asked, given, mm):
    before = meshes(shape)
    first, second = (renumber(mesh, asked) for mesh in before)
    assert (first.numbering, second.numbering) == (given, given)
    assert gaps(*before).mean() > 10
    assert gaps(first, second).mean() < mm
    assert second.volume_ml == pytest.approx(before[0].volume_ml, rel=0.02)
    assert not crossing_triangles(second).any()


@pytest.mark.parametrize("seed", range(4))
def test_a_warped_shape_stays_valid_and_keeps_its_volume(seed):
    rng, points = np.random.default_rng(seed), 20 * SLID
    for axis in (0, 1, 2):  # shears, which cannot make a surface cut itself
        points[:, axis] += rng.uniform(3, 9) * np.sin(points[:, axis - 1] / rng.uniform(4, 8) + rng.uniform(0, 6))
    mesh = renumber(QuadMesh(points, SPHERE.quads), "radial")
    assert mesh.numbering
    assert mesh.volume_ml == pytest.approx(4 / 3 * np.pi * 8, rel=0.035)
    assert not crossing_triangles(mesh).any()


def test_a_mesh_that_cannot_be_numbered_says_so(monkeypatch):
    monkeypatch.setattr("surfaceseg.geometry.meshing.conformal_mesh", lambda *_: None)
    given = QuadMesh(bent(35)(SLID), SPHERE.quads, "radial")
    mesh = renumber(given, "radial")
    assert mesh.numbering == ""
    np.testing.assert_array_equal(mesh.points, given.points)


def test_an_unknown_numbering_is_refused():
    with pytest.raises(SurfaceSegError, match="radial or conformal, not 'polar'"):
        renumber(meshes(lumpy)[0], "polar")
