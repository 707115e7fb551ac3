"""Learning from results on held-out cases what a model's uncertainty means, and what is usual for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surfaceseg.geometry.metrics import vertex_errors
from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.confidence import Calibration
from surfaceseg.surface.result import SurfaceResult

_COVERED = 0.95  # share of the vertices whose error is within twice their uncertainty


@dataclass(frozen=True)
class Observation:
    """Of one result from a model that is not yet calibrated."""

    ratios: list[float]  # error over twice the uncertainty, at a sample of the vertices
    haze: float
    spread: float
    pressed: float

    @classmethod
    def of(cls, result: SurfaceResult, mask: Volume) -> "Observation":
        evidence = result.fit.evidence
        ratios = vertex_errors(result.mesh.points[::7], mask) / np.maximum(2 * result.uncertainty_mm[::7], 1e-3)
        return cls(ratios.tolist(), evidence.haze, float(evidence.spread.mean()), evidence.pressed)


def calibrate(observations: Sequence[Observation]) -> Calibration:
    def limit(values: list[float], margin: float) -> float:
        return float(max(margin * np.median(values), 1.1 * np.quantile(values, 0.95)))

    return Calibration(
        float(np.quantile([ratio for seen in observations for ratio in seen.ratios], _COVERED)),
        limit([seen.haze for seen in observations], 1.4),
        limit([seen.spread for seen in observations], 1.3),
        Calibration.most_pressed + float(np.quantile([seen.pressed for seen in observations], 0.95)),
    )
