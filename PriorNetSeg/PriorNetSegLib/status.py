"""How a labelling's results stand, in the words that the panel shows."""

from slicer.i18n import tr as _

from PriorNetSegLib.inputs import Inputs
from PriorNetSegLib.labelling import Labelling
from PriorNetSegLib.logic import PriorNetSegLogic
from PriorNetSegLib.results import edited_names
from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.panel.controls import Status


def status_of(labelling: Labelling, logic: PriorNetSegLogic) -> Status:
    attempt = logic.attempt(labelling)
    if attempt and not attempt.job.done:
        if attempt.inputs is None:
            return Status(_("Making the quad mesh..."), busy=True, outdated=not logic.is_up_to_date(labelling))
        waiting = _("Segmenting") if logic.worker.ready else _("Loading PyTorch and the model")
        phase, fraction = attempt.job.progress or (waiting, None)
        return Status(f"{phase[:1].upper()}{phase[1:]}...", busy=True, outdated=True, fraction=fraction)
    try:
        inputs = Inputs.of(labelling)
    except SurfaceSegError as error:
        return Status(str(error), failed=True, outdated=True)
    outdated = not inputs.made(labelling)
    if attempt and attempt.inputs in (None, inputs):  # otherwise the user has moved on from it
        if attempt.job.error:
            return Status(attempt.job.error, failed=True, outdated=outdated or attempt.inputs is not None)
        if attempt.job.cancelled:
            return Status(_("Cancelled."), outdated=outdated)
    if not labelling.segments:
        return Status(_("Press Segment."), outdated=True)
    if outdated:
        return Status(_("The result is out of date. Press Segment."), outdated=True)
    if edited_names(labelling, quickly=True):
        return Status(_("The volumes, quad meshes and exports follow your edits. A grey surface does not."))
    return Status((attempt and attempt.note) or _("Check each structure. Correct it in the Segment Editor."))
