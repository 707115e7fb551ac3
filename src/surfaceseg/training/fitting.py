"""One training run on cases in memory. For a compact organ it needs only torch, numpy, scipy and safetensors."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from surfaceseg import __version__
from surfaceseg.files.model_file import ModelInfo, write_model
from surfaceseg.surface.model import SurfaceModel, stored_tensors
from surfaceseg.surface.network import SurfaceNet
from surfaceseg.surface.settings import RECIPES, Settings
from surfaceseg.training.calibration import Observation, calibrate
from surfaceseg.training.evaluation import BOX_ERROR_MM, POINT_ERROR_MM, CaseScores, SimulatedUser, care, mean_scores
from surfaceseg.training.held_cases import Case, at_most
from surfaceseg.training.loop import Watch, run_loop
from surfaceseg.training.surface_task import SurfaceTask

_SCORING_SHARE = 0.025  # of the budget, for one validation


@dataclass(frozen=True)
class HeldOut:
    """What was seen on cases that a model was not trained on."""

    rows: list[CaseScores] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)

    @classmethod
    def measure(cls, model: SurfaceModel, cases: Sequence[Case], draws: int = 1) -> "HeldOut":
        """The model must not be calibrated yet."""
        held, scale = cls(), care(model.network.settings.organ_mm)
        user = SimulatedUser(draws, box_error_mm=scale * BOX_ERROR_MM, point_error_mm=scale * POINT_ERROR_MM)
        for case in cases:
            for kind, result in user.results(model, case.name, case.image, case.mask):
                held.rows.append(CaseScores.of(case.name, kind, result, case.mask))
                held.observations.append(Observation.of(result, case.mask))
        return held

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(self.rows + other.rows, self.observations + other.observations)

    def written_into(self, info: ModelInfo) -> ModelInfo:
        if not self.rows:
            return info
        facts = info.training | {"validation_cases": len({row.case for row in self.rows})}
        return replace(
            info, scores=mean_scores(self.rows), calibration=asdict(calibrate(self.observations)), training=facts
        )


@dataclass(frozen=True)
class Job:
    info: ModelInfo  # with the planned settings
    shape: np.ndarray  # (V, 3) mm, for the presegmentation
    recipe: str
    training: Sequence[Case]
    validation: Sequence[Case]


def seconds_to_score(job: Job, device: torch.device) -> float:
    """How long one case takes, timed with an untrained model."""
    with torch.random.fork_rng([]):
        model = SurfaceModel(job.info, SurfaceNet(Settings.of(job.info), job.shape).to(device).eval())
    case = job.training[0]
    if device.type != "cpu":
        HeldOut.measure(model, [case])  # a GPU's first call is far slower than the rest
    start = time.monotonic()
    HeldOut.measure(model, [case])
    return time.monotonic() - start


def fit(
    job: Job,
    output: Path | None,
    device: torch.device,
    watch: Watch,
    *,
    steps: int | None = None,
    seed: int = 0,
    case_seconds: float = 0.0,
) -> HeldOut:
    """Train, keep the best model so far at `output`, and return the last validation.

    Without `output`, this is a fold of cross-validation. `case_seconds` is how long scoring a case takes.
    """
    held, validation = HeldOut(), job.validation
    if output is not None and case_seconds:
        validation = at_most(validation, max(4, int(_SCORING_SHARE * watch.seconds / case_seconds)))

    def validate() -> float | None:
        nonlocal held
        if not validation:
            return None
        held = HeldOut.measure(SurfaceModel(job.info, network.eval()), validation)
        return float(np.mean([row.scores.dice for row in held.rows]))

    def save(done: int) -> None:
        facts = {
            "version": __version__,
            "recipe": job.recipe,
            "cases": len(job.training),
            "validation_cases": 0,
            "steps": done,
            "batch": task.batch_size,
            "seconds": round(watch.elapsed),
            "device": device.type,
        }
        if output is not None:
            write_model(output, held.written_into(replace(job.info, training=facts)), stored_tensors(network))

    # The caller's own random numbers go on as if no training had happened.
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        network = SurfaceNet(Settings.of(job.info), job.shape, RECIPES[job.recipe].crf).to(device)
        task = SurfaceTask(network, RECIPES[job.recipe], job.training, seed)
        run_loop(task.step, validate, save, watch, steps, case_seconds * len(validation), 10 if output else 1)
    return held
