"""Training jobs as Slicer sees them: one folder each, kept beside the user's models."""

import json
import shutil
import uuid
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from surfaceseg_slicer.child_process import Task, take_lock
from surfaceseg_slicer.model_store import ModelStore

RUNNER = "surfaceseg_slicer.training.job_process"


@dataclass(frozen=True)
class JobSettings:
    """Arguments of `surfaceseg.train`."""

    dataset: str
    name: str
    method: str = "surface"
    sequence: str = ""
    labels: list[int | str] | None = None
    minutes: float = 5.0
    recipe: str = "default"
    device: str = "auto"
    folds: int | None = None


@dataclass
class History:
    """A job's reports so far. The curves hold (minutes, value) pairs."""

    latest: dict[str, Any] = field(default_factory=dict)  # the fields of a `Progress`
    loss: list[tuple[float, float]] = field(default_factory=list)
    dice: list[tuple[float, float]] = field(default_factory=list)


class Job(Task):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.model_file = folder / "model.safetensors"
        self.reports_file = folder / "progress.jsonl"
        self._history = History()
        self._offset = 0

    def history(self) -> History:
        """Reads only what is new since the last call."""
        if self.reports_file.exists():
            with self.reports_file.open("rb") as file:
                file.seek(self._offset)
                lines = file.read().split(b"\n")[:-1]  # the last one may be half written
            for line in lines:
                self._offset += len(line) + 1
                try:
                    report = self._history.latest = json.loads(line)
                except ValueError:  # a hole left by a power cut
                    continue
                for curve, key in ((self._history.loss, "loss"), (self._history.dice, "validation_dice")):
                    if report[key] is not None:
                        while curve and curve[-1][0] > report["minutes"]:  # lost when the job was killed
                            curve.pop()
                        curve.append((report["minutes"], report[key]))
        return self._history

    @property
    def uncollected(self) -> bool:
        return self.model_file.exists() and not self.read("collected")

    @property
    def resumable(self) -> bool:
        """Whether it ended before its time, and left a checkpoint."""
        return any(self.folder.glob("*.checkpoint")) and not self.running and "scores" not in self.read("outcome")

    def resume(self) -> None:
        """Go on from the checkpoint, unless another Slicer has just done so."""
        if self.resumable:
            (self.folder / "collected.json").unlink(missing_ok=True)
            self.start(RUNNER, self.read("request"))

    def collect(self, store: ModelStore) -> str | None:
        """Once the job has ended, however it did, put its best model in the store. Returns the key, the first time."""
        with (self.folder / "collecting").open("ab") as lock:  # another Slicer may be watching the same job
            if not take_lock(lock, wait=False) or self.running:
                return None
            key = None
            if self.uncollected:  # a resumed run may keep its draft beside the earlier model
                key = store.import_model(max(self.folder.glob("model.*safetensors"), key=lambda p: p.stat().st_mtime))
                self.write("collected", {"key": key})
            if not self.resumable:
                self.discard()
            return key

    def discard(self) -> None:
        """Delete what resuming would need. The template among it is a patient's scan."""
        for path in self.folder.glob("model.*"):
            path.unlink(missing_ok=True)
        for drafts in self.folder.glob(".surfaceseg-*"):  # what a kill left half written
            shutil.rmtree(drafts, ignore_errors=True)


def start_job(store: ModelStore, settings: JobSettings) -> Job:
    name = f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}"
    job = Job(store.folder / "jobs" / settings.method / name)
    job.start(RUNNER, asdict(settings))
    return job


def find_jobs(store: ModelStore, method: str) -> list[Job]:
    """Oldest first."""
    return [Job(request.parent) for request in sorted((store.folder / "jobs" / method).glob("*/request.json"))]
