"""The process of a training job."""

import json
import logging
import time
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

import surfaceseg
from surfaceseg.training.progress import Progress
from surfaceseg_slicer.child_process import Task, serve
from surfaceseg_slicer.training.jobs import Job

_MOST_POINTS = 1000  # on the loss curve, however long the job


class Reporter:
    """Writes a run's progress for the plot, thinned out with the losses averaged, and its milestones for the log."""

    def __init__(self, job: Job, minutes: float) -> None:
        self._file, self._minutes = job.reports_file, minutes
        with self._file.open("a") as file:
            print(file=file)  # a killed run may have left half a line
        self._interval = max(0.25, 60 * minutes / _MOST_POINTS)
        self._written = time.monotonic()
        self._phases: set[str] = set()
        self._losses: list[float] = []

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.loss is not None:
            self._losses.append(progress.loss)
        milestone = progress.validation_dice is not None or progress.phase not in self._phases
        if not milestone and now - self._written < self._interval:
            return
        if progress.validation_dice is not None:
            print(f"Step {progress.step}: validation Dice {progress.validation_dice:.3f}")
        elif milestone:
            print(progress.phase)
        report = asdict(replace(progress, loss=fmean(self._losses) if self._losses else None))
        with self._file.open("a") as file:
            print(json.dumps({**report, "minutes": progress.fraction * self._minutes}), file=file)
        self._phases.add(progress.phase)
        self._written, self._losses = now, []


def train(task: Task) -> dict[str, Any]:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    job, settings = Job(task.folder), task.read("request")
    print(*(f"{key}: {value}" for key, value in settings.items() if value), sep="\n")
    info = surfaceseg.train(
        settings.pop("dataset"),
        job.model_file,
        **settings,
        on_progress=Reporter(job, settings["minutes"]),
        should_stop=lambda: job.stop_requested,
    )
    print("Finished:", ", ".join(f"{key} {value}" for key, value in info.training.items()))
    return {"scores": info.scores}


if __name__ == "__main__":
    serve(train)
