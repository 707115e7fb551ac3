"""Scores as a spreadsheet."""

import csv
from collections.abc import Iterable
from pathlib import Path

from surfaceseg.files.atomic import replacing
from surfaceseg.geometry.metrics import Scores


def as_text(cell: str) -> str:
    """A user's text for a spreadsheet's cell: an apostrophe keeps it from being taken for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_scores(path: Path, rows: Iterable[tuple[str, str, Scores]], subject: str = "prompt") -> None:
    """Write rows of case, prompt or structure, and scores."""
    # The byte-order mark tells Excel that this is UTF-8.
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        table = csv.writer(file)
        table.writerow(["case", subject, *Scores._fields])
        for case, prompt, scores in rows:
            table.writerow([as_text(case), as_text(prompt), *(f"{value:.4f}" for value in scores)])
