"""Reading scans and label maps, whatever their format."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import matching_suffix, reading
from surfaceseg.geometry.volume import Volume

NIFTI_SUFFIXES = (".nii", ".nii.gz")
IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".seg.nrrd", ".nhdr", ".seg.nhdr", ".mha", ".mhd")


class LabelLayer(NamedTuple):
    """Slicer keeps segments that overlap in separate layers of one file; any other label map is one layer."""

    volume: Volume
    names: dict[int, str]  # by label value, where the file has them


def read_volume(path: str | Path) -> Volume:
    """Read a NIfTI, NRRD or MetaImage file, or a folder that holds one DICOM series."""
    path = Path(path).expanduser()
    with reading(path):
        array, affine, _ = _read(path)
        volume = _single_volume(array, affine)
    volume.source = path.absolute()
    return volume


def read_label_layers(path: str | Path) -> list[LabelLayer]:
    """Read a label map, which may be a layered .seg.nrrd."""
    path = Path(path).expanduser()
    with reading(path):
        array, affine, header = _read(path)
        segments = [key.removesuffix("_ID") for key in header if key.startswith("Segment") and key.endswith("_ID")]
        parts = np.moveaxis(array, 3, 0) if segments and array.ndim == 4 else [array]
        layers = [LabelLayer(_single_volume(part, affine), {}) for part in parts]
        for segment in segments:
            for index, layer in enumerate(layers):
                if header.get(f"{segment}_Layer", segment.removeprefix("Segment")) == str(index):
                    layer.names[int(header.get(f"{segment}_LabelValue", 1))] = header.get(f"{segment}_Name", segment)
        return layers


def _read(path: Path) -> tuple[np.ndarray, np.ndarray, dict[str, str]]:
    """Voxels as (I, J, K, ...), the (4, 4) voxel-to-RAS matrix, and the header's text fields."""
    if path.is_dir():
        from surfaceseg.files.dicom import read_series

        return *read_series(path), {}
    with path.open("rb") as file:  # the libraries would report a file that we may not open as a damaged one
        if not file.read(1):
            raise SurfaceSegError("The file is empty.")
    suffix = matching_suffix(path, IMAGE_SUFFIXES)
    if suffix in NIFTI_SUFFIXES:
        from surfaceseg.files.nifti import read_nifti

        return *read_nifti(path), {}
    if suffix:
        from surfaceseg.files.itk import read_image

        return read_image(path, "MetaImageIO" if suffix in (".mha", ".mhd") else "NrrdImageIO")
    from surfaceseg.files.dicom import read_multiframe

    return *read_multiframe(path), {}


def _single_volume(array: np.ndarray, affine: np.ndarray) -> Volume:
    if array.ndim < 3:
        raise SurfaceSegError(f"It is a {array.ndim}-D image, and a 3-D scan is needed.")
    count = len(array.dtype.names or ()) or int(np.prod(array.shape[3:]))
    if count != 1:
        raise SurfaceSegError(f"It has {count} channels or time points; save the one to use as a 3-D image.")
    return Volume(array.reshape(array.shape[:3], order="A"), affine)
