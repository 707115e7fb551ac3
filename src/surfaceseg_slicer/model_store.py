"""The models on offer: the bundled ones, and the user's own in a folder that upgrades leave alone."""

from __future__ import annotations

import filecmp
import logging
import os
import re
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing
from surfaceseg_slicer.setup import missing_packages

if TYPE_CHECKING:  # model_file needs safetensors, which is absent until the first-run install
    from surfaceseg.files.model_file import ModelInfo

_USER = "user/"  # keeps a user's keys apart from those of models that a later release bundles


def home_folder() -> Path:
    """The user's own folder, shared by every Slicer version: $SURFACESEG_HOME or ~/.surfaceseg."""
    return Path(os.environ.get("SURFACESEG_HOME") or "~/.surfaceseg").expanduser().absolute()


@dataclass(frozen=True)
class ModelEntry:
    key: str  # what a scene stores: "prostate" for a bundled model, "user/liver-ct" for the user's
    path: Path
    info: ModelInfo
    label: str  # for lists, such as "Prostate, T2 MRI"; no two entries share one


class ModelStore:
    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder).absolute() if folder else home_folder() / "models"

    def entries(self, method: str | None = None) -> list[ModelEntry]:
        """The readable models, of one method or all, bundled ones first. Empty before the first-run install."""
        if "safetensors" in missing_packages():
            return []
        from surfaceseg.files.model_file import read_model_info

        found = []
        for key, path in self._paths().items():
            try:
                info = read_model_info(path)
            except SurfaceSegError as error:
                logging.warning("%s", error)
                continue
            if method in (None, info.method):
                found.append(ModelEntry(key, path, info, ", ".join(filter(None, (info.structure.name, info.sequence)))))
        uses = Counter(entry.label for entry in found)
        return [
            replace(entry, label=f"{entry.label} ({entry.path.stem if entry.key.startswith(_USER) else 'bundled'})")
            if uses[entry.label] > 1
            else entry
            for entry in found
        ]

    def resolve(self, key_or_path: str | Path) -> Path:
        """The file of an entry's key, or the path itself."""
        paths = self._paths()
        path = paths.get(str(key_or_path), Path(key_or_path).expanduser())
        if not path.is_file():
            raise SurfaceSegError(
                f"The model '{key_or_path}' is neither a file nor one of this computer's ({', '.join(paths)})."
            )
        return path.absolute()

    def import_model(self, source: str | Path) -> str:
        """Copy a model file in under a free name, and return its key. A model that is here already keeps its key."""
        from surfaceseg.files.model_file import SUFFIX, read_model_info

        source = Path(source)
        info = read_model_info(source)
        for key, path in self._paths().items():
            if filecmp.cmp(source, path, shallow=False):
                return key
        stem = "-".join(re.findall(r"\w+", f"{info.structure.name} {info.sequence}".lower()))[:60] or "model"
        return _USER + _copy_to_free_name(source, self.folder / f"{stem}{SUFFIX}").stem

    def export_model(self, key: str, folder: str | Path) -> Path:
        """Copy a model into a folder under a free name, and return the file written."""
        source = self.resolve(key)
        return _copy_to_free_name(source, Path(folder) / source.name)

    def _paths(self) -> dict[str, Path]:
        from surfaceseg.files.model_file import SUFFIX, bundled_models

        return {**bundled_models(), **{_USER + path.stem: path for path in sorted(self.folder.glob(f"[!.]*{SUFFIX}"))}}


def _copy_to_free_name(source: Path, wanted: Path) -> Path:
    """The name is claimed with an empty file first, so that two jobs that end together get different ones."""
    target = wanted
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        for number in count(2):
            with suppress(FileExistsError):
                target.touch(exist_ok=False)
                break
            target = wanted.with_stem(f"{wanted.stem}-{number}")
    except OSError as error:
        raise SurfaceSegError(f"Cannot write in '{wanted.parent}': {error.strerror}.") from None
    try:
        with replacing(target) as draft:
            shutil.copyfile(source, draft)
    except SurfaceSegError:
        target.unlink()
        raise
    return target
