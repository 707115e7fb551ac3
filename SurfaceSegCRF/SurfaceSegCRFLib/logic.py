"""From nodes to the worker and back. It needs no widget."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.model_store import ModelStore
from surfaceseg_slicer.nodes.pins import Pins
from surfaceseg_slicer.nodes.prompts import POINT, prompt_from_node
from surfaceseg_slicer.nodes.shapes import Shape, is_shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.uncertainty import drop_unused_colors
from surfaceseg_slicer.nodes.volumes import add_volume_node, local_volume
from surfaceseg_slicer.setup import missing_packages
from surfaceseg_slicer.worker.client import Job, Worker
from surfaceseg_slicer.worker.messages import Message
from SurfaceSegCRFLib.computation import Held, Steps, compute, organ_of
from SurfaceSegCRFLib.delineation import Delineation, Settings
from SurfaceSegCRFLib.inputs import Inputs

if TYPE_CHECKING:  # it needs safetensors, which is absent until the first-run install
    from surfaceseg.files.model_file import ModelInfo

_POLL_MS = 3


@dataclass(frozen=True)
class Output:
    modelNode: Node  # the quad mesh, in world coordinates, with the point array Uncertainty_mm
    segmentationNode: Node
    segmentID: str
    presegmentationNode: Node  # a model, hidden at first
    volumeMl: float  # inside the mesh
    cut: bool  # by the image's edge, so that the organ may be larger
    warnings: list[str]  # why the result as a whole is likely to be wrong
    pinsMet: list[bool]  # for each placed point of the pins' list, in its order


@dataclass
class Attempt:
    """The latest request for a delineation."""

    inputs: Inputs | None  # None if they could not be read
    job: Job  # its present step
    note: str = ""  # what the user should know about the result


class SurfaceSegCRFLogic(ScriptedLoadableModuleLogic):
    """In the Python console:

    logic = slicer.util.getModuleLogic("SurfaceSegCRF")
    out = logic.segment(volumeNode, markupsNode, model="prostate")
    """

    def __init__(self) -> None:
        super().__init__()
        self.worker, self.store = Worker(), ModelStore()
        self.device = self.device_note = ""  # empty until the worker has loaded a model
        self.on_progress: Callable[[], None] | None = None  # called when a job has ended
        self._attempts: dict[Node, Attempt] = {}  # by the delineation's node
        self._pending: list[Job] = []
        self._held = Held()
        self._installed = False
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)

    @property
    def settings(self) -> Settings:
        return Settings(self.getParameterNode())

    def segment(
        self,
        volumeNode: Node,
        markupsNode: Node,
        model: str | Path = "prostate",
        segmentationNode: Node = None,
        *,
        pinsNode: Node = None,
        segmentID: str | None = None,
        refit: bool = False,
    ) -> Output:
        """Segment the organ at a point list's one point, or in an ROI. Bad input raises SurfaceSegError.

        `markupsNode` may also be a model or a segmentation, with `segmentID` if it has several segments. That shape is
        refined or, with `refit`, kept. The surface then bends through the points of `pinsNode`.

        `model` is a bundled name, a key of `store.entries()` or a file. The segment goes into `segmentationNode`, or a
        new one. Another call with the same volume, prompt and organ updates the same nodes. The window stays alive.
        """
        _check_nodes(volumeNode, markupsNode, segmentationNode, pinsNode)
        shape = Shape.named(markupsNode, segmentID) if is_shape(markupsNode) else None
        if (refit and not shape) or (segmentID is not None and not (shape and shape.segment_id)):
            raise SurfaceSegError(_("refit needs a segmentation or a model, and segmentID a segmentation."))
        segment_id, organ = shape.segment_id if shape else "", organ_of(self.read_model(model)[1])
        self.prune()
        known = [each for each in Delineation.of(volumeNode) if each.organ == organ]
        earlier = [each for each in known if (each.prompt, each.prompt_segment) == (markupsNode, segment_id)]
        earlier += [each for each in known if refit and each.segment == shape]
        delineation = earlier[0] if earlier else Delineation.add(volumeNode, str(model))
        delineation.set_prompt(markupsNode, segment_id, bool(refit))
        delineation.model, delineation.pins = str(model), pinsNode
        if segmentationNode:
            self.choose_segmentation(delineation, segmentationNode)
        pins, attempt = Pins.of(pinsNode), self.request(delineation)
        while not (job := attempt.job).done:
            time.sleep(_POLL_MS / 1000)
            self._poll()
            slicer.app.processEvents()
        if job.error or job.cancelled:
            if not delineation.organ and delineation.node.GetScene():
                delineation.remove()
            raise SurfaceSegError(job.error or _("The segmentation was cancelled."))
        return Output(
            delineation.surface,
            delineation.segmentation,
            delineation.segment_id,
            delineation.presegmentation,
            delineation.volume_ml,
            delineation.cut,
            delineation.warnings,
            pins.in_list_order(delineation.pins_met),
        )

    def read_model(self, model: str | Path) -> tuple[Path, ModelInfo]:
        if not self._installed and (missing := missing_packages()):
            raise SurfaceSegError(
                _("Open the SurfaceSeg CRF module once, to install {packages}.").format(packages=", ".join(missing))
            )
        self._installed = True
        from surfaceseg.files.model_file import read_model_info

        path = self.store.resolve(model)
        return path, read_model_info(path)

    def warm_up(self, model: str) -> None:
        """Load torch and a model while the user is still looking for the organ. A failure shows at the request."""
        if not (self.worker.ready or self.worker.busy or missing_packages()):
            request = {"operation": "load", "model": str(self.store.resolve(model))}
            self._submit("load", Job(request, self._note_device))

    def load_sample(self, on_loaded: Callable[[Node], None]) -> Job:
        """Start adding a phantom for the bundled prostate model to the scene."""
        job = Job(
            {"operation": "sample"}, lambda reply: on_loaded(add_volume_node(reply["volume"], _("Sample phantom")))
        )
        self._submit("sample", job)
        return job

    def request(self, delineation: Delineation) -> Attempt:
        """Start bringing the results up to date, in place of an earlier request. A failure ends up in the job."""
        attempt = self._attempts[delineation.node] = Attempt(None, Job({}))
        try:
            if not delineation.is_marked:
                raise SurfaceSegError(_("The organ has not been marked yet."))
            attempt.inputs = Inputs.of(delineation)
            steps = compute(delineation, attempt.inputs, *self.read_model(delineation.model), self._held)
            self._take_step(delineation, attempt, steps, next(steps))
        except SurfaceSegError as error:
            self.worker.withdraw(delineation.node)
            attempt.job.end(str(error))
        return attempt

    def attempt(self, delineation: Delineation) -> Attempt | None:
        return self._attempts.get(delineation.node)

    def forget(self, delineation: Delineation) -> None:
        """Drop the latest request, finished or not."""
        self.worker.withdraw(delineation.node)
        self._attempts.pop(delineation.node, None)

    def choose_segmentation(self, delineation: Delineation, node: Node) -> None:
        """Write to this segmentation from now on, or for None to a new one. The segment in the earlier one stays."""
        if node is not delineation.segmentation:
            self.forget(delineation)
            delineation.segmentation, delineation.segment_id, delineation.made_from = node, "", ""

    def prune(self) -> None:
        """Let go of everything that belonged to volumes which have left the scene."""
        for delineation in Delineation.of(None):
            delineation.remove()
        for node in [node for node in self._attempts if not node.GetScene()]:
            self.forget(Delineation(node))
        drop_unused_colors()

    def cancel(self) -> None:
        """End all work at once, and the worker with it. The next request starts another."""
        self.worker.stop()
        self._poll()

    def _take_step(self, delineation: Delineation, attempt: Attempt, steps: Steps, request: Message) -> None:
        volume, segmentation = delineation.volume, delineation.segmentation

        def on_reply(reply: Message) -> None:
            if "device" in reply:
                self._note_device(reply)
            if not volume.GetScene() or not delineation.node.GetScene() or delineation.segmentation is not segmentation:
                raise SurfaceSegError(_("The volume or the segmentation was deleted meanwhile."))
            try:
                self._take_step(delineation, attempt, steps, steps.send(reply))
            except StopIteration as end:
                attempt.note = end.value

        attempt.job = Job(request, on_reply)
        self._submit(delineation.node, attempt.job)

    def _note_device(self, reply: Message) -> None:
        self.device, self.device_note = reply["device"], reply["device_note"]

    def _submit(self, subject: object, job: Job) -> None:
        self._pending.append(job)
        self.worker.submit(subject, job)
        self._timer.start(_POLL_MS)

    def _poll(self) -> None:
        self.worker.poll()
        if not self.worker.busy:
            self._timer.stop()
        if any(job.done for job in self._pending):
            self._pending = [job for job in self._pending if not job.done]
            if self.on_progress:
                self.on_progress()


def _check_nodes(volume: Node, prompt: Node, segmentation: Node, pins: Node) -> None:
    local_volume(volume)
    if not is_shape(prompt):
        prompt_from_node(prompt)
    if segmentation is not None and not isinstance(segmentation, slicer.vtkMRMLSegmentationNode):
        raise SurfaceSegError(_("A segmentation is needed, not {kind}.").format(kind=type(segmentation).__name__))
    if pins is not None and (pins is prompt or not isinstance(pins, getattr(slicer, POINT))):
        raise SurfaceSegError(_("The pins must be a point list of their own."))
    if not all(node.GetScene() for node in (volume, prompt, segmentation, pins) if node):
        raise SurfaceSegError(_("The nodes must be added to the scene first."))
