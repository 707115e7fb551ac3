"""Which delineation the panel works on, and which results the views show with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.views import put_away
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic, organ_of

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

    def show_presegmentation(self, shown: bool) -> None:
        self._logic.settings.show_presegmentation = shown
        self._show_own_results()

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
        """Hide what belongs to other volumes, and every prompt but the one that is live."""
        current, everything = self.current, Delineation.all()
        if current is None:
            return
        results = {node for each in Delineation.of(current.volume) for node in (each.surface, each.segmentation)}
        for each in everything:
            for node in filter(None, (each.prompt, each.surface, each.segmentation)):
                put_away(node, node not in results and node is not current.prompt)
            if each.presegmentation:
                each.presegmentation.SetDisplayVisibility(each == current and self._logic.settings.show_presegmentation)
