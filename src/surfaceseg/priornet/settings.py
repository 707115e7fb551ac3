"""A Prior-Net model's settings, and the named recipes. Needs no torch."""

from dataclasses import dataclass
from typing import Any

from surfaceseg.files.model_file import ModelInfo

Triple = tuple[int, int, int]
FUSIONS = ("csam", "concatenation", "single encoder", "no template")


@dataclass(frozen=True)
class Settings:
    """Triples run along S, A and R. Those left empty are planned from the training data."""

    # The network
    widths: tuple[tuple[int, ...], ...] = ((8,), (24, 24), (48, 48), (64, 64))  # each convolution's, by level
    published: bool = False  # Cicek et al.'s layers, and a template encoder as large as the image's
    fusion: str = "csam"  # one of FUSIONS
    evidence: bool = True  # the template's features and labels reach the answer, and do not only weigh it
    planar: bool = False  # slice by slice
    strides: tuple[Triple, ...] = ()  # from each level to the next

    # What it is shown
    aligned: bool = True  # otherwise the template only shares the scan's centre
    spacing_mm: tuple[float, ...] = ()
    patch: tuple[int, ...] = ()  # cells, in training
    margin_mm: float = 0.0  # searched around the aligned template's labels
    window: tuple[float, float] | None = None  # Hounsfield units, for CT
    mirror: bool | None = None  # whether mirror images are trained on
    partners: tuple[int, ...] = ()  # for each class from the background on, its class in a mirror image
    widest_mm: float | None = None  # a model of cropped scans needs a region in any wider scan

    @classmethod
    def of(cls, info: ModelInfo) -> "Settings":
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

        return cls(**{name: frozen(value) for name, value in info.settings.items()})


@dataclass(frozen=True)
class Recipe:
    summary: str
    settings: Settings


def _published(planar: bool) -> Settings:
    return Settings(
        widths=((16, 32), (32, 64), (64, 128), (128, 256)),
        published=True,
        evidence=False,
        planar=planar,
        strides=((1 if planar else 2, 2, 2),) * 3,
        aligned=False,
        mirror=False,
    )


RECIPES = {
    "default": Recipe("Aligns the template to each scan, and uses its labels as evidence.", Settings()),
    "xie-3d": Recipe("Xie et al.'s Prior-Net as published; it needs a GPU or many hours.", _published(False)),
    "xie-2d": Recipe("The same on pairs of axial slices.", _published(True)),
}
