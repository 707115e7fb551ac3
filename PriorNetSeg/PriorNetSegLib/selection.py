"""Which labelling the panel works on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PriorNetSegLib.labelling import Labelling
from surfaceseg_slicer.panel.selection import Selection

if TYPE_CHECKING:
    from surfaceseg_slicer.model_store import ModelEntry


class LabellingSelection(Selection[Labelling]):
    def choose_model(self, entry: ModelEntry) -> None:
        """Each model has results of its own."""
        current = self.current
        if current is None or current.model == entry.key:
            return
        if earlier := [each for each in Labelling.of(current.volume) if each.model == entry.key]:
            self.choose(earlier[0])
        elif current.has_result:
            self.choose(Labelling.add(current.volume, entry.key))
        else:
            self._logic.forget(current)
            current.model = entry.key

    def choose(self, chosen: Labelling) -> None:
        """Templates are chosen once for a model, and not again for each scan."""
        left = self.current
        if left and left.model == chosen.model and chosen.is_blank and not chosen.templates:
            chosen.templates = [pair for pair in left.templates if all(pair) and pair[0] is not chosen.volume]
        super().choose(chosen)
