"""What a model outlines, as it is named in a segmentation."""

import re
from dataclasses import dataclass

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
