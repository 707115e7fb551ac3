"""Letting the user click points or draw a box in the views."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer

from surfaceseg_slicer.nodes.prompts import BOX, is_placed
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.observers import Observers

_DRAG_PIXELS = 5  # a hand that moves less meant to click


class Placer:
    """Runs one placement at a time, then calls `on_end` with the new markups node, or with None if the user gave up."""

    def __init__(self, on_end: Callable[[Node], None]) -> None:
        self.node: Node = None
        self._on_end = on_end
        # Slicer's widget is still at work on the node when the mode changes, so look a moment later.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._check)
        self._mode = Observers(lambda *_: self._timer.start(0))
        self._mouse = Observers(self._on_mouse, priority=1.0)
        self._slices: dict[Any, Node] = {}  # slice nodes by interactor
        self._pressed: tuple[int, int] | None = None

    def start(self, kind: str, name: str) -> None:
        """Wait for a POINT or a BOX."""
        self.cancel()
        self.node = slicer.mrmlScene.AddNewNodeByClass(kind, slicer.mrmlScene.GenerateUniqueName(name))
        self.node.CreateDefaultDisplayNodes()
        display = self.node.GetDisplayNode()
        display.SetPointLabelsVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        display.SetSelectedColor(0.2, 0.85, 1.0)  # unlike any organ's colour
        if kind == BOX:
            display.SetFillVisibility(False)
            display.SetInteractionHandleScale(1.5)
            self._watch_mouse()
        else:
            self.node.SetMaximumNumberOfControlPoints(1)
            display.SetOccludedVisibility(True)
        slicer.modules.markups.logic().SetActiveList(self.node)
        interaction, selection = interaction_and_selection()
        interaction.SwitchToSinglePlaceMode()
        self._mode.watch([(interaction, "ModifiedEvent"), (selection, "ModifiedEvent")])

    def cancel(self) -> None:
        """Give up the placement, if there is one, without calling `on_end`."""
        if self.node is None:
            return
        stop_placing(self.node)
        node = self._release()
        if node.GetScene():
            slicer.mrmlScene.RemoveNode(node)

    def _release(self) -> Node:
        self._timer.stop()
        self._mode.watch()
        self._mouse.watch()
        node, self.node, self._slices, self._pressed = self.node, None, {}, None
        return node

    def _check(self) -> None:
        if self.node is None or is_placing(self.node):
            return
        if self.node.GetScene() and is_placed(self.node):
            if self.node.IsA(BOX):
                _give_depth(self.node)
            self._on_end(self._release())
        else:
            self.cancel()
            self._on_end(None)

    def _watch_mouse(self) -> None:
        layout = slicer.app.layoutManager()
        widgets = [layout.sliceWidget(name) for name in layout.sliceViewNames()] if layout else []
        self._slices = {widget.sliceView().interactor(): widget.mrmlSliceNode() for widget in widgets}
        events = ("LeftButtonPressEvent", "MouseMoveEvent", "LeftButtonReleaseEvent")
        self._mouse.watch((interactor, event) for interactor in self._slices for event in events)

    def _on_mouse(self, interactor: Any, event: str) -> None:
        """Slicer takes a box's corners from two clicks. Make a drag work too, by ending the first as it begins."""
        position = interactor.GetEventPosition()
        if event == "LeftButtonReleaseEvent" or self.node.GetNumberOfDefinedControlPoints():
            self._pressed = None
        elif event == "LeftButtonPressEvent":
            self._pressed = position
            _align(self.node, self._slices[interactor])
        elif self._pressed and np.abs(np.subtract(position, self._pressed)).max() >= _DRAG_PIXELS:
            pressed, self._pressed = self._pressed, None
            interactor.SetEventPosition(*pressed)
            interactor.InvokeEvent("MouseMoveEvent")
            interactor.InvokeEvent("LeftButtonReleaseEvent")
            interactor.SetEventPosition(*position)


def is_placing(node: Node) -> bool:
    """Whether a click in a view would add a point to this markups node."""
    interaction, selection = interaction_and_selection()
    placing = node is not None and interaction.GetCurrentInteractionMode() == interaction.Place
    return placing and selection.GetActivePlaceNodeID() == node.GetID()


def keep_placing(node: Node) -> None:
    """Let every click add a point, until a right-click, Escape or `stop_placing`."""
    slicer.modules.markups.logic().SetActiveList(node)
    interaction_and_selection()[0].SwitchToPersistentPlaceMode()


def stop_placing(node: Node) -> None:
    if is_placing(node):
        interaction_and_selection()[0].SwitchToViewTransformMode()


def _align(box: Node, view: Node) -> None:
    """Turn a box to the plane of a slice view. Slicer keeps it along R, A and S: a sliver, on a tilted slice."""
    matrix = slicer.util.arrayFromVTKMatrix(box.GetObjectToNodeMatrix())
    matrix[:3, :3] = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :3]
    matrix[:3, 2] = np.cross(matrix[:3, 0], matrix[:3, 1])
    box.GetObjectToNodeMatrix().DeepCopy(matrix.ravel().tolist())


def _give_depth(box: Node) -> None:
    """Make a box that was drawn in one slice as deep as its shorter side."""
    size = np.array(box.GetSize())
    depth, shorter, _longer = np.argsort(size)
    if size[depth] < size[shorter] / 4:
        size[depth] = size[shorter]
        box.SetSize(*size)


def interaction_and_selection() -> tuple[Node, Node]:
    logic = slicer.app.applicationLogic()
    return logic.GetInteractionNode(), logic.GetSelectionNode()
