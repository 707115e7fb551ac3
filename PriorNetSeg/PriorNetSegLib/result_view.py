"""What the Segment tab says about the result: the table of volumes, warnings and the templates' disagreement."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from PriorNetSegLib.labelling import Labelling
from PriorNetSegLib.volume_table import Row, rows_of, write_table
from surfaceseg_slicer.nodes.meshes import grey_out
from surfaceseg_slicer.nodes.origins import outlines
from surfaceseg_slicer.panel.controls import Status
from surfaceseg_slicer.views import look_at

_DISPUTED_COLUMN = 3
_MOST_ROWS = 8  # in view at once


class ResultView:
    def __init__(self, ui: Any, on_change: Callable[[], None]) -> None:
        self._ui = ui
        self._current: Labelling | None = None
        self._rows: list[Row] = []
        self._stale = False
        ui.volumesTable.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        ui.volumesTable.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        ui.volumesTable.connect("itemSelectionChanged()", on_change)
        ui.volumesTable.connect("cellDoubleClicked(int,int)", self._go_to)
        ui.disagreementCheckBox.connect("clicked(bool)", self._show_disagreement)

    @property
    def selected(self) -> tuple[int, ...]:
        """The label values of the selected rows, in rising order."""
        rows = self._ui.volumesTable.selectionModel().selectedRows()
        return tuple(sorted(self._rows[index.row()].value for index in rows))

    def show(self, current: Labelling | None, status: Status) -> None:
        ui, rows = self._ui, rows_of(current) if current else []
        if (current, rows, status.outdated) != (self._current, self._rows, self._stale):
            if current != self._current or [row.value for row in rows] != [row.value for row in self._rows]:
                ui.volumesTable.clearSelection()
            if current and current.table and rows:
                write_table(current, rows)
            self._current, self._rows, self._stale = current, rows, status.outdated
            self._fill()
        if current:
            ids = current.segments
            surfaces = [((value,), node) for value, node in current.surfaces.items()]
            for values, node in (*current.quad_meshes.items(), *surfaces):
                matches = outlines(node, current.segmentation, [ids.get(value, "") for value in values], quickly=True)
                grey_out(node, status.outdated or not matches)
        ui.volumesTable.visible = bool(rows)
        ui.warningsLabel.text = "\n".join(current.warnings) if current and rows and not status.outdated else ""
        ui.warningsLabel.visible = bool(ui.warningsLabel.text)
        disagreement = current.disagreement if current else None
        ui.disagreementCheckBox.visible = disagreement is not None
        ui.disagreementCheckBox.checked = bool(disagreement and disagreement.GetDisplayVisibility())

    def _fill(self) -> None:
        table = self._ui.volumesTable
        table.rowCount = len(self._rows)
        for index, row in enumerate(self._rows):
            size = f"{row.volume_ml:.{1 if row.volume_ml >= 10 else 2}f}" if row.volume_ml else _("not found")
            cells = (
                _("{name} (edited)").format(name=row.name) if row.edited else row.name,
                str(row.value),
                _("Out of date") if self._stale else size,
                "" if row.disputed is None or self._stale else f"{100 * row.disputed:.0f} %",
            )
            for column, text in enumerate(cells):
                item = qt.QTableWidgetItem(text)
                if column:
                    item.setTextAlignment(int(qt.Qt.AlignRight | qt.Qt.AlignVCenter))
                else:
                    item.setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*row.color))
                table.setItem(index, column, item)
        table.setColumnHidden(_DISPUTED_COLUMN, all(row.disputed is None for row in self._rows))
        rows_height = min(len(self._rows), _MOST_ROWS) * table.verticalHeader().defaultSectionSize
        table.setFixedHeight(table.horizontalHeader().sizeHint.height() + rows_height + 2 * table.frameWidth)

    def _go_to(self, row: int) -> None:
        if self._current and (surface := self._current.surfaces.get(self._rows[row].value)):
            look_at(surface)

    def _show_disagreement(self, shown: bool) -> None:
        if self._current and self._current.disagreement:
            self._current.disagreement.SetDisplayVisibility(shown)
