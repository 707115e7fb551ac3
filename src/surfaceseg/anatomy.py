"""Finding cases that disagree with the rest: swapped labels, a mirrored scan, or a forgotten structure."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from surfaceseg.files.conventions import listing
from surfaceseg.geometry.labels import run_starts
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure, side_of

Places = dict[int, np.ndarray]  # (3,) RAS centroids by label value; 0 is the middle of the scan

_SAMPLE = 300_000  # voxels
_LANDMARKS = 16  # the commonest labels, which the others are compared with
_FEWEST_CASES, _MAJORITY = 4, 0.75
_CLEAR_MM, _CLEAR_OF_MIDDLE_MM = 4.0, 25.0  # smaller offsets tell nothing; fields of view vary more than anatomy
_DIRECTIONS = (("to the left of", "to the right of"), ("behind", "in front of"), ("below", "above"))


def label_places(labels: Volume) -> Places:
    """From a sample of the voxels of a label map or mask that covers its scan. A speck gets one of its voxels."""
    step = max(1, round((labels.array.size / _SAMPLE) ** (1 / 3)))
    steps = np.maximum(1, np.rint(step * np.prod(labels.spacing) ** (1 / 3) / labels.spacing)).astype(int)
    sample = labels.array[:: steps[0], :: steps[1], :: steps[2]]
    voxels = np.nonzero(sample)
    values, which, counts = np.unique(sample[voxels], return_inverse=True, return_counts=True)
    centroids = labels.to_world(np.column_stack([np.bincount(which, axis) / counts for axis in voxels]) * steps)
    return _first_voxels(labels) | {0: labels.bounds.center} | dict(zip(values.tolist(), centroids, strict=True))


def _first_voxels(labels: Volume) -> Places:
    voxels = labels.array.ravel(order="F")
    starts = run_starts(voxels)
    values, first = np.unique(voxels[starts], return_index=True)
    indices = np.column_stack(np.unravel_index(starts[first], labels.array.shape, order="F"))
    return dict(zip(values.tolist(), labels.to_world(indices), strict=True))


def odd_cases(places: Mapping[str, Places], structures: Mapping[int, Structure]) -> dict[str, str]:
    """A sentence for each case that disagrees with the rest, or with the "left" and "right" in its labels' names.

    These are for a warning, not a refusal: a tumour may lie anywhere, and a few people's organs are mirrored.
    """
    names = {0: "the middle of the scan"} | {value: repr(structure.name) for value, structure in structures.items()}
    unknown = np.full(3, np.nan)
    table = np.array([[case.get(value, unknown) for value in names] for case in places.values()])  # case, label, axis
    if not table.size:
        return {}
    cases, words = list(places), list(names.values())
    findings: dict[int, tuple[float, str]] = {}  # by case: how plain the finding is, and its wording
    order = np.argsort(np.isnan(table[..., 0]).sum(axis=0), kind="stable").tolist()
    for rank, landmark in enumerate(order[:_LANDMARKS]):
        for label in order[rank + 1 :]:
            offsets = table[:, label] - table[:, landmark]
            for case, axis, mm in _reversed(offsets, landmark == 0):
                usual, here = _DIRECTIONS[axis] if mm > 0 else _DIRECTIONS[axis][::-1]
                finding = f"{words[label]} lies {here} {words[landmark]}, but in the other cases {usual} it"
                findings[case] = max(findings.get(case, (0.0, "")), (abs(mm), finding))
    for case, found in enumerate(places.values()):
        if swapped := swapped_sides(found, structures):
            findings[case] = np.inf, swapped
    absent = np.isnan(table[..., 0])
    lacking = absent & (absent.mean(axis=0) <= 1 - _MAJORITY)
    return {
        name: f"Case '{name}' has no {listing(compress(words, row))}, unlike most: is it unlabelled, or misnamed?"
        for name, row in zip(cases, lacking, strict=True)
        if row.any()
    } | {
        cases[case]: f"In case '{cases[case]}', {finding}: are its labels swapped, or is its scan mirrored?"
        for case, (_, finding) in sorted(findings.items())
    }


def swapped_sides(places: Places, structures: Mapping[int, Structure]) -> str:
    """Words for a structure named "left" that lies to the right of its partner, or ""."""
    sides = {side_of(structure.name): value for value, structure in structures.items() if value in places}
    for (side, organ), left in sides.items():
        if side == "left" and (right := sides.get(("right", organ))) and places[left][0] - places[right][0] > _CLEAR_MM:
            return f"{structures[left].name!r} lies to the right of {structures[right].name!r}"
    return ""


def _reversed(offsets: np.ndarray, from_middle: bool) -> list[tuple[int, int, float]]:
    """The case, axis and mm of each of (N, 3) offsets that mirrors one on which most others agree."""
    known = offsets[~np.isnan(offsets[:, 0])] * (1, 1, not from_middle)  # scans begin and end at any height
    if len(known) < _FEWEST_CASES:
        return []
    usual = np.median(known, axis=0)
    clear = max(_CLEAR_OF_MIDDLE_MM if from_middle else _CLEAR_MM, np.abs(usual).max() / 2)
    return [
        (case, axis, float(offsets[case, axis]))
        for axis in np.flatnonzero(np.abs(usual) >= clear).tolist()
        if np.mean(_about_one(known[:, axis] / usual[axis])) >= _MAJORITY
        for case in np.flatnonzero(_about_one(-offsets[:, axis] / usual[axis])).tolist()
    ]


def _about_one(ratios: np.ndarray) -> np.ndarray:
    return (ratios > 0.6) & (ratios < 1.6)
