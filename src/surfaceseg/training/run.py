"""Training a model from a folder of cases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch

from surfaceseg.devices import choose_device
from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import check_writable
from surfaceseg.files.label_choice import label_values
from surfaceseg.files.model_file import SUFFIX, ModelInfo, read_model_info, read_tensors, write_model
from surfaceseg.geometry.prompts import format_position
from surfaceseg.structure import known_structure
from surfaceseg.surface.settings import RECIPES
from surfaceseg.training.dataset import check_values_occur, find_cases, read_case
from surfaceseg.training.fitting import HeldOut, Job, fit, seconds_to_score
from surfaceseg.training.held_cases import Case, cross_validation, set_aside
from surfaceseg.training.loop import Watch
from surfaceseg.training.planning import plan
from surfaceseg.training.progress import Progress

_ODDEST_SIZE = 6  # a label that differs from the usual by this factor along an axis is a slip, or of another organ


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
    folds: int | None = None,
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
    started: float | None = None,
) -> ModelInfo:
    """Train on a folder with `images/` and `labels/`, merging `labels` (default: all) into one organ called `name`.

    The best model so far is kept at `output`, or beside it while an earlier model is there.
    `minutes` counts from `started`, a `time.monotonic()`, or from now.
    With `folds`, the model trains on every case, and its scores come from that many further runs within the budget.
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
    if seed < 0 or (folds is not None and folds < 2):
        raise SurfaceSegError("The seed must not be negative, and cross-validation needs at least 2 folds.")
    chosen, _ = choose_device(device, training=True)
    info = ModelInfo(method, known_structure(name or output.stem), sequence, label_values(labels), {})
    check_writable(output)

    cases = read_cases(dataset, info.labels, watch)
    # An earlier model stays until its successor is finished.
    names = (output.with_suffix(f".partial{n or ''}{SUFFIX}") for n in count())
    draft = next(path for path in names if not path.exists()) if output.exists() else output
    if folds is None:
        job = planned(info, recipe, *set_aside(cases), watch)
        fit(job, draft, chosen, watch, seed=seed, case_seconds=seconds_to_score(job, chosen))
    else:
        _cross_validate(info, recipe, cases, folds, draft, chosen, watch, seed)
    if draft != output:
        if watch.stopped:
            raise SurfaceSegError(f"Training was stopped, so '{output}' is unchanged; the new model is '{draft}'.")
        draft.replace(output)
    return read_model_info(output)


def _cross_validate(
    info: ModelInfo,
    recipe: str,
    cases: list[Case],
    folds: int,
    output: Path,
    device: torch.device,
    watch: Watch,
    seed: int,
) -> None:
    parts, held, before = cross_validation(cases, folds), HeldOut(), watch.elapsed
    job = planned(info, recipe, cases, [], watch)
    plan_seconds, case_seconds = watch.elapsed - before, seconds_to_score(job, device)
    overheads = [plan_seconds + case_seconds * len(scored) for _, scored in parts]
    if (needed := watch.elapsed + 1.5 * sum(overheads)) > watch.seconds:
        raise SurfaceSegError(f"Cross-validating {len(cases)} cases needs at least {math.ceil(needed / 30)} minutes.")
    # The model itself comes first, so that stopping early still leaves one.
    fit(job, output, device, watch.share(1 + len(parts), sum(overheads)), seed=seed)
    for done, part in enumerate(parts):
        if watch.stopped:
            return
        share = watch.share(len(parts) - done, sum(overheads[done + 1 :]))
        held += fit(planned(info, recipe, *part, watch), None, device, share, seed=seed, case_seconds=case_seconds)
    if not watch.stopped:
        write_model(output, held.written_into(read_model_info(output)), read_tensors(output))


def planned(info: ModelInfo, recipe: str, training: Sequence[Case], validation: Sequence[Case], watch: Watch) -> Job:
    if not training:
        raise SurfaceSegError("No case is left to train on: cases.csv sets every person aside.")
    watch.report("Finding the mean shape")
    settings, shape = plan(RECIPES[recipe].settings, training, info.sequence)
    return Job(replace(info, settings=asdict(settings)), shape, recipe, training, validation)


def read_cases(dataset: str | Path, labels: Sequence[int] | None, watch: Watch) -> list[Case]:
    """Every case, or an error that lists what is wrong with each bad one."""
    found, cases, problems = find_cases(dataset), [], []
    check_values_occur(found, labels or ())
    for files in found:
        if watch.stopped:
            raise SurfaceSegError("Training was stopped before it began, so there is no model.")
        watch.report("Reading cases")
        try:
            cases.append(
                Case(files.name, files.person, files.split, *read_case(files, labels, one_piece=True)).cropped()
            )
        except SurfaceSegError as error:
            problems.append(str(error))
    if cases:
        usual = np.median([case.bounds.size for case in cases], axis=0)
        for case in cases:
            if np.abs(np.log(case.bounds.size / usual)).max() > np.log(_ODDEST_SIZE):
                sizes = f"{format_position(case.bounds.size)} mm, but the usual one {format_position(usual)} mm"
                problems.append(f"The label of case '{case.name}' measures {sizes}.")
    if problems:
        raise SurfaceSegError("\n".join(problems))
    return cases
