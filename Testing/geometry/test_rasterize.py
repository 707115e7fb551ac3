import numpy as np
import pytest
from grids import box_mesh, ellipsoid_mesh, random_affine, voxel_centers
from scipy.spatial import ConvexHull

from surfaceseg import QuadMesh, SurfaceSegError, Volume
from surfaceseg.geometry.labels import paste
from surfaceseg.geometry.rasterize import rasterize


def filled(mesh, grid):
    return paste(rasterize(mesh, grid), grid).array


@pytest.mark.parametrize("seed", range(8))
def test_matches_the_half_spaces_of_a_convex_mesh_on_any_grid(seed):
    grid = Volume(np.zeros((24, 20, 16)), random_affine(seed, shear=0.3))
    mesh = ellipsoid_mesh(grid.to_world(np.array([18, 9, 4])), (14, 9, 11), level=2)  # leaves the image
    mesh = box_mesh(mesh.points.min(axis=0), mesh.points.max(axis=0)) if seed % 2 else mesh
    planes = ConvexHull(mesh.points).equations
    # The flat faces of a quad may fold inward of the hull, so only a thin shell below the hull is left undecided.
    depth = -(voxel_centers(grid) @ planes[:, :3].T + planes[:, 3]).max(axis=-1)
    mask = filled(mesh, grid)
    assert mask.sum() > 100
    assert not mask[depth < -1e-3].any()
    assert mask[depth > (1e-3 if seed % 2 else 0.5)].all()


def test_boxes_with_faces_on_voxel_centres_tile_without_gap_or_overlap():
    grid = Volume(np.zeros((12, 12, 12)), np.diag([0.7, 0.7, 0.7, 1]))
    lows = np.argwhere(np.ones((2, 2, 2))) * (3, 4, 5) + 1
    total = sum(filled(box_mesh(low * 0.7, (low + np.array([3, 4, 5])) * 0.7), grid) for low in lows)
    expected = np.zeros_like(total)
    expected[1:7, 1:9, 1:11] = 1
    np.testing.assert_array_equal(total, expected)


def test_rows_through_vertices_and_slanted_edges_leave_no_streaks():
    grid = Volume(np.zeros((25, 25, 25)), np.eye(4))
    sphere = ellipsoid_mesh((0, 0, 0), (1, 1, 1), level=3)
    mesh = QuadMesh(np.rint(sphere.points * 8) + 12, sphere.quads)  # every vertex on a voxel centre
    radius = np.linalg.norm(voxel_centers(grid) - 12, axis=-1)
    mask = filled(mesh, grid)
    assert mask[radius < 7].all()
    assert not mask[radius > 9].any()


def test_a_bent_mesh_has_its_own_volume():
    sphere = ellipsoid_mesh((0, 0, 0), (20, 5, 6))
    points = sphere.points.copy()
    points[:, 1] += points[:, 0] ** 2 / 15
    mesh = QuadMesh(points + np.array([25, 8, 10]), sphere.quads)
    mask = rasterize(mesh, Volume(np.zeros((100, 100, 40)), np.diag([0.5, 0.5, 0.5, 1])))
    assert mask.array.sum() * mask.voxel_ml == pytest.approx(mesh.volume_ml, rel=0.01)


def test_only_a_crop_of_a_huge_scan_is_made():
    grid = Volume(np.broadcast_to(np.int16(0), (5000, 5000, 5000)), np.eye(4))
    mask = rasterize(box_mesh((4000.5, 10.5, 20.5), (4003.5, 14.5, 25.5)), grid)
    assert mask.array.dtype == np.uint8
    assert mask.array.shape == (5, 6, 7)
    assert mask.array.sum() == 60
    np.testing.assert_array_equal(mask.affine[:3, 3], (4000, 10, 20))


@pytest.mark.parametrize("center", [(-50, 4, 4), (4, 4, 60), (70, 70, 70)])
def test_a_mesh_outside_the_image_fills_nothing(center):
    assert not rasterize(ellipsoid_mesh(center, (5, 6, 7)), Volume(np.zeros((9, 9, 9)), np.eye(4))).array.any()


def test_an_image_wholly_inside_the_mesh_is_full():
    assert filled(ellipsoid_mesh((4, 4, 4), (50, 50, 50)), Volume(np.zeros((9, 8, 7)), np.eye(4))).all()


def test_non_finite_points_are_refused():
    with pytest.raises(SurfaceSegError, match="not finite"):
        rasterize(box_mesh((0, 0, 0), (1, 1, np.nan)), Volume(np.zeros((9, 9, 9)), np.eye(4)))
