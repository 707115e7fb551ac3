"""The Segment tab's two ways to start from a shape: refining a rough one, and refitting a segment edited by hand."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.shapes import Shape
from surfaceseg_slicer.panel.controls import Status
from SurfaceSegCRFLib.delineation import Delineation


class ShapeChooser:
    def __init__(self, ui: Any, on_refine: Callable[[Shape], None], on_refit: Callable[[], None]) -> None:
        self._ui = ui
        self._shapes: list[Shape] = []
        ui.shapeCombo.connect("activated(int)", lambda index: on_refine(self._shapes[index - 1]) if index else None)
        ui.refitButton.connect("clicked()", on_refit)

    def show(self, current: Delineation | None, status: Status) -> None:
        ui, combo = self._ui, self._ui.shapeCombo
        # Each result rewrites these models, and a prompt must stay as it is.
        ours = {each.presegmentation for each in Delineation.all()} | {current and current.surface}
        self._shapes = [shape for shape in Shape.all() if shape.node not in ours]
        names = [_("A rough segment or model..."), *(shape.name for shape in self._shapes)]
        if names != [combo.itemText(index) for index in range(combo.count)]:
            combo.clear()
            combo.addItems(names)
        chosen = current.shape if current and not current.keep_shape else None
        combo.currentIndex = self._shapes.index(chosen) + 1 if chosen and chosen in self._shapes else 0
        combo.enabled = bool(current and current.model and self._shapes)
        ui.refitButton.enabled = current is not None and not status.busy and _can_refit(current, status)


def _can_refit(current: Delineation, status: Status) -> bool:
    if current.is_refitted:
        return status.outdated
    return current.segment is not None and (current.is_edited or not current.is_marked)
