"""What all file formats share: the LPS frame, and how a name tells its format."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

FLIP_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # from RAS to LPS, and back


def matching_suffix(path: Path, suffixes: Iterable[str]) -> str:
    """The longest of the lower-case suffixes that the name ends with in any letter case, or ""."""
    return max((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), key=len, default="")
