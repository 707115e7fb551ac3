"""The module's records in the scene."""

from __future__ import annotations

from dataclasses import dataclass

import slicer
from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.pins import add_pins_node
from surfaceseg_slicer.nodes.prompts import is_placed
from surfaceseg_slicer.nodes.segments import was_edited
from surfaceseg_slicer.nodes.shapes import Shape, is_shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.uncertainty import show_uncertainty
from surfaceseg_slicer.parameters import Parameter, Reference
from surfaceseg_slicer.records import Record


@dataclass
class Settings:
    """The panel's choices, in the module's parameter node."""

    node: Node

    live = Parameter("LiveUpdate", True)
    show_presegmentation = Parameter("ShowPresegmentation", False)
    show_uncertainty = Parameter("ShowUncertainty", True)


class Delineation(Record):
    """One organ in one volume: its prompt, pins, model and results."""

    MARK, OURS = "SurfaceSegCRF.Delineation", "SurfaceSegCRF.Prompt"

    prompt = Reference("Prompt")  # a point list, an ROI, a segmentation or a model
    prompt_segment = Parameter("PromptSegmentID", "")
    keep_shape = Parameter("KeepShape", False)  # refit the prompt's shape, where otherwise it is refined
    pins = Reference("Pins")
    surface = Reference("Surface")
    presegmentation = Reference("Presegmentation")
    segment_id = Parameter("SegmentID", "")
    organ = Parameter("Organ", "")  # what the results outline, in lower case; empty before the first
    volume_ml = Parameter("VolumeMl", 0.0)
    cut = Parameter("Cut", False)  # by the image's edge
    pins_met = Parameter[list[bool]]("PinsMet", [])  # oldest first
    least_certain = Parameter("LeastCertain", 0)  # a vertex of the surface

    @property
    def aids(self) -> list[Node]:
        return [self.prompt, self.pins]

    @property
    def results(self) -> list[Node]:
        return [self.surface, self.segmentation, self.shape and self.prompt]

    @property
    def segment_ids(self) -> list[str]:
        return [self.segment_id] if self.segment else []

    @property
    def is_blank(self) -> bool:
        return not (self.prompt or self.organ)

    @property
    def shape(self) -> Shape | None:
        """The prompt, if it is a segment or a model."""
        return Shape(self.prompt, self.prompt_segment) if is_shape(self.prompt) else None

    @property
    def is_marked(self) -> bool:
        """Whether there is a prompt to segment from."""
        return self.shape.exists if self.shape else bool(self.prompt and is_placed(self.prompt))

    @property
    def segment(self) -> Shape | None:
        """The result's segment, unless the user has deleted it."""
        segment = Shape(self.segmentation, self.segment_id)
        return segment if self.segmentation and self.segment_id and segment.exists else None

    @property
    def is_edited(self) -> bool:
        return self.segment is not None and was_edited(self.segmentation, self.segment_id, quickly=True)

    @property
    def starts_from_own_segment(self) -> bool:
        return self.segment is not None and self.shape == self.segment

    @property
    def is_refitted(self) -> bool:
        """Whether the surface follows the result's segment, and not the other way round."""
        return self.keep_shape and self.starts_from_own_segment

    def set_prompt(self, node: Node, segment_id: str = "", keep_shape: bool = False) -> None:
        """Start from this node from now on. It is only ever read."""
        earlier = self.prompt
        if (node, segment_id, keep_shape) != (earlier, self.prompt_segment, self.keep_shape):
            self.prompt, self.prompt_segment, self.keep_shape = node, segment_id, keep_shape
            self._drop_if_unused(earlier)
            if is_shape(node):
                self.made_from = ""  # Inputs do not say which node a shape is

    def adopt_prompt(self, node: Node) -> None:
        """Take over a markups node that was just placed, instead of the earlier prompt."""
        self._adopt(node)
        self.set_prompt(node)

    def ensure_pins(self) -> Node:
        if not self.pins:
            self.pins = add_pins_node(_("{volume} pins").format(volume=self.volume.GetName()))
            self._adopt(self.pins)
        return self.pins

    def set_segmentation(self, node: Node) -> None:
        super().set_segmentation(node)
        self.segment_id = ""

    def remove(self) -> None:
        if self.presegmentation:
            slicer.mrmlScene.RemoveNode(self.presegmentation)
        super().remove()

    def show(self) -> None:
        super().show()
        for each in self.all():
            if each != self and each.presegmentation:
                each.presegmentation.SetDisplayVisibility(False)
            if each != self and each.surface:  # one legend cannot serve two scales
                show_uncertainty(each.surface, False)
