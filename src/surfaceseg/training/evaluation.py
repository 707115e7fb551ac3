"""Scoring a model on labelled cases, with prompts as imprecise as a person's."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import Scores, score
from surfaceseg.geometry.prompts import Box, Point, Prompt
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.model import SurfaceModel
from surfaceseg.training.dataset import find_cases, read_case

BOX_ERROR_MM = 2.0  # Gaussian, on each face
POINT_ERROR_MM = 3.0  # Gaussian, on each axis


class CaseScores(NamedTuple):
    case: str
    prompt: str  # "box" or "point"
    scores: Scores


def draw_prompt(kind: str, bounds: Box, error_mm: float, rng: np.random.Generator) -> Prompt:
    if kind == "point":
        return Point(bounds.center + rng.normal(0, error_mm, 3))
    return Box.from_corners(*(bounds.corners[[0, -1]] + rng.normal(0, error_mm, (2, 3))))


def score_case(
    model: SurfaceModel,
    name: str,
    image: Volume,
    mask: Volume,
    *,
    kinds: Sequence[str] = (),
    draws: int = 1,
    seed: int = 0,
    box_error_mm: float = BOX_ERROR_MM,
    point_error_mm: float = POINT_ERROR_MM,
) -> Iterator[CaseScores]:
    """Scores for each kind of prompt that the model takes. A case's prompts depend on its name and the seed alone."""
    bounds = label_bounds(mask)
    for kind in kinds or model.network.settings.prompts:
        rng = np.random.default_rng([seed, zlib.crc32(f"{name} {kind}".encode(errors="replace"))])
        for _ in range(draws):
            # Nobody clicks beside the image, so such a prompt is drawn again.
            error_mm = box_error_mm if kind == "box" else point_error_mm
            tries = (draw_prompt(kind, bounds, error_mm, rng) for _ in range(100))
            prompt = next((each for each in tries if image.contains(each.center)), Point(bounds.center))
            yield CaseScores(name, kind, score(rasterize(model.segment(image, prompt).mesh, mask), mask))


def mean_scores(rows: Iterable[CaseScores]) -> dict[str, dict[str, float]]:
    """The means by kind of prompt, then by metric."""
    groups: dict[str, list[dict[str, float]]] = {}
    for row in rows:
        groups.setdefault(row.prompt, []).append(row.scores._asdict())
    return {kind: {key: float(np.mean([s[key] for s in group])) for key in group[0]} for kind, group in groups.items()}


def evaluate(
    dataset: str | Path,
    model: SurfaceModel,
    *,
    labels: Sequence[int] | None = None,
    split: str | None = None,
    draws: int = 1,
    seed: int = 0,
    box_error_mm: float = BOX_ERROR_MM,
    point_error_mm: float = POINT_ERROR_MM,
) -> list[CaseScores]:
    """Score a model on a data set, or on the cases of one `split`. `labels` default to those it was trained on."""
    if draws < 1 or seed < 0 or not (0 <= box_error_mm < np.inf and 0 <= point_error_mm < np.inf):
        raise SurfaceSegError("Draws must be at least 1, and the seed and the prompts' errors finite and not negative.")
    cases = [files for files in find_cases(Path(dataset)) if split is None or files.split.lower() == split.lower()]
    if not cases:
        raise SurfaceSegError(f"No case in '{dataset}' has the split '{split}' in cases.csv.")
    rows: list[CaseScores] = []
    for files in cases:
        image, mask = read_case(files, labels or model.info.labels or None)
        rows += score_case(
            model,
            files.name,
            image,
            mask,
            draws=draws,
            seed=seed,
            box_error_mm=box_error_mm,
            point_error_mm=point_error_mm,
        )
    return rows
