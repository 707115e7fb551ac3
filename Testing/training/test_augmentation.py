import numpy as np
import pytest
import torch
from phantoms import egg_case
from scipy.ndimage import binary_dilation, binary_erosion

from surfaceseg.surface.settings import Settings
from surfaceseg.surface.voxel_net import cell_centres
from surfaceseg.training.augmentation import AugmentedBatch, DeviceCase


@pytest.fixture(scope="module")
def cases():
    return [DeviceCase(egg_case(seed), None, torch.device("cpu")) for seed in range(4)]


def batch_of(cases, seed, mirror=True):
    torch.manual_seed(seed)
    return AugmentedBatch(cases, Settings(organ_mm=(42, 42, 42), mirror=mirror), np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(3))
def test_image_label_and_bounds_are_warped_together(cases, seed):
    batch, points = batch_of(cases, seed), 45 * cell_centres((60, 60, 60)).expand(4, -1, -1, -1, -1)
    (values, covered), labels = batch.image(points), batch.label(points) > 0.5
    for image, seen, label, low, high in zip(values, covered > 0.5, labels, *batch.bounds(), strict=True):
        inner, outer = (
            label & torch.tensor(~binary_erosion(label, iterations=2)),
            binary_dilation(label, iterations=2) & ~label.numpy(),
        )
        assert image[inner & seen].mean() > 1.5 * image[torch.tensor(outer) & seen].mean()
        np.testing.assert_allclose(points[0][label].amin(0), low, atol=3.5)
        np.testing.assert_allclose(points[0][label].amax(0), high, atol=3.5)


def test_sides_are_swapped_only_when_allowed(cases):
    assert (torch.det(batch_of(cases * 8, 0, mirror=False).matrix) > 0).all()
    assert (torch.det(batch_of(cases * 8, 0, mirror=True).matrix) < 0).any()
