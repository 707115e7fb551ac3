"""From a scanner's values to the networks' input."""

import torch
from torch import Tensor


def windowed(voxels: Tensor, low: float | Tensor, high: float | Tensor, most: float = 1.0) -> Tensor:
    """The voxels, in place, with `low` at 0 and `high` at 1."""
    return voxels.sub_(low).div_(high - low).clamp_(0, most)


def statistics(values: Tensor, weights: Tensor, fixed: bool) -> tuple[Tensor, Tensor]:
    """The weighted (B,) mean and deviation of (B, ...) values, less their extremes, so that no wild voxel counts.

    Windowed CT has `fixed` ones, because Hounsfield units mean the same in every scan.
    """
    if fixed:
        return values.new_full((len(values),), 0.5), values.new_full((len(values),), 0.25)
    values, weights = values.flatten(1)[:, ::7], weights.flatten(1)[:, ::7]
    count = values.shape[1]
    low, high = (values.kthvalue(k, keepdim=True).values for k in (count // 500, count - count // 500))
    span = (high - low).clamp(min=1e-30)
    values, weights = ((values - low) / span).clamp(0, 1), weights / weights.sum(1, keepdim=True).clamp(min=1e-6)
    mean = (weights * values).sum(1, keepdim=True)
    deviation = (weights * (values - mean).square()).sum(1, keepdim=True).sqrt().clamp(min=1e-3)
    return (low + span * mean)[:, 0], (span * deviation)[:, 0]


def standardised(values: Tensor, inside: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """(B, ..., 2): the intensity in deviations from the mean, and where the image has ended."""
    shape = (-1,) + (1,) * (values.ndim - 1)
    scores = ((values - mean.view(shape)) / deviation.view(shape)).clamp(-5, 5)
    return torch.stack([scores * inside, 1 - inside], dim=-1)
