"""How a delineation's results stand, in the words that the panel shows."""

from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.nodes.prompts import BOX
from surfaceseg_slicer.panel.controls import Status
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.inputs import Inputs
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic


def status_of(delineation: Delineation, logic: SurfaceSegCRFLogic, dragging_pin: bool) -> Status:
    attempt, made_from = logic.attempt(delineation), Inputs.read(delineation.made_from)
    if not delineation.is_marked:
        outdated = made_from is not None and not made_from.has_pins_of(delineation)
        return Status(_("Press Point or Box, then mark the organ in a slice view."), outdated=outdated)
    try:
        inputs = Inputs.of(delineation)
    except SurfaceSegError as error:
        return Status(str(error), failed=True, outdated=True)
    if attempt and not attempt.job.done:
        text = _("Segmenting...") if logic.worker.ready else _("Loading PyTorch and the model...")
        # New pins wait for the network, whose result they need. A pin that is being dragged always waits its turn, or
        # the surface would stand still.
        pins_wait = dragging_pin or attempt.job.request["operation"] != "pin"
        same = inputs.same_prompt if pins_wait else inputs.same_request
        return Status(text, busy=True, outdated=True, due=not same(attempt.inputs))
    due = not inputs.same_request(attempt.inputs if attempt else made_from)
    if attempt and attempt.job.error and not due:
        return Status(attempt.job.error, failed=True, outdated=True)
    if attempt and attempt.job.cancelled and not due:
        return Status(_("Cancelled. Press Update to try again."), outdated=not inputs.same(made_from))
    if not inputs.same(made_from) or not delineation.surface:
        changed = (
            _("The result is out of date. Press Update.") if delineation.surface else _("Press Update to segment.")
        )
        return Status(changed, outdated=True, due=due)
    if delineation.is_refitted:
        return Status(_("The surface follows the edited segment. You can go on with pins."))
    if delineation.is_edited:
        return Status(_("The segment was edited by hand. Press Refit to make the surface follow it."))
    if attempt and attempt.note:
        return Status(attempt.note)
    if delineation.prompt.IsA(BOX):
        return Status(_("Check the outline. The box should touch the organ on all six sides: adjust it in each view."))
    return Status(_("Check the outline. Where it is off, add a pin on the true boundary."))
