"""A Segment tab. Its controls change the scene, and `_refresh` alone brings them into line with the scene."""

from __future__ import annotations

from contextlib import suppress
from itertools import product
from typing import Any, ClassVar, Generic

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.logic import ModuleLogic
from surfaceseg_slicer.model_store import ModelEntry
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.observers import Observers
from surfaceseg_slicer.panel.controls import Status, show_items, show_message, show_node
from surfaceseg_slicer.panel.export_row import ExportRow
from surfaceseg_slicer.panel.selection import Selection
from surfaceseg_slicer.placing import Placer
from surfaceseg_slicer.records import Kind
from surfaceseg_slicer.views import is_shown, show_volume, slice_layers
from surfaceseg_slicer.worker.client import Job


class ModuleTab(Generic[Kind]):
    """The volume, model and segmentation, the sample, progress and Export. The two forms name these controls alike."""

    SAMPLE_MODEL: ClassVar[str]

    def __init__(self, ui: Any, logic: ModuleLogic, selection: Selection[Kind]) -> None:
        self.ui, self.logic, self.selection = ui, logic, selection
        self._models: dict[str, ModelEntry] = {}
        self._entered = self._refreshing = False
        self._look_at_result = False  # when the next one arrives
        self._sample: Job | None = None  # while it is being made, or until the user moves on from its failure
        self._placer = Placer(self._on_placed)
        # Events come in bursts, and from the middle of other code's changes, so act on them a moment later.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._refresh)
        self._observers = Observers(lambda *_: self._refresh_soon())
        logic.on_progress = self._refresh_soon
        self._export = ExportRow(ui, logic, self._refresh_soon)

        ui.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._on_volume)
        # Not currentNodeChanged: when its node is deleted, a selector moves on to another, perhaps another patient's.
        ui.segmentationSelector.connect("nodeActivated(vtkMRMLNode*)", self._on_segmentation)
        ui.modelCombo.connect("activated(int)", lambda index: self.choose_model(ui.modelCombo.itemData(index)))
        ui.sampleButton.connect("clicked()", self._load_sample)
        ui.trainOneButton.connect("clicked()", lambda: ui.tabs.setCurrentWidget(ui.trainPage))
        ui.cancelButton.connect("clicked()", logic.cancel)
        ui.anotherButton.connect("clicked()", self._start_another)

    def enter(self) -> None:
        self._entered = True
        if (current := self.selection.current) and current.volume and is_shown(current.volume):
            current.show()  # the other module may have put it away
        self.list_models()

    def exit(self) -> None:
        self._entered = False
        self._place(None)

    def cleanup(self) -> None:
        self._placer.cancel()
        self._observers.watch()
        self._timer.stop()
        self.logic.on_progress = None

    def list_models(self) -> None:
        self._models = {entry.key: entry for entry in self.logic.store.entries(self.logic.METHOD)}
        self._refresh()
        self._warm_up()

    def choose_model(self, key: str) -> None:
        if key in self._models:
            self._placer.cancel()
            self.selection.choose_model(self._models[key])
            self.ui.modelCombo.currentIndex = self.ui.modelCombo.findData(key)
        self._refresh()

    def _advance(self, current: Kind) -> Status:
        """Do what is due, and say how the record stands."""
        raise NotImplementedError

    def _show(self, current: Kind | None, status: Status) -> None:
        """Bring the module's own controls into line."""
        raise NotImplementedError

    def _hint(self) -> str:
        """What to do next with the mouse, if anything."""
        raise NotImplementedError

    def _events(self, current: Kind) -> list[tuple[Node, Any]]:
        """Those of the record's own nodes that call for a refresh."""
        raise NotImplementedError

    def _exported(self, current: Kind) -> list[str]:
        """The IDs of the segments that Export writes."""
        raise NotImplementedError

    def _on_placed(self, node: Node) -> None:
        raise NotImplementedError

    def _markups_name(self, kind: str) -> str:
        """With a place for {volume}."""
        raise NotImplementedError

    def _model_key(self) -> str:
        """The current record's model, or the one that the next will get."""
        current = self.selection.current
        if current and current.model:
            return current.model
        keys = (self.ui.modelCombo.currentData, self.SAMPLE_MODEL, *self._models)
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

    def _bring_into_view(self, current: Kind) -> None:
        """Before work on a record, or it might be done on, or shown over, another patient's image."""
        if not is_shown(current.volume):
            show_volume(current.volume)
            current.show()

    def _on_segmentation(self, node: Node) -> None:
        if current := self.selection.current:
            self.logic.choose_segmentation(current, node)
        self._refresh()

    def _load_sample(self) -> None:
        self._placer.cancel()
        self._sample = self.logic.load_sample(lambda volume: self._on_sample(volume) if self._entered else None)
        self._refresh()

    def _on_sample(self, volume: Node) -> None:
        self._choose_volume(volume)
        self.choose_model(self.SAMPLE_MODEL)

    def _place(self, kind: str | None) -> None:
        self._placer.cancel()
        current = self.selection.current
        if kind and current:
            self._sample = None
            self._bring_into_view(current)
            self._placer.start(kind, self._markups_name(kind).format(volume=current.volume.GetName()))
            self._warm_up()
        self._refresh_soon()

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
            self._show(current, status)
            self._show_status(current, status)
            self._export.show(current, self._exported(current) if current else [], status)
        finally:
            self._refreshing = False
        self._observe(current)

    def _first_volume(self) -> Node:
        selector = self.ui.volumeSelector
        volumes = [selector.nodeFromIndex(index) for index in range(selector.nodeCount())]
        return next(filter(is_shown, filter(None, volumes)), selector.currentNode() or next(iter(volumes), None))

    def _show_inputs(self, current: Kind | None) -> None:
        ui, key = self.ui, self._model_key()
        show_node(ui.volumeSelector, current and current.volume)
        show_node(ui.segmentationSelector, current and current.segmentation)
        items = [(entry.label, entry.key) for entry in self._models.values()]
        if key and key not in self._models:  # a script's file, or a model that is on another computer only
            items.append((key, key))
        show_items(ui.modelCombo, items, key)
        ui.sampleButton.enabled = self.SAMPLE_MODEL in self._models and (self._sample is None or self._sample.done)
        ui.segmentationSelector.enabled = current is not None

    def _show_status(self, current: Kind | None, status: Status) -> None:
        ui, worker, text, failed = self.ui, self.logic.worker, status.text, status.failed
        if self._placer.node:
            text, failed = self._hint(), False
        elif current and not failed and not is_shown(current.volume):
            text = _("The slice views do not show '{name}'. Choose the volume that you want to segment.")
            text, failed = text.format(name=current.volume.GetName()), True
        elif not failed:
            text = self._hint() or text
        show_message(ui.statusLabel, text, failed)
        ui.progressBar.visible = ui.cancelButton.visible = status.busy
        ui.progressBar.maximum = 0 if status.fraction is None else 100  # 0 makes it sweep to and fro
        ui.progressBar.value = round(100 * (status.fraction or 0))
        note = f" ({worker.device_note})" if worker.device_note else ""
        ui.deviceLabel.text = worker.device + note or (_("Starting...") if worker.busy else "\N{EN DASH}")

    def _observe(self, current: Kind | None) -> None:
        scene, volume = slicer.mrmlScene, slicer.vtkMRMLVolumeNode
        events: list[tuple[Node, Any]] = [
            (scene, event) for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
        ]
        events += [(node, "ModifiedEvent") for node in (self.selection.node, *slice_layers())]
        if current:
            events += [(current.node, "ModifiedEvent"), *self._events(current)]
            changes = "ModifiedEvent", volume.TransformModifiedEvent, volume.ImageDataModifiedEvent
            events += product([current.volume], changes)
        if self._entered:  # not at every stroke in the Segment Editor: coming back refreshes
            kind = slicer.vtkSegmentation
            edits = kind.SegmentAdded, kind.SegmentRemoved, kind.SegmentModified, kind.SourceRepresentationModified
            events += product(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), edits)
        self._observers.watch(events)
