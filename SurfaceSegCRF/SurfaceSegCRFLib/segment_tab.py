"""The Segment tab. Its controls change the scene, and `_refresh` alone brings them into line with the scene."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.model_store import ModelEntry
from surfaceseg_slicer.nodes.prompts import BOX, POINT
from surfaceseg_slicer.nodes.shapes import Shape
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.observers import Observers
from surfaceseg_slicer.placing import Placer
from surfaceseg_slicer.views import is_shown, look_at, show_volume, slice_layers
from surfaceseg_slicer.worker.client import Job
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic
from SurfaceSegCRFLib.pin_editor import PinEditor
from SurfaceSegCRFLib.result_view import ResultView
from SurfaceSegCRFLib.selection import Selection
from SurfaceSegCRFLib.shape_chooser import ShapeChooser
from SurfaceSegCRFLib.status import Status, status_of

_SAMPLE_MODEL = "prostate"
_FAILED_STYLE = "padding: 4px; background: rgba(230, 60, 60, 60);"  # translucent, to suit either theme


class SegmentTab:
    def __init__(self, ui: Any, logic: SurfaceSegCRFLogic, on_train: Callable[[], None]) -> None:
        self.ui, self.logic, self.selection = ui, logic, Selection(logic)
        self._models: dict[str, ModelEntry] = {}
        self._entered = self._refreshing = False
        self._look_at_result = False  # when the first one for a new prompt arrives
        self._sample: Job | None = None  # while it is being made, or until the user moves on from its failure
        self._placer = Placer(self._on_placed)
        # Events come in bursts, and from the middle of other code's changes, so act on them a moment later.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._refresh)
        self._observers = Observers(lambda *_: self._refresh_soon())
        logic.on_progress = self._refresh_soon
        self._pins = PinEditor(ui, self._refresh_soon)
        self._parts = self._pins, ShapeChooser(ui, self._refine, self._refit), ResultView(ui, logic)

        ui.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._on_volume)
        # Not currentNodeChanged: when its node is deleted, a selector moves on to another, perhaps another patient's.
        ui.segmentationSelector.connect("nodeActivated(vtkMRMLNode*)", self._on_segmentation)
        ui.modelCombo.connect("activated(int)", lambda index: self.choose_model(ui.modelCombo.itemData(index)))
        ui.sampleButton.connect("clicked()", self._load_sample)
        ui.trainOneButton.connect("clicked()", on_train)
        ui.pointButton.connect("clicked(bool)", lambda checked: self._place(POINT if checked else None))
        ui.boxButton.connect("clicked(bool)", lambda checked: self._place(BOX if checked else None))
        ui.liveCheckBox.connect("clicked(bool)", lambda checked: setattr(logic.settings, "live", checked))
        ui.updateButton.connect("clicked()", self._update)
        ui.cancelButton.connect("clicked()", logic.cancel)
        ui.anotherButton.connect("clicked()", self._start_another)

    def enter(self) -> None:
        self._entered = True
        self.list_models()

    def exit(self) -> None:
        self._entered = False
        self._place(None)
        self._pins.stop_adding()

    def cleanup(self) -> None:
        self._placer.cancel()
        self._pins.cleanup()
        self._observers.watch()
        self._timer.stop()
        self.logic.on_progress = None

    def list_models(self) -> None:
        self._models = {entry.key: entry for entry in self.logic.store.entries("surface")}
        self._refresh()
        self._warm_up()

    def choose_model(self, key: str) -> None:
        if key in self._models:
            self._placer.cancel()
            self.selection.choose_model(self._models[key])
            self.ui.modelCombo.currentIndex = self.ui.modelCombo.findData(key)
        self._refresh()

    def _model_key(self) -> str:
        """The current delineation's model, or the one that the next will get."""
        current = self.selection.current
        if current and current.model:
            return current.model
        keys = (self.ui.modelCombo.currentData, _SAMPLE_MODEL, *self._models)
        return next((key for key in keys if key in self._models), "")

    def _warm_up(self) -> None:
        if self._entered and self._models:
            with suppress(SurfaceSegError):
                self.logic.warm_up(self._model_key())

    def _on_volume(self, volume: Node) -> None:
        current = self.selection.current
        if self._refreshing or slicer.mrmlScene.IsBatchProcessing():
            return
        if volume and current and current.volume not in (None, volume):
            self._choose_volume(volume)
        self._refresh_soon()

    def _choose_volume(self, volume: Node) -> None:
        self._placer.cancel()
        self.selection.choose_volume(volume, self._model_key())
        self._look_at_result = not is_shown(volume)
        show_volume(volume)

    def _on_segmentation(self, node: Node) -> None:
        if current := self.selection.current:
            self.logic.choose_segmentation(current, node)
        self._refresh()

    def _load_sample(self) -> None:
        self._placer.cancel()
        self._sample = self.logic.load_sample(self._on_sample)
        self._refresh()

    def _on_sample(self, volume: Node) -> None:
        if self._entered:
            self._choose_volume(volume)
            self.choose_model(_SAMPLE_MODEL)
            self._place(POINT)

    def _place(self, kind: str | None) -> None:
        self._placer.cancel()
        current = self.selection.current
        if kind and current:
            self._sample = None
            show_volume(current.volume)  # or the click might be made on another patient's image
            name = _("{volume} box") if kind == BOX else _("{volume} point")
            self._placer.start(kind, name.format(volume=current.volume.GetName()))
            self._warm_up()
        self._refresh_soon()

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
            show_volume(current.volume)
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

    def _start_another(self) -> None:
        self._placer.cancel()
        self.selection.start_another()
        self._refresh()

    def _refresh_soon(self) -> None:
        if not self._timer.active:
            self._timer.start(0)

    def _refresh(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():  # its end is observed
            return
        self.logic.prune()
        if self.selection.current is None:
            self._placer.cancel()
            if self._entered and (volume := self._first_volume()):
                self.selection.choose_volume(volume, self._model_key())
        current = self.selection.current
        if current and not current.model:
            current.model = self._model_key()
        status = self._advance(current) if current else Status(_("Load a volume, or try the sample."))
        if self._sample and not self._sample.done:
            status = Status(_("Loading PyTorch and the sample..."), busy=True, outdated=status.outdated)
        elif status.busy:
            self._sample = None
        elif self._sample and self._sample.error:
            status = Status(self._sample.error, failed=True, outdated=status.outdated)
        self._refreshing = True
        try:
            self._show_inputs(current)
            for part in self._parts:
                part.show(current, status)
            self._show_status(current, status)
        finally:
            self._refreshing = False
        self._observe(current)

    def _first_volume(self) -> Node:
        selector = self.ui.volumeSelector
        volumes = [selector.nodeFromIndex(index) for index in range(selector.nodeCount())]
        return next(filter(is_shown, filter(None, volumes)), selector.currentNode() or next(iter(volumes), None))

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

    def _show_inputs(self, current: Delineation | None) -> None:
        ui, settings, key = self.ui, self.logic.settings, self._model_key()
        ui.volumeSelector.setCurrentNodeID(current.volume.GetID() if current else "")
        ui.segmentationSelector.setCurrentNodeID(
            current.segmentation.GetID() if current and current.segmentation else ""
        )
        items = [(entry.label, entry.key) for entry in self._models.values()]
        if key and key not in self._models:  # a script's file, or a model that is on another computer only
            items.append((key, key))
        if items != [(ui.modelCombo.itemText(i), ui.modelCombo.itemData(i)) for i in range(ui.modelCombo.count)]:
            ui.modelCombo.clear()
            for item in items:
                ui.modelCombo.addItem(*item)
        ui.modelCombo.currentIndex = ui.modelCombo.findData(key)
        takes = self._models[key].info.settings.get("prompts", ()) if key in self._models else ("point", "box")
        for button, kind, word in ((ui.pointButton, POINT, "point"), (ui.boxButton, BOX, "box")):
            button.enabled = bool(current and key) and word in takes
            button.checked = bool(self._placer.node and self._placer.node.IsA(kind))
        ui.sampleButton.enabled = _SAMPLE_MODEL in self._models and (self._sample is None or self._sample.done)
        ui.segmentationSelector.enabled = current is not None
        ui.liveCheckBox.checked = settings.live

    def _show_status(self, current: Delineation | None, status: Status) -> None:
        ui, text, failed = self.ui, status.text, status.failed
        if self._placer.node:
            drag = _("Drag a box tightly around the organ, on the slice where it is largest.")
            text, failed = drag if self._placer.node.IsA(BOX) else _("Click the centre of the organ."), False
        elif current and not failed and not is_shown(current.volume):
            text = _("The slice views do not show '{name}'. Choose the volume that you want to segment.")
            text, failed = text.format(name=current.volume.GetName()), True
        elif self._pins.adding and not failed:
            text = _("Click the true boundary in a slice view. Right-click to finish, then drag or delete pins.")
        ui.statusLabel.text = text
        style = _FAILED_STYLE if failed else ""
        if ui.statusLabel.styleSheet != style:
            ui.statusLabel.styleSheet = style
        ui.progressBar.visible = ui.cancelButton.visible = status.busy
        ui.updateButton.visible = not status.busy
        ui.updateButton.enabled = bool(current and current.is_marked)

    def _observe(self, current: Delineation | None) -> None:
        scene, markups, volume = slicer.mrmlScene, slicer.vtkMRMLMarkupsNode, slicer.vtkMRMLVolumeNode
        events = [
            (scene, event) for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        ]
        events += [(node, "ModifiedEvent") for node in (self.logic.settings.node, *slice_layers())]
        if current:
            events += [(node, "ModifiedEvent") for node in (current.node, current.volume, current.prompt)]
            events += [(node, volume.TransformModifiedEvent) for node in (current.volume, current.prompt)]
            events += [(current.prompt, markups.PointModifiedEvent), (current.prompt, markups.PointRemovedEvent)]
            events += [(current.volume, volume.ImageDataModifiedEvent)]
            events += [(current.prompt, slicer.vtkMRMLModelNode.MeshModifiedEvent)]
        if self._entered:  # not at every stroke in the Segment Editor: coming back refreshes
            kind = slicer.vtkSegmentation
            changes = kind.SegmentAdded, kind.SegmentRemoved, kind.SegmentModified, kind.SourceRepresentationModified
            events += product(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), changes)
        self._observers.watch(events)
