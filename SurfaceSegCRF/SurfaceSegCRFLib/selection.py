"""Which delineation the panel works on, and which results the views show with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.uncertainty import show_uncertainty
from surfaceseg_slicer.views import put_away
from SurfaceSegCRFLib.computation import organ_of
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic

if TYPE_CHECKING:
    from surfaceseg_slicer.model_store import ModelEntry


class Selection:
    def __init__(self, logic: SurfaceSegCRFLogic) -> None:
        self._logic = logic

    @property
    def current(self) -> Delineation | None:
        node = self._logic.settings.current
        return Delineation(node) if node else None

    def choose_volume(self, volume: Node, model: str) -> None:
        """Go back to what was last done on a volume, or start afresh with this model."""
        self._make_current(next(iter(Delineation.of(volume)), None) or Delineation.add(volume, model))

    def choose_model(self, entry: ModelEntry) -> None:
        """Another model of the same organ takes over the prompt and the results. Another organ has its own."""
        current = self.current
        if current is None:
            return
        organ = organ_of(entry.info)
        if current.organ != organ and (current.organ or not current.prompt):
            earlier = [each for each in Delineation.of(current.volume) if each.organ == organ]
            if earlier:
                self._make_current(earlier[0])
            elif current.organ:
                self.start_another()
        assert self.current
        self.current.model = entry.key

    def start_another(self) -> None:
        """Keep the results, and begin new ones in the same volume and segmentation."""
        current = self.current
        assert current
        added = Delineation.add(current.volume, current.model)
        added.segmentation = current.segmentation
        self._make_current(added)

    def _make_current(self, chosen: Delineation) -> None:
        left = self.current
        chosen.use()
        self._logic.settings.current = chosen.node
        if left and left != chosen:
            self._logic.forget(left)
            if not (left.prompt or left.organ or (left.segmentation and left.volume is not chosen.volume)):
                left.remove()
        self._show_own_results()

    def _show_own_results(self) -> None:
        """Hide what belongs to other volumes, and all markups but those that are live."""
        current, everything = self.current, Delineation.all()
        if current is None:
            return
        shown = {current.prompt, current.pins}
        for each in Delineation.of(current.volume):
            shown |= {each.surface, each.segmentation, each.shape and each.prompt}
        for each in everything:
            for node in filter(None, (each.prompt, each.pins, each.surface, each.segmentation)):
                put_away(node, node not in shown)
            if each != current and each.presegmentation:
                each.presegmentation.SetDisplayVisibility(False)
            if each != current and each.surface:  # one legend cannot serve two scales
                show_uncertainty(each.surface, False)
