"""DICOM series. GDCM reads each slice; they are stacked here, as ITK would close gaps and straighten a gantry tilt."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.itk import read_header, read_image
from surfaceseg.geometry.prompts import format_position

_GDCM = "GDCMImageIO"
_SOP_CLASS, _INSTANCE, _DESCRIPTION = "0008|0016", "0008|0018", "0008|103e"
_SERIES, _SERIES_NUMBER, _POSITION = "0020|000e", "0020|0011", "0020|0032"


def read_multiframe(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """One DICOM file that holds a whole scan: voxels as (I, J, K, ...) and the (4, 4) voxel-to-RAS matrix."""
    if read_header(path, _GDCM) is None:
        raise SurfaceSegError("It is not a NIfTI, NRRD, MetaImage or DICOM image.")
    array, affine, _ = read_image(path, _GDCM)
    if array.shape[2] == 1:
        raise SurfaceSegError("It is a single DICOM slice; give the folder that holds the whole series.")
    return array, affine


def read_series(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The one series in a folder or below it: voxels as (I, J, K, ...) and the (4, 4) voxel-to-RAS matrix."""
    files = _series_files(folder)
    if len(files) == 1:
        return read_multiframe(files[0])
    arrays, affines = zip(*map(_read_slice, files), strict=True)
    matrices = np.array(affines)
    if len({a.shape for a in arrays}) > 1 or not np.allclose(matrices[:, :3, :2], matrices[0, :3, :2], atol=1e-3):
        raise SurfaceSegError("Its slices differ in size or direction, so they do not form one volume.")
    if arrays[0].shape[2] > 1:
        raise SurfaceSegError(f"It holds {len(files)} multi-frame scans; give the file to use.")
    normal = np.cross(matrices[0, :3, 0], matrices[0, :3, 1])
    order = np.argsort(matrices[:, :3, 3] @ normal)
    affine = matrices[order[0]]
    affine[:3, 2] = _slice_step(matrices[order, :3, 3], [files[index].name for index in order])
    stack = np.concatenate([arrays[index].T for index in order], axis=-3)
    return stack.T, affine


def series_files(source: Path) -> list[Path]:
    """The files of the series that `Volume.source` names, in the order of the volume's third axis."""
    files = _series_files(source) if source.is_dir() else [source]
    if len(files) == 1:
        return files
    matrices = np.array([_read_slice(path)[1] for path in files])
    return [files[n] for n in np.argsort(matrices[:, :3, 3] @ np.cross(matrices[0, :3, 0], matrices[0, :3, 1]))]


def _series_files(folder: Path) -> list[Path]:
    series: dict[str, dict[str, Path]] = defaultdict(dict)
    headers, unread = {}, []
    for path in sorted(folder.rglob("*")):
        if not path.is_file() or path.name.startswith("."):
            continue
        header = read_header(path, _GDCM)
        if header is None:
            unread.append(path)
            continue
        headers[header.get(_SERIES, "")] = header
        # A second copy of a file is the same slice.
        series[header.get(_SERIES, "")][f"{header.get(_INSTANCE, path)} {header.get(_POSITION)}"] = path
    if not series:
        raise SurfaceSegError("The folder holds no DICOM images.")
    if len(series) > 1:
        names = [
            f"{headers[uid].get(_SERIES_NUMBER, '')} {headers[uid].get(_DESCRIPTION, '')}".strip() or uid
            for uid in series
        ]
        listing = ", ".join(f"{name!r} with {len(f)} files" for name, f in zip(names, series.values(), strict=True))
        raise SurfaceSegError(f"It holds {len(series)} DICOM series ({listing}); give a folder with only one of them.")
    ((uid, files),) = series.items()
    for path in unread:  # reports and indexes may lie beside the slices, but they are of another class
        with path.open("rb") as file:
            start = file.read(256)
        if start[128:132] == b"DICM" and headers[uid].get(_SOP_CLASS, "").encode() in start:
            raise SurfaceSegError(f"The slice '{path.name}' is cut short or damaged.")
    return list(files.values())


def _read_slice(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        array, affine, header = read_image(path, _GDCM)
    except SurfaceSegError:
        raise SurfaceSegError(f"The slice '{path.name}' is cut short or damaged.") from None
    if array.shape[2] == 1 and _POSITION not in header:
        raise SurfaceSegError(f"The slice '{path.name}' does not say where it lies in the patient.")
    return array, affine


def _slice_step(positions: np.ndarray, names: list[str]) -> np.ndarray:
    """(3,) mm from one slice to the next, given the (K, 3) RAS positions in order and their files' names."""
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        at = int(gaps.argmin())
        raise SurfaceSegError(
            f"The slices '{names[at]}' and '{names[at + 1]}' lie in the same place, so the series has several "
            "time points, echoes or b-values; give a folder with only one of them."
        )
    step = (positions[-1] - positions[0]) / len(gaps)
    drift = np.linalg.norm(positions - positions[0] - np.arange(len(positions))[:, None] * step, axis=1)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    if drift.max() > 0.2 * usual:  # headers round positions, sometimes to 0.1 mm
        at = int(np.abs(gaps - usual).argmax())
        raise SurfaceSegError(
            f"Slices are missing or unevenly spaced: there is a gap of {gaps[at]:.3g} mm instead of {usual:.3g} mm "
            f"between '{names[at]}' and '{names[at + 1]}', at RAS {format_position(positions[at])}."
        )
    return step
