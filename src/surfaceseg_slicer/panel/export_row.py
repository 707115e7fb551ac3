"""The Export button, with its choice of format."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.files.conventions import matching_suffix
from surfaceseg_slicer.export import came_from_dicom
from surfaceseg_slicer.logic import Attempt, ModuleLogic
from surfaceseg_slicer.panel.controls import Status, show_items, show_message
from surfaceseg_slicer.records import Record


def formats() -> dict[str, str]:
    """Their names by suffix. The library's own list needs packages that the first run has yet to install."""
    return {
        ".seg.nrrd": _("Slicer segmentation"),
        ".nii.gz": _("NIfTI label map"),
        ".nii": _("NIfTI label map, uncompressed"),
        ".nrrd": _("NRRD label map"),
        ".seg.dcm": _("DICOM SEG"),
        ".rtstruct.dcm": _("DICOM RT Structure Set"),
        ".vtp": _("VTK XML mesh"),
        ".vtk": _("VTK mesh"),
        ".obj": _("Wavefront mesh"),
        ".ply": _("PLY mesh"),
        ".stl": _("STL mesh"),
        ".png": _("Picture of three slices"),
        ".csv": _("Table of volumes"),
    }


class ExportRow:
    def __init__(self, ui: Any, logic: ModuleLogic, on_change: Callable[[], None]) -> None:
        self._ui, self._logic, self._on_change = ui, logic, on_change
        self._current: Record | None = None
        self._ids: list[str] = []
        self._outdated = False
        self._attempt: Attempt | None = None
        self._folder: Path | None = None  # the last one written in
        ui.exportSegmentsButton.connect("clicked()", self._export)

    def show(self, current: Record | None, ids: list[str], status: Status) -> None:
        ui, writing = self._ui, bool(self._attempt and not self._attempt.job.done)
        if not writing and self._attempt and not self._attempt.job.error and (current != self._current or status.busy):
            self._attempt = None  # it would seem to speak of another result
        self._current, self._ids, self._outdated = current, ids, status.outdated
        dicom = bool(current and came_from_dicom(current.volume))
        offered = {suffix: name for suffix, name in formats().items() if dicom or not suffix.endswith(".dcm")}
        chosen = ui.formatCombo.currentData if ui.formatCombo.currentData in offered else next(iter(offered))
        show_items(ui.formatCombo, [(f"{name} ({suffix})", suffix) for suffix, name in offered.items()], chosen)
        ui.formatCombo.enabled = ui.exportSegmentsButton.enabled = bool(ids) and not (status.busy or writing)
        text, failed = "", False
        if attempt := self._attempt:
            failure = attempt.job.error or (_("The export was cancelled.") if attempt.job.cancelled else "")
            text, failed = _("Exporting...") if writing else failure or attempt.note, bool(failure)
        show_message(ui.exportLabel, text, failed)
        ui.exportLabel.visible = bool(text)

    def _export(self) -> None:
        current, ids, suffix = self._current, self._ids, self._ui.formatCombo.currentData
        assert current
        volume, segmentation = current.volume, current.segmentation
        question = _("The result is out of date. Export the segments as they are all the same?")
        if self._outdated and not slicer.util.confirmYesNoDisplay(question):
            return
        name = "_".join(re.findall(r"[\w-]+", segmentation.GetName())) + suffix
        start, kinds = (self._folder or Path.home()) / name, f"{formats()[suffix]} (*{suffix})"
        answer = qt.QFileDialog.getSaveFileName(self._ui.tabs, _("Export the segments"), str(start), kinds)
        if not answer:
            return
        path = Path(answer)
        if not matching_suffix(path, formats()):  # the dialog has not asked about this name
            path = path.with_name(path.name + suffix)
            if path.exists() and not slicer.util.confirmYesNoDisplay(_("Replace '{file}'?").format(file=path.name)):
                return
        self._folder = path.parent
        self._attempt = self._logic.request_export(volume, segmentation, ids, [path])
        self._on_change()
