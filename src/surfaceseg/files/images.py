"""Reading scans and label maps, whatever their format."""

import re
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.channels import one_channel
from surfaceseg.files.conventions import as_path, matching_suffix, reading
from surfaceseg.geometry.volume import Volume
from surfaceseg.limits import MOST_LABELS

NIFTI_SUFFIXES = (".nii", ".nii.gz")
IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".seg.nrrd", ".nhdr", ".seg.nhdr", ".mha", ".mhd")
RENAMED_NIFTI = re.compile(r"\.nii([^.]+)\.gz$", re.IGNORECASE)  # a second download: "scan.nii (1).gz"


class LabelLayer(NamedTuple):
    """Slicer keeps segments that overlap in separate layers of one file; any other label map is one layer."""

    volume: Volume
    names: dict[int, str]  # by label value, where the file has them


def read_volume(path: str | Path, *, series: int | str | None = None, channel: int | None = None) -> Volume:
    """Read a NIfTI, NRRD or MetaImage file, or a DICOM series from its folder or from any one of its files.

    Among several series, `series` chooses by number, description or UID. Among several channels or time points,
    `channel` chooses by number, from 0.
    """
    path = as_path(path)
    with reading(path):
        if _suffix(path):
            if series is not None:
                raise SurfaceSegError("It is not DICOM, so it has no series to choose from.")
            array, affine, _ = _read(path)
            return Volume(one_channel(array, channel), affine, path.absolute())
        from surfaceseg.files.dicom import read_dicom

        return read_dicom(path.absolute(), series, channel)


def read_label_layers(path: str | Path) -> list[LabelLayer]:
    """Read a label map, which may be a layered .seg.nrrd."""
    path = as_path(path)
    with reading(path):
        array, affine, header = _read(path)
        segments = [key.removesuffix("_ID") for key in header if key.startswith("Segment") and key.endswith("_ID")]
        if len(segments) > MOST_LABELS:
            raise SurfaceSegError(f"It has {len(segments):,} segments, and the limit is {MOST_LABELS:,}.")
        parts = list(np.moveaxis(array, 3, 0)) if segments and array.ndim == 4 else [array]
        if (count := prod(parts[0].shape[3:])) > 1:
            raise SurfaceSegError(f"It has {count} channels or time points; save the labels as one 3-D image.")
        layers = [LabelLayer(Volume(one_channel(part, None), affine), {}) for part in parts]
        for segment in segments:
            value = header.get(f"{segment}_LabelValue", "1")
            if not value.removeprefix("-").isdecimal():
                raise SurfaceSegError(f"The file is damaged: a segment's label value is {value!r}.")
            for index, layer in enumerate(layers):
                if header.get(f"{segment}_Layer", segment.removeprefix("Segment")) == str(index):
                    layer.names[int(value)] = header.get(f"{segment}_Name", segment)
        return layers


def _suffix(path: Path) -> str:
    """The suffix of an image file's format, or "" for what can only be DICOM."""
    if path.is_dir():
        return ""
    with path.open("rb") as file:  # the libraries would report a file that we may not open as a damaged one
        if not file.read(1):
            raise SurfaceSegError("The file is empty.")
    return ".nii.gz" if RENAMED_NIFTI.search(path.name) else matching_suffix(path, IMAGE_SUFFIXES)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """Voxels as (I, J, K, ...), the (4, 4) voxel-to-RAS matrix, and the header's text fields."""
    suffix = _suffix(path)
    if suffix in NIFTI_SUFFIXES:
        from surfaceseg.files.nifti import read_nifti

        return *read_nifti(path), {}
    if suffix:
        from surfaceseg.files.itk import read_image

        return read_image(path, "MetaImageIO" if suffix in (".mha", ".mhd") else "NrrdImageIO")
    from surfaceseg.files.dicom import read_dicom

    volume = read_dicom(path, None, None)
    return volume.array, volume.affine, {}
