"""The Segment tab's list of templates from the scene."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PriorNetSegLib.labelling import Labelling
from surfaceseg_slicer.panel.controls import show_node
from surfaceseg_slicer.views import put_away


class TemplateList:
    """A pair joins the list as soon as both its nodes are chosen, so that no choice is left unused."""

    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._ui, self._on_change = ui, on_change
        self._current: Labelling | None = None
        for selector in (ui.templateVolumeSelector, ui.templateSegmentationSelector):
            selector.connect("nodeActivated(vtkMRMLNode*)", lambda node: self._add())
        ui.removeTemplateButton.connect("clicked()", self._remove)

    def show(self, current: Labelling | None) -> None:
        ui, view, self._current = self._ui, self._ui.templateList, current
        pairs = current.templates if current else []
        names = [" + ".join(node.GetName() if node else _("(deleted)") for node in pair) for pair in pairs]
        texts = [f"{number}. {name}" for number, name in enumerate(names, 1)] or [_("The model's own")]
        if texts != [view.item(row).text() for row in range(view.count)]:
            view.clear()
            view.addItems(texts)
            view.setFixedHeight(min(len(texts), 4) * view.sizeHintForRow(0) + 2 * view.frameWidth + 4)
        ui.removeTemplateButton.enabled = bool(pairs)
        ui.templateVolumeSelector.enabled = ui.templateSegmentationSelector.enabled = current is not None

    def _add(self) -> None:
        selectors, current = (self._ui.templateVolumeSelector, self._ui.templateSegmentationSelector), self._current
        volume, segmentation = (selector.currentNode() for selector in selectors)
        if segmentation and not volume:
            drawn_on = segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
            # The Segment Editor ties a loaded segmentation to whichever volume is in view, which is often the target.
            volume = drawn_on if current and drawn_on is not current.volume else None
        if current and volume and segmentation:
            if (volume, segmentation) not in current.templates:
                current.templates = [*current.templates, (volume, segmentation)]
            if volume is not current.volume:
                put_away(segmentation, True)  # over the target, it would pass for a result
            for selector in selectors:
                show_node(selector, None)
        self._on_change()

    def _remove(self) -> None:
        if self._current and (pairs := self._current.templates):
            del pairs[self._ui.templateList.currentRow]  # -1, the last, if none is selected
            self._current.templates = pairs
        self._on_change()
