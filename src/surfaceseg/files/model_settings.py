"""Reading a method's settings from a model's header, which may come from a stranger. Needs no torch."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple, TypeVar

from surfaceseg.errors import SurfaceSegError

Kind = TypeVar("Kind")


class Range(NamedTuple):
    """What a setting may be. Whole-number bounds ask for whole numbers."""

    low: float
    high: float
    lengths: tuple[Container[int], ...] = ()  # of the tuples that hold the numbers, outermost first
    optional: bool = False

    def holds(self, value: Any) -> bool:
        if value is None:
            return self.optional
        if self.lengths:
            inner = Range(self.low, self.high, self.lengths[1:])
            return isinstance(value, tuple) and len(value) in self.lengths[0] and all(map(inner.holds, value))
        return isinstance(value, int if isinstance(self.low, int) else int | float) and self.low <= value <= self.high


def read_settings(kind: type[Kind], values: dict[str, Any], ranges: Mapping[str, Range]) -> Kind:
    """The ranges bound the memory and the time that a model can make us spend."""

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

    try:
        settings = kind(**{name: frozen(value) for name, value in values.items()})
    except (TypeError, RecursionError):
        raise SurfaceSegError("The model is damaged: its settings are not those of its method.") from None
    for name, allowed in ranges.items():
        if not allowed.holds(getattr(settings, name)):
            raise SurfaceSegError(f"The model is damaged: '{name}' in its settings is out of range.")
    return settings
