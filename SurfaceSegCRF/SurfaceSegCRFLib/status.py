"""How a delineation's results stand, in the words that the panel shows."""

from dataclasses import dataclass

from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.nodes.prompts import BOX, is_placed
from SurfaceSegCRFLib.delineation import Delineation, Inputs
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic


@dataclass(frozen=True)
class Status:
    text: str
    failed: bool = False
    busy: bool = False
    outdated: bool = False  # the results are not those of the present prompt, model and image
    due: bool = False  # the prompt or the model is not the one last tried, so a live update should run


def status_of(delineation: Delineation, logic: SurfaceSegCRFLogic) -> Status:
    if not delineation.prompt or not is_placed(delineation.prompt):
        return Status(_("Press Point or Box, then mark the organ in a slice view."))
    try:
        inputs = Inputs.of(delineation)
    except SurfaceSegError as error:
        return Status(str(error), failed=True, outdated=True)
    attempt, made_from = logic.attempt(delineation), Inputs.read(delineation.made_from)
    due = not inputs.same_request(attempt.inputs if attempt else made_from)
    if attempt and not attempt.job.done:
        text = _("Segmenting...") if logic.worker.ready else _("Loading PyTorch and the model...")
        return Status(text, busy=True, outdated=True, due=due)
    if attempt and attempt.job.error and not due:
        return Status(attempt.job.error, failed=True, outdated=True)
    if attempt and attempt.job.cancelled and not due:
        return Status(_("Cancelled. Press Update to try again."), outdated=not inputs.same(made_from))
    if not inputs.same(made_from) or not delineation.surface:
        changed = (
            _("The result is out of date. Press Update.") if delineation.surface else _("Press Update to segment.")
        )
        return Status(changed, outdated=True, due=due)
    if attempt and attempt.note:
        return Status(attempt.note)
    if delineation.prompt.IsA(BOX):
        return Status(_("Check the outline. The box should touch the organ on all six sides: adjust it in each view."))
    return Status(_("Check the outline. If it is off, drag the point or draw a box."))
