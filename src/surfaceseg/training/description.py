"""What a data set says about itself: its labels' names, and which channel of its images to use."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.tables import read_rows, read_text
from surfaceseg.structure import Structure, known_structure, structure_key

CHANNEL_ADVICE = 'choose one with an entry such as "use_channel": 0 in dataset.json'

_HEADINGS = dict.fromkeys(("label value", "index", "id"), "value") | dict.fromkeys(("structure", "label name"), "name")
_RGB = ("color_r", "color_g", "color_b")  # as in the colour tables that Slicer saves as .csv
_COLOR_LINE = re.compile(r"\s*(\d{1,9})\s+(\S+)\s+(\d{1,3})\s+(\d{1,3})\s+(\d{1,3})\b")


@dataclass(frozen=True)
class Description:
    structures: dict[int, Structure] = field(default_factory=dict)  # by label value
    channels: dict[int, str] = field(default_factory=dict)  # names, by number
    channel: int | None = None  # the one to use
    ignored: int | None = None  # nnU-Net's value for voxels that nobody labelled

    def listing(self, numbers: Iterable[int]) -> str:
        named = (f"{n} ({self.channels[n]})" if n in self.channels else str(n) for n in sorted(numbers))
        return f"the channels {', '.join(named)}"


def read_description(files: Mapping[str, Path]) -> Description:
    """From the set's files by lower-case name: dataset.json, and a table of names or a colour table, which wins."""
    found = _read_json(files["dataset.json"]) if "dataset.json" in files else Description()
    tables = [path for name, path in files.items() if name.endswith(".ctbl")]
    tables = [files["structures.csv"]] if "structures.csv" in files else tables
    if len(tables) > 1:
        raise SurfaceSegError(f"Both '{tables[0]}' and '{tables[1].name}' name the labels; keep only one.")
    for path in tables:
        entries = _color_entries(path) if path.suffix.lower() == ".ctbl" else _table_entries(path)
        found.structures.update(_by_value(path, entries))
    return found


def _by_value(path: Path, entries: Iterable[tuple[int, Structure]]) -> dict[int, Structure]:
    listed: dict[int, Structure] = {}
    for value, structure in entries:
        first = listed.setdefault(value, structure) if value and structure.name else structure
        if structure_key(first.name) != structure_key(structure.name):
            raise SurfaceSegError(f"'{path}' calls value {value} both {first.name!r} and {structure.name!r}.")
    return listed


def _structure(name: str, rgb: Iterable[float] = ()) -> Structure:
    structure, color = (
        known_structure(re.sub(r"[\s\x00-\x1f]+", " ", name).strip()),
        [min(max(x / 255, 0), 1) for x in rgb],
    )
    return replace(structure, color=(color[0], color[1], color[2])) if color else structure


def _table_entries(path: Path) -> Iterator[tuple[int, Structure]]:
    for row in read_rows(path, ("value", "name"), _RGB, _HEADINGS | {"label": "value"}):
        if row.overlong:
            raise row.error("has more cells than the header; put a name that holds a separator in quotes")
        if row["value"] or len(row.cells) == 2:
            value = row.number("value")
            if not value.is_integer():
                raise row.error(f"needs a whole number for 'value', not {row['value']!r}")
            yield int(value), _structure(row["name"], map(row.number, _RGB) if all(row[c] for c in _RGB) else ())


def _color_entries(path: Path) -> Iterator[tuple[int, Structure]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if match := _COLOR_LINE.match(line):
            yield int(match[1]), _structure(match[2].strip("'").replace("_", " "), map(int, match.groups()[2:]))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise SurfaceSegError(f"Line {number} of '{path}' needs a value, a name without spaces, and R, G and B.")


def _read_json(path: Path) -> Description:
    try:
        header = json.loads(read_text(path))
        labels = dict(_numbered(header.get("labels", {})))
        channels = dict(_numbered(header.get("channel_names") or header.get("modality") or {}))
    except json.JSONDecodeError as error:
        raise SurfaceSegError(f"Line {error.lineno} of '{path}' is not valid JSON: {error.msg}.") from None
    except (AttributeError, ValueError, RecursionError):
        raise SurfaceSegError(f"'{path}' must pair names with numbers under 'labels' and 'channel_names'.") from None
    ignored = next((value for value, name in labels.items() if name.strip().casefold() == "ignore"), None)
    structures = _by_value(path, ((value, _structure(name)) for value, name in labels.items() if value != ignored))
    return Description(structures, channels, _chosen_channel(path, header.get("use_channel"), channels), ignored)


def _numbered(pairs: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """The Decathlon writes "1": "liver", and nnU-Net "liver": 1. Its regions, which list several values, name none."""
    for key, entry in pairs.items():
        entry = entry[0] if isinstance(entry, list) and len(entry) == 1 else entry
        if isinstance(entry, str) and key.strip().isdecimal():
            yield int(key), entry
        elif not isinstance(entry, list):
            yield int(str(entry).removesuffix(".0")), key


def _chosen_channel(path: Path, choice: object, channels: dict[int, str]) -> int | None:
    if choice is None:
        return None
    text = str(choice).strip().casefold().removesuffix(".0")
    named = [number for number, name in channels.items() if name.strip().casefold() == text]
    if len(named) == 1:
        return named[0]
    if text.isdecimal():
        return int(text)
    raise SurfaceSegError(f"In '{path}', use_channel must be the number or the name of one channel, not {choice!r}.")
