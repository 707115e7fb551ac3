"""Training a model from a folder of cases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from surfaceseg.devices import choose_device
from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.model_file import SUFFIX, ModelInfo, read_model_info, read_tensors, write_model
from surfaceseg.structure import known_structure
from surfaceseg.surface.settings import RECIPES
from surfaceseg.training.dataset import find_cases, read_case
from surfaceseg.training.fitting import HeldOut, Job, fit
from surfaceseg.training.held_cases import Case, cross_validation, set_aside
from surfaceseg.training.loop import Watch
from surfaceseg.training.planning import plan
from surfaceseg.training.progress import Progress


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

    The best model so far is kept at `output`. `minutes` counts from `started`, a `time.monotonic()`, or from now.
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
    info = ModelInfo(method, known_structure(name or output.stem), sequence, tuple(map(int, labels or ())), {})

    cases = read_cases(dataset, labels, watch)
    if folds is None:
        fit(planned(info, recipe, *set_aside(cases), watch), output, chosen, watch, seed=seed)
        return read_model_info(output)
    # The model itself comes first, so that stopping early still leaves one.
    parts, held = cross_validation(cases, folds), HeldOut()
    fit(planned(info, recipe, cases, [], watch), output, chosen, watch.share(1 + len(parts)), seed=seed)
    for done, part in enumerate(parts):
        if not watch.stopped:
            held += fit(planned(info, recipe, *part, watch), None, chosen, watch.share(len(parts) - done), seed=seed)
    if not watch.stopped:
        write_model(output, held.written_into(read_model_info(output)), read_tensors(output))
    return read_model_info(output)


def planned(info: ModelInfo, recipe: str, training: Sequence[Case], validation: Sequence[Case], watch: Watch) -> Job:
    if not training:
        raise SurfaceSegError("No case is left to train on: cases.csv sets every person aside.")
    watch.report("Finding the mean shape")
    settings, shape = plan(RECIPES[recipe].settings, training)
    return Job(replace(info, settings=asdict(settings)), shape, recipe, training, validation)


def read_cases(dataset: str | Path, labels: Sequence[int] | None, watch: Watch) -> list[Case]:
    cases, problems = [], []
    for files in find_cases(dataset):
        if watch.stopped:
            raise SurfaceSegError("Training was stopped before it began, so there is no model.")
        watch.report("Reading cases")
        try:
            cases.append(Case(files.name, files.person, files.split, *read_case(files, labels)).cropped())
        except SurfaceSegError as error:
            problems.append(str(error))
    if problems:
        raise SurfaceSegError("\n".join(problems))
    return cases
