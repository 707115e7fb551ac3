"""The Segment tab's pins: adding, undo and redo, and which were not met. Slicer itself drags and deletes them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.pins import Pins, mark_pins
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.observers import Observers
from surfaceseg_slicer.panel.controls import Status
from surfaceseg_slicer.placing import interaction_and_selection, is_placing, keep_placing, stop_placing
from surfaceseg_slicer.views import show_volume
from SurfaceSegCRFLib.delineation import Delineation

_KEYS = {"Ctrl+Z": -1, "Ctrl+Y": 1, "Ctrl+Shift+Z": 1}  # Qt reads Ctrl as Command on macOS


@dataclass
class History:
    """Slicer's own undo is for the whole scene, and is off."""

    states: list[Pins] = field(default_factory=list)
    at: int = -1

    def record(self, pins: Pins) -> None:
        if not self.states or pins != self.states[self.at]:
            self.at += 1
            self.states[self.at :] = [pins]

    def can_go(self, step: int) -> bool:
        return 0 <= self.at + step < len(self.states)


class PinEditor:
    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._ui, self._on_change = ui, on_change
        self._current: Delineation | None = None
        self._histories: dict[Node, History] = {}  # by the delineation's node
        self._node: Node = None  # the point list on show
        self.dragging = False
        self._changes = Observers(lambda *_: on_change())
        self._drag_start = Observers(lambda *_: self._set_dragging(True))
        self._drag_end = Observers(lambda *_: self._set_dragging(False))
        ui.addPinsButton.connect("clicked(bool)", self._add)
        ui.undoButton.connect("clicked()", lambda: self._go(-1))
        ui.redoButton.connect("clicked()", lambda: self._go(1))
        ui.clearPinsButton.connect("clicked()", self.clear)
        for keys, step in _KEYS.items():
            shortcut = qt.QShortcut(ui.correctGroup)  # Qt heeds it only while that widget is visible
            shortcut.setKey(qt.QKeySequence(keys))
            shortcut.setContext(qt.Qt.ApplicationShortcut)  # the panel may float in a window of its own
            shortcut.connect("activated()", lambda step=step: self._go(step))

    @property
    def adding(self) -> bool:
        return is_placing(self._node)

    def stop_adding(self) -> None:
        stop_placing(self._node)

    def clear(self) -> None:
        if self._node:
            self._node.RemoveAllControlPoints()

    def cleanup(self) -> None:
        self._follow(None)
        self._changes.watch()

    def show(self, current: Delineation | None, status: Status) -> None:
        ui = self._ui
        self._histories = {node: history for node, history in self._histories.items() if node.GetScene()}
        self._follow(current)
        pins, history = Pins.of(self._node), self._record()
        missed = []
        if current and self._node:
            known = current.made_from and not status.outdated
            missed = mark_pins(self._node, pins.in_list_order(current.pins_met) if known else None)
        ui.addPinsButton.enabled = bool(current and current.surface and current.is_marked)
        if not ui.addPinsButton.enabled:
            self.stop_adding()
        ui.addPinsButton.checked = self.adding
        ui.undoButton.enabled, ui.redoButton.enabled = history.can_go(-1), history.can_go(1)
        ui.clearPinsButton.enabled = bool(pins.positions)
        ui.pinsLabel.visible = bool(missed)
        ui.pinsLabel.text = _(
            "Not met: {pins}. Newer pins come first, and the surface never cuts itself. Drag a pin to make it the "
            "newest, or delete it."
        ).format(pins=", ".join(missed))

    def _follow(self, current: Delineation | None) -> None:
        node, markups = current.pins if current else None, slicer.vtkMRMLMarkupsNode
        if node is not self._node:
            self.stop_adding()
            self.dragging = False
        self._current, self._node = current, node
        events = ("PointModifiedEvent", "PointPositionDefinedEvent", "PointRemovedEvent", "TransformModifiedEvent")
        modes = [(each, "ModifiedEvent") for each in interaction_and_selection() if node]
        self._changes.watch([*modes, *((node, getattr(markups, event)) for event in events)])
        self._drag_start.watch([(node, markups.PointStartInteractionEvent)])
        self._drag_end.watch([(node, markups.PointEndInteractionEvent)])

    def _set_dragging(self, dragging: bool) -> None:
        self._record()
        self.dragging = dragging
        self._record()
        self._on_change()

    def _record(self) -> History:
        """Note the pins as they are, unless one is being dragged: a whole drag is one step."""
        if self._current is None:
            return History()
        history = self._histories.setdefault(self._current.node, History())
        if not self.dragging:
            history.record(Pins.of(self._current.pins))
        return history

    def _add(self, checked: bool) -> None:
        if checked and self._current:
            self._current.ensure_pins().SetDisplayVisibility(True)
            self._follow(self._current)
            show_volume(self._current.volume)
            keep_placing(self._node)
        else:
            self.stop_adding()
        self._on_change()

    def _go(self, step: int) -> None:
        history = self._record()
        if self._current and history.can_go(step) and not self.dragging:
            history.at += step
            history.states[history.at].put_into(self._current.ensure_pins())
            self._on_change()
