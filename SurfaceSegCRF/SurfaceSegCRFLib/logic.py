"""From nodes to the worker and back. It needs no widget."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.logic import Attempt, ModuleLogic, check_nodes
from surfaceseg_slicer.nodes.origins import has_outline_note, note_outline
from surfaceseg_slicer.nodes.pins import Pins
from surfaceseg_slicer.nodes.prompts import POINT, prompt_from_node
from surfaceseg_slicer.nodes.shapes import Shape, is_shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.uncertainty import drop_unused_colors
from surfaceseg_slicer.worker.messages import Steps
from SurfaceSegCRFLib.computation import Held, compute, organ_of
from SurfaceSegCRFLib.delineation import Delineation, Settings
from SurfaceSegCRFLib.inputs import Inputs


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


class SurfaceSegCRFLogic(ModuleLogic):
    """In the Python console:

    logic = slicer.util.getModuleLogic("SurfaceSegCRF")
    out = logic.segment(volumeNode, markupsNode, model="prostate")
    """

    METHOD, RECORD = "surface", Delineation

    def __init__(self) -> None:
        super().__init__()
        self._held = Held()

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
        pins = Pins.of(pinsNode)
        try:
            self.wait(self.request(delineation))
        except SurfaceSegError:
            if not delineation.organ and delineation.node.GetScene():
                delineation.remove()
            raise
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

    def request(self, delineation: Delineation) -> Attempt:
        """Start bringing the results up to date, in place of an earlier request. A failure ends up in the job."""

        def steps(attempt: Attempt) -> Steps:
            if not delineation.is_marked:
                raise SurfaceSegError(_("The organ has not been marked yet."))
            attempt.inputs = Inputs.of(delineation)
            return (yield from compute(delineation, attempt.inputs, *self.read_model(delineation.model), self._held))

        return self._begin(delineation, steps)

    def request_export(self, volume: Node, segmentation: Node, ids: list[str], paths: list[str | Path]) -> Attempt:
        for each in Delineation.of(volume):  # a scene saved by version 0.1 does not say what its surfaces outline
            if each.surface and each.segment and each.is_marked and not has_outline_note(each.surface):
                with suppress(SurfaceSegError):
                    if Inputs.of(each).same(Inputs.read(each.made_from)) and (each.is_refitted or not each.is_edited):
                        note_outline(each.surface, each.segmentation, [each.segment_id])
        return super().request_export(volume, segmentation, ids, paths)

    def prune(self) -> None:
        super().prune()
        drop_unused_colors()


def _check_nodes(volume: Node, prompt: Node, segmentation: Node, pins: Node) -> None:
    check_nodes(volume, segmentation)
    if not is_shape(prompt):
        prompt_from_node(prompt)
    if pins is not None and (pins is prompt or not isinstance(pins, getattr(slicer, POINT))):
        raise SurfaceSegError(_("The pins must be a point list of their own."))
    check_nodes(volume, None, prompt, pins)
