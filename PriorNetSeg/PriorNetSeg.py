"""The module as Slicer discovers it. This runs at every start-up, so it imports nothing heavy."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Slicer reads module files in no set order, so each must find the shared packages: beside it, or in a clone's src/.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "surfaceseg_slicer").is_dir() and str(_HERE.parent / "src") not in sys.path:
    sys.path.insert(0, str(_HERE.parent / "src"))

from PriorNetSegLib.logic import PriorNetSegLogic  # noqa: E402
from PriorNetSegLib.self_test import PriorNetSegTest  # noqa: E402
from PriorNetSegLib.widget import PriorNetSegWidget  # noqa: E402

__all__ = ["PriorNetSeg", "PriorNetSegLogic", "PriorNetSegTest", "PriorNetSegWidget"]


class PriorNetSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("PriorNet Seg")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Markups", "Models", "Segmentations", "Tables", "SurfaceSegCRF"]
        parent.contributors = ["The SurfaceSeg contributors"]
        parent.helpText = _(
            "Choose a volume and a model, and press Segment. A labelled scan, the template, is aligned to yours, and "
            "you get every structure as a segment and a surface, with a table of volumes. The Train tab makes a model "
            "from as little as one labelled scan. For research use: check every result."
        )
        parent.acknowledgementText = _(
            "The method builds on the Prior-Net of Xie et al. Each bundled model's card credits its training scans."
        )
