"""The module's panel."""

from surfaceseg_slicer.panel.widget import ModuleWidget
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic
from SurfaceSegCRFLib.segment_tab import SegmentTab


class SurfaceSegCRFWidget(ModuleWidget):
    LOGIC, TAB = SurfaceSegCRFLogic, SegmentTab
