"""Training a model from a folder of cases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from surfaceseg import __version__
from surfaceseg.devices import choose_device
from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.model_file import SUFFIX, ModelInfo, read_model_info, write_model
from surfaceseg.structure import known_structure
from surfaceseg.surface.model import SurfaceModel, stored_tensors
from surfaceseg.surface.network import SurfaceNet
from surfaceseg.surface.settings import RECIPES, Settings
from surfaceseg.training.dataset import find_cases, read_case
from surfaceseg.training.evaluation import mean_scores, score_case
from surfaceseg.training.held_cases import Case, set_aside
from surfaceseg.training.loop import Watch, run_loop
from surfaceseg.training.planning import plan
from surfaceseg.training.progress import Progress
from surfaceseg.training.surface_task import SurfaceTask


def train(
    dataset: str | Path,
    output: str | Path,
    *,
    method: str = "surface",
    labels: Sequence[int] | None = None,
    minutes: float = 5.0,
    recipe: str = "default",
    device: str = "auto",
    name: str | None = None,
    sequence: str = "",
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
    started: float | None = None,
) -> ModelInfo:
    """Train on a folder with `images/` and `labels/`, merging `labels` (default: all) into one organ called `name`.

    The best model so far is kept at `output`. `minutes` counts from `started`, a `time.monotonic()`, or from now.
    """
    watch = Watch(60 * minutes, on_progress, should_stop)
    watch = watch if started is None else replace(watch, started=started)
    output = Path(output).expanduser()
    if method != "surface":
        raise SurfaceSegError(f"The method must be 'surface', not '{method}'.")
    if recipe not in RECIPES:
        raise SurfaceSegError(f"The recipe must be one of {', '.join(RECIPES)}, not '{recipe}'.")
    if not 0 < minutes < math.inf:
        raise SurfaceSegError(f"The time budget must be a positive, finite number of minutes, not {minutes}.")
    if output.suffix != SUFFIX or output.is_dir():
        raise SurfaceSegError(f"The model must be written to a file whose name ends in {SUFFIX}, not '{output}'.")
    chosen, _ = choose_device(device, training=True)

    training, validation = set_aside(read_cases(Path(dataset).expanduser(), labels, watch))
    if not training:
        raise SurfaceSegError("No case is left to train on: cases.csv sets every person aside.")
    watch.report("Finding the mean shape")
    settings, shape = plan(RECIPES[recipe].settings, training)
    structure = known_structure(name or output.stem)
    info = ModelInfo(method, structure, sequence, tuple(map(int, labels or ())), asdict(settings))
    return fit(info, shape, recipe, training, validation, output, chosen, watch, seed=seed)


def read_cases(dataset: Path, labels: Sequence[int] | None, watch: Watch) -> list[Case]:
    cases, problems = [], []
    for files in find_cases(dataset):
        if watch.stopped:
            raise SurfaceSegError("Training was stopped before it began, so there is no model.")
        watch.report("Reading cases")
        try:
            cases.append(Case(files.person, files.split, *read_case(files, labels)).cropped())
        except SurfaceSegError as error:
            problems.append(str(error))
    if problems:
        raise SurfaceSegError("\n".join(problems))
    return cases


def fit(
    info: ModelInfo,
    shape: np.ndarray,
    recipe: str,
    training: Sequence[Case],
    validation: Sequence[Case],
    output: Path,
    device: torch.device,
    watch: Watch,
    steps: int | None = None,
    seed: int = 0,
) -> ModelInfo:
    """Train the planned model on cases in memory. Needs only torch, numpy, scipy and safetensors."""
    scores: dict[str, dict[str, float]] = {}

    def validate() -> float | None:
        model = SurfaceModel(info, network.eval())
        rows = [row for n, case in enumerate(validation) for row in score_case(model, str(n), case.image, case.mask)]
        scores.update(mean_scores(rows))
        return float(np.mean([row.scores.dice for row in rows])) if rows else None

    def save(done: int) -> None:
        facts = {
            "version": __version__,
            "recipe": recipe,
            "cases": len(training),
            "validation_cases": len(validation),
            "steps": done,
            "batch": task.batch_size,
            "seconds": round(watch.elapsed),
            "device": device.type,
        }
        write_model(output, replace(info, scores=scores, training=facts), stored_tensors(network))

    # The caller's own random numbers go on as if no training had happened.
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        network = SurfaceNet(Settings.of(info), shape, RECIPES[recipe].crf).to(device)
        task = SurfaceTask(network, RECIPES[recipe], training, seed)
        run_loop(task.step, validate, save, watch, steps)
    return read_model_info(output)
