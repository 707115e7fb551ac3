"""Columns of samples that cross a surface from inside to outside."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Columns:
    """Evenly spaced samples on rays from one centre.

    Rays cannot cross. So if a mesh's triangles all face away from the centre, every mesh with one vertex on each of
    its rays is closed, outward-facing and free of self-intersection.
    """

    center: Tensor  # (B, 3) RAS mm
    directions: Tensor  # (B, V, 3) unit vectors
    middle: Tensor  # (B, V) mm from the centre to the column's middle
    step: Tensor  # (B, V) mm between samples
    samples: int

    def radii(self, positions: Tensor) -> Tensor:
        """(B, V) fractional sample indices as mm from the centre."""
        return self.middle + (positions - (self.samples - 1) / 2) * self.step

    def points(self) -> Tensor:
        """(B, V, Z, 3) RAS mm."""
        offsets = torch.arange(self.samples, device=self.middle.device) - (self.samples - 1) / 2
        radii = self.middle[..., None] + offsets * self.step[..., None]
        return self.center[:, None, None] + radii[..., None] * self.directions[:, :, None]


def true_positions(label: Tensor) -> Tensor:
    """Where columns of (..., Z) label values leave the label, as (...) fractional sample indices.

    Of several crossings the one nearest to the middle counts; with none, the end that is nearer to the boundary.
    """
    last = label.shape[-1] - 1
    inner, outer = label[..., :-1], label[..., 1:]
    leaves = (inner >= 0.5) & (outer < 0.5)
    positions = torch.arange(last, device=label.device) + (inner - 0.5) / (inner - outer).clamp(min=1e-6)
    nearest = torch.where(leaves, (positions - last / 2).abs(), torch.inf).argmin(-1, keepdim=True)
    end = (label[..., last // 2] >= 0.5) * float(last)
    return torch.where(leaves.any(-1), positions.gather(-1, nearest)[..., 0], end)


def expected_positions(logits: Tensor) -> Tensor:
    """The mean (...) of the distributions over sample indices that (..., Z) logits give."""
    return (logits.softmax(-1) * torch.arange(logits.shape[-1], device=logits.device)).sum(-1)


def boundary_logits(inside_logits: Tensor) -> Tensor:
    """From each sample's log-odds of being inside, (..., Z), the log-likelihood that the boundary is at it.

    A boundary makes all earlier samples inside and all later ones outside, so the log-odds add up.
    """
    return inside_logits.cumsum(-1) - inside_logits / 2
