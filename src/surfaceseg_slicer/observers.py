"""Observing a changing set of VTK objects."""

from collections.abc import Callable, Iterable
from typing import Any


class Observers:
    """Calls one function on each of the events that were last given to `watch`."""

    def __init__(self, callback: Callable[[Any, str], None], priority: float = 0.0) -> None:
        self._callback, self._priority = callback, priority
        self._tags: dict[tuple[Any, int | str], int] = {}

    def watch(self, events: Iterable[tuple[Any, int | str]] = ()) -> None:
        """Observe these (object, event) pairs and no others. An object may be None."""
        wanted = {pair for pair in events if pair[0] is not None}
        for subject, event in self._tags.keys() - wanted:
            subject.RemoveObserver(self._tags.pop((subject, event)))
        for subject, event in wanted - self._tags.keys():
            self._tags[subject, event] = subject.AddObserver(event, self._callback, self._priority)
