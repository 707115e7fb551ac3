import numpy as np
import pytest
from crossings import crossing_triangles
from grids import random_affine, voxel_centers
from scipy import ndimage

from surfaceseg import Volume, read_volume
from surfaceseg.geometry.labels import paste
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.smooth_surface import smooth_surface
from surfaceseg.geometry.triangles import area_vectors, directed_edges

THICKNESSES = [1, 3, 6]


def assert_encloses(mesh, mask, tolerance=0.002):
    start, end = directed_edges(mesh.triangles)
    edges = set(zip(start.tolist(), end.tolist(), strict=True))
    assert len(edges) == len(start) and edges == {(b, a) for a, b in edges}
    np.testing.assert_array_equal(paste(rasterize(mesh, mask), mask).array, mask.array)
    assert mesh.volume_ml == pytest.approx(mask.array.sum() * mask.voxel_ml, rel=tolerance)


@pytest.mark.parametrize(("spacing", "spread_mm"), [((1, 1, 1), 0.07), ((0.6, 3.6, 0.6), 0.3)])
def test_a_ball_has_no_steps(spacing, spread_mm):
    grid, center = Volume(np.zeros((40 // np.array(spacing)).astype(int)), np.diag([*spacing, 1])), (19.3, 18.1, 19.6)
    mask = Volume(np.linalg.norm(voxel_centers(grid) - center, axis=-1) < 16, grid.affine)
    mesh = smooth_surface(mask)
    assert_encloses(mesh, mask)
    assert np.linalg.norm(mesh.points - center, axis=1).std() < spread_mm
    area = np.linalg.norm(area_vectors(mesh.points, mesh.triangles), axis=1).sum()
    assert area == pytest.approx(4 * np.pi * 16**2, rel=0.02)  # the voxels' faces have half as much again


@pytest.mark.parametrize("thickness", THICKNESSES)
@pytest.mark.parametrize(
    "part", [np.s_[4, 4, 2], np.s_[2:9, 4, 2], np.s_[4, 4, 1:5], np.s_[2:9, 2:9, 2], np.s_[4, 1:9, 1:5]]
)
def test_a_voxel_a_thread_and_a_film_keep_their_volume(part, thickness):
    mask = Volume(np.zeros((10, 10, 6), bool), np.diag([1, -1, thickness, 1]))
    mask.array[part] = True
    assert_encloses(smooth_surface(mask, mask), mask)


@pytest.mark.parametrize("seed", range(6))
def test_any_tangle_of_pieces_tunnels_and_cavities(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(10, 9, 5)), seed // 3)
    affine = random_affine(seed, shear=0.2) * (1, 1, THICKNESSES[seed % 3], 1)
    mask = Volume(np.pad(noise > np.quantile(noise, 0.3 + seed / 12), 1), affine)
    mesh = smooth_surface(mask)
    assert_encloses(mesh, mask, 0.01)
    assert not crossing_triangles(mesh).any()


def test_a_ring_keeps_its_hole_and_a_shell_its_cavity():
    i, j, k = np.indices((21, 21, 21)) - 10
    for inside, euler in (np.hypot(np.hypot(i, j) - 6, k) < 2.5, 0), (abs(np.sqrt(i**2 + j**2 + k**2) - 7) < 2, 4):
        mesh = smooth_surface(Volume(inside, np.eye(4)))
        assert len(mesh.points) - len(mesh.triangles) / 2 == euler


@pytest.mark.parametrize("thickness", THICKNESSES)
def test_the_surface_is_flat_where_the_image_ends(thickness):
    i, j, k = np.indices((16, 30, 8))
    mask = Volume((i - 2) ** 2 + (j - 15) ** 2 + (1.8 * k) ** 2 < 120, random_affine(2) * (1, 1, thickness, 1))
    mesh = smooth_surface(mask, mask)
    assert_encloses(mesh, mask)
    indices = mask.to_index(mesh.points)
    assert indices.min() == pytest.approx(-0.5)
    assert np.isclose(indices[:, 2], -0.5).sum() == mask.array[:, :, 0].sum()


@pytest.mark.parametrize(("organ", "value"), [("prostate", 1), ("brain", 5), ("brain", 7)])
def test_real_thin_and_branched_structures(data_folder, organ, value):
    labels = read_volume(min((data_folder / organ / "labels").iterdir()))
    mask = Volume(labels.array == value, labels.affine)
    assert_encloses(smooth_surface(mask, labels), mask)
