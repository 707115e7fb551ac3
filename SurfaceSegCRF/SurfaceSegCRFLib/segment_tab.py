"""The Segment tab: the prompt, the result and its corrections."""

from __future__ import annotations

from typing import Any

import slicer
from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.prompts import BOX, POINT
from surfaceseg_slicer.nodes.shapes import Shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.panel.controls import Status
from surfaceseg_slicer.panel.tab import ModuleTab
from surfaceseg_slicer.views import look_at
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic
from SurfaceSegCRFLib.pin_editor import PinEditor
from SurfaceSegCRFLib.result_view import ResultView
from SurfaceSegCRFLib.selection import DelineationSelection
from SurfaceSegCRFLib.shape_chooser import ShapeChooser
from SurfaceSegCRFLib.status import status_of


class SegmentTab(ModuleTab[Delineation]):
    SAMPLE_MODEL = "prostate"
    logic: SurfaceSegCRFLogic

    def __init__(self, ui: Any, logic: SurfaceSegCRFLogic) -> None:
        super().__init__(ui, logic, DelineationSelection(logic, Delineation))
        self._pins = PinEditor(ui, self._refresh_soon)
        self._parts = self._pins, ShapeChooser(ui, self._refine, self._refit), ResultView(ui, logic)
        ui.pointButton.connect("clicked(bool)", lambda checked: self._place(POINT if checked else None))
        ui.boxButton.connect("clicked(bool)", lambda checked: self._place(BOX if checked else None))
        ui.liveCheckBox.connect("clicked(bool)", lambda checked: setattr(logic.settings, "live", checked))
        ui.updateButton.connect("clicked()", self._update)

    def exit(self) -> None:
        super().exit()
        self._pins.stop_adding()

    def cleanup(self) -> None:
        self._pins.cleanup()
        super().cleanup()

    def start_from(self, volume: Node, shape: Node, model: str) -> None:
        """Refine a model node that another module made. A result from another prompt stays as it is."""
        self._placer.cancel()
        earlier = [each for each in Delineation.of(volume) if each.prompt is shape]
        chosen = earlier[0] if earlier else Delineation.add(volume, model)
        chosen.set_prompt(shape)
        self.selection.choose(chosen)
        self._bring_into_view(chosen)
        self._look_at_result = True
        if status_of(chosen, self.logic, False).outdated:
            self.logic.request(chosen)
        self.ui.tabs.setCurrentWidget(self.ui.segmentPage)
        self._refresh()

    def _on_sample(self, volume: Node) -> None:
        super()._on_sample(volume)
        self._place(POINT)

    def _on_placed(self, node: Node) -> None:
        current = self.selection.current
        if node and current and current.volume:
            current.adopt_prompt(node)
            self.logic.forget(current)
            self._look_at_result = True
        self._refresh()

    def _refine(self, shape: Shape) -> None:
        self._placer.cancel()
        if current := self.selection.current:
            self._bring_into_view(current)
            current.set_prompt(shape.node, shape.segment_id)
            self.logic.forget(current)
            self._look_at_result = True
        self._refresh()

    def _refit(self) -> None:
        self._placer.cancel()
        if (current := self.selection.current) and current.segment:
            self._pins.clear()  # the edit is newer than they are, and was made on their result
            current.set_prompt(current.segmentation, current.segment_id, keep_shape=True)
        self._update()

    def _update(self) -> None:
        if current := self.selection.current:
            self.logic.request(current)
        self._refresh()

    def _advance(self, current: Delineation) -> Status:
        """Run a live update if one is due, and bring a first result into view."""
        status = status_of(current, self.logic, self._pins.dragging)
        if status.due and self.logic.settings.live:
            self.logic.request(current)
            status = status_of(current, self.logic, self._pins.dragging)
        if self._look_at_result and current.surface and not status.outdated:
            self._look_at_result = False
            look_at(current.surface)
        return status

    def _show(self, current: Delineation | None, status: Status) -> None:
        ui, key = self.ui, self._model_key()
        takes = self._models[key].info.settings.get("prompts", ()) if key in self._models else ("point", "box")
        for button, kind, word in ((ui.pointButton, POINT, "point"), (ui.boxButton, BOX, "box")):
            button.enabled = bool(current and key) and word in takes
            button.checked = bool(self._placer.node and self._placer.node.IsA(kind))
        ui.liveCheckBox.checked = self.logic.settings.live
        ui.updateButton.visible = not status.busy
        ui.updateButton.enabled = bool(current and current.is_marked)
        for part in self._parts:
            part.show(current, status)

    def _hint(self) -> str:
        if self._placer.node:
            drag = _("Drag a box tightly around the organ, on the slice where it is largest.")
            return drag if self._placer.node.IsA(BOX) else _("Click the centre of the organ.")
        pinning = _("Click the true boundary in a slice view. Right-click to finish, then drag or delete pins.")
        return pinning if self._pins.adding else ""

    def _markups_name(self, kind: str) -> str:
        return _("{volume} box") if kind == BOX else _("{volume} point")

    def _exported(self, current: Delineation) -> list[str]:
        """All the module's results in the segmentation, such as two organs, in its order."""
        results = [each for each in Delineation.of(current.volume) if each.segmentation is current.segmentation]
        ids = {segment_id for each in results for segment_id in each.segment_ids}
        return [each for each in current.segmentation.GetSegmentation().GetSegmentIDs() if each in ids] if ids else []

    def _events(self, current: Delineation) -> list[tuple[Node, Any]]:
        markups, model = slicer.vtkMRMLMarkupsNode, slicer.vtkMRMLModelNode
        points = markups.TransformModifiedEvent, markups.PointModifiedEvent, markups.PointRemovedEvent
        return [(current.prompt, event) for event in ("ModifiedEvent", model.MeshModifiedEvent, *points)]
