"""Reading, checking and extending a data set: a folder of images and labels, paired by name.

To list every problem of a set at once, collect them and raise at the end:

    problems: list[str] = []
    cases = find_cases(folder, problems)  # unpaired files and bad tables
    with collecting(problems):
        structures = dataset_structures(folder, cases, chosen)
        for files in cases:
            with collecting(problems):
                image, labels = read_label_case(files, structures)
                places[files.name] = label_places(labels)
        problems += odd_cases(places, structures).values()  # both are in anatomy.py
    refuse(problems)
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

import numpy as np
from scipy import ndimage

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing_all
from surfaceseg.files.images import read_volume
from surfaceseg.files.label_choice import Label, merged
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.geometry.labels import paste, trim, window
from surfaceseg.geometry.topology import without_islands
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure
from surfaceseg.training.case_labels import Choice, check_choice, label_map, organ_labels, read_labels, survey
from surfaceseg.training.case_labels import dataset_structures as dataset_structures
from surfaceseg.training.cases import CaseFiles as CaseFiles
from surfaceseg.training.cases import case_folders, name_key, pair_cases, scans_by_key

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


@dataclass(frozen=True)
class CaseReport:
    name: str
    label_values: list[int]  # those in the label file, without the background
    problems: list[str]  # one sentence each; empty for a usable case


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Note what the block refuses, and go on."""
    try:
        yield
    except SurfaceSegError as error:
        problems += str(error).splitlines()


def refuse(problems: Sequence[str]) -> None:
    """Raise one error with a line for each problem, if there is any."""
    if problems:
        raise SurfaceSegError("\n".join(problems))


def find_cases(folder: str | Path, problems: list[str] | None = None) -> list[CaseFiles]:
    """The cases in order of name. A file without its partner is an error, so that no case is left out unnoticed.

    Given a list of `problems`, such errors are added to it instead, unless no case at all is complete.
    """
    cases, by_name = pair_cases(Path(folder).expanduser())
    found = [problem for listed in by_name.values() for problem in listed]
    if problems is None or not cases:
        refuse(found)
    else:
        problems += found
    return cases


def read_case(files: CaseFiles, labels: Choice = None, one_piece: bool = False) -> tuple[Volume, Volume]:
    """The image, and the labels of the chosen values or names (by default all) merged into a uint8 0/1 mask.

    The mask lies on the label's own grid, extended over the image if the file was cropped: a result that is scored on
    that grid must not be cut off where it is wrong. With `one_piece`, as for training, specks away from the organ are
    dropped, since one stray voxel would move its bounds, and large separate pieces are refused.
    """
    return _read(files, lambda present: _organ(files, present, labels, one_piece))


def read_label_case(files: CaseFiles, labels: Mapping[int, Structure]) -> tuple[Volume, Volume]:
    """The image, and one map of these structures under their values, on the same grid as `read_case` uses.

    The map is uint8, or int32 for values above 255. A segment is found by its name, and one without by its value.
    """
    return _read(files, lambda present: label_map(files, present, labels))


def check_values_occur(cases: Sequence[CaseFiles], labels: Choice) -> None:
    """Refuse a label value or name that no case has. Some cases may lack one, as a scan may lack a zone."""
    if labels and (found := survey(cases, labels)):
        check_choice(found, labels)


def check_cases(folder: str | Path, labels: Choice = None, one_piece: bool = False) -> list[CaseReport]:
    """Read every case and list all that is wrong, in order of name."""
    cases, problems = pair_cases(Path(folder).expanduser())
    reports = [CaseReport(name, [], listed) for name, listed in problems.items()]
    for files in cases:
        _, _, present, found = _examine(files, lambda present, files=files: _organ(files, present, labels, one_piece))  # type: ignore[misc]
        reports.append(CaseReport(files.name, sorted({label.value for label in present}), found))
    return sorted(reports, key=lambda report: name_key(report.name))


def add_case(folder: str | Path, name: str, image: Volume, label: Volume) -> CaseFiles:
    """Save a new case. Its name is made fit for a file, and gets a number if it is taken."""
    folder = Path(folder).expanduser()
    base = re.sub(r"[^\w-]+", "_", name)[:50].strip("_-") or "case"
    if _WINDOWS_DEVICES.fullmatch(base):
        base = f"case_{base}"
    images, labels = case_folders(folder)
    taken = scans_by_key(images) | scans_by_key(labels)
    name = next(n for n in (f"{base}_{i}" if i > 1 else base for i in count(1)) if name_key(n) not in taken)
    files = CaseFiles(name, images / f"{name}.nrrd", labels / f"{name}.nrrd")
    with replacing_all([files.image, files.label]) as drafts:
        for draft, volume in zip(drafts, (image, label), strict=True):
            write_nrrd(draft, volume)
    return files


def _read(files: CaseFiles, target: Callable[[list[Label]], Volume]) -> tuple[Volume, Volume]:
    image, mask, _, problems = _examine(files, target)
    if image is None or mask is None or problems:
        raise SurfaceSegError("\n".join(problems))
    corners = mask.to_index(image.to_world(np.array(list(product(*((0, n - 1) for n in image.array.shape))))))
    low = np.minimum(np.rint(corners.min(axis=0)).astype(int), 0)
    high = np.maximum(np.rint(corners.max(axis=0)).astype(int) + 1, mask.array.shape)
    return image, window(mask, low, high)


def _examine(
    files: CaseFiles, target: Callable[[list[Label]], Volume]
) -> tuple[Volume | None, Volume | None, list[Label], list[str]]:
    """The image, the target made of the case's labels, those labels, and the case's problems."""
    image, mask, present = None, None, []
    problems: list[str] = []
    with collecting(problems):
        image = read_volume(files.image)
        finite = image.array[np.isfinite(image.array)] if image.array.dtype.kind == "f" else image.array
        if finite.size == 0 or finite.min() == finite.max():
            problems.append(f"The image of case '{files.name}' is blank: all its voxels have one value.")
    try:
        present = read_labels(files)
        mask = target(present)
    except SurfaceSegError as error:
        problems.append(f"The label of case '{files.name}': {error}")
    if image is not None and mask is not None and _share_within(mask, image) < 0.5:
        problems.append(f"The label of case '{files.name}' lies mostly or wholly outside its image.")
    return image, mask, present, problems


def _organ(files: CaseFiles, present: list[Label], labels: Choice, one_piece: bool) -> Volume:
    mask = merged(organ_labels(files, present, labels))
    return _without_strays(mask) if one_piece else mask


def _without_strays(mask: Volume) -> Volume:
    part = trim(mask)
    main = without_islands(ndimage.maximum_filter(part.array, 3) > 0)  # thick slices may only just meet
    return paste(Volume(part.array * main, part.affine), mask)


def _share_within(mask: Volume, image: Volume) -> float:
    """The fraction of the mask's voxels that lie in the image, from a sample of them."""
    mask = trim(mask)
    voxels = np.flatnonzero(mask.array.T != 0)  # in the order of the memory
    sample = np.column_stack(np.unravel_index(voxels[:: len(voxels) // 5000 + 1], mask.array.shape, order="F"))
    indices = image.to_index(mask.to_world(sample))
    return float(((indices >= -0.5) & (indices <= np.array(image.array.shape) - 0.5)).all(axis=1).mean())
