"""Reading the tables that users save from a spreadsheet or type by hand."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import reading
from surfaceseg.limits import MOST_TEXT_BYTES, check_file_size

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    path: Path
    line: int  # counted from 1, as an editor shows it
    cells: dict[str, str]  # without outer spaces, for each column that was asked for and is in the header
    overlong: bool = False  # it has more cells than the header, so some may have slipped

    def __getitem__(self, column: str) -> str:
        """The cell's text; empty also where the table has no such column."""
        return self.cells.get(column, "")

    def error(self, cause: str) -> SurfaceSegError:
        return SurfaceSegError(f"Line {self.line} of '{self.path}' {cause}.")

    def number(self, column: str) -> float:
        """A finite number with a decimal point or comma. No separator of thousands is expected."""
        if self.overlong:
            raise self.error("has more cells than the header; with decimal commas, separate cells by semicolons")
        text = unicodedata.normalize("NFKC", self[column]).replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(text):
            raise self.error(f"needs a number for '{column}', not {self[column]!r}")
        return float(text.replace(",", "."))


def read_text(path: Path) -> str:
    with reading(path):
        check_file_size(path, MOST_TEXT_BYTES)
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise SurfaceSegError('It is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8").') from None


def read_rows(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows below the header, without the empty ones, comments (#) and repeats of the header.

    The header is the first row that names every `required` column, and an `optional` one if only one is required.
    `aliases` maps other headings to those columns. In headings, letter case, spaces, punctuation and a unit in brackets
    do not count, so "R min (mm)" is the column "r_min". Cells are separated by commas, semicolons, tabs or bars.
    """
    text = read_text(path)
    headings = {_heading(name): name for name in (*required, *optional)}
    others = {_heading(name): column for name, column in (aliases or {}).items()}
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = ([cell.strip() for cell in cells] for cells in reader)
        try:
            for header in lines:
                keys = [_heading(cell) for cell in header]
                columns = {known[key]: i for known in (others, headings) for i, key in enumerate(keys) if key in known}
                if columns.keys() >= set(required) and len(columns) >= min(2, len(headings)):
                    if twice := [header[i] for i in columns.values() if keys.count(keys[i]) > 1]:
                        raise SurfaceSegError(f"'{path}' has the column '{twice[0]}' twice.")
                    rows = [
                        Row(path, reader.line_num, _by_column(cells, columns), any(cells[len(header) :]))
                        for cells in lines
                        if any(cells) and cells != header and not _is_comment(cells)
                    ]
                    return [row for row in rows if any(row.cells.values())]
        except csv.Error:
            raise SurfaceSegError(f"Line {reader.line_num} of '{path}' is not text, or has an open quote.") from None
    wanted = " and ".join(f"'{name}'" for name in required)
    if len(required) == 1 and optional:
        wanted += f" and at least one of {', '.join(map(repr, optional))}"
    raise SurfaceSegError(f"'{path}' needs a header row with {wanted}.")


def _heading(text: str) -> str:
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", unicodedata.normalize("NFKC", text[:100]).casefold())


def _by_column(cells: list[str], columns: dict[str, int]) -> dict[str, str]:
    return {column: cells[i] if i < len(cells) else "" for column, i in columns.items()}


def _is_comment(cells: list[str]) -> bool:
    """A case may be called "#12", so a full row of that kind is data."""
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:]))
