"""The module's state. It is all in the scene, so it is saved, closed and loaded with it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import slicer
from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.pins import add_pins_node
from surfaceseg_slicer.nodes.prompts import is_placed
from surfaceseg_slicer.nodes.segments import was_edited
from surfaceseg_slicer.nodes.shapes import Shape, is_shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.parameters import Parameter, Reference

_MARK = "SurfaceSegCRF.Delineation"
_OURS = "SurfaceSegCRF.Prompt"  # marks the markups that the panel made, and so may delete


@dataclass
class Settings:
    """The panel's choices, in the module's parameter node."""

    node: Node

    current = Reference("Current")  # the node of the delineation on show
    live = Parameter("LiveUpdate", True)
    show_presegmentation = Parameter("ShowPresegmentation", False)
    show_uncertainty = Parameter("ShowUncertainty", True)


@dataclass
class Delineation:
    """One organ in one volume: its prompt, pins, model and results. A hidden node that goes when the volume does."""

    node: Node

    volume = Reference("Volume")
    prompt = Reference("Prompt")  # a point list, an ROI, a segmentation or a model
    prompt_segment = Parameter("PromptSegmentID", "")
    keep_shape = Parameter("KeepShape", False)  # refit the prompt's shape, where otherwise it is refined
    pins = Reference("Pins")
    surface = Reference("Surface")
    presegmentation = Reference("Presegmentation")
    segmentation = Reference("Segmentation")
    segment_id = Parameter("SegmentID", "")
    model = Parameter("Model", "")  # a key of the model store, or a path
    organ = Parameter("Organ", "")  # what the results outline, in lower case; empty before the first
    volume_ml = Parameter("VolumeMl", 0.0)
    cut = Parameter("Cut", False)  # by the image's edge
    warnings = Parameter[list[str]]("Warnings", [])
    pins_met = Parameter[list[bool]]("PinsMet", [])  # oldest first
    least_certain = Parameter("LeastCertain", 0)  # a vertex of the surface
    made_from = Parameter("MadeFrom", "")  # the Inputs of the results
    turn = Parameter("Turn", 0)  # the highest was in use last

    @classmethod
    def add(cls, volume: Node, model: str) -> Delineation:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode")
        node.SetAttribute(_MARK, "1")
        added = cls(node)
        added.volume, added.model = volume, model
        added.use()
        return added

    @classmethod
    def all(cls) -> list[Delineation]:
        """Those in the scene, the one used last first."""
        nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
        return sorted((cls(node) for node in nodes if node.GetAttribute(_MARK)), key=lambda each: -each.turn)

    @classmethod
    def of(cls, volume: Node) -> list[Delineation]:
        return [each for each in cls.all() if each.volume is volume]

    def use(self) -> None:
        self.turn = max(each.turn for each in self.all()) + 1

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

    def remove(self) -> None:
        """Delete the record and its aids. The surface and the segment are the user's, and stay."""
        markups = self.prompt, self.pins
        for node in filter(None, (self.presegmentation, self.node)):
            slicer.mrmlScene.RemoveNode(node)
        for node in markups:
            self._drop_if_unused(node)

    def _adopt(self, node: Node) -> None:
        parent = self.volume.GetParentTransformNode()
        if parent and parent.IsTransformToWorldLinear():  # so that it stays on the organ when the volume is moved
            node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(_from_world(parent)))
            node.SetAndObserveTransformNodeID(parent.GetID())
        node.SetAttribute(_OURS, "1")

    def _drop_if_unused(self, node: Node) -> None:
        if node and node.GetAttribute(_OURS) and all(node not in (each.prompt, each.pins) for each in self.all()):
            slicer.mrmlScene.RemoveNode(node)


def _from_world(parent: Node) -> np.ndarray:
    return np.linalg.inv(slicer.util.arrayFromTransformMatrix(parent, toWorld=True))
