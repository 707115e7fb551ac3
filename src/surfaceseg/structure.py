"""What a model outlines, as it is named in a segmentation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Structure:
    name: str
    color: tuple[float, float, float] = (0.95, 0.75, 0.25)  # RGB, 0 to 1
    code: tuple[str, str, str] | None = None  # coding scheme, value and meaning, such as ("SCT", "41216001", "Prostate")
