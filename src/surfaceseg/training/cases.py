"""Which files of a data set belong together, in our layout, the Decathlon's or nnU-Net's."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import is_stray, matching_suffix, reading
from surfaceseg.files.images import IMAGE_SUFFIXES
from surfaceseg.files.label_choice import Label
from surfaceseg.files.tables import read_rows
from surfaceseg.limits import MOST_CASES
from surfaceseg.training.description import CHANNEL_ADVICE, Description, read_description

_LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))
_CHANNEL = re.compile(r"(.+)_(\d{4})")
_HEADINGS = {
    **dict.fromkeys(("case id", "case name"), "case"),
    **dict.fromkeys(("patient", "patient id", "subject", "subject id", "person id"), "person"),
}


@dataclass(frozen=True)
class CaseFiles:
    name: str
    image: Path
    label: Path
    person: str = ""  # cases of one person share it: from cases.csv, or else the case's name
    split: str = ""  # in lower case, from cases.csv
    channel: int | None = None  # the one to use, if the image's file holds several
    description: Description = field(default_factory=Description, compare=False, repr=False)  # the data set's
    # Labels that were read to learn the set's structures wait here until the case itself is read.
    held: list[Label] = field(default_factory=list, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "person", self.person or self.name)


def case_name(path: Path) -> str:
    """The name without its image suffix."""
    return path.name[: len(path.name) - len(matching_suffix(path, IMAGE_SUFFIXES))]


def name_key(name: str) -> str:
    """Equal for names that a person, Windows or macOS takes for the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def case_folders(folder: Path) -> tuple[Path, Path]:
    """Where the images and the labels are, or would be."""
    inside = _by_name(folder)
    images, labels = next((pair for pair in _LAYOUTS if any(name.lower() in inside for name in pair)), _LAYOUTS[0])
    return inside.get(images.lower(), folder / images), inside.get(labels.lower(), folder / labels)


def description_of(folder: Path) -> Description:
    return read_description(_by_name(folder))


def scans_by_key(folder: Path) -> dict[str, list[Path]]:
    """The image files and DICOM folders in images/ or labels/, without stray files."""
    found = defaultdict(list)
    for path in _listed(folder):
        if not is_stray(path.name) and (matching_suffix(path, IMAGE_SUFFIXES) or path.is_dir()):
            found[name_key(case_name(path))].append(path)
    return dict(found)


def pair_cases(folder: Path) -> tuple[list[CaseFiles], dict[str, list[str]]]:
    """The complete cases in order of name, and by name the problems of the others and of the set's tables."""
    if not folder.is_dir():
        raise SurfaceSegError(f"There is no data set folder '{folder}'.")
    places = case_folders(folder)
    images, labels = map(scans_by_key, places)
    channels = _take_channels(images, labels)
    keys = images.keys() | labels.keys()
    if not keys:
        raise SurfaceSegError(f"'{folder}' has no cases: it needs folders images/ and labels/ with files named alike.")
    if len(keys) > MOST_CASES:
        raise SurfaceSegError(f"'{folder}' has {len(keys):,} cases, and the limit is {MOST_CASES:,}.")
    problems: dict[str, list[str]] = defaultdict(list)
    rows, description = {}, Description()
    try:
        rows = _read_table(_by_name(folder).get("cases.csv"), keys)
    except SurfaceSegError as error:
        problems["cases.csv"].append(str(error))
    try:
        description = description_of(folder)
    except SurfaceSegError as error:
        problems["label names"].append(str(error))
    cases = []
    for key in sorted(keys):
        name, found = case_name((images.get(key) or labels[key])[0]), []
        scans, numbered = images.get(key, []), channels.get(key, {})
        if description.channel in numbered:
            scans = scans + numbered[description.channel]
        elif len(numbered) > 1 or (numbered and description.channel is not None):
            problems[name].append(f"Case '{name}' has {description.listing(numbered)}; {CHANNEL_ADVICE}.")
            continue
        elif numbered:
            scans = scans + next(iter(numbered.values()))
        for kind, place, paths in (("image", places[0], scans), ("label", places[1], labels.get(key, []))):
            if not paths:
                found.append(f"Case '{name}' has no {kind} of that name in {place.name}/.")
            elif len(paths) > 1:
                found.append(f"Case '{name}' has several {kind}s: {', '.join(p.name for p in paths)}.")
        if found:
            problems[name] += found
        else:
            channel = None if numbered else description.channel
            cases.append(CaseFiles(name, scans[0], labels[key][0], *rows.get(key, ("", "")), channel, description))
    return cases, dict(problems)


def _listed(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(folder.iterdir()) if folder.is_dir() else []


def _by_name(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in _listed(folder) if not is_stray(path.name)}


def _take_channels(images: dict[str, list[Path]], labels: dict[str, list[Path]]) -> dict[str, dict[int, list[Path]]]:
    """Move nnU-Net's CASE_0000, CASE_0001... out of `images`, and give them by case and channel."""
    channels: dict[str, dict[int, list[Path]]] = defaultdict(dict)
    for key in images.keys() - labels.keys():
        if (match := _CHANNEL.fullmatch(key)) and match[1] in labels:
            channels[match[1]][int(match[2])] = images.pop(key)
    return channels


def _read_table(path: Path | None, keys: set[str]) -> dict[str, tuple[str, str]]:
    """Person and split by case key. Rows for cases that are not in the folder do no harm."""
    if path is None:
        return {}
    table: dict[str, tuple[str, str]] = {}
    people: dict[str, str] = {}  # the first spelling of each
    numbers = {key.lstrip("0"): key for key in sorted(keys, reverse=True) if key.isdecimal()}
    for row in read_rows(path, ["case"], ["person", "split"], _HEADINGS):
        key = name_key(case_name(Path(row["case"])))
        if key not in keys and (match := _CHANNEL.fullmatch(key)) and match[1] in keys:
            key = match[1]
        if key.isdecimal() and key not in keys:  # spreadsheets drop leading zeros
            key = numbers.get(key.lstrip("0"), key)
        entry = (people.setdefault(name_key(row["person"]), row["person"]), name_key(row["split"]))
        if table.setdefault(key, entry) != entry and key:
            raise SurfaceSegError(f"'{path}' lists case '{row['case']}' twice, with a different person or split.")
    unlisted, unknown = sorted(keys - table.keys()), sorted(table.keys() - keys)
    if unlisted and unknown:  # probably a misspelling, which would put one person on both sides of the split
        raise SurfaceSegError(
            f"'{path}' has no row for case '{unlisted[0]}', but one for unknown case '{unknown[0]}'; "
            "correct or remove that row."
        )
    return table
