"""Which files of a data set belong together. A data set is a folder with images/, labels/ and optionally cases.csv."""

import csv
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import matching_suffix
from surfaceseg.files.images import IMAGE_SUFFIXES


@dataclass(frozen=True)
class CaseFiles:
    name: str
    image: Path
    label: Path
    person: str = ""  # cases of one person share it: from cases.csv, or else the case's name
    split: str = ""  # in lower case, from cases.csv

    def __post_init__(self) -> None:
        object.__setattr__(self, "person", self.person or self.name)


def case_name(path: Path) -> str:
    """The name without its image suffix."""
    return path.name[: len(path.name) - len(matching_suffix(path, IMAGE_SUFFIXES))]


def name_key(name: str) -> str:
    """Equal for names that a person, Windows or macOS takes for the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def scans_by_key(folder: Path) -> dict[str, list[Path]]:
    """The image files and DICOM folders in images/ or labels/, without stray files."""
    try:
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise SurfaceSegError(f"Cannot read '{folder}': {error.strerror}.") from None
    found = defaultdict(list)
    for path in paths:
        stray = path.name.startswith((".", "__MACOSX", "@eaDir"))
        if not stray and (path.is_dir() or matching_suffix(path, IMAGE_SUFFIXES)):
            found[name_key(case_name(path))].append(path)
    return dict(found)


def pair_cases(folder: Path) -> tuple[list[CaseFiles], dict[str, list[str]]]:
    """The complete cases in order of name, and by name the problems of the others and of cases.csv."""
    if not folder.is_dir():
        raise SurfaceSegError(f"There is no data set folder '{folder}'.")
    images, labels = scans_by_key(folder / "images"), scans_by_key(folder / "labels")
    keys = images.keys() | labels.keys()
    if not keys:
        raise SurfaceSegError(f"'{folder}' has no cases: it needs folders images/ and labels/ with files named alike.")
    problems: dict[str, list[str]] = defaultdict(list)
    try:
        rows = _read_table(folder / "cases.csv", keys)
    except SurfaceSegError as error:
        rows = {}
        problems["cases.csv"].append(str(error))
    cases = []
    for key in sorted(keys):
        name = case_name((images.get(key) or labels[key])[0])
        for kind, paths in (("image", images.get(key, [])), ("label", labels.get(key, []))):
            if not paths:
                problems[name].append(f"Case '{name}' has no {kind} of that name in {kind}s/.")
            elif len(paths) > 1:
                problems[name].append(f"Case '{name}' has several {kind}s: {', '.join(p.name for p in paths)}.")
        if name not in problems:
            cases.append(CaseFiles(name, images[key][0], labels[key][0], *rows.get(key, ())))
    return cases, dict(problems)


def _read_table(path: Path, keys: set[str]) -> dict[str, tuple[str, str]]:
    """Person and split by case key. Rows for cases that are not in the folder do no harm."""
    if not path.exists():
        return {}
    table: dict[str, tuple[str, str]] = {}
    people: dict[str, str] = {}  # the first spelling of each
    for row in _rows(path):
        key = name_key(case_name(Path(row.get("case", ""))))
        if key.isdecimal() and key not in keys:  # spreadsheets drop leading zeros
            key = next((k for k in sorted(keys) if k.lstrip("0") == key.lstrip("0")), key)
        person = row.get("person", "")
        entry = (people.setdefault(name_key(person), person), name_key(row.get("split", "")))
        if key and table.setdefault(key, entry) != entry:
            raise SurfaceSegError(f"'{path}' lists case '{row['case']}' twice, with a different person or split.")
    unlisted, unknown = sorted(keys - table.keys()), sorted(table.keys() - keys)
    if unlisted and unknown:  # probably a misspelling, which would put one person on both sides of the split
        raise SurfaceSegError(
            f"'{path}' has no row for case '{unlisted[0]}', but one for unknown case '{unknown[0]}'; "
            "correct or remove that row."
        )
    return table


def _rows(path: Path) -> list[dict[str, str]]:
    """The rows below the header, which is the first row that names the `case` column and another of ours."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        for delimiter in ",;\t":
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            for row in rows:
                header = [cell.casefold() for cell in row]
                if "case" in header and ("person" in header or "split" in header):
                    return [dict(zip(header, row, strict=False)) for row in rows]
    except (UnicodeError, csv.Error):
        raise SurfaceSegError(f"'{path}' is not UTF-8 text; save it as \"CSV UTF-8\".") from None
    except OSError as error:
        raise SurfaceSegError(f"Cannot read '{path}': {error.strerror}.") from None
    raise SurfaceSegError(f"'{path}' needs a header row with the column 'case', and 'person', 'split' or both.")
