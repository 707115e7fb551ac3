"""Scoring a Prior-Net result against a label map."""

from math import inf, nan

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import paste
from surfaceseg.geometry.metrics import Scores, score
from surfaceseg.geometry.volume import Volume
from surfaceseg.priornet.guide import as_classes
from surfaceseg.priornet.result import LabelResult
from surfaceseg.priornet.tiling import resampled
from surfaceseg.training.scores import MEAN, MERGED, CaseScores


def label_scores(case: str, result: LabelResult, reference: Volume, distances: bool = True) -> list[CaseScores]:
    """On the reference's grid: each structure that either has, their mean, and all merged into one."""
    values, count = list(result.structures), len(result.structures) + 1
    ours, theirs = as_classes(result.crop, values), as_classes(reference, values).array
    try:
        found = paste(ours, reference).array
    except SurfaceSegError:  # the labels lie on another grid than the image
        found = resampled(ours, reference)
    either = (found > 0) | (theirs > 0)
    table = np.bincount(found[either].astype(int) * count + theirs[either], minlength=count**2).reshape(count, count)

    def scores(classes: slice) -> Scores:
        sizes = table[classes].sum(), table[:, classes].sum()
        if not distances or not all(sizes):
            return Scores(float(2 * table[classes, classes].sum() / sum(sizes)), *[inf if distances else nan] * 3)
        first, second = (Volume((x >= classes.start) & (x < classes.stop), reference.affine) for x in (found, theirs))
        return score(first, second)

    names = [structure.name for structure in result.structures.values()]
    rows = [
        CaseScores(
            case, name if [*names, MEAN, MERGED].count(name) == 1 else f"{name} {value}", scores(slice(n, n + 1))
        )
        for n, (value, name) in enumerate(zip(values, names, strict=True), 1)
        if table[n].any() or table[:, n].any()
    ]
    mean = Scores(*np.mean([row.scores for row in rows], axis=0).tolist())
    return [*rows, CaseScores(case, MEAN, mean), CaseScores(case, MERGED, scores(slice(1, count)))]
