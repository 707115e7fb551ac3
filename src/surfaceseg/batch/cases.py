"""The scans in a folder, each with its row of the prompt table."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import is_stray, listing, matching_suffix, reading
from surfaceseg.files.images import IMAGE_SUFFIXES, RENAMED_NIFTI
from surfaceseg.files.markups import read_prompt
from surfaceseg.files.tables import Row, read_rows
from surfaceseg.geometry.prompts import Box, Point, Prompt
from surfaceseg.limits import MOST_CASES
from surfaceseg.training.cases import name_key

_POSITIONS = [[f"{axis}{end}" for axis in "ras"] for end in ("", "0", "1", "2", "_min", "_max")]
_COLUMNS = [*(column for position in _POSITIONS for column in position), "markups", "series", "channel"]
_HEADINGS = dict.fromkeys(("case id", "case name", "scan", "image", "file", "file name", "name"), "case")


@dataclass(frozen=True)
class Case:
    name: str
    scan: Path | None
    prompt: Prompt | None = None
    series: int | str | None = None
    channel: int | None = None
    problem: str = ""  # a sentence, if it cannot be segmented


def find_scans(folder: Path, output: Path) -> tuple[list[Case], str]:
    """The cases in order of name, and a sentence on what was passed over, if it might have been meant."""
    with reading(folder):
        paths = [path for path in sorted(folder.iterdir()) if not is_stray(path.name)]
        folders = [path for path in paths if path.is_dir() and path.resolve() != output.resolve()]
        files = [path for path in paths if not path.is_dir() and not matching_suffix(path, (".seg.nrrd", ".seg.nhdr"))]
        images = {path for path in files if matching_suffix(path, IMAGE_SUFFIXES) or RENAMED_NIFTI.search(path.name)}
        frames = {path: _frames(path) for path in files if path not in images}
        if list(frames.values()).count(1) > 1:
            note = _passing_over("the files beside this folder's DICOM series", sorted(images))
            return [Case(folder.resolve().name, folder)], note
        if len(folders) + len(images) > MOST_CASES:
            raise SurfaceSegError(f"It has {len(folders) + len(images):,} scans, and the limit is {MOST_CASES:,}.")
        series = set(filter(_may_hold_dicom, folders))
        by_key = defaultdict(list)
        for path in sorted(images | series | {path for path, count in frames.items() if count > 1}):
            by_key[name_key(path.name if path in series else _stem(path.name))].append(path)
        if not by_key:
            raise SurfaceSegError("The folder holds no image file and no DICOM folder.")
    cases = []
    for _, (first, *more) in sorted(by_key.items()):
        twins = " and ".join(repr(path.name) for path in (first, *more))
        problem = f"The scans {twins} have the same name; rename or remove one." * bool(more)
        cases.append(Case(first.name if first in series else _stem(first.name), first, problem=problem))
    return cases, _passing_over("folders without DICOM images", [path for path in folders if path not in series])


def _passing_over(what: str, paths: list[Path]) -> str:
    return f"Passing over {what}: {listing(repr(path.name) for path in paths)}." if paths else ""


def with_prompts(cases: list[Case], prompts: Path | Mapping[str, Prompt]) -> list[Case]:
    """A bad row spoils its own case only. A row without a scan becomes a case that fails."""
    entries: list[tuple[str, Row | Prompt]]
    if isinstance(prompts, Path):
        rows = read_rows(prompts, ["case"], _COLUMNS, _HEADINGS)
        entries = [(row["case"] or f"(line {row.line}, without a name)", row) for row in rows]
    else:
        entries = [(str(name), prompt) for name, prompt in prompts.items()]
    by_key = {name_key(case.name): case for case in cases}
    numbers = defaultdict(list)
    for key in filter(str.isdecimal, by_key):
        numbers[key.lstrip("0")].append(key)
    seen: dict[str, Row | Prompt] = {}
    for typed, entry in entries:
        spellings = [name_key(each) for each in (typed, _stem(PureWindowsPath(typed.removeprefix("'")).name))]
        if typed.isdecimal() and len(numbers[typed.lstrip("0")]) == 1:  # spreadsheets drop leading zeros
            spellings += numbers[typed.lstrip("0")]
        key = next((key for key in spellings if key in by_key), spellings[0])
        case = by_key.get(key, Case(typed, None, problem="The folder has no scan of this name."))
        try:
            if not _same(seen.setdefault(key, entry), entry):
                raise SurfaceSegError("It has two different prompts; keep one.")
            by_key[key] = _with_row(case, entry) if isinstance(entry, Row) else replace(case, prompt=entry)
        except SurfaceSegError as error:
            by_key[key] = replace(case, problem=case.problem or str(error))
    return list(by_key.values())


def _same(first: Row | Prompt, second: Row | Prompt) -> bool:
    if isinstance(first, Row) and isinstance(second, Row):
        return all(first[column] == second[column] for column in _COLUMNS)
    return first is second


def _with_row(case: Case, row: Row) -> Case:
    filled = [columns for columns in _POSITIONS if any(row[column] for column in columns)]
    points = [[row.number(column) for column in columns] for columns in filled]
    prompt = case.prompt
    if row["markups"] and not points:
        prompt = read_prompt(row.path.parent / row["markups"].replace("\\", "/"))
    elif row["markups"] or len(points) > 2 or (len(points) == 1 and filled != _POSITIONS[:1]):
        raise row.error("must hold one prompt: a point (r, a, s), two corners of a box, or a markups file")
    elif points:
        prompt = Box.from_corners(*points) if len(points) == 2 else Point(points[0])
    if row["channel"] and not row.number("channel").is_integer():
        raise row.error(f"needs a whole number for 'channel', not {row['channel']!r}")
    channel = int(row.number("channel")) if row["channel"] else case.channel
    series = re.sub(r"^(\d+)[.,]0+$", r"\1", row["series"])  # pandas saves a column with empty cells as decimals
    return replace(case, prompt=prompt, series=series or case.series, channel=channel)


def _stem(name: str) -> str:
    name = RENAMED_NIFTI.sub(r"\1.nii.gz", name)
    return name[: len(name) - len(matching_suffix(Path(name), (*IMAGE_SUFFIXES, ".dcm")))]


def _frames(path: Path) -> int:
    """How many slices a file holds as DICOM."""
    from surfaceseg.files.dicom_headers import read_header

    try:
        header = read_header(path) if path.is_file() else None
    except OSError:
        return 0
    return header.frames if header else 0


def _may_hold_dicom(folder: Path) -> bool:
    from surfaceseg.files.dicom_headers import files_in, read_header

    try:
        return any(header and (header.frames or header.damaged) for header in map(read_header, files_in(folder, True)))
    except (OSError, SurfaceSegError):  # reading it as a case will say what is wrong
        return True
