"""The process that checks a folder's cases or adds one. Both take too long for Slicer's own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import known_structure, structure_key
from surfaceseg_slicer.child_process import Task, serve


def hand_over(folder: Path, volumes: Sequence[Volume]) -> None:
    """In Slicer: leave a new case's image and labels for the process, uncompressed because that is quick."""
    for number, volume in enumerate(volumes):
        np.savez(folder / f"{number}.npz", array=volume.array, affine=volume.affine)


def _add(task: Task, dataset: str, name: str, segments: list[dict[str, Any]]) -> dict[str, Any]:
    """Without `segments` there is one label map, and otherwise a mask for each."""
    volumes = []
    try:
        for number in range(1 + max(1, len(segments))):
            with np.load(task.folder / f"{number}.npz") as arrays:
                volumes.append(Volume(arrays["array"], arrays["affine"]))
    finally:
        for file in task.folder.glob("*.npz"):  # no stray copy of a patient's scan, even if Slicer has quit by now
            file.unlink()
    from surfaceseg.files.segments import Segment
    from surfaceseg.training.dataset import add_case

    image, *labels = volumes
    named = [
        Segment(each["value"], replace(known_structure(each["name"]), color=tuple(each["color"])), mask)
        for each, mask in zip(segments, labels, strict=False)
    ]
    return {"added": add_case(dataset, name, image, named or labels[0]).name}


def _check(task: Task, dataset: str, labels: list[int | str] | None, apart: bool) -> dict[str, Any]:
    task.exit_on_stop()
    from surfaceseg.training.dataset import check_cases

    reports = check_cases(dataset, labels, one_piece=not apart, apart=apart)
    entries = sorted({entry for report in reports for entry in report.labels})
    names = {structure_key(entry.name): entry.name for entry in entries if entry.name}
    unnamed = {entry.value for entry in entries} - {entry.value for entry in entries if entry.name}
    cases = []
    for report in reports:
        case: dict[str, Any] = {"name": report.name, "problems": report.problems, "doubt": report.doubt}
        case["labels"] = [entry.name or entry.value for entry in report.labels]
        if files := report.files:
            listed = [(entry.value, entry.name) for entry in report.labels if entry.name and not entry.own]
            case |= {"image": str(files.image), "label": str(files.label), "channel": files.channel, "listed": listed}
        cases.append(case)
    values = sorted({value for report in reports for value in report.label_values})
    return {"cases": cases, "values": values, "structures": [*names.values(), *sorted(unnamed)]}


def work(task: Task) -> dict[str, Any]:
    request = task.read("request")
    return _add(task, **request) if "name" in request else _check(task, **request)


if __name__ == "__main__":
    serve(work)
