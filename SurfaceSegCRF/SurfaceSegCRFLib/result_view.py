"""What the Segment tab says about the result: its volume, warnings and uncertainty."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from surfaceseg_slicer.nodes.meshes import grey_out
from surfaceseg_slicer.nodes.uncertainty import show_uncertainty
from surfaceseg_slicer.panel.controls import Status
from surfaceseg_slicer.views import center_slices
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic


class ResultView:
    def __init__(self, ui: Any, logic: SurfaceSegCRFLogic) -> None:
        self._ui, self._logic = ui, logic
        self._current: Delineation | None = None
        ui.uncertaintyCheckBox.connect("clicked(bool)", lambda on: setattr(logic.settings, "show_uncertainty", on))
        ui.presegmentationCheckBox.connect(
            "clicked(bool)", lambda on: setattr(logic.settings, "show_presegmentation", on)
        )
        ui.leastCertainButton.connect("clicked()", self._go_to_least_certain)

    def show(self, current: Delineation | None, status: Status) -> None:
        ui, logic, settings = self._ui, self._logic, self._logic.settings
        self._current = result = current if current and current.surface else None
        stale = status.outdated and not (status.busy and logic.worker.ready)  # no flicker during a quick update
        if result and (stale or not status.busy):
            grey_out(result.surface, stale)
            show_uncertainty(result.surface, settings.show_uncertainty and not stale)
        if result and result.presegmentation:
            result.presegmentation.SetDisplayVisibility(settings.show_presegmentation)
        if result and not status.outdated:
            text = _("{volume:.1f} mL, cut by the image's edge") if result.cut else _("{volume:.1f} mL")
            ui.volumeMlLabel.text = text.format(volume=result.volume_ml)
        else:
            ui.volumeMlLabel.text = _("Out of date") if result and not status.busy else "\N{EN DASH}"
        ui.warningsLabel.text = "\n".join(result.warnings) if result and not stale else ""
        ui.warningsLabel.visible = bool(ui.warningsLabel.text)
        ui.uncertaintyCheckBox.checked = settings.show_uncertainty
        ui.presegmentationCheckBox.checked = settings.show_presegmentation
        ui.leastCertainButton.enabled = bool(result) and not stale
        ui.anotherButton.enabled = bool(result) and not status.busy

    def _go_to_least_certain(self) -> None:
        if self._current and self._current.surface:
            center_slices(slicer.util.arrayFromModelPoints(self._current.surface)[self._current.least_certain])
