"""The Train tab's buttons that import, export, rename and delete models."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.model_store import ModelEntry, ModelStore


class ModelFiles:
    def __init__(self, ui: Any, store: ModelStore, method: str, on_change: Callable[[str | None], None]) -> None:
        self._ui, self._store, self._method, self._on_change = ui, store, method, on_change
        self._entries: dict[str, ModelEntry] = {}
        ui.modelFilesLabel.text = _("Your models are kept in {folder}").format(folder=store.folder)
        ui.exportCombo.connect("currentIndexChanged(int)", self._update_controls)
        ui.importButton.connect("clicked()", lambda: self._run(self._import))
        ui.exportButton.connect("clicked()", lambda: self._run(self._export))
        ui.renameButton.connect("clicked()", lambda: self._run(self._rename))
        ui.deleteButton.connect("clicked()", lambda: self._run(self._delete))
        self._update_controls()

    def refresh(self, selected: str | None = None) -> None:
        combo = self._ui.exportCombo
        combo.clear()
        self._entries = {entry.key: entry for entry in self._store.entries(self._method)}
        for entry in self._entries.values():
            combo.addItem(entry.label, entry.key)
            if entry.key == selected:
                combo.currentIndex = combo.count - 1
        self._update_controls()

    def _update_controls(self) -> None:
        ui = self._ui
        entry = self._entries.get(ui.exportCombo.currentData)
        ui.exportButton.enabled = entry is not None
        ui.renameButton.enabled = ui.deleteButton.enabled = entry is not None and not entry.bundled
        ui.exportTemplateCheckBox.visible = entry is not None and entry.has_template_files
        ui.exportTemplateCheckBox.checked = False  # consent is for one model, once

    def _run(self, action: Callable[[], str]) -> None:
        """An action gives its report, or nothing if it was cancelled."""
        try:
            report = action()
        except SurfaceSegError as error:
            report = str(error)
        if report:
            self._ui.modelFilesLabel.text = report

    def _import(self) -> str:
        kinds = _("Models") + " (*.safetensors)"
        file = qt.QFileDialog.getOpenFileName(self._ui.modelFilesSection, _("Import a model"), "", kinds)
        if not file:
            return ""
        key = self._store.import_model(file)
        self.refresh(key)
        if key not in self._entries:
            return _("Imported. This model is for another module, which will list it.")
        self._on_change(key)
        return _("Imported: {model}.").format(model=self._entries[key].label)

    def _export(self) -> str:
        ui = self._ui
        folder = qt.QFileDialog.getExistingDirectory(ui.modelFilesSection, _("Export the model to a folder"))
        if not folder:
            return ""
        entry, with_template = self._entries[ui.exportCombo.currentData], ui.exportTemplateCheckBox.checked
        file = self._store.export_model(entry.key, folder, with_template)
        self._update_controls()
        if with_template:
            return _("Saved as {file}, with the patient's scan and its labels beside it.").format(file=file)
        if entry.has_template_files:
            return _("Saved as {file}, without its template. Its user needs a labelled scan.").format(file=file)
        return _("Saved as {file}").format(file=file)

    def _rename(self) -> str:
        entry = self._entries[self._ui.exportCombo.currentData]
        name = qt.QInputDialog.getText(
            self._ui.modelFilesSection,
            _("Rename the model"),
            _("Name:"),
            qt.QLineEdit.Normal,
            entry.info.structure.name,
        )
        if not name.strip():
            return ""
        self._store.rename_model(entry.key, name)
        self.refresh(entry.key)
        self._on_change(None)
        return _("Renamed to {name}.").format(name=name.strip())

    def _delete(self) -> str:
        entry = self._entries[self._ui.exportCombo.currentData]
        if not slicer.util.confirmOkCancelDisplay(_("Delete the chosen model's files? This cannot be undone.")):
            return ""
        self._store.delete_model(entry.key)
        self.refresh()
        self._on_change(None)
        return _("Deleted: {model}.").format(model=entry.label)
