"""Scoring a model on labelled cases, with prompts as imprecise as a person's."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.label_choice import label_values
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import Scores, score, worst_place
from surfaceseg.geometry.prompts import Box, Point, Prompt
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg.models import load_model
from surfaceseg.surface.model import SurfaceModel
from surfaceseg.surface.result import SurfaceResult
from surfaceseg.training.dataset import CaseFiles, check_values_occur, find_cases, read_case

BOX_ERROR_MM = 2.0  # Gaussian, on each face
POINT_ERROR_MM = 3.0  # Gaussian, on each axis


class CaseScores(NamedTuple):
    case: str
    prompt: str  # "box" or "point"
    scores: Scores

    @classmethod
    def of(cls, case: str, prompt: str, result: SurfaceResult, mask: Volume) -> "CaseScores":
        return cls(case, prompt, score(rasterize(result.mesh, mask), mask))


def draw_prompt(kind: str, bounds: Box, error_mm: float, rng: np.random.Generator) -> Prompt:
    if kind == "point":
        return Point(bounds.center + rng.normal(0, error_mm, 3))
    first, second = bounds.corners[[0, -1]] + rng.normal(0, error_mm, (2, 3))
    return Box((first + second) / 2, np.maximum(second - first, bounds.size / 3))


def care(organ_mm: Sequence[float]) -> float:
    """What the prompts' errors are multiplied by in training: people zoom in on a small organ."""
    return min(1.0, float(np.mean(organ_mm)) / 45)


@dataclass(frozen=True)
class SimulatedUser:
    draws: int = 1  # prompts of each kind for each case
    seed: int = 0
    box_error_mm: float = BOX_ERROR_MM
    point_error_mm: float = POINT_ERROR_MM
    pins: int = 0  # added one by one, each at the worst place

    def __post_init__(self) -> None:
        if self.draws < 1 or not all(
            0 <= x < np.inf for x in (self.seed, self.box_error_mm, self.point_error_mm, self.pins)
        ):
            raise SurfaceSegError("Draws must be at least 1, and the seed, errors and pins finite and not negative.")

    def results(
        self, model: SurfaceModel, name: str, image: Volume, mask: Volume
    ) -> Iterator[tuple[str, SurfaceResult]]:
        """For each kind of prompt that the model takes. A case's prompts depend on its name and the seed alone."""
        bounds = label_bounds(mask)
        for kind in model.network.settings.prompts:
            rng = np.random.default_rng([self.seed, zlib.crc32(f"{name} {kind}".encode(errors="replace"))])
            error_mm = self.box_error_mm if kind == "box" else self.point_error_mm
            for _ in range(self.draws):
                # Nobody clicks beside the image, so such a prompt is drawn again.
                tries = [draw_prompt(kind, bounds, error_mm, rng) for _ in range(8)]
                exact = draw_prompt(kind, bounds, 0, rng)
                try:
                    result = model.segment(image, next((each for each in tries if image.contains(each.center)), exact))
                except SurfaceSegError as error:
                    raise SurfaceSegError(f"Case '{name}', with a {kind} drawn from its label: {error}") from None
                for _ in range(self.pins):
                    result = result.pin(worst_place(result.mesh, mask))
                yield kind, result

    def scores(self, model: SurfaceModel, name: str, image: Volume, mask: Volume) -> list[CaseScores]:
        return [CaseScores.of(name, kind, result, mask) for kind, result in self.results(model, name, image, mask)]


def mean_scores(rows: Iterable[CaseScores]) -> dict[str, dict[str, float]]:
    """The means over cases by kind of prompt, then by metric.

    With several cases, "<metric>_margin" is half the width of the mean's 95 % confidence interval.
    """
    from scipy.special import stdtrit

    groups: dict[str, dict[str, list[Scores]]] = {}
    for row in rows:
        groups.setdefault(row.prompt, {}).setdefault(row.case, []).append(row.scores)
    means = {}
    for kind, cases in groups.items():
        table = np.array([np.mean(draws, axis=0) for draws in cases.values()])
        means[kind] = dict(zip(Scores._fields, table.mean(axis=0).tolist(), strict=True))
        if len(table) > 1 and np.isfinite(table).all():
            margins = stdtrit(len(table) - 1, 0.975) * table.std(axis=0, ddof=1) / np.sqrt(len(table))
            means[kind] |= {f"{key}_margin": float(x) for key, x in zip(Scores._fields, margins, strict=True)}
    return means


def cases_of(dataset: str | Path, split: str | None) -> list[CaseFiles]:
    cases = [files for files in find_cases(dataset) if split is None or files.split.lower() == split.lower()]
    if not cases:
        raise SurfaceSegError(f"No case in '{dataset}' has the split '{split}' in cases.csv.")
    return cases


def evaluate(
    dataset: str | Path,
    model: SurfaceModel | str | Path,
    *,
    labels: Sequence[int] | None = None,
    split: str | None = None,
    **user: Any,
) -> list[CaseScores]:
    """Score a model on a data set, or on the cases of one `split`. `labels` default to those it was trained on.

    The other options are those of `SimulatedUser`.
    """
    simulated, cases, values = SimulatedUser(**user), cases_of(dataset, split), label_values(labels)
    model = model if isinstance(model, SurfaceModel) else load_model(model)
    check_values_occur(cases, values)
    values = values or model.info.labels
    return [row for files in cases for row in simulated.scores(model, files.name, *read_case(files, values))]
