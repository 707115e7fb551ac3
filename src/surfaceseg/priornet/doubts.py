"""Signs that a Prior-Net result is wrong as a whole."""

from collections.abc import Sequence

import numpy as np

from surfaceseg.files.model_file import ModelInfo
from surfaceseg.priornet.alignment import Alignment
from surfaceseg.priornet.guide import Guide

_POOR_MATCH = 0.6  # of the match that is usual in training
_ODD_VOLUME = 8  # times the template's, or its reciprocal


def warnings_for(
    info: ModelInfo, volumes_ml: np.ndarray, aligned: Sequence[tuple[Guide, Alignment]]
) -> tuple[str, ...]:
    found = []
    for number, (_, alignment) in enumerate(aligned, 1):
        if alignment.match < max(0.2, _POOR_MATCH * info.calibration.get("match", 0)):
            which = f"template {number}" if aligned[1:] else "the template"
            found.append(f"The scan looks unlike {which}: check that it shows the same anatomy, in the same sequence.")
    usual = np.mean([guide.volumes_ml[: len(volumes_ml)] for guide, _ in aligned], axis=0)
    odd = (volumes_ml > 0) & (usual > 0) & ((volumes_ml > _ODD_VOLUME * usual) | (usual > _ODD_VOLUME * volumes_ml))
    for chosen, words in ((volumes_ml == 0, "Not found"), (odd, "Far larger or smaller than in the template")):
        if chosen.any():
            found.append(f"{words}: {', '.join(info.structures[index].name for index in np.flatnonzero(chosen))}.")
    return tuple(found)
