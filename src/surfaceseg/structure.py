"""What a model outlines, as it is named in a segmentation."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from colorsys import hsv_to_rgb
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from math import dist

Code = tuple[str, str, str]  # coding scheme, value and meaning, such as ("SCT", "41216001", "Prostate")


@dataclass(frozen=True)
class Structure:
    name: str
    color: tuple[float, float, float] = (0.95, 0.75, 0.25)  # RGB, 0 to 1
    code: Code | None = None


# SNOMED CT value, its meaning and the colour in Slicer's General Anatomy list, by the name's words in sorted order.
_KNOWN: dict[str, tuple[str, str, tuple[int, int, int] | None]] = {
    "bladder": ("89837001", "Bladder", (222, 154, 132)),
    "bladder urinary": ("89837001", "Bladder", (222, 154, 132)),
    "hippocampus": ("5366008", "Hippocampus", None),  # not in that list
    "kidney left": ("18639004", "Left kidney", (185, 102, 83)),
    "kidney right": ("9846003", "Right kidney", (185, 102, 83)),
    "liver": ("10200004", "Liver", (221, 130, 101)),
    "prostate": ("41216001", "Prostate", (230, 158, 140)),
    "spleen": ("78961009", "Spleen", (157, 108, 162)),
}

# Slicer lists a paired organ once, and gives its side as a modifier.
_KIDNEY = ("SCT", "64033007", "Kidney")
_TYPE_AND_SIDE = {
    ("SCT", "18639004"): (_KIDNEY, ("SCT", "7771000", "Left")),
    ("SCT", "9846003"): (_KIDNEY, ("SCT", "24028007", "Right")),
}
_ANATOMY = ("SCT", "123037004", "Anatomical Structure")
_TISSUE = ("SCT", "85756007", "Tissue")
_NO_CODE = ("", "", "")


def known_structure(name: str) -> Structure:
    """The structure of that name, with its code and Slicer's colour if it is a common organ, such as "kidney_left"."""
    words = " ".join(sorted(re.findall(r"[^\W_]+", name.casefold())))
    if words not in _KNOWN:
        return Structure(name)
    value, meaning, rgb = _KNOWN[words]
    color = (rgb[0] / 255, rgb[1] / 255, rgb[2] / 255) if rgb else Structure.color
    return Structure(name, color, ("SCT", value, meaning))


@lru_cache(maxsize=4096)
def structure_key(name: str) -> str:
    """Equal for names of one structure, such as "Left kidney" and "kidney_left"."""
    code = known_structure(name).code
    return "^".join(code) if code else " ".join(_words(name)) or name


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|[+]|-(?![^\W_])", unicodedata.normalize("NFKC", name).casefold())


def with_distinct_colors(structures: Mapping[int, Structure]) -> dict[int, Structure]:
    """A structure without a colour, or with an earlier one's, gets one that follows from its value."""
    apart = 0.3 / max(1, len(structures)) ** (1 / 3)  # in the RGB cube; small enough that there is always room
    own: dict[tuple[float, float, float], int] = {}
    for value, structure in structures.items():
        if structure.color != Structure.color:
            own.setdefault(structure.color, value)
    used, colored = list(own), dict(structures)
    for value in sorted(structures.keys() - set(own.values())):
        used.append(next(c for c in _colors(value) if all(dist(c, other) > apart for other in used)))
        colored[value] = replace(structures[value], color=used[-1])
    return colored


def _colors(value: int) -> Iterator[tuple[float, float, float]]:
    """Steps of irrational length, so that neighbouring values are far apart and no colour comes twice."""
    for step in count(value, 1009):
        hue, saturation, brightness = (step * length % 1 for length in (0.618034, 0.754878, 0.569841))
        red, green, blue = (round(255 * x) / 255 for x in hsv_to_rgb(hue, 0.4 + saturation / 2, 1 - 0.4 * brightness))
        yield red, green, blue


def terminology_entry(structure: Structure) -> str:
    """The value of a Slicer segment's "TerminologyEntry" tag. Without a code it is Slicer's default, "Tissue"."""
    if structure.code is None:
        codes = (_TISSUE, _TISSUE, _NO_CODE)
    else:
        codes = (_ANATOMY, *_TYPE_AND_SIDE.get(structure.code[:2], (structure.code, _NO_CODE)))
    fields = ("^".join(re.sub(r"[~^|]", " ", part) for part in code) for code in codes)
    return "~".join(
        [
            "Segmentation category and type - 3D Slicer General Anatomy list",
            *fields,
            "Anatomic codes - DICOM master list~^^~^^",
        ]
    )
