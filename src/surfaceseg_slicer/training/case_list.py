"""The Train tab's folder, label and table of cases."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.child_process import Task

CASES_PROCESS = "surfaceseg_slicer.training.cases_process"
_TYPING_SECONDS = 0.4  # a check waits this long for the next keystroke


def scratch_task() -> Task:
    """A task in a new folder that only this user can read."""
    return Task(Path(tempfile.mkdtemp(prefix="surfaceseg-", dir=slicer.app.temporaryPath)))


def failure(task: Task) -> str:
    """Why a task that has ended gave no result; empty if it gave one."""
    outcome = task.read("outcome")
    if outcome:
        return outcome.get("error", "")
    if "Traceback" in (log := task.log()):
        return log.splitlines()[-1]
    return _("The process ended unexpectedly: it was killed, ran out of memory, or the computer was shut down.")


class CaseList:
    """`obstacle` says why training cannot start on these cases, or is empty; `on_change` is called when it is set."""

    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._ui, self._on_change = ui, on_change
        self._cases: list[dict[str, Any]] = []  # in the table's order
        self._due: float | None = None
        self._check: Task | None = None
        self._abandoned: list[Task] = []
        self._shown_segmentation = ""  # node ID
        self.obstacle = ""

        ui.folderEdit.filters = ctk.ctkPathLineEdit.Dirs
        ui.folderEdit.settingKey = "SurfaceSeg/TrainingFolder"
        ui.labelsCombo.addItem(_("All labels"))
        ui.casesTable.setColumnWidth(1, 55)
        ui.showCaseButton.enabled = False
        ui.folderEdit.connect("currentPathChanged(QString)", self.recheck)
        ui.labelsCombo.connect("editTextChanged(QString)", self.recheck)
        ui.checkButton.connect("clicked()", self.recheck)
        ui.casesTable.connect("itemSelectionChanged()", self._update_show_button)
        ui.casesTable.connect("cellDoubleClicked(int,int)", self._show_case)
        ui.showCaseButton.connect("clicked()", self._show_case)

    @property
    def folder(self) -> Path | None:
        text = self._ui.folderEdit.currentPath.strip().strip('"')  # Windows' "Copy as path" adds quotes
        return Path(text).expanduser().absolute() if text else None

    @property
    def labels(self) -> list[int] | None:
        """The chosen label values, or None for all. Raises if the text is not a list of them."""
        text = self._ui.labelsCombo.currentText.strip()
        if text in ("", _("All labels")):
            return None
        words = re.findall(r"[^\s,;+]+", text)
        if not words or not all(word.isdecimal() and int(word) for word in words):
            raise SurfaceSegError(_("The label must be one or more whole numbers above 0, such as 1 2."))
        return sorted(set(map(int, words)))

    def recheck(self) -> None:
        self._abandon()
        if self.folder is None:
            self._due = None
            layout = _("The folder needs images/ and labels/, with each case under the same name in both.")
            self._show([], layout, _("To start, choose a folder of cases."))
        else:
            self._due = time.monotonic() + _TYPING_SECONDS
            self._show([], _("Reading the cases..."), _("To start, wait until the cases have been checked."))

    def remember_folder(self) -> None:
        """Offer the folder next time. CTK takes the path out and puts it back, which must not start a new check."""
        edit = self._ui.folderEdit
        blocked = edit.blockSignals(True)
        edit.addCurrentPathToHistory()
        edit.blockSignals(blocked)

    def poll(self) -> None:
        if self._due is not None and time.monotonic() >= self._due and self._ui.casesSection.visible:
            self._due = None
            self._begin()
        if self._check is not None and not self._check.running:
            self._report(self._check)
            self._abandon()
        for task in [task for task in self._abandoned if not task.running]:
            self._abandoned.remove(task)
            shutil.rmtree(task.folder, ignore_errors=True)

    def cleanup(self) -> None:
        self._abandon()

    def _abandon(self) -> None:
        if self._check is not None:
            self._check.request_stop()
            self._abandoned.append(self._check)
            self._check = None

    def _begin(self) -> None:
        try:
            request = {"dataset": str(self.folder), "labels": self.labels}
            task = scratch_task()
            task.start(CASES_PROCESS, request)
            self._check = task
        except SurfaceSegError as error:
            self._show([], str(error), _("To start, choose a folder of cases and a label."))

    def _report(self, check: Task) -> None:
        if reason := failure(check):
            self._show([], reason, _("To start, choose a folder of cases and a label, or add cases from the scene."))
            return
        cases = sorted(check.read("outcome")["cases"], key=lambda case: not case["problems"])
        self._offer_labels(sorted({value for case in cases for value in case["label_values"]}))
        bad = sum(bool(case["problems"]) for case in cases)
        summary = _("Cases: {count}. With a problem: {bad}.") if bad else _("Cases: {count}. No problems found.")
        obstacle = _("To start, fix the cases with a problem, or move them out of the folder.") if bad else ""
        self._show(cases, summary.format(count=len(cases), bad=bad), obstacle)

    def _offer_labels(self, values: list[int]) -> None:
        combo = self._ui.labelsCombo
        text, choices = combo.currentText, [_("All labels"), *map(str, values)]
        if choices != [combo.itemText(index) for index in range(combo.count)]:
            blocked = combo.blockSignals(True)
            combo.clear()
            combo.addItems(choices)
            combo.currentIndex = combo.findText(text)
            combo.setEditText(text)
            combo.blockSignals(blocked)

    def _show(self, cases: list[dict[str, Any]], summary: str, obstacle: str) -> None:
        table = self._ui.casesTable
        table.rowCount = 0
        self._cases = cases
        table.rowCount = len(cases)
        table.setColumnWidth(0, min(max([70, *(8 * len(case["name"]) + 10 for case in cases)]), 180))
        for row, case in enumerate(cases):
            cells = (case["name"], " ".join(map(str, case["label_values"])), " ".join(case["problems"]) or _("OK"))
            for column, text in enumerate(cells):
                item = qt.QTableWidgetItem(text)
                if case["problems"]:
                    item.setBackground(qt.QBrush(qt.QColor(230, 60, 60, 60)))  # translucent, to suit either theme
                table.setItem(row, column, item)
            if case["problems"]:
                table.resizeRowToContents(row)
        self._ui.casesSummaryLabel.text = summary
        self._update_show_button()
        self.obstacle = obstacle
        self._on_change()

    def _selected_files(self) -> list[str] | None:
        row = self._ui.casesTable.currentRow()
        return self._cases[row]["files"] if 0 <= row < len(self._cases) else None

    def _update_show_button(self) -> None:
        self._ui.showCaseButton.enabled = bool(self._selected_files())

    def _show_case(self) -> None:
        files = self._selected_files()
        if not files:
            return
        image, label = map(Path, files)
        name = self._cases[self._ui.casesTable.currentRow()]["name"]
        earlier = slicer.mrmlScene.GetNodeByID(self._shown_segmentation)
        if earlier and earlier.GetAttribute("SurfaceSeg.TrainingCase"):  # IDs start over when a scene is closed
            earlier.SetDisplayVisibility(False)
        try:
            if image.is_dir():
                raise RuntimeError(_("its image is a folder, which the DICOM module can open"))
            volume = slicer.util.loadVolume(str(image), {"name": name, "singleFile": True})
            segmentation = slicer.util.loadSegmentation(str(label), {"name": f"{name} label"})
        except RuntimeError as error:
            self._ui.casesSummaryLabel.text = _("Cannot show {case}: {reason}").format(case=name, reason=error)
            return
        segmentation.SetAttribute("SurfaceSeg.TrainingCase", name)
        segmentation.SetNodeReferenceID(segmentation.GetReferenceImageGeometryReferenceRole(), volume.GetID())
        self._shown_segmentation = segmentation.GetID()
        segments = segmentation.GetSegmentation().GetSegmentIDs()
        if segments and (center := segmentation.GetSegmentCenterRAS(segments[0])):
            slicer.modules.markups.logic().JumpSlicesToLocation(*center, False)
