"""The module's panel."""

from PriorNetSegLib.logic import PriorNetSegLogic
from PriorNetSegLib.segment_tab import SegmentTab
from surfaceseg_slicer.panel.widget import ModuleWidget


class PriorNetSegWidget(ModuleWidget):
    LOGIC, TAB = PriorNetSegLogic, SegmentTab
