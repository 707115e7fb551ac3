"""How large an input may be. Anything larger is refused from its header, before memory is spent on it."""

from collections.abc import Iterable
from math import prod
from pathlib import Path

from surfaceseg.errors import SurfaceSegError

MOST_VOXELS = 2**31  # in one file or series, all channels together; a 512 x 512 x 2,000 CT has a quarter of that
MOST_IMAGE_BYTES = 8 * 2**30  # the same, as held in memory
MOST_FILES = 100_000  # in a folder that is searched for DICOM slices
MOST_CASES = 20_000  # in a training set or a batch
MOST_LABELS = 1_000  # structures in a label map or a model
MOST_MESH_POINTS = 10_000_000  # a closed mesh has twice as many triangles
MOST_MESH_BYTES = 2**30
MOST_TEXT_BYTES = 16 * 2**20  # a markups file or a table


def check_image_size(shape: Iterable[int], voxel_bytes: int) -> None:
    """Refuse the image that a header announces, if it is too large."""
    lengths = [int(length) for length in shape]
    size = " x ".join(f"{length:,}" for length in lengths)
    if prod(lengths) > MOST_VOXELS:
        raise SurfaceSegError(f"It has {size} voxels, and the limit is {MOST_VOXELS:,}; crop or resample it.")
    if prod(lengths) * voxel_bytes > MOST_IMAGE_BYTES:
        raise SurfaceSegError(
            f"Its {size} voxels of {voxel_bytes} bytes pass the limit of {MOST_IMAGE_BYTES >> 30} GiB; "
            "crop it or save it in a smaller type."
        )


def could_hold(path: Path, voxel_bytes: int) -> bool:
    """Whether a file is long enough for what its header announces, even at the best ratio that gzip can reach."""
    return path.stat().st_size * 1032 >= voxel_bytes


def check_file_size(path: Path, most_bytes: int) -> None:
    if (size := path.stat().st_size) > most_bytes:
        raise SurfaceSegError(f"It has {size / 2**20:,.0f} MiB, and the limit for such a file is {most_bytes >> 20:,}.")
