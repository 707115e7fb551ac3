"""Prompts from Slicer's markups files (.mrk.json)."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import FLIP_LPS, reading
from surfaceseg.geometry.prompts import Box, Point, Prompt

_TO_RAS = {"LPS": FLIP_LPS[:3, :3], "RAS": np.eye(3)}
_MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0}


def read_prompt(path: str | Path) -> Prompt:
    """The one placed point, or the one ROI, in a markups file."""
    path = Path(path).expanduser()
    with reading(path):
        try:
            document = json.loads(path.read_bytes())
        except json.JSONDecodeError as error:
            raise SurfaceSegError(f"It is not a Slicer .mrk.json file (bad JSON at line {error.lineno}).") from None
        except UnicodeError:
            raise SurfaceSegError("It is not a Slicer .mrk.json file, which is UTF-8 text.") from None
        try:
            prompts = [prompt for markup in document["markups"] for prompt in _prompts(markup)]
        except SurfaceSegError:
            raise
        except KeyError as error:
            raise SurfaceSegError(f"It is not a Slicer .mrk.json file: the field {error} is missing.") from None
        except (TypeError, ValueError, AttributeError):
            raise SurfaceSegError("It is not a Slicer .mrk.json file: a field holds the wrong kind of value.") from None
        if len(prompts) != 1:
            raise SurfaceSegError(f"It must hold one placed point or one ROI, but holds {len(prompts) or 'none'}.")
        return prompts[0]


def _prompts(markup: dict[str, Any]) -> list[Prompt]:
    kind = markup["type"]
    if kind not in ("Fiducial", "ROI"):
        raise SurfaceSegError(f"It holds a markup of type {kind!r}, where a point or an ROI is needed.")
    system, unit = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    unit = unit[0] if isinstance(unit, list) and unit else unit  # a coded unit is [value, scheme, meaning]
    if system not in _TO_RAS:
        raise SurfaceSegError(f"Its coordinate system is {system!r}, not LPS or RAS.")
    if unit not in _MM_PER_UNIT:
        raise SurfaceSegError(f"Its unit is {unit!r}, not one of {', '.join(_MM_PER_UNIT)}.")
    to_ras, scale = _TO_RAS[system], _MM_PER_UNIT[unit]
    if kind == "Fiducial":
        placed = [p for p in markup.get("controlPoints", []) if p.get("positionStatus", "defined") == "defined"]
        return [Point(to_ras @ Point(point["position"]).center * scale) for point in placed]
    size = np.array(markup["size"], float) * scale
    if not size.any():  # the ROI was never placed
        return []
    axes = np.array(markup.get("orientation", np.eye(3)), float).reshape(3, 3)
    lengths = np.linalg.norm(axes, axis=0)  # not 1 if a scaling transform was hardened
    return [Box(to_ras @ Point(markup["center"]).center * scale, size * lengths, to_ras @ axes / lengths.clip(1e-12))]
