"""The whole method as one module: view, voxel network, first surface, columns, column network, CRF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from surfaceseg.geometry.columns import Columns, boundary_logits, expected_positions
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.sampling import Image, interpolate
from surfaceseg.surface.column_net import ColumnNet
from surfaceseg.surface.crf import CRF
from surfaceseg.surface.presegmentation import Frames, Presegmentation
from surfaceseg.surface.settings import VIEW, Settings
from surfaceseg.surface.voxel_net import FEATURES, VoxelNet, cell_centres

_FIRST_SAMPLES = 24  # on each ray, from the centre to the view's edge
_NEAREST = 0.05  # no vertex comes closer to the centre than this share of the presegmentation's radius


@dataclass(frozen=True)
class View:
    """What the network has learned from looking at the boxes as a whole."""

    image: Image
    frames: Frames
    mean: Tensor  # (B,) of the intensities about the box
    deviation: Tensor  # (B,)
    features: Tensor | None  # (B, FEATURES, *cells) from the voxel network


def _statistics(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The weighted (B,) mean and deviation of (B, I, J, K) values, less their extremes, so that no wild voxel counts."""
    values, weights = values.flatten(1)[:, ::7], weights.flatten(1)[:, ::7]
    count = values.shape[1]
    low, high = (values.kthvalue(k, keepdim=True).values for k in (count // 500, count - count // 500))
    span = (high - low).clamp(min=1e-30)
    values, weights = ((values - low) / span).clamp(0, 1), weights / weights.sum(1, keepdim=True).clamp(min=1e-6)
    mean = (weights * values).sum(1, keepdim=True)
    deviation = (weights * (values - mean).square()).sum(1, keepdim=True).sqrt().clamp(min=1e-3)
    return (low + span * mean)[:, 0], (span * deviation)[:, 0]


def _standardised(values: Tensor, inside: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """(B, ..., 2) network input: intensity, and where the image has ended."""
    shape = (-1,) + (1,) * (values.ndim - 1)
    scores = ((values - mean.view(shape)) / deviation.view(shape)).clamp(-5, 5)
    return torch.stack([scores * inside, 1 - inside], dim=-1)


class SurfaceNet(nn.Module):
    view_positions: Tensor
    view_weights: Tensor
    column_vertices: Tensor

    def __init__(self, settings: Settings, shape: np.ndarray, crf: Sequence[float] = (1,) * 6) -> None:
        super().__init__()
        self.settings = settings
        self.presegmentation = Presegmentation(settings, shape)
        self.voxel_net = VoxelNet(settings) if settings.voxel_widths else None
        self.column_net = ColumnNet(settings, 2 + FEATURES * (self.voxel_net is not None))
        self.crf = CRF(settings.column_level, settings.crf_iterations, crf)
        if self.voxel_net is not None:
            # Until the column network has learned something, the voxel network's boundary stands.
            self.log_trust = nn.Parameter(torch.tensor(-1.0))
            nn.init.zeros_(self.column_net.head.weight)
            nn.init.constant_(self.column_net.head.get_parameter("bias"), 0)

        positions = cell_centres(tuple(np.multiply(settings.view_cells, settings.view_stride))) * VIEW
        self.register_buffer("view_positions", positions, persistent=False)
        self.register_buffer("view_weights", torch.exp(-positions.square().sum(-1) / 2), persistent=False)
        skip, sphere = 2 ** (MESH_LEVEL - settings.column_level), cube_sphere(settings.column_level)
        vertices = np.empty(len(sphere.points), dtype=np.int64)
        vertices[sphere.faces] = cube_sphere(MESH_LEVEL).faces[:, ::skip, ::skip]
        self.register_buffer("column_vertices", torch.from_numpy(vertices), persistent=False)
        for module in self.modules():
            if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last_3d)

    def _mixed_precision(self) -> torch.autocast:
        """For training on CUDA only: results are computed in full precision, to agree across devices."""
        cuda = self.training and self.view_positions.is_cuda and torch.cuda.get_device_capability()[0] >= 8
        return torch.autocast("cuda" if cuda else "cpu", torch.bfloat16, enabled=cuda)

    def look(self, image: Image, frames: Frames) -> View:
        values, inside = image(frames.to_world(self.view_positions))
        mean, deviation = _statistics(values, inside * self.view_weights)
        if self.voxel_net is None:
            return View(image, frames, mean, deviation, None)
        log_size = (frames.size / self.presegmentation.organ_mm).log().clamp(-1, 1)
        with self._mixed_precision():
            features = self.voxel_net(
                _standardised(values, inside, mean, deviation).movedim(-1, 1), log_size, frames.drawn
            )
        return View(image, frames, mean, deviation, features.float())

    @torch.no_grad()
    def cast_columns(self, view: View) -> Columns:
        """Columns on the presegmentation's rays, with their middles on the first surface."""
        frames, settings = view.frames, self.settings
        offsets = self.presegmentation(frames.size)[:, self.column_vertices]
        radii = offsets.norm(dim=-1)
        directions = (offsets / radii[..., None]) @ frames.axes.mT
        step = torch.full_like(radii, settings.column_step_mm or 0)
        if view.features is not None:
            rays = Columns(frames.center, directions, radii * 0.85, radii * 1.6 / _FIRST_SAMPLES, _FIRST_SAMPLES)
            inside = interpolate(view.features[:, :1], frames.to_box(rays.points()) / VIEW)[:, 0]
            radii = radii * self.crf.smooth(rays.radii(expected_positions(boundary_logits(inside))) / radii)
            step = step * frames.size.mean(-1, keepdim=True) / self.presegmentation.organ_mm.mean()
        return Columns(frames.center, directions, radii, step, settings.column_samples)

    def column_logits(self, view: View, columns: Columns, heed_voxels: Tensor | float = 1.0) -> Tensor:
        """(B, V, Z) logits before the CRF. Where `heed_voxels` (B, 1, 1) is 0, the voxel network is withheld."""
        points = columns.points()
        samples = _standardised(*view.image(points), view.mean, view.deviation)
        prior: Tensor | float = 0.0
        if view.features is not None:
            features = interpolate(view.features, view.frames.to_box(points) / VIEW).unbind(1)
            inside = features[0].detach() * heed_voxels
            prior = self.log_trust.exp() * boundary_logits(inside)
            context = [torch.tanh(inside / 4), *(feature * heed_voxels for feature in features[1:])]
            samples = torch.cat([samples, torch.stack(context, dim=-1)], dim=-1)
        directions = columns.directions @ view.frames.axes
        with self._mixed_precision():
            return self.column_net(samples, directions) + prior

    def stretch(self, frames: Frames, radii: Tensor) -> Tensor:
        """(B, V) radii in mm, as positive multiples of the presegmentation's."""
        return (radii / self.presegmentation(frames.size)[:, self.column_vertices].norm(dim=-1)).clamp(min=_NEAREST)

    def forward(self, image: Image, frames: Frames, refine: bool = True) -> Tensor:
        """(B, V) how far the surface lies along each column's ray, as a multiple of the presegmentation's radius."""
        view = self.look(image, frames)
        columns = self.cast_columns(view)
        if not refine:
            return self.stretch(frames, columns.middle)
        logits = self.crf(self.column_logits(view, columns))
        positions = expected_positions(logits) if self.settings.subsample else logits.argmax(-1)
        return self.stretch(frames, columns.radii(positions))
