"""What all file formats share: the LPS frame, how a name tells the format, and how errors name the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from surfaceseg.errors import SurfaceSegError

FLIP_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # from RAS to LPS, and back


def matching_suffix(path: Path, suffixes: Iterable[str]) -> str:
    """The longest of the lower-case suffixes that the name ends with in any letter case, or ""."""
    return max((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), key=len, default="")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Readers say only what is wrong; this adds which file it is."""
    try:
        yield
    except FileNotFoundError:
        raise SurfaceSegError(f"Cannot read '{path}': there is no such file or folder.") from None
    except OSError as error:
        raise SurfaceSegError(f"Cannot read '{path}': {error.strerror or error}.") from None
    except MemoryError:
        raise SurfaceSegError(f"Cannot read '{path}': it does not fit in memory.") from None
    except SurfaceSegError as error:
        cause = str(error)
        raise SurfaceSegError(f"Cannot read '{path}': {cause[0].lower()}{cause[1:]}") from None
