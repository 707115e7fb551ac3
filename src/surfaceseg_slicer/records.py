"""A module's state. It is all in the scene, so it is saved, closed and loaded with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
import slicer

from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.parameters import Parameter, Reference
from surfaceseg_slicer.views import put_away

Kind = TypeVar("Kind", bound="Record")


@dataclass
class Record:
    """One piece of work on one volume: what was asked, and its results. A hidden node that goes with the volume."""

    node: Node

    MARK: ClassVar[str]  # the attribute that marks such nodes
    OURS: ClassVar[str]  # marks the markups that the panel made, and so may delete

    volume = Reference("Volume")
    model = Parameter("Model", "")  # a key of the model store, or a path
    segmentation = Reference("Segmentation")
    warnings = Parameter[list[str]]("Warnings", [])
    made_from = Parameter("MadeFrom", "")  # the inputs of the results
    turn = Parameter("Turn", 0)  # the highest was in use last

    @classmethod
    def add(cls: type[Kind], volume: Node, model: str) -> Kind:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode")
        node.SetAttribute(cls.MARK, "1")
        added = cls(node)
        added.volume, added.model = volume, model
        added.use()
        return added

    @classmethod
    def all(cls: type[Kind]) -> list[Kind]:
        """Those in the scene, the one used last first."""
        nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
        return sorted((cls(node) for node in nodes if node.GetAttribute(cls.MARK)), key=lambda each: -each.turn)

    @classmethod
    def of(cls: type[Kind], volume: Node) -> list[Kind]:
        return [each for each in cls.all() if each.volume is volume]

    @staticmethod
    def of_all_modules() -> list[Record]:
        return [each for kind in Record.__subclasses__() for each in kind.all()]

    @property
    def aids(self) -> list[Node]:
        """What is shown only while this record is the one worked on. Some may be None."""
        raise NotImplementedError

    @property
    def results(self) -> list[Node]:
        """What is shown with the volume. Some may be None."""
        raise NotImplementedError

    @property
    def segment_ids(self) -> list[str]:
        """Those of the result's segments that still exist."""
        raise NotImplementedError

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been marked or made yet."""
        raise NotImplementedError

    def use(self) -> None:
        self.turn = max(each.turn for each in self.all()) + 1

    def set_segmentation(self, node: Node) -> None:
        """Write to this segmentation from now on, or for None to a new one. What is in the earlier one stays."""
        self.segmentation, self.made_from = node, ""

    def remove(self) -> None:
        """Delete the record and the markups that the panel made for it. The results are the user's, and stay."""
        aids = self.aids
        slicer.mrmlScene.RemoveNode(self.node)
        for node in aids:
            self._drop_if_unused(node)

    def show(self) -> None:
        """Show this module's results on this volume, and hide its other markups and all that is on other volumes."""
        records = self.of_all_modules()
        here = [each for each in records if each.volume is self.volume]
        shown = {*self.aids, *(node for each in here if type(each) is type(self) for node in each.results)}
        left = {node for each in here if type(each) is not type(self) for node in (*each.aids, *each.results)}
        for node in filter(None, {node for each in records for node in (*each.aids, *each.results)}):
            if node in shown or node not in left:
                put_away(node, node not in shown)

    def _adopt(self, node: Node) -> None:
        parent = self.volume.GetParentTransformNode()
        if parent and parent.IsTransformToWorldLinear():  # so that it stays on the organ when the volume is moved
            from_world = np.linalg.inv(slicer.util.arrayFromTransformMatrix(parent, toWorld=True))
            node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(from_world))
            node.SetAndObserveTransformNodeID(parent.GetID())
        node.SetAttribute(self.OURS, "1")

    def _drop_if_unused(self, node: Node) -> None:
        if node and node.GetAttribute(self.OURS) and all(node not in each.aids for each in self.all()):
            slicer.mrmlScene.RemoveNode(node)
