"""Signs that a Prior-Net result is wrong as a whole."""

from collections.abc import Sequence

import numpy as np

from surfaceseg.files.model_file import ModelInfo
from surfaceseg.geometry.labels import grid_offset
from surfaceseg.geometry.volume import Volume
from surfaceseg.priornet.guide import Aligned

_POOR_MATCH = 0.6  # of the match that is usual in training
_ODD_VOLUME = 8  # times the template's, or its reciprocal
_CUT = 0.35  # a structure's area on the scan's edge, over its volume to the power 2/3; half a ball has 1.9


def warnings_for(info: ModelInfo, classes: Volume, scan: Volume, aligned: Sequence[Aligned]) -> tuple[str, ...]:
    """For the classes found on a crop of the scan."""
    found, count = [], len(info.labels)
    for number, (_, alignment) in enumerate(aligned, 1):
        if alignment.match < max(0.2, _POOR_MATCH * info.calibration.get("match", 0)):
            which = f"template {number}" if aligned[1:] else "the template"
            found.append(f"The scan looks unlike {which}: check that it shows the same anatomy, in the same sequence.")
    ml = _counts(classes.array, count) * classes.voxel_ml
    usual = np.mean([guide.volumes_ml[:count] for guide, _ in aligned], axis=0)
    odd = (ml > 0) & (usual > 0) & ((ml > _ODD_VOLUME * usual) | (usual > _ODD_VOLUME * ml))
    for chosen, words in (
        (ml == 0, "Not found"),
        (odd, "Far larger or smaller than in the template"),
        (_on_edge_mm2(classes, scan, count) > _CUT * (1000 * ml) ** (2 / 3), "Cut by the edge of the scan or region"),
    ):
        if chosen.any():
            found.append(f"{words}: {', '.join(info.structures[index].name for index in np.flatnonzero(chosen))}.")
    return tuple(found)


def _counts(classes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(classes[classes > 0], minlength=count + 1)[1:]


def _on_edge_mm2(classes: Volume, scan: Volume, count: int) -> np.ndarray:
    low, areas = grid_offset(classes, scan), np.zeros(count)
    for axis, length in enumerate(classes.array.shape):
        for index in {0, length - 1}:
            if low[axis] + index in (0, scan.array.shape[axis] - 1):
                areas += _counts(classes.array.take(index, axis), count) * 1000 * scan.voxel_ml / scan.spacing[axis]
    return areas
