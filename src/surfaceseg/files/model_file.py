"""The model file: one .safetensors whose header carries JSON. Reading the header needs no torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing
from surfaceseg.structure import Structure

FORMAT_VERSION = 2  # 2 added `structures` and `digest`
SUFFIX = ".safetensors"
BUNDLED = Path(__file__).parents[1] / "bundled"
_KEY = "surfaceseg"


@dataclass(frozen=True)
class ModelInfo:
    """A model's header. It holds no name or path from the training data."""

    method: str  # "surface" or "priornet"
    structure: Structure  # for Prior-Net, all its structures together
    sequence: str  # the kind of image, such as "T2 MRI"; may be empty
    labels: tuple[int, ...]  # the training set's label values that make up the structure; may be empty for all
    settings: dict[str, Any]  # the method's own
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # on cases set aside, by prompt, then by metric
    training: dict[str, Any] = field(default_factory=dict)  # recipe, counts of cases and steps, seconds, device
    calibration: dict[str, Any] = field(default_factory=dict)  # what is usual on the cases set aside
    credit: str = ""
    structures: tuple[Structure, ...] = ()  # Prior-Net's, one for each of `labels`
    digest: str = ""  # of the tensors, set on writing

    @property
    def by_label(self) -> dict[int, Structure]:
        return dict(zip(self.labels, self.structures, strict=False))

    @property
    def identity(self) -> str:
        """Tells this model from others in a result's record."""
        return f"{self.structure.name} ({self.method}) {self.digest}".strip()


def find_model(name_or_path: str | Path) -> Path:
    """The file of a bundled model's name, or the path itself."""
    bundled = bundled_models()
    path = bundled.get(str(name_or_path), Path(name_or_path).expanduser())
    if not path.is_file():
        raise SurfaceSegError(f"The model '{name_or_path}' is neither a file nor bundled ({', '.join(bundled)}).")
    return path


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob(f"*{SUFFIX}"))}


def template_files(model: Path) -> tuple[Path, Path]:
    """Where the image and labels of a model's template lie if it is one patient's scan, which no model holds."""
    return model.with_suffix(".template.nrrd"), model.with_suffix(".template-labels.nrrd")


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
            whole, *parts = (
                Structure(named["name"], tuple(named["color"]), named["code"] and tuple(named["code"]))
                for named in (header.pop("structure"), *header.pop("structures", ()))
            )
            return ModelInfo(structure=whole, structures=tuple(parts), labels=tuple(header.pop("labels")), **header)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise SurfaceSegError(f"'{path}' is not a SurfaceSeg model: its header does not describe one.") from None
    raise SurfaceSegError(f"'{path}' was saved by a newer SurfaceSeg: upgrade to open it.")


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    return load_file(path)


def write_model(path: Path, info: ModelInfo, tensors: dict[str, np.ndarray]) -> None:
    info = replace(info, digest=hashlib.sha256(save(tensors)).hexdigest()[:12])
    header = json.dumps({"format": FORMAT_VERSION, **asdict(info)})
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {_KEY: header}))
