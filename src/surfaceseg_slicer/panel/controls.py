"""Bringing single controls into line, without disturbing one that the user has open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from surfaceseg_slicer.nodes.transforms import Node

_FAILED_STYLE = "padding: 4px; background: rgba(230, 60, 60, 60);"  # translucent, to suit either theme


@dataclass(frozen=True)
class Status:
    """How a record's results stand, in the words that the panel shows."""

    text: str
    failed: bool = False
    busy: bool = False
    outdated: bool = False  # the results are not those of the present inputs
    due: bool = False  # what is asked is not what was last tried, so a live update should run
    fraction: float | None = None  # of the work, where that is known


def show_message(label: Any, text: str, failed: bool) -> None:
    label.text, style = text, _FAILED_STYLE if failed else ""
    if label.styleSheet != style:
        label.styleSheet = style


def show_node(selector: Any, node: Node) -> None:
    selector.setCurrentNodeID(node.GetID() if node else "")


def show_items(combo: Any, items: Sequence[tuple[str, str]], chosen: str) -> None:
    """Make a combo box list these texts, each with its key."""
    if list(items) != [(combo.itemText(index), combo.itemData(index)) for index in range(combo.count)]:
        combo.clear()
        for item in items:
            combo.addItem(*item)
    combo.currentIndex = combo.findData(chosen)
