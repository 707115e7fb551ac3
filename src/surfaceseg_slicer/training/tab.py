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
from surfaceseg_slicer.training.model_files import ModelFiles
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
        self._cases = CaseList(ui, method == "priornet", self._update_controls)
        self._scene_case = SceneCaseForm(ui, self._cases)
        self._job_view = JobView(ui)
        self._models = ModelFiles(ui, store, method, on_models_changed)
        if self._cases.apart:
            ui.organCaption.text, ui.organEdit.placeholderText = _("Name:"), _("such as Brain structures")
            ui.organEdit.toolTip = _("The name of the new model. Its segments are named as in the cases.")
            ui.minutesSpinBox.value = 15

        gpu = (_("Apple GPU"), "mps") if sys.platform == "darwin" else (_("NVIDIA GPU"), "cuda")
        for label, device in ((_("Automatic"), "auto"), (_("CPU"), "cpu"), gpu):
            ui.trainDeviceCombo.addItem(label, device)
        ui.organEdit.connect("textChanged(QString)", self._update_controls)
        ui.recipeCombo.connect("currentIndexChanged(int)", self._describe_recipe)
        ui.crossValidationCheckBox.connect("toggled(bool)", ui.foldsSpinBox.setEnabled)
        ui.startButton.connect("clicked()", self._start)
        ui.stopButton.connect("clicked()", self._stop)
        ui.resumeButton.connect("clicked()", self._resume)
        ui.discardButton.connect("clicked()", self._discard)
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
            self._models.refresh()
            jobs = find_jobs(self._store, self._method)
            self._watched = [job for job in jobs if job.running or job.uncollected]
            self._job_view.show(next(reversed(self._watched or [job for job in jobs if job.resumable] or jobs), None))
            self.ui.casesSection.collapsed = bool(self._watched)
            self._update_controls()

    def _poll(self) -> None:
        if not self._recipes:
            if self.widget.visible:
                self._open()
            return
        self._cases.poll()
        self._scene_case.poll()
        if (shown := self._job_view.job) and not self._watched and shown.running:  # another Slicer has resumed it
            self._watch(shown)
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
        if key := key or job.read("collected").get("key"):  # another Slicer may have been quicker
            self._models.refresh(key)
            self._on_models_changed(key if "scores" in job.read("outcome") else None)

    def _update_controls(self) -> None:
        ui = self.ui
        unnamed = _("To start, name the model.") if self._cases.apart else _("To start, name the organ.")
        hint = self._cases.obstacle or ("" if ui.organEdit.text.strip() else unnamed)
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
        self._watch(job)

    def _resume(self) -> None:
        if (job := self._job_view.job) and not self._watched:
            try:
                job.resume()
            except SurfaceSegError as error:
                slicer.util.errorDisplay(str(error))
                return
            self._watch(job)

    def _discard(self) -> None:
        if (job := self._job_view.job) and job.resumable and not job.uncollected:
            job.discard()
            self._job_view.show(job)

    def _watch(self, job: Job) -> None:
        self._watched.append(job)
        self.ui.casesSection.collapsed = True  # so that the progress is in view on a laptop's screen
        self._job_view.show(job)
        self._update_controls()

    def _stop(self) -> None:
        for job in self._watched:
            job.request_stop()
        self._update_controls()
