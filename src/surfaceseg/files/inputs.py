"""Keeping an output from replacing an input."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape
from pathlib import Path

from surfaceseg.errors import SurfaceSegError


def check_not_input(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a path that is, under any name, one of these files, a detached header's data or a DICOM folder's slice."""
    if not path.is_file():
        return
    for source in filter(None, inputs):
        if source.is_dir():
            if not _is_among(path, source.rglob("*")):
                continue
            from surfaceseg.files.dicom import series_files

            files = series_files(source)  # an earlier result may lie beside the slices
        else:
            files = [source, *_data_files(source)]
        if _is_among(path, files):
            raise SurfaceSegError(f"Cannot write '{path}': it would replace the input '{source}'; choose another name.")


def _is_among(path: Path, files: Iterable[Path]) -> bool:
    for file in files:
        with suppress(OSError, ValueError):
            if path.samefile(file):
                return True
    return False


def _data_files(header: Path) -> Iterator[Path]:
    """Whatever a detached header may name: one file, a list of them, or a numbered pattern."""
    if header.suffix.lower() not in (".nhdr", ".mhd") or not header.is_file():
        return
    text = header.read_text(encoding="utf-8", errors="surrogateescape")
    for names in re.findall(r"^(?:data ?file:|ElementDataFile *=)(.*)", text, re.IGNORECASE | re.MULTILINE | re.DOTALL):
        for name in map(str.strip, names.splitlines()):
            file = header.parent / re.sub(r"( +-?\d+){3,4}$", "", name)
            yield file
            if "%" in file.name:
                yield from file.parent.glob(re.sub(r"%\d*d", "*", escape(file.name)))
