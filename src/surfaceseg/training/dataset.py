"""Reading, checking and extending a data set: a folder with images/ and labels/, paired by name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

import numpy as np
from scipy import ndimage

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing_all
from surfaceseg.files.images import read_label_layers, read_volume
from surfaceseg.files.label_choice import choose_labels, labels_in, merged
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.geometry.labels import paste, trim, window
from surfaceseg.geometry.topology import without_islands
from surfaceseg.geometry.volume import Volume
from surfaceseg.training.cases import CaseFiles as CaseFiles
from surfaceseg.training.cases import name_key, pair_cases, scans_by_key

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


@dataclass(frozen=True)
class CaseReport:
    name: str
    label_values: list[int]  # those in the label file, without the background
    problems: list[str]  # one sentence each; empty for a usable case


def find_cases(folder: str | Path) -> list[CaseFiles]:
    """The cases in order of name. A file without its partner is an error, so that no case is left out unnoticed."""
    cases, problems = pair_cases(Path(folder).expanduser())
    if problems:
        first, *others = (problem for listed in problems.values() for problem in listed)
        raise SurfaceSegError(f"{first[:-1]} (and {len(others)} more like it)." if others else first)
    return cases


def read_case(files: CaseFiles, labels: Sequence[int] | None = None, one_piece: bool = False) -> tuple[Volume, Volume]:
    """The image, and the chosen label values (by default all) merged into a uint8 0/1 mask.

    The mask lies on the label's own grid, extended over the image if the file was cropped: a result that is scored on
    that grid must not be cut off where it is wrong. With `one_piece`, as for training, specks away from the organ are
    dropped, since one stray voxel would move its bounds, and large separate pieces are refused.
    """
    image, mask, report = _examine(files, labels, one_piece)
    if image is None or mask is None or report.problems:
        raise SurfaceSegError(report.problems[0])
    corners = mask.to_index(image.to_world(np.array(list(product(*((0, n - 1) for n in image.array.shape))))))
    low = np.minimum(np.rint(corners.min(axis=0)).astype(int), 0)
    high = np.maximum(np.rint(corners.max(axis=0)).astype(int) + 1, mask.array.shape)
    return image, window(mask, low, high)


def check_values_occur(cases: Sequence[CaseFiles], labels: Sequence[int]) -> None:
    """Refuse a label value that no case has. Some cases may lack one, as a scan may lack a zone."""
    missing = set(labels)
    for files in cases:
        if not missing:
            return
        with suppress(SurfaceSegError):  # an unreadable label is reported when its case is read
            missing -= {label.value for label in labels_in(read_label_layers(files.label))}
    if missing:
        raise SurfaceSegError(f"The data set has no voxel of value {' or '.join(map(str, sorted(missing)))}.")


def check_cases(folder: str | Path, labels: Sequence[int] | None = None, one_piece: bool = False) -> list[CaseReport]:
    """Read every case and list all that is wrong, in order of name."""
    cases, problems = pair_cases(Path(folder).expanduser())
    reports = [_examine(files, labels, one_piece)[2] for files in cases]
    reports += [CaseReport(name, [], listed) for name, listed in problems.items()]
    return sorted(reports, key=lambda report: name_key(report.name))


def add_case(folder: str | Path, name: str, image: Volume, label: Volume) -> CaseFiles:
    """Save a new case. Its name is made fit for a file, and gets a number if it is taken."""
    folder = Path(folder).expanduser()
    base = re.sub(r"[^\w-]+", "_", name)[:50].strip("_-") or "case"
    if _WINDOWS_DEVICES.fullmatch(base):
        base = f"case_{base}"
    taken = scans_by_key(folder / "images") | scans_by_key(folder / "labels")
    name = next(n for n in (f"{base}_{i}" if i > 1 else base for i in count(1)) if name_key(n) not in taken)
    files = CaseFiles(name, folder / "images" / f"{name}.nrrd", folder / "labels" / f"{name}.nrrd")
    with replacing_all([files.image, files.label]) as drafts:
        for draft, volume in zip(drafts, (image, label), strict=True):
            write_nrrd(draft, volume)
    return files


def _examine(
    files: CaseFiles, labels: Sequence[int] | None, one_piece: bool = False
) -> tuple[Volume | None, Volume | None, CaseReport]:
    image, mask, values, problems = None, None, [], []
    try:
        image = read_volume(files.image)
        finite = image.array[np.isfinite(image.array)] if image.array.dtype.kind == "f" else image.array
        if finite.size == 0 or finite.min() == finite.max():
            problems.append(f"The image of case '{files.name}' is blank: all its voxels have one value.")
    except SurfaceSegError as error:
        problems.append(str(error))
    try:
        present = labels_in(read_label_layers(files.label))
        values = sorted({label.value for label in present})
        mask = merged(choose_labels(present, labels, None))
        mask = _without_strays(mask) if one_piece else mask
    except SurfaceSegError as error:
        problems.append(f"The label of case '{files.name}': {error}")
    if image is not None and mask is not None and _share_within(mask, image) < 0.5:
        problems.append(f"The label of case '{files.name}' lies mostly or wholly outside its image.")
    return image, mask, CaseReport(files.name, values, problems)


def _without_strays(mask: Volume) -> Volume:
    part = trim(mask)
    main = without_islands(ndimage.maximum_filter(part.array, 3) > 0)  # thick slices may only just meet
    return paste(Volume(part.array * main, part.affine), mask)


def _share_within(mask: Volume, image: Volume) -> float:
    """The fraction of the mask's voxels that lie in the image, from a sample of them."""
    mask = trim(mask)
    voxels = np.flatnonzero(mask.array)
    sample = np.column_stack(np.unravel_index(voxels[:: len(voxels) // 5000 + 1], mask.array.shape))
    indices = image.to_index(mask.to_world(sample))
    return float(((indices >= -0.5) & (indices <= np.array(image.array.shape) - 0.5)).all(axis=1).mean())
