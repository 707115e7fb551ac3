"""The Segment tab: templates, region, the result, and the way on to a surface model."""

from __future__ import annotations

from contextlib import suppress
from itertools import product
from typing import Any

import slicer
from slicer.i18n import tr as _

from PriorNetSegLib.labelling import Labelling
from PriorNetSegLib.logic import SURFACE_MODULE, PriorNetSegLogic
from PriorNetSegLib.result_view import ResultView
from PriorNetSegLib.selection import LabellingSelection
from PriorNetSegLib.status import status_of
from PriorNetSegLib.template_list import TemplateList
from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.logic import Attempt
from surfaceseg_slicer.model_store import ModelEntry
from surfaceseg_slicer.nodes.prompts import BOX
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.panel.controls import Status, show_node
from surfaceseg_slicer.panel.tab import ModuleTab
from surfaceseg_slicer.views import look_at


class SegmentTab(ModuleTab[Labelling]):
    SAMPLE_MODEL = "prostate-zones"
    logic: PriorNetSegLogic

    def __init__(self, ui: Any, logic: PriorNetSegLogic) -> None:
        super().__init__(ui, logic, LabellingSelection(logic, Labelling))
        self._templates, self._result = TemplateList(ui, self._on_templates), ResultView(ui, self._refresh_soon)
        self._surface_models: list[ModelEntry] = []
        self._hand_over: tuple[Attempt, tuple[int, ...], str] | None = None  # then these labels go to that model
        ui.regionSelector.connect("nodeActivated(vtkMRMLNode*)", self._on_region)
        ui.regionButton.connect("clicked(bool)", lambda checked: self._place(BOX if checked else None))
        ui.segmentButton.connect("clicked()", self._segment)
        ui.surfaceButton.connect("clicked()", self._make_surface)
        ui.quadMeshButton.connect("clicked()", self._make_quad_mesh)
        ui.undoButton.connect("clicked()", self._undo)

    def exit(self) -> None:
        super().exit()
        self._hand_over = None  # it would pull the user out of another module

    def list_models(self) -> None:
        self._surface_models = self.logic.store.entries("surface")
        super().list_models()

    def _refresh(self) -> None:
        if self._entered:  # it measures the segments, which would slow the Segment Editor down
            super()._refresh()
        elif not slicer.mrmlScene.IsBatchProcessing():
            self.logic.prune()

    def _on_templates(self) -> None:
        if current := self.selection.current:
            self._bring_into_view(current)  # loading a template has put that in the views
        self._refresh_soon()

    def _on_region(self, node: Node) -> None:
        self._placer.cancel()
        if current := self.selection.current:
            current.set_region(node)
        self._refresh()

    def _on_placed(self, node: Node) -> None:
        current = self.selection.current
        if node and current and current.volume:
            current.set_region(node, placed_here=True)
        self._refresh()

    def _request(self, segment: bool, mesh: tuple[int, ...] = (), rough: bool = False) -> Attempt:
        current = self.selection.current
        assert current
        self._placer.cancel()
        self._bring_into_view(current)
        self._look_at_result |= not current.has_result
        self._refresh_soon()
        return self.logic.request(current, segment, mesh, rough)

    def _segment(self) -> None:
        self._request(segment=True)

    def _make_quad_mesh(self) -> None:
        if current := self.selection.current:
            self._request(segment=False, mesh=self._result.selected or tuple(sorted(current.segments)))

    def _make_surface(self) -> None:
        current, entry = self.selection.current, self._surface_model()
        if current and entry:
            ready = self.logic.is_up_to_date(current)
            everything = current.segments if ready else self.logic.read_model(current.model)[1].labels
            values = self._result.selected or tuple(sorted(everything))
            self._hand_over = self._request(not ready, values, rough=True), values, entry.key

    def _surface_model(self) -> ModelEntry | None:
        with suppress(SurfaceSegError):
            return self.logic.surface_model(self._model_key(), self._result.selected, self._surface_models)
        return None

    def _undo(self) -> None:
        if current := self.selection.current:
            self.logic.undo(current)
        self._refresh()

    def _advance(self, current: Labelling) -> Status:
        if self._hand_over and self._hand_over[0].job.done:
            (attempt, values, model), self._hand_over = self._hand_over, None
            if attempt is self.logic.attempt(current) and not (attempt.job.error or attempt.job.cancelled):
                mesh = self.logic.hand_over(current, values)
                slicer.util.selectModule(SURFACE_MODULE)
                slicer.util.getModuleWidget(SURFACE_MODULE).segment_tab.start_from(current.volume, mesh, model)
        status = status_of(current, self.logic)
        if self._look_at_result and current.surfaces and not status.outdated:
            self._look_at_result = False
            look_at(*current.surfaces.values())
        return status

    def _show(self, current: Labelling | None, status: Status) -> None:
        ui = self.ui
        self._templates.show(current)
        self._result.show(current, status)
        show_node(ui.regionSelector, current and current.region)
        ui.regionSelector.enabled = ui.regionButton.enabled = current is not None
        ui.regionButton.checked = self._placer.node is not None
        idle, entry = bool(current and current.model) and not status.busy, self._surface_model()
        done = idle and bool(current and current.segments)
        ui.segmentButton.enabled, ui.surfaceButton.enabled = idle, idle and entry is not None
        organ = entry.info.structure.name.replace("&", "&&") if entry else _("Organ")
        ui.surfaceButton.text = _("{organ} mesh, no click").format(organ=organ)
        ui.quadMeshButton.text = _("Quad mesh of selected") if self._result.selected else _("Quad mesh of all")
        ui.quadMeshButton.enabled, ui.anotherButton.enabled = done and not status.outdated, done
        ui.undoButton.enabled = bool(done and current and self.logic.can_undo(current))

    def _hint(self) -> str:
        ui = self.ui
        if self._placer.node:
            return _("Drag a box around the structures, then adjust it in the other views.")
        if ui.templateVolumeSelector.currentNode():
            return _("To add the template, also choose its segmentation.")
        return (
            _("To add the template, also choose its volume.") if ui.templateSegmentationSelector.currentNode() else ""
        )

    def _markups_name(self, kind: str) -> str:
        return _("{volume} region")

    def _exported(self, current: Labelling) -> list[str]:
        ids = current.segments
        return [ids[value] for value in self._result.selected or ids]

    def _events(self, current: Labelling) -> list[tuple[Node, Any]]:
        volume = slicer.vtkMRMLVolumeNode
        nodes = [current.region, current.segmentation, *(node for pair in current.templates for node in pair)]
        events = list(product(nodes, ("ModifiedEvent", volume.TransformModifiedEvent, volume.ImageDataModifiedEvent)))
        return [*events, (current.disagreement, volume.DisplayModifiedEvent)]
