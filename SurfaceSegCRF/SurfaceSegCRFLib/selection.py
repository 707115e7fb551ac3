"""Which delineation the panel works on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from surfaceseg_slicer.panel.selection import Selection
from SurfaceSegCRFLib.computation import organ_of
from SurfaceSegCRFLib.delineation import Delineation

if TYPE_CHECKING:
    from surfaceseg_slicer.model_store import ModelEntry


class DelineationSelection(Selection[Delineation]):
    def choose_model(self, entry: ModelEntry) -> None:
        """Another model of the same organ takes over the prompt and the results. Another organ has its own."""
        current = self.current
        if current is None:
            return
        organ = organ_of(entry.info)
        if current.organ != organ and (current.organ or not current.prompt):
            earlier = [each for each in Delineation.of(current.volume) if each.organ == organ]
            if earlier:
                self.choose(earlier[0])
            elif current.organ:
                self.start_another()
        assert self.current
        self.current.model = entry.key
