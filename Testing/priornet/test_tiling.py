import numpy as np
import pytest
from grids import random_affine, voxel_centers
from scipy import ndimage

from surfaceseg import Volume
from surfaceseg.priornet.grids import Grid
from surfaceseg.priornet.pieces import without_cavities, without_specks, without_strays
from surfaceseg.priornet.tiling import resampled, tiles


@pytest.mark.parametrize("seed", range(12))
def test_the_cores_of_overlapping_tiles_cover_a_grid_once(seed):
    rng, planar = np.random.default_rng(seed), seed % 4 == 0
    multiple = np.array([1, 8, 8]) if planar else 2 ** rng.integers(1, 4, 3)
    grid = Grid(np.eye(4), tuple(multiple * rng.integers(2, 30, 3)))
    covered = np.zeros(grid.shape, int)
    for tile in tiles(grid, multiple, 70_000, planar):
        low = tile.grid.affine[:3, 3].astype(int)
        covered[tile.place] += 1
        assert (
            np.prod(tile.grid.shape) <= 70_000 and not (low % multiple).any() and not (tile.grid.shape % multiple).any()
        )
        for axis, (core, place) in enumerate(zip(tile.core, tile.place, strict=True)):
            assert (low[axis] + core.start, low[axis] + core.stop) == (place.start, place.stop)
            halo = 0 if planar and axis == 0 else 8
            assert place.start == 0 or core.start >= halo
            assert place.stop == grid.shape[axis] or tile.grid.shape[axis] - core.stop >= halo
    assert (covered == 1).all()


def test_voting_with_margins_is_interpolating_the_probability():
    probability = ndimage.gaussian_filter(np.random.default_rng(0).random((20, 20, 20)), 1) * 4 - 1.5
    cells = Volume((probability > 0.5).astype(np.uint8), random_affine(1))
    turned = random_affine(2) @ np.diag([0.3, 0.3, 0.3, 1])
    turned[:3, 3] += cells.bounds.center - Volume(np.zeros((20, 20, 20)), turned).bounds.center
    target = Volume(np.zeros((20, 20, 20)), turned)
    expected = ndimage.map_coordinates(probability, np.moveaxis(cells.to_index(voxel_centers(target)), -1, 0), order=1)
    found = resampled(cells, target, np.abs(2 * probability - 1).astype(np.float32))
    assert 0.1 < found.mean() < 0.9
    np.testing.assert_array_equal(found[np.abs(expected - 0.5) > 1e-4], expected[np.abs(expected - 0.5) > 1e-4] > 0.5)


def test_only_pieces_that_matter_to_some_structure_stay():
    classes = np.zeros((20, 20, 20), np.uint8)
    classes[:6, :6, :6], classes[10:15, :5, :5], classes[18, 18, 18] = 1, 1, 2
    speckled = classes.copy()
    speckled[10, 15, 15] = 1
    np.testing.assert_array_equal(without_strays(speckled), classes)


def test_a_cavity_takes_the_nearest_class_and_a_dent_stays():
    classes = np.ones((12, 9, 9), np.uint8)
    classes[6:], classes[:2, 4, 4] = 2, 0
    hollow = classes.copy()
    hollow[4:8, 4, 4] = 0
    np.testing.assert_array_equal(without_cavities(hollow), classes)


def test_a_far_speck_goes_to_its_surroundings_but_a_second_piece_stays():
    classes = np.ones((30, 12, 12), np.uint8)
    classes[:5, :5, :5], classes[8:11, :3, :3], classes[6, 1, 1] = 2, 2, 2
    speckled = classes.copy()
    speckled[25, 6:8, 6] = 2
    np.testing.assert_array_equal(without_specks(speckled), classes)
