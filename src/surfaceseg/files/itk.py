"""Reading one file through SimpleITK, without its chatter."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

import numpy as np
import SimpleITK as sitk

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import FLIP_LPS

_FORMAT_NAMES = {"NrrdImageIO": "NRRD", "MetaImageIO": "MetaImage", "GDCMImageIO": "DICOM"}
_STDERR_LOCK = Lock()


@contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    """MetaIO and GDCM print straight to the process's standard error, past ITK's own switch for warnings."""
    with _STDERR_LOCK, TemporaryFile() as log, ExitStack() as undo:
        with suppress(OSError):  # a windowed program may have no standard error
            original = os.dup(2)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, 2)
            os.dup2(log.fileno(), 2)
        yield log


def _reader(path: Path, image_io: str) -> sitk.ImageFileReader:
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):  # SimpleITK cannot take such a name
        raise SurfaceSegError(f"The path of {path.name!a} is not valid Unicode; rename it.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    return reader


def _fields(reader: sitk.ImageFileReader) -> dict[str, str]:
    return {key: reader.GetMetaData(key).strip(" \0") for key in reader.GetMetaDataKeys()}


def read_header(path: Path, image_io: str) -> dict[str, str] | None:
    """The header's text fields, or None if the file is no image of that format."""
    reader = _reader(path, image_io)
    with _captured_stderr():
        try:
            reader.ReadImageInformation()
        except RuntimeError:
            return None
    return _fields(reader)


def read_image(path: Path, image_io: str) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """Voxels as (I, J, K, ...), the (4, 4) voxel-to-RAS matrix, and the header's text fields."""
    reader = _reader(path, image_io)
    with _captured_stderr() as log:
        try:
            image = reader.Execute()
        except RuntimeError:
            image = None
        log.seek(0)
        # MetaIO hands back garbage for damaged compressed voxels, and only prints that it did.
        if image is None or b"Uncompress failed" in log.read():
            detached = ", or its data file is missing" if path.suffix.lower() in (".nhdr", ".mhd") else ""
            raise SurfaceSegError(f"The file is cut short, damaged or not a {_FORMAT_NAMES[image_io]} image{detached}.")
    axes = image.GetDimension()
    if axes < 3:
        raise SurfaceSegError(f"It is a {axes}-D image, and a 3-D scan is needed.")
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing())[:3, :3]
    affine[:3, 3] = image.GetOrigin()[:3]
    array = np.moveaxis(sitk.GetArrayFromImage(image), range(axes), range(axes)[::-1])
    return array, FLIP_LPS @ affine, _fields(reader)
