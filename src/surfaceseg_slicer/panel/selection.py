"""Which record a panel works on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic

from surfaceseg_slicer.logic import ModuleLogic
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.parameters import Reference
from surfaceseg_slicer.records import Kind

if TYPE_CHECKING:
    from surfaceseg_slicer.model_store import ModelEntry


class Selection(Generic[Kind]):
    _current = Reference("Current")

    def __init__(self, logic: ModuleLogic, kind: type[Kind]) -> None:
        self._logic, self._kind = logic, kind

    @property
    def node(self) -> Node:
        return self._logic.getParameterNode()

    @property
    def current(self) -> Kind | None:
        return self._kind(self._current) if self._current else None

    def choose_volume(self, volume: Node, model: str) -> None:
        """Go back to what was last done on a volume, or start afresh with this model."""
        self.choose(next(iter(self._kind.of(volume)), None) or self._kind.add(volume, model))

    def choose_model(self, entry: ModelEntry) -> None:
        raise NotImplementedError

    def start_another(self) -> None:
        """Keep the results, and begin new ones in the same volume and segmentation."""
        current = self.current
        assert current
        added = self._kind.add(current.volume, current.model)
        added.segmentation = current.segmentation
        self.choose(added)

    def choose(self, chosen: Kind) -> None:
        left = self.current
        chosen.use()
        self._current = chosen.node
        if left and left != chosen:
            self._logic.forget(left)
            if left.is_blank and not (left.segmentation and left.volume is not chosen.volume):
                left.remove()
        chosen.show()
