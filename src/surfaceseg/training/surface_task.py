"""What one training step and one validation mean for a surface model."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from surfaceseg.files.model_file import ModelInfo, write_model
from surfaceseg.geometry.columns import expected_positions, true_positions
from surfaceseg.networks import stored_tensors
from surfaceseg.surface.model import SurfaceModel
from surfaceseg.surface.network import SurfaceNet, View
from surfaceseg.surface.presegmentation import Frames
from surfaceseg.surface.settings import RECIPES, ROUGH_REACH, VIEW, Settings, Stage
from surfaceseg.training.augmentation import AugmentedBatch, DeviceCases
from surfaceseg.training.calibration import Observation
from surfaceseg.training.evaluation import BOX_ERROR_MM, POINT_ERROR_MM, SimulatedUser, care, mesh_scores
from surfaceseg.training.held_cases import Case
from surfaceseg.training.jobs import HeldOut, Job
from surfaceseg.training.optimiser import Optimiser, schedule
from surfaceseg.training.starting_meshes import StartingMeshes


def measured(model: SurfaceModel, cases: Sequence[Case], draws: int = 1) -> HeldOut:
    """The model must not be calibrated yet."""
    held, scale = HeldOut(), care(model.network.settings.organ_mm)
    user = SimulatedUser(draws, box_error_mm=scale * BOX_ERROR_MM, point_error_mm=scale * POINT_ERROR_MM)
    for case in cases:
        for kind, result in user.results(model, case.name, case.image, case.mask):
            held.rows.append(mesh_scores(case.name, kind, result, case.mask))
            held.observations.append(Observation.of(result, case.mask))
    return held


class SurfaceTask:
    def __init__(self, job: Job, device: torch.device, seed: int) -> None:
        self.info, self.recipe, self.settings, self.device = (
            job.info,
            RECIPES[job.recipe],
            Settings.of(job.info),
            device,
        )
        self.network = SurfaceNet(self.settings, job.prior["shape"], self.recipe.crf).to(device)
        self.cases, self.on_device = job.training, DeviceCases(self.settings.window, device)
        self.batch_size = 2 if self.recipe.published or device.type == "cpu" else 16
        self.organ_mm = float(np.mean(self.settings.organ_mm))
        self.optimiser = Optimiser(self.network, adam_only=self.recipe.published)
        self.rng = np.random.default_rng(seed)
        self.order = self._epochs()
        own = self.settings.presegmentation in ("mask", "contour")
        self.starts = StartingMeshes(self.network, self.cases, self.rng) if own else None

    def _epochs(self) -> Iterator[Case]:
        while True:
            yield from (self.cases[index] for index in self.rng.permutation(len(self.cases)))

    def measure(self, cases: Sequence[Case]) -> HeldOut:
        return measured(SurfaceModel(self.info, self.network.eval()), cases)

    def write(self, path: Path, info: ModelInfo) -> None:
        write_model(path, info, stored_tensors(self.network))

    def step(self, fraction: float) -> float:
        stage = next((stage for stage in self.recipe.stages if fraction < stage.until), self.recipe.stages[-1])
        if self.starts is None or stage.reaches == "voxels":
            cases = list(islice(self.order, self.batch_size))
        else:
            cases = self.starts.draw(self.batch_size)
        batch = AugmentedBatch([self.on_device[case] for case in cases], self.settings, self.rng)
        self.network.train()
        view = self.network.look(batch.image, self._prompts(*batch.bounds()))
        loss = self._voxel_loss(view, batch)
        if stage.reaches != "voxels":
            loss = loss + self._column_loss(view, batch, stage)
        self.optimiser.step(loss, stage.rate * (1 if self.recipe.published else schedule(fraction)))
        return loss.item()

    def _prompts(self, low: Tensor, high: Tensor) -> Frames:
        """Imprecise prompts for labels with (B, 3) bounds: drawn boxes, wide looks at a click, and guessed boxes."""
        count, settings, rng = len(low), self.settings, self.rng
        if len(settings.prompts) > 1:
            kind = rng.choice(["drawn", "click", "guessed"], (count, 1), p=[0.55, 0.2, 0.25])
        else:
            kind = np.full((count, 1), "drawn" if "box" in settings.prompts else "click")
        # People are more precise on a small organ, and now and then careless or generous.
        careless = np.where(kind == "drawn", max(2, self.organ_mm / 25), 2)
        slip = care(settings.organ_mm) * np.where(rng.random((count, 1)) < 0.15, careless, 1)
        face_error = slip * np.where(kind == "drawn", BOX_ERROR_MM, self.organ_mm / 15)
        margin = np.where(rng.random((count, 1)) < 0.08, rng.uniform(0, self.organ_mm / 8, (count, 1)), 0)
        errors = np.stack([rng.normal(-margin, face_error, (count, 3)), rng.normal(margin, face_error, (count, 3))])
        click_error = rng.normal(0, slip * max(POINT_ERROR_MM, self.organ_mm / 15), (count, 3))

        click, drawn = (torch.tensor(kind == name, device=self.device) for name in ("click", "drawn"))
        first, second = torch.stack([low, high]) + low.new_tensor(errors)
        center = torch.where(click, (low + high) / 2 + low.new_tensor(click_error), (first + second) / 2)
        size = torch.where(
            click, low.new_tensor(settings.point_box_mm), torch.maximum(second - first, (high - low) / 2)
        )
        return Frames(center, size, torch.eye(3, device=self.device).expand(count, 3, 3), drawn[:, 0])

    def _voxel_loss(self, view: View, batch: AugmentedBatch) -> Tensor:
        if view.inside is None or self.network.voxel_net is None:
            return torch.zeros((), device=self.device)
        logits = view.inside.flatten(1)
        label = batch.label(view.frames.to_world(self.network.voxel_net.cells * VIEW)).flatten(1)
        inside = logits.sigmoid()
        dice = (2 * (inside * label).sum(1) + 1) / (inside.square().sum(1) + label.square().sum(1) + 1)
        return 2 * functional.binary_cross_entropy_with_logits(logits, label) + 1 - dice.mean()

    def _column_loss(self, view: View, batch: AugmentedBatch, stage: Stage) -> Tensor:
        with torch.no_grad():
            columns = self.network.columns(self._first_surfaces(view, batch), view.frames.size)
        logits = self.network.column_logits(view.samples(columns.points), columns.directions)
        if stage.reaches == "crf":
            logits = self.network.crf(logits)
        truth = true_positions(batch.label(columns.points))
        return published_loss(logits, truth, stage) if self.recipe.published else 0.2 * ordinal_loss(logits, truth)

    def _first_surfaces(self, view: View, batch: AugmentedBatch) -> Tensor:
        """(B, V, 3) vertices to cast columns from, made as at inference."""
        network, frames = self.network, view.frames
        if self.starts is None:
            surface = frames.center[:, None] + network.presegmentation(frames.size)[:, network.column_vertices]
        else:
            pairs = zip(batch.cases, batch.mirrored, strict=True)
            surface = batch.carry(torch.stack([self.starts.points(case.case, mirrored) for case, mirrored in pairs]))
        if view.inside is None:
            return surface
        if self.starts is None:
            columns = network.rays(frames.center, surface)
        else:
            columns = network.columns(surface, frames.size, ROUGH_REACH)
        positions = network.first_positions(view.inside_at(columns.points))
        # The first surface is better on training cases than it will be on new ones, so spoil it by a few samples.
        frequencies = 2 * torch.randn(self.batch_size, 3, 6, device=self.device)
        phases, amplitudes = torch.rand(2, self.batch_size, 1, 6, device=self.device)
        waves = torch.sin(columns.directions @ frequencies + 2 * math.pi * phases)
        return columns.at(positions + 1.6 * (waves * amplitudes[..., :1] * amplitudes).sum(-1))


def ordinal_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """A loss that knows distance, for (B, V, Z) logits and (B, V) fractional positions."""
    target = (-(torch.arange(logits.shape[-1], device=logits.device) - truth[..., None]).square() / 2).softmax(-1)
    return -(target * logits.log_softmax(-1)).sum(-1).mean() + (expected_positions(logits) - truth).abs().mean()


def published_loss(logits: Tensor, truth: Tensor, stage: Stage) -> Tensor:
    """Binary cross-entropy in which surface samples weigh Z, then, with the CRF, cross-entropy along columns."""
    nearest, length = truth.round().long(), logits.shape[-1]
    if stage.reaches == "crf":
        return functional.cross_entropy(logits.flatten(0, 1), nearest.flatten())
    target = functional.one_hot(nearest, length).float()
    return functional.binary_cross_entropy_with_logits(logits, target, pos_weight=logits.new_tensor(length))
