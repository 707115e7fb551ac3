"""The module's state. It is all in the scene, so it is saved, closed and loaded with it."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import transform
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.transforms import Node, move_points
from surfaceseg_slicer.nodes.volumes import local_volume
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


@dataclass
class Delineation:
    """One organ in one volume: its prompt, its model and its results. A hidden node that goes when the volume does."""

    node: Node

    volume = Reference("Volume")
    prompt = Reference("Prompt")
    surface = Reference("Surface")
    presegmentation = Reference("Presegmentation")
    segmentation = Reference("Segmentation")
    segment_id = Parameter("SegmentID", "")
    model = Parameter("Model", "")  # a key of the model store, or a path
    organ = Parameter("Organ", "")  # what the results outline, in lower case; empty before the first
    volume_ml = Parameter("VolumeMl", 0.0)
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

    def adopt_prompt(self, node: Node) -> None:
        """Take over a markups node that was just placed, instead of the earlier one."""
        self._drop_prompt()
        parent = self.volume.GetParentTransformNode()
        if parent and parent.IsTransformToWorldLinear():  # so that it stays on the organ when the volume is moved
            node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(_from_world(parent)))
            node.SetAndObserveTransformNodeID(parent.GetID())
        node.SetAttribute(_OURS, "1")
        self.prompt = node

    def remove(self) -> None:
        """Delete the record and its aids. The surface and the segment are the user's, and stay."""
        self._drop_prompt()
        for node in filter(None, (self.presegmentation, self.node)):
            slicer.mrmlScene.RemoveNode(node)

    def _drop_prompt(self) -> None:
        prompt, self.prompt = self.prompt, None
        if prompt and prompt.GetAttribute(_OURS) and all(each.prompt is not prompt for each in self.all()):
            slicer.mrmlScene.RemoveNode(prompt)


def _from_world(parent: Node) -> np.ndarray:
    return np.linalg.inv(slicer.util.arrayFromTransformMatrix(parent, toWorld=True))


@dataclass(frozen=True)
class Inputs:
    """What a result is made from, in enough detail to tell whether it is out of date."""

    model: str
    prompt: list[float]  # world mm: the point, or the box's corners
    placement: list[float]  # world mm: where a few voxels lie
    voxels: int  # a checksum of a sample

    @classmethod
    def of(cls, delineation: Delineation) -> Inputs:
        prompt, volume = prompt_from_node(delineation.prompt), local_volume(delineation.volume)
        marks = transform(volume.affine, np.r_[np.full((1, 3), 0.5), np.eye(3), np.zeros((1, 3))] * volume.array.shape)
        sample = volume.array[tuple(slice(None, None, count // 16 + 1) for count in volume.array.shape)]
        return cls(
            delineation.model,
            (prompt.corners if isinstance(prompt, Box) else prompt.center).ravel().tolist(),
            move_points(marks, delineation.volume, None).ravel().tolist(),
            zlib.crc32(sample.astype("<f4").tobytes()),
        )

    @classmethod
    def read(cls, text: str) -> Inputs | None:
        return cls(**json.loads(text)) if text else None

    def write(self) -> str:
        return json.dumps(vars(self))

    def same_request(self, other: Inputs | None) -> bool:
        """Whether the user asked for the same, even if the image has changed since."""
        return other is not None and self.model == other.model and _close(self.prompt, other.prompt)

    def same(self, other: Inputs | None) -> bool:
        if other is None or not self.same_request(other):
            return False
        return self.voxels == other.voxels and _close(self.placement, other.placement)


def _close(first: Any, second: Any) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=0.005)  # files round coordinates
