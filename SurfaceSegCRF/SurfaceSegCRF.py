"""The module as Slicer discovers it. This runs at every start-up, so it imports nothing heavy."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# An installed extension has the shared packages beside this file. A clone has them in src/.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "surfaceseg_slicer").is_dir() and str(_HERE.parent / "src") not in sys.path:
    sys.path.insert(0, str(_HERE.parent / "src"))

from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic  # noqa: E402
from SurfaceSegCRFLib.self_test import SurfaceSegCRFTest  # noqa: E402
from SurfaceSegCRFLib.widget import SurfaceSegCRFWidget  # noqa: E402

__all__ = ["SurfaceSegCRF", "SurfaceSegCRFLogic", "SurfaceSegCRFTest", "SurfaceSegCRFWidget"]


class SurfaceSegCRF(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("SurfaceSeg CRF")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        # Not PyTorchUtils: Slicer would refuse to load this module without it, and the first run fetches it.
        parent.dependencies = ["Markups", "Models", "Segmentations"]
        parent.contributors = ["The SurfaceSeg contributors"]
        parent.helpText = _(
            "Choose a volume and a model, then click the organ's centre or drag a box around it. You get a closed "
            "surface and a segment, which follow when you move the point or the box. The Train tab makes a model for "
            "another organ or sequence from your own cases. For research use: check every result."
        )
        parent.acknowledgementText = _(
            "The method builds on the CNN and CRF surface segmentation of Zhou et al. The prostate model was trained "
            "on the NCI-ISBI 2013 challenge's scans from Radboud University Nijmegen Medical Centre (CC BY 3.0)."
        )
