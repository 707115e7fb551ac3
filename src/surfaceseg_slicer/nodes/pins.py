"""A point list as pins: places where the user says that the boundary is."""

import json
from dataclasses import dataclass, field

import numpy as np
import slicer
from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.prompts import POINT, placed_indices
from surfaceseg_slicer.nodes.transforms import Node, move_points

_AGES = "SurfaceSeg.PinsByAge"  # the positions as last seen, oldest first
_NUMBERED = "SurfaceSeg.NumberedPins"  # marks the lists whose labels are ours to write


def add_pins_node(name: str) -> Node:
    node = slicer.mrmlScene.AddNewNodeByClass(POINT, slicer.mrmlScene.GenerateUniqueName(name))
    node.SetAttribute(_NUMBERED, "1")
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSelectedColor(0.35, 1.0, 0.45)
    display.SetColor(1.0, 0.25, 0.3)  # a pin that was not met is "unselected"
    display.SetActiveColor(1.0, 1.0, 0.3)  # under the mouse
    display.SetGlyphScale(2)
    display.SetOccludedVisibility(True)
    return node


@dataclass(frozen=True)
class Pins:
    """A point list's placed points at one moment, in the list's order."""

    positions: list[list[float]] = field(default_factory=list)  # mm, in the node's own frame
    by_age: list[int] = field(default_factory=list)  # indices into positions, oldest first
    labels: list[str] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, node: Node) -> "Pins":
        """For None there are none. A point that was added or moved since the last look is the newest."""
        if node is None:
            return cls()
        indices, seen = placed_indices(node), json.loads(node.GetAttribute(_AGES) or "[]")
        positions = [list(node.GetNthControlPointPositionVector(index)) for index in indices]

        def age(index: int) -> int:
            same = (age for age, old in enumerate(seen) if np.allclose(old, positions[index], rtol=0, atol=1e-4))
            return next(same, len(seen))

        labels = [node.GetNthControlPointLabel(index) for index in indices]
        pins = cls(positions, sorted(range(len(indices)), key=age), labels)
        pins._note_ages(node)
        return pins

    def in_world(self, node: Node) -> np.ndarray:
        """(P, 3) mm, oldest first."""
        return move_points(np.array(self.positions)[self.by_age], node, None) if self.positions else np.empty((0, 3))

    def in_list_order(self, values_by_age: list[bool]) -> list[bool]:
        return [values_by_age[age] for age in np.argsort(self.by_age)]

    def put_into(self, node: Node) -> None:
        """Make a point list as it was at that moment."""
        node.RemoveAllControlPoints()
        for position, label in zip(self.positions, self.labels, strict=True):
            node.AddControlPoint(position, label)
        self._note_ages(node)

    def _note_ages(self, node: Node) -> None:
        node.SetAttribute(_AGES, json.dumps([self.positions[index] for index in self.by_age]))


def mark_pins(node: Node, met: list[bool] | None) -> list[str]:
    """Show in the views which placed points were not met, and return their names. For None the marks stay."""
    placed, missed = placed_indices(node), []
    for index in range(node.GetNumberOfControlPoints()):
        if met is not None and index in placed and node.GetNthControlPointSelected(index) != met[placed.index(index)]:
            node.SetNthControlPointSelected(index, met[placed.index(index)])
        name, is_met = node.GetNthControlPointLabel(index), node.GetNthControlPointSelected(index)
        if node.GetAttribute(_NUMBERED):
            name = _("Pin {number}").format(number=index + 1)
            label = name if is_met else _("{pin}: not met").format(pin=name)
            if node.GetNthControlPointLabel(index) != label:
                node.SetNthControlPointLabel(index, label)
        if not is_met:
            missed.append(name)
    return missed
