"""A module's panel: the first-run offer, the Segment tab and the Train tab."""

from typing import Any, ClassVar

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from surfaceseg_slicer.logic import ModuleLogic
from surfaceseg_slicer.setup import missing_packages


class ModuleWidget(ScriptedLoadableModuleWidget):
    LOGIC: ClassVar[type[ModuleLogic]]
    TAB: ClassVar[Any]  # a subclass of ModuleTab

    def setup(self) -> None:
        from surfaceseg_slicer.setup.panel import SetupPanel
        from surfaceseg_slicer.training.tab import TrainTab

        super().setup()
        self.logic = self.LOGIC()
        form = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.ui = ui = slicer.util.childWidgetVariables(form)
        form.setMRMLScene(slicer.mrmlScene)
        self.segment_tab = self.TAB(ui, self.logic)
        self.train_tab = TrainTab(self.logic.store, self.logic.METHOD, on_models_changed=self._on_models_changed)
        self.setup_panel = SetupPanel(self._on_installed)
        ui.trainPage.layout().addWidget(self.train_tab.widget)
        ui.segmentPage.enabled = not missing_packages()
        self.layout.addWidget(self.setup_panel.widget)
        self.layout.addWidget(form)

    def enter(self) -> None:
        self.segment_tab.enter()

    def exit(self) -> None:
        self.segment_tab.exit()

    def cleanup(self) -> None:
        for part in (self.segment_tab, self.train_tab, self.setup_panel):
            part.cleanup()
        self.logic.cancel()

    def _on_installed(self) -> None:
        self.ui.segmentPage.enabled = True
        self.segment_tab.list_models()

    def _on_models_changed(self, key: str | None) -> None:
        self.segment_tab.list_models()
        # Training ends at a time of its own, and must not then redo a result that somebody has checked.
        current = self.segment_tab.selection.current
        if key and (current is None or current.is_blank):
            self.segment_tab.choose_model(key)
