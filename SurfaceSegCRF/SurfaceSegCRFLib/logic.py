"""From nodes to the worker and back. It needs no widget."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import grid_offset
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure
from surfaceseg_slicer.model_store import ModelStore
from surfaceseg_slicer.nodes.meshes import add_model_node, set_mesh
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.segments import Grid, add_segmentation_node, was_edited, write_segment
from surfaceseg_slicer.nodes.transforms import Node, matrix_between
from surfaceseg_slicer.nodes.volumes import PlacedVolume, add_volume_node, local_volume
from surfaceseg_slicer.setup import missing_packages
from surfaceseg_slicer.worker.client import Job, Worker
from surfaceseg_slicer.worker.messages import Message
from SurfaceSegCRFLib.delineation import Delineation, Inputs, Settings

if TYPE_CHECKING:  # it needs safetensors, which is absent until the first-run install
    from surfaceseg.files.model_file import ModelInfo

_POLL_MS = 3


@dataclass(frozen=True)
class Output:
    modelNode: Node  # the quad mesh, in world coordinates
    segmentationNode: Node
    segmentID: str
    presegmentationNode: Node  # a model, hidden at first
    volumeMl: float  # inside the mesh


@dataclass
class Attempt:
    """The latest request for a delineation."""

    inputs: Inputs | None  # None if they could not be read
    job: Job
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
        self._installed = False
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)

    @property
    def settings(self) -> Settings:
        return Settings(self.getParameterNode())

    def segment(
        self, volumeNode: Node, markupsNode: Node, model: str | Path = "prostate", segmentationNode: Node = None
    ) -> Output:
        """Segment the organ at a point list's one point, or in an ROI. Bad input raises SurfaceSegError.

        `model` is a bundled name, a key of `store.entries()` or a file. The segment goes into `segmentationNode`, or a
        new one. Another call with the same volume, markups and organ updates the same nodes. The window stays alive.
        """
        local_volume(volumeNode)
        prompt_from_node(markupsNode)
        if segmentationNode is not None and not isinstance(segmentationNode, slicer.vtkMRMLSegmentationNode):
            raise SurfaceSegError(
                _("A segmentation is needed, not {kind}.").format(kind=type(segmentationNode).__name__)
            )
        if not all(node.GetScene() for node in (volumeNode, markupsNode, segmentationNode) if node):
            raise SurfaceSegError(_("The nodes must be added to the scene first."))
        organ = organ_of(self.read_model(model)[1])
        self.prune()
        earlier = (each for each in Delineation.of(volumeNode) if each.prompt is markupsNode and each.organ == organ)
        delineation = next(earlier, None) or Delineation.add(volumeNode, str(model))
        delineation.prompt, delineation.model = markupsNode, str(model)
        if segmentationNode:
            self.choose_segmentation(delineation, segmentationNode)
        job = self.request(delineation).job
        while not job.done:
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
        if not self.worker.ready and not self.worker.busy:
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
            attempt.inputs = Inputs.of(delineation)
            self._prepare(delineation, attempt)
        except SurfaceSegError as error:
            self.worker.withdraw(delineation.node)
            attempt.job.end(str(error))
        else:
            self._submit(delineation.node, attempt.job)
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

    def cancel(self) -> None:
        """End all work at once, and the worker with it. The next request starts another."""
        self.worker.stop()
        self._poll()

    def _prepare(self, delineation: Delineation, attempt: Attempt) -> None:
        path, info = self.read_model(delineation.model)
        from surfaceseg.surface import settings

        volume, segmentation, prompt = (
            delineation.volume,
            delineation.segmentation,
            prompt_from_node(delineation.prompt),
        )
        size = prompt.size if isinstance(prompt, Box) else settings.Settings.of(info).organ_mm
        placed = PlacedVolume.around(volume, prompt.center, max(size))
        prompt = placed.prompt_from_world(prompt)
        grid = Grid.of(segmentation, volume)
        # The worker fills in the voxels too, unless a transform that is not linear lies between the two nodes.
        to_volume = matrix_between(segmentation or volume, volume)
        grid_affine = None if to_volume is None else placed.from_local @ to_volume @ grid.affine
        attempt.job.request = {
            "operation": "segment",
            "model": str(path),
            "volume": settings.needed_voxels(info, placed.volume, prompt),
            "prompt": prompt,
            "grid": None if grid_affine is None else (grid.shape, grid_affine),
        }

        def on_reply(reply: Message) -> None:
            self._note_device(reply)
            if not volume.GetScene() or not delineation.node.GetScene() or delineation.segmentation is not segmentation:
                raise SurfaceSegError(_("The volume or the segmentation was deleted meanwhile."))
            target = Volume(np.broadcast_to(False, grid.shape), grid.affine if grid_affine is None else grid_affine)
            mask = reply.get("mask") or rasterize(placed.mesh_in(reply["mesh"], segmentation), target)
            with slicer.util.RenderBlocker():
                attempt.note = _put_segment(delineation, info.structure, mask.array, grid_offset(mask, target), grid)
                self._put_surfaces(delineation, info.structure, placed, reply)
            assert attempt.inputs
            delineation.organ, delineation.made_from = organ_of(info), attempt.inputs.write()

        attempt.job.on_reply = on_reply

    def _put_surfaces(
        self, delineation: Delineation, structure: Structure, placed: PlacedVolume, reply: Message
    ) -> None:
        segment = delineation.segmentation.GetSegmentation().GetSegment(delineation.segment_id)
        name = f"{placed.node.GetName()} {segment.GetName()}"
        if not delineation.surface:
            delineation.surface = add_model_node(name, structure.color)
        if not delineation.presegmentation:
            delineation.presegmentation = add_model_node(_("{name} presegmentation").format(name=name), (0.5, 0.9, 0.5))
            display = delineation.presegmentation.GetDisplayNode()
            display.SetOpacity(0.25)
            display.SetSliceIntersectionThickness(1)
            display.SetVisibility(self.settings.show_presegmentation)
        mesh = placed.mesh_in(reply["mesh"], None)
        set_mesh(delineation.surface, mesh)
        set_mesh(delineation.presegmentation, placed.mesh_in(reply["presegmentation"], None))
        delineation.volume_ml = abs(mesh.volume_ml)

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


def organ_of(info: ModelInfo) -> str:
    """Models that agree in this replace each other's results; others get results of their own."""
    return info.structure.name.strip().casefold() or "?"


def _put_segment(delineation: Delineation, structure: Structure, mask: np.ndarray, low: np.ndarray, grid: Grid) -> str:
    """Write the segment, and return a note if that took a new one."""
    if not delineation.segmentation:
        delineation.segmentation, delineation.segment_id = add_segmentation_node(delineation.volume), ""
    node, earlier = delineation.segmentation, delineation.segment_id
    edited = bool(earlier) and was_edited(node, earlier)
    written = write_segment(node, "" if edited else earlier, structure, mask, low, grid, delineation.volume)
    delineation.segment_id = written
    if not edited:
        return ""
    node.GetDisplayNode().SetSegmentVisibility2DOutline(earlier, True)  # the surface has moved on to the new one
    old, new = (node.GetSegmentation().GetSegment(each).GetName() for each in (earlier, written))
    return _("'{old}' was edited by hand, so it is kept. This result is in '{new}'.").format(old=old, new=new)
