"""Keeping an output from replacing an input."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape
from pathlib import Path

from surfaceseg.errors import SurfaceSegError


def check_not_input(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a path that is, under any name, one of these files, a detached header's data or a DICOM folder's slice."""
    try:
        sources = list(filter(None, inputs)) if path.is_file() else []
        dicom = bool(sources) and _is_dicom_image(path)  # an earlier result is none
        for source in sources:
            if _is_among(path, [source, *_data_files(source)]) or (dicom and _is_slice(path, source)):
                raise SurfaceSegError(
                    f"Cannot write '{path}': it would replace the input '{source}'; use another name."
                )
    except OSError as error:
        raise SurfaceSegError(f"Cannot write '{path}': {error.strerror}.") from None


def _is_dicom_image(path: Path) -> bool:
    from surfaceseg.files.dicom_headers import read_header

    header = read_header(path)
    return header is not None and bool(header.frames)


def _is_slice(path: Path, source: Path) -> bool:
    """Whether a DICOM image is in the source folder, or beside the source slice."""
    from surfaceseg.files.dicom_headers import files_in, read_header

    if not source.exists():
        return False
    if source.is_dir():
        return _is_among(path, files_in(source, below=True))
    return read_header(source) is not None and _is_among(path, files_in(source.parent, below=True))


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
