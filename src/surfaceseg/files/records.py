"""Reading back which model, version and prompt made a result."""

import csv
import json
import re
from dataclasses import fields
from pathlib import Path

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import as_path, matching_suffix, reading
from surfaceseg.provenance import RECORD_KEY, Provenance


def read_provenance(path: str | Path) -> Provenance:
    """The record in a file that a result was saved as. STL has no room for one."""
    path = as_path(path)
    with reading(path):
        path.open("rb").close()  # the libraries would not say why they cannot open it
        suffix = matching_suffix(path, _READERS)
        try:
            record = json.loads(_READERS[suffix](path))
            return Provenance(**{field.name: str(record[field.name]) for field in fields(Provenance)})
        except Exception:  # each library has its own errors for a damaged file
            raise SurfaceSegError("It holds no record of a SurfaceSeg result.") from None


def _header_lines(path: Path) -> str:
    """Joined, since a long record takes several lines."""
    pattern, pieces = re.compile(rf"(?:# |comment )?{RECORD_KEY}:[ =](.*)"), []
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            if line.startswith(("\n", "v ", "end_header")):
                break
            if found := pattern.match(line):
                pieces.append(found[1])
    return "".join(pieces)


def _nrrd(path: Path) -> str:
    return _header_lines(path).replace("\\\\", "\\")


def _nifti(path: Path) -> str:
    from nibabel import Nifti1Header
    from nibabel.openers import Opener

    with Opener(str(path)) as file:
        contents = [extension.get_content() for extension in Nifti1Header.from_fileobj(file).extensions]
    start = f"{RECORD_KEY}: ".encode()
    return next(content for content in contents if content[: len(start)] == start)[len(start) :].decode()


def _vtk(path: Path) -> str:
    from surfaceseg.files.surfaces import poly_data

    return poly_data(path, path.suffix.lower()).GetFieldData().GetAbstractArray(RECORD_KEY).GetValue(0)


def _dicom(path: Path) -> str:
    from pydicom import dcmread

    from surfaceseg.files.dicom_source import RECORD_ELEMENT, RECORD_GROUP

    value = dcmread(path, stop_before_pixels=True).private_block(RECORD_GROUP, RECORD_KEY)[RECORD_ELEMENT].value
    return value.decode() if isinstance(value, bytes) else value  # a file with implicit types does not say it is text


def _picture(path: Path) -> str:
    from PIL import Image

    with Image.open(path) as picture:
        return picture.info[RECORD_KEY]


def _table(path: Path) -> str:
    with path.open(newline="", encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    return json.dumps({key: re.sub(r"^'(?=\s*[-=+@])", "", cell) for key, cell in row.items()})


_READERS = {
    ".obj": _header_lines,
    ".ply": _header_lines,
    ".vtp": _vtk,
    ".vtk": _vtk,
    ".nrrd": _nrrd,
    ".nii": _nifti,
    ".nii.gz": _nifti,
    ".dcm": _dicom,
    ".png": _picture,
    ".csv": _table,
}
