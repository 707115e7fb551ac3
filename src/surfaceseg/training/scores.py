"""Scores by case, and their means."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from surfaceseg.geometry.metrics import Scores

MEAN, MERGED = "mean", "all merged"  # beside a Prior-Net model's structures


class CaseScores(NamedTuple):
    case: str
    prompt: str  # "box" or "point"; for Prior-Net, a structure's name, MEAN or MERGED
    scores: Scores  # NaN where not measured


def mean_scores(rows: Iterable[CaseScores]) -> dict[str, dict[str, float]]:
    """The means over cases by kind of prompt or by structure, then by metric.

    With several cases, "<metric>_margin" is half the width of the mean's 95 % confidence interval.
    """
    from scipy.special import stdtrit

    groups: dict[str, dict[str, list[Scores]]] = {}
    for row in rows:
        groups.setdefault(row.prompt, {}).setdefault(row.case, []).append(row.scores)
    means: dict[str, dict[str, float]] = {kind: {} for kind in groups}
    for kind, cases in groups.items():
        table = np.array([np.mean(draws, axis=0) for draws in cases.values()])
        for metric, values in zip(Scores._fields, table.T, strict=True):
            if not np.isnan(values).any():
                means[kind][metric] = float(values.mean())
            if len(values) > 1 and np.isfinite(values).all():
                margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
                means[kind][f"{metric}_margin"] = float(margin)
    return means
