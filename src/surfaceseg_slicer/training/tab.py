"""The Train tab, for any method: cases, a training job, and model files."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.model_store import ModelStore
from surfaceseg_slicer.setup import missing_packages
from surfaceseg_slicer.training.case_list import CaseList
from surfaceseg_slicer.training.job_view import JobView
from surfaceseg_slicer.training.jobs import Job, JobSettings, find_jobs, start_job
from surfaceseg_slicer.training.scene_case import SceneCaseForm


class TrainTab:
    """`on_models_changed` gets the key of a model that is worth selecting, or None if the list merely changed."""

    def __init__(
        self,
        store: ModelStore,
        method: str = "surface",
        on_models_changed: Callable[[str | None], None] = lambda key: None,
    ) -> None:
        self.widget = slicer.util.loadUI(str(Path(__file__).with_name("tab.ui")))
        self.ui = ui = slicer.util.childWidgetVariables(self.widget)
        self._store, self._method, self._on_models_changed = store, method, on_models_changed
        self._recipes: dict[str, Any] = {}  # empty until the first-run install is done
        self._watched: list[Job] = []  # those that are running, or whose model is yet to be collected
        self._cases = CaseList(ui, self._update_controls)
        self._scene_case = SceneCaseForm(ui, self._cases)
        self._job_view = JobView(ui)

        gpu = (_("Apple GPU"), "mps") if sys.platform == "darwin" else (_("NVIDIA GPU"), "cuda")
        for label, device in ((_("Automatic"), "auto"), (_("CPU"), "cpu"), gpu):
            ui.trainDeviceCombo.addItem(label, device)
        ui.organEdit.connect("textChanged(QString)", self._update_controls)
        ui.recipeCombo.connect("currentIndexChanged(int)", self._describe_recipe)
        ui.crossValidationCheckBox.connect("toggled(bool)", ui.foldsSpinBox.setEnabled)
        ui.startButton.connect("clicked()", self._start)
        ui.stopButton.connect("clicked()", self._stop)
        ui.importButton.connect("clicked()", self._import)
        ui.exportButton.connect("clicked()", self._export)
        ui.modelFilesLabel.text = _("Your models are kept in {folder}").format(folder=store.folder)
        self._open()
        self._cases.recheck()  # the folder may be remembered from last time

        # The owner hears of models only from here, so never before it has finished its own set-up.
        self._timer = qt.QTimer(self.widget)
        self._timer.connect("timeout()", self._poll)
        self._timer.start(250)

    def cleanup(self) -> None:
        """Stop watching. Training jobs go on."""
        self._timer.stop()
        self._cases.cleanup()
        self._scene_case.cleanup()

    def _open(self) -> None:
        """Fill in what needs the library, if its packages are installed by now."""
        self.widget.enabled = ready = not missing_packages()
        if ready:
            self._recipes = import_module(f"surfaceseg.{self._method}.settings").RECIPES
            self.ui.recipeCombo.addItems(list(self._recipes))
            self._list_models()
            jobs = find_jobs(self._store, self._method)
            self._watched = [job for job in jobs if job.running or job.model_file.exists()]
            self._job_view.show(next(reversed(self._watched or jobs), None))
            self.ui.casesSection.collapsed = bool(self._watched)
            self._update_controls()

    def _poll(self) -> None:
        if not self._recipes:
            if self.widget.visible:
                self._open()
            return
        self._cases.poll()
        self._scene_case.poll()
        for job in [job for job in self._watched if not job.running]:
            self._watched.remove(job)
            self._collect(job)
            self._job_view.show(next(reversed(self._watched), job))
            self._update_controls()
        self._job_view.poll()

    def _collect(self, job: Job) -> None:
        try:
            key = job.collect(self._store)
        except SurfaceSegError as error:  # the model stays in the job's folder, and the next start tries again
            slicer.util.errorDisplay(str(error))
            return
        if key:
            self._list_models(key)
            self._on_models_changed(key if "scores" in job.read("outcome") else None)

    def _update_controls(self) -> None:
        ui = self.ui
        hint = self._cases.obstacle or ("" if ui.organEdit.text.strip() else _("To start, name the organ."))
        ui.startButton.enabled = not hint and not self._watched
        ui.stopButton.enabled = any(not job.stop_requested for job in self._watched)
        ui.startHintLabel.text = hint
        ui.startHintLabel.visible = bool(hint) and not self._watched

    def _describe_recipe(self) -> None:
        self.ui.recipeSummaryLabel.text = self._recipes[self.ui.recipeCombo.currentText].summary

    def _start(self) -> None:
        ui = self.ui
        settings = JobSettings(
            dataset=str(self._cases.folder),
            name=ui.organEdit.text.strip(),
            method=self._method,
            sequence=ui.sequenceEdit.text.strip(),
            labels=self._cases.labels,
            minutes=ui.minutesSpinBox.value,
            recipe=ui.recipeCombo.currentText,
            device=ui.trainDeviceCombo.currentData,
            folds=ui.foldsSpinBox.value if ui.crossValidationCheckBox.checked else None,
        )
        try:
            job = start_job(self._store, settings)
        except SurfaceSegError as error:
            slicer.util.errorDisplay(str(error))
            return
        self._cases.remember_folder()
        self._watched.append(job)
        ui.casesSection.collapsed = True  # so that the progress is in view on a laptop's screen
        self._job_view.show(job)
        self._update_controls()

    def _stop(self) -> None:
        for job in self._watched:
            job.request_stop()
        self._update_controls()

    def _list_models(self, selected: str | None = None) -> None:
        combo = self.ui.exportCombo
        combo.clear()
        for entry in self._store.entries(self._method):
            combo.addItem(entry.label, entry.key)
            if entry.key == selected:
                combo.currentIndex = combo.count - 1
        self.ui.exportButton.enabled = combo.count > 0

    def _import(self) -> None:
        file = qt.QFileDialog.getOpenFileName(self.widget, _("Import a model"), "", _("Models") + " (*.safetensors)")
        if not file:
            return
        try:
            key = self._store.import_model(file)
        except SurfaceSegError as error:
            self.ui.modelFilesLabel.text = str(error)
            return
        self._list_models(key)
        if self.ui.exportCombo.currentData == key:
            self.ui.modelFilesLabel.text = _("Imported: {model}.").format(model=self.ui.exportCombo.currentText)
            self._on_models_changed(key)
        else:
            self.ui.modelFilesLabel.text = _("Imported. This model is for another module, which will list it.")

    def _export(self) -> None:
        folder = qt.QFileDialog.getExistingDirectory(self.widget, _("Export the model to a folder"))
        if not folder:
            return
        try:
            file = self._store.export_model(self.ui.exportCombo.currentData, folder)
            self.ui.modelFilesLabel.text = _("Saved as {file}").format(file=file)
        except SurfaceSegError as error:
            self.ui.modelFilesLabel.text = str(error)
