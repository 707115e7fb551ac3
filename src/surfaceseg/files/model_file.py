"""The model file: one .safetensors whose header carries JSON. Reading the header needs no torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing
from surfaceseg.structure import Structure

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
BUNDLED = Path(__file__).parents[1] / "bundled"
_KEY = "surfaceseg"


@dataclass(frozen=True)
class ModelInfo:
    """A model's header. It holds no name or path from the training data."""

    method: str  # "surface"
    structure: Structure
    sequence: str  # the kind of image, such as "T2 MRI"; may be empty
    labels: tuple[int, ...]  # the training set's label values that were merged into the structure; empty for all
    settings: dict[str, Any]  # the method's own
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # on cases set aside, by prompt, then by metric
    training: dict[str, Any] = field(default_factory=dict)  # recipe, counts of cases and steps, seconds, device
    calibration: dict[str, Any] = field(default_factory=dict)  # what is usual on the cases set aside
    credit: str = ""


def find_model(name_or_path: str | Path) -> Path:
    """The file of a bundled model's name, or the path itself."""
    bundled = bundled_models()
    path = bundled.get(str(name_or_path), Path(name_or_path).expanduser())
    if not path.is_file():
        raise SurfaceSegError(f"The model '{name_or_path}' is neither a file nor bundled ({', '.join(bundled)}).")
    return path


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob(f"*{SUFFIX}"))}


def read_model_info(path: Path) -> ModelInfo:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise SurfaceSegError(f"'{path}' is not a model file, or is truncated ({error}).") from None
    try:
        header = json.loads(metadata[_KEY])
        newer = header.pop("format") > FORMAT_VERSION
        if not newer:
            named = header.pop("structure")
            structure = Structure(named["name"], tuple(named["color"]), named["code"] and tuple(named["code"]))
            return ModelInfo(structure=structure, labels=tuple(header.pop("labels")), **header)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise SurfaceSegError(f"'{path}' is not a SurfaceSeg model: its header does not describe one.") from None
    raise SurfaceSegError(f"'{path}' was saved by a newer SurfaceSeg: upgrade to open it.")


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    return load_file(path)


def write_model(path: Path, info: ModelInfo, tensors: dict[str, np.ndarray]) -> None:
    header = json.dumps({"format": FORMAT_VERSION, **asdict(info)})
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {_KEY: header}))
