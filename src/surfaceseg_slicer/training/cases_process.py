"""The process that checks a folder's cases or adds one. Both take too long for Slicer's own."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.child_process import Task, serve


def hand_over(folder: Path, image: Volume, label: Volume) -> None:
    """In Slicer: leave a new case's voxels for the process, uncompressed because that is quick."""
    for role, volume in (("image", image), ("label", label)):
        np.save(folder / f"{role}.npy", volume.array)
        np.save(folder / f"{role}-affine.npy", volume.affine)


def _add(task: Task, dataset: str, name: str) -> dict[str, Any]:
    from surfaceseg.training.dataset import add_case

    try:
        image, label = (
            Volume(np.load(task.folder / f"{role}.npy"), np.load(task.folder / f"{role}-affine.npy"))
            for role in ("image", "label")
        )
    finally:
        for file in task.folder.glob("*.npy"):  # no stray copy of a patient's scan, even if Slicer has quit by now
            file.unlink()
    return {"added": add_case(dataset, name, image, label).name}


def _check(task: Task, dataset: str, labels: list[int] | None) -> dict[str, Any]:
    task.exit_on_stop()
    from surfaceseg.training.cases import pair_cases
    from surfaceseg.training.dataset import check_cases, check_values_occur

    reports = check_cases(dataset, labels, one_piece=True)
    paired = {case.name: case for case in pair_cases(Path(dataset))[0]}
    if not any(report.problems for report in reports):
        check_values_occur(list(paired.values()), labels or ())
    files = {name: [str(case.image), str(case.label)] for name, case in paired.items()}
    return {"cases": [{**asdict(report), "files": files.get(report.name)} for report in reports]}


def work(task: Task) -> dict[str, Any]:
    request = task.read("request")
    return _add(task, **request) if "name" in request else _check(task, **request)


if __name__ == "__main__":
    serve(work)
