import numpy as np
import pytest
from grids import random_affine
from medpy.metric import binary
from scipy.ndimage import gaussian_filter

from surfaceseg import SurfaceSegError, Volume
from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.metrics import score


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_medpy_on_ragged_masks_that_touch_the_edge(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(2, 24, 20, 12)), (0, 2, 2, 2))
    a, b = noise[0] > 0.02, noise[0] + noise[1] / 2 > 0.04
    a[:3] = False
    reference = Volume(b, random_affine(seed))
    spacing = reference.spacing
    expected = binary.dc(a, b), binary.assd(a, b, spacing), binary.hd(a, b, spacing), binary.hd95(a, b, spacing)
    assert score(trim(Volume(a, reference.affine)), reference) == pytest.approx(expected)


def test_distances_are_true_millimetres_on_a_sheared_grid():
    affine = np.eye(4)
    affine[:3, 2] = (0, 2, 4)
    a, b = np.zeros((2, 3, 3, 3))
    a[0, 0, 0] = b[0, 1, 1] = 1
    assert score(Volume(a, affine), Volume(b, affine)) == pytest.approx((0, 5, 5, 5))


def test_a_mask_counts_in_full_beyond_a_cropped_reference():
    assert score(Volume(np.ones((6, 2, 2)), np.eye(4)), Volume(np.ones((2, 2, 2)), np.eye(4))).dice == 0.5


def test_an_empty_mask_scores_zero():
    assert score(Volume(np.zeros((2, 2, 2)), np.eye(4)), Volume(np.ones((2, 2, 2)), np.eye(4)))[:2] == (0, np.inf)


def test_masks_on_different_grids_are_refused():
    with pytest.raises(SurfaceSegError, match="same voxel grid"):
        score(Volume(np.ones((2, 2, 2)), np.diag([1, 1, 2, 1])), Volume(np.ones((2, 2, 2)), np.eye(4)))
