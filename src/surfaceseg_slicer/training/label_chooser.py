"""The Train tab's choice of labels: typed for one organ, or ticked for several structures."""

import re
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError

Choice = list[int | str] | None  # values or names; None for all


class TypedLabels:
    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._combo = ui.labelsCombo
        ui.structuresCaption.visible = ui.structuresBox.visible = False
        self._combo.addItem(_("All labels"))
        self._combo.connect("editTextChanged(QString)", on_change)

    @property
    def chosen(self) -> Choice:
        """Raises if the text is not a list of values and names."""
        text = self._combo.currentText.strip()
        if text in ("", _("All labels")):
            return None
        offered = self._combo.findText(text) > 0  # a name may hold a comma
        chosen: set[int | str] = set()
        for part in [text] if offered else re.split(r"[,;+]", text):
            if any(map(str.isalpha, part)):
                chosen.add(part.strip())
            else:
                chosen.update(int(word) if word.isdecimal() else 0 for word in part.split())
        if not chosen or 0 in chosen:
            raise SurfaceSegError(_("The label must be names, or whole numbers above 0, such as 1 2."))
        return sorted(chosen, key=lambda item: (isinstance(item, str), item))

    def offer(self, values: list[int], structures: list[int | str]) -> None:
        combo = self._combo
        text = combo.currentText
        choices = [_("All labels"), *(name for name in structures if isinstance(name, str)), *map(str, values)]
        if choices != [combo.itemText(index) for index in range(combo.count)]:
            blocked = combo.blockSignals(True)
            combo.clear()
            combo.addItems(choices)
            combo.currentIndex = combo.findText(text)
            combo.setEditText(text)
            combo.blockSignals(blocked)


class TickedLabels:
    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._list, self._on_change = ui.structuresList, on_change
        self._offered: list[int | str] = []
        ui.labelsCaption.visible = ui.labelsCombo.visible = False
        self._list.connect("itemChanged(QListWidgetItem*)", on_change)
        ui.allStructuresButton.connect("clicked()", lambda: self._tick_all(True))
        ui.noStructuresButton.connect("clicked()", lambda: self._tick_all(False))

    @property
    def chosen(self) -> Choice:
        """Raises if nothing is ticked."""
        ticked = [each for row, each in enumerate(self._offered) if self._list.item(row).checkState() == qt.Qt.Checked]
        if self._offered and not ticked:
            raise SurfaceSegError(_("Tick at least one structure."))
        return None if ticked == self._offered else ticked

    def offer(self, values: list[int], structures: list[int | str]) -> None:
        """A structure that is new to the list is ticked."""
        if structures != self._offered:
            unticked = {
                each for row, each in enumerate(self._offered) if self._list.item(row).checkState() != qt.Qt.Checked
            }
            self._fill(structures, unticked)

    def _tick_all(self, ticked: bool) -> None:
        self._fill(self._offered, set() if ticked else set(self._offered))
        self._on_change()

    def _fill(self, structures: list[int | str], unticked: set[int | str]) -> None:
        self._list.clear()
        self._offered = structures
        for each in structures:
            item = qt.QListWidgetItem(each if isinstance(each, str) else _("Label {value}").format(value=each))
            item.setCheckState(qt.Qt.Unchecked if each in unticked else qt.Qt.Checked)
            self._list.addItem(item)
