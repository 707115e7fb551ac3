"""What became of each case, and the table of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from surfaceseg.files.score_table import as_text, spreadsheet

FAILED, DONE, KEPT, CORRECTED = "failed", "done", "kept", "corrected"


@dataclass(frozen=True)
class Outcome:
    case: str
    status: str  # "failed"; "done" by this run; "kept" from an earlier one; or "corrected" since by hand, and kept
    scan: str = ""  # its name in the folder
    volumes_ml: dict[str, float] = field(default_factory=dict)  # by structure
    uncertainty: float | None = None  # a surface's mean in mm, or one minus Prior-Net's certainty
    doubted: bool = False  # the model warns that the result is likely to be wrong
    warnings: list[str] = field(default_factory=list)  # for a failed case, the cause


def by_need(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """In the order in which a person should look at them."""
    return sorted(
        outcomes,
        key=lambda o: (o.status != FAILED, o.status == CORRECTED, not o.doubted, -(o.uncertainty or 0), o.case),
    )


def write_table(path: Path, outcomes: list[Outcome], structures: Iterable[str], uncertainty_title: str) -> None:
    names = list(dict.fromkeys([*structures, *(name for outcome in outcomes for name in outcome.volumes_ml)]))
    with spreadsheet(path) as table:
        volume_titles = [as_text(f"{name} (mL)") for name in names]
        table.writerow(["case", "status", uncertainty_title, *volume_titles, "warnings", "scan"])
        for each in outcomes:
            numbers = [each.uncertainty, *map(each.volumes_ml.get, names)]
            cells = ["" if number is None else f"{number:.3f}" for number in numbers]
            table.writerow(
                [as_text(each.case), each.status, *cells, as_text(" ".join(each.warnings)), as_text(each.scan)]
            )
