"""What the two modules' logics share: the models, the one worker, requests in steps, and Export."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.export import export_steps
from surfaceseg_slicer.model_store import ModelStore
from surfaceseg_slicer.nodes.shapes import Shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.volumes import add_volume_node, local_volume
from surfaceseg_slicer.records import Record
from surfaceseg_slicer.setup import missing_packages
from surfaceseg_slicer.worker.client import Job, Worker
from surfaceseg_slicer.worker.messages import Message, Steps

if TYPE_CHECKING:  # it needs safetensors, which is absent until the first-run install
    from surfaceseg.files.model_file import ModelInfo

_POLL_MS = 3
_TITLES = {"surface": "SurfaceSeg CRF", "priornet": "PriorNet Seg"}  # of the modules, by method


@dataclass
class Attempt:
    """The latest request on a subject."""

    inputs: Any = None  # what was asked for; None if that could not be read
    job: Job = field(default_factory=lambda: Job({}))  # its present step
    note: str = ""  # what the user should know about the result


class ModuleLogic(ScriptedLoadableModuleLogic):
    METHOD: ClassVar[str]
    RECORD: ClassVar[type[Record]]

    def __init__(self) -> None:
        super().__init__()
        if not hasattr(slicer.modules, "SurfaceSegWorker"):  # one for both modules, so that torch loads once
            slicer.modules.SurfaceSegWorker = Worker()
        self.worker: Worker = slicer.modules.SurfaceSegWorker
        self.store = ModelStore()
        self.on_progress: Callable[[], None] | None = None  # called when a job has moved on or ended
        self._attempts: dict[Node, Attempt] = {}  # by the record's node
        self._pending: dict[Job, tuple[str, float] | None] = {}  # with the progress last seen
        self._installed = False
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)

    @property
    def device(self) -> str:
        """Empty until the worker has loaded a model."""
        return self.worker.device

    def read_model(self, model: str | Path) -> tuple[Path, ModelInfo]:
        self._check_installed()
        from surfaceseg.files.model_file import read_model_info

        path = self.store.resolve(model)
        info = read_model_info(path)
        if info.method != self.METHOD:
            raise SurfaceSegError(
                _("The model '{model}' is for the {title} module.").format(
                    model=model, title=_TITLES.get(info.method, info.method)
                )
            )
        return path, info

    def warm_up(self, model: str) -> None:
        """Load torch and a model while the user is still looking at the image. A failure shows at the request."""
        if not (self.worker.ready or self.worker.busy or missing_packages()):
            self._submit("load", Job({"operation": "load", "model": str(self.store.resolve(model))}))

    def load_sample(self, on_loaded: Callable[[Node], None]) -> Job:
        """Start adding a phantom for the bundled prostate models to the scene."""
        job = Job(
            {"operation": "sample"}, lambda reply: on_loaded(add_volume_node(reply["volume"], _("Sample phantom")))
        )
        self._submit("sample", job)
        return job

    def export(
        self,
        segmentationNode: Node,
        path: str | Path,
        *more: str | Path,
        segmentIDs: Sequence[str] | None = None,
        volumeNode: Node = None,
    ) -> str:
        """Write segments as they now stand, in the format of each file's suffix, and say what was written.

        `segmentIDs` are IDs or names; by default all. `volumeNode` is by default the volume that was segmented.
        """
        if not isinstance(segmentationNode, slicer.vtkMRMLSegmentationNode):
            raise _not_a_segmentation(segmentationNode)
        owners = [each.volume for each in Record.of_all_modules() if each.segmentation is segmentationNode]
        drawn_on = segmentationNode.GetNodeReference(segmentationNode.GetReferenceImageGeometryReferenceRole())
        volume = volumeNode or next(filter(None, (*owners, drawn_on)), None)
        if volume is None:
            raise SurfaceSegError(_("The segmentation does not say which volume it belongs to: give volumeNode."))
        if segmentIDs is None:
            segmentIDs = segmentationNode.GetSegmentation().GetSegmentIDs()
        ids = [Shape.named(segmentationNode, each).segment_id for each in as_list(segmentIDs)]
        return self.wait(self.request_export(volume, segmentationNode, ids, [path, *more])).note

    def request_export(self, volume: Node, segmentation: Node, ids: list[str], paths: list[str | Path]) -> Attempt:
        """Start an export. No later request supersedes it."""

        def steps() -> Steps:
            self._check_installed()
            return (yield from export_steps(volume, segmentation, ids, [Path(each) for each in paths]))

        attempt = Attempt()
        self._run(object(), attempt, steps(), [])
        return attempt

    def wait(self, attempt: Attempt) -> Attempt:
        """Until it has succeeded, while the window stays alive. Otherwise raises SurfaceSegError."""
        while not (job := attempt.job).done:
            time.sleep(_POLL_MS / 1000)
            self._poll()
            slicer.app.processEvents()
        if job.error or job.cancelled:
            raise SurfaceSegError(job.error or _("The request was cancelled."))
        return attempt

    def attempt(self, record: Record) -> Attempt | None:
        return self._attempts.get(record.node)

    def forget(self, record: Record) -> None:
        """Drop the latest request, finished or not."""
        self.worker.withdraw(record.node)
        self._attempts.pop(record.node, None)

    def choose_segmentation(self, record: Record, node: Node) -> None:
        """Write to this segmentation from now on, or for None to a new one. What is in the earlier one stays."""
        if node is not record.segmentation:
            self.forget(record)
            record.set_segmentation(node)

    def prune(self) -> None:
        """Let go of everything that belonged to volumes which have left the scene."""
        for record in self.RECORD.of(None):
            record.remove()
        for node in [node for node in self._attempts if not node.GetScene()]:
            self.forget(self.RECORD(node))

    def cancel(self) -> None:
        """End this module's work at once, and the worker with it unless the other module is using it."""
        self.worker.stop(list(self._pending))
        self._poll()

    def _check_installed(self) -> None:
        if not self._installed and (missing := missing_packages()):
            raise SurfaceSegError(
                _("Open the {title} module once, to install {packages}.").format(
                    title=_TITLES[self.METHOD], packages=", ".join(missing)
                )
            )
        self._installed = True

    def _begin(self, record: Record, make_steps: Callable[[Attempt], Steps]) -> Attempt:
        """Start a request on a record, in place of an earlier one. A failure ends up in the attempt's job."""
        attempt = self._attempts[record.node] = Attempt()
        self._run(record.node, attempt, make_steps(attempt), [record.node, record.volume, record.segmentation])
        return attempt

    def _run(self, subject: Hashable, attempt: Attempt, steps: Steps, needed: list[Node]) -> None:
        def take_step(reply: Message | None) -> None:
            if not all(node.GetScene() for node in needed if node):
                raise SurfaceSegError(_("The volume or the segmentation was deleted meanwhile."))
            try:
                request = next(steps) if reply is None else steps.send(reply)
            except StopIteration as end:
                attempt.note = end.value
                attempt.job.end()
            else:
                attempt.job = Job(request, take_step)
                self._submit(subject, attempt.job)

        self.worker.withdraw(subject)
        try:
            take_step(None)
        except SurfaceSegError as error:
            attempt.job.end(str(error))

    def _submit(self, subject: Hashable, job: Job) -> None:
        self._pending[job] = None
        self.worker.submit((self, subject) if isinstance(subject, str) else subject, job)
        self._timer.start(_POLL_MS)

    def _poll(self) -> None:
        self.worker.poll()
        if not self.worker.busy:
            self._timer.stop()
        if any(job.done or job.progress != seen for job, seen in self._pending.items()):
            self._pending = {job: job.progress for job in self._pending if not job.done}
            if self.on_progress:
                self.on_progress()


def check_nodes(volume: Node, segmentation: Node, *others: Node) -> None:
    """For a script's arguments. All but the volume may be None."""
    local_volume(volume)
    if segmentation is not None and not isinstance(segmentation, slicer.vtkMRMLSegmentationNode):
        raise _not_a_segmentation(segmentation)
    if not all(node.GetScene() for node in (volume, segmentation, *others) if node):
        raise SurfaceSegError(_("The nodes must be added to the scene first."))


def as_list(names: Any) -> list[Any]:
    """A script's one name or value, or several."""
    return [names] if isinstance(names, str | int) else list(names)


def _not_a_segmentation(node: Node) -> SurfaceSegError:
    return SurfaceSegError(_("A segmentation is needed, not {kind}.").format(kind=type(node).__name__))
