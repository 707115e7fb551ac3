"""What a Prior-Net model returns."""

from dataclasses import dataclass, field

from surfaceseg.geometry.volume import Volume
from surfaceseg.provenance import Provenance
from surfaceseg.structure import Structure


@dataclass(frozen=True, eq=False)
class LabelResult:
    crop: Volume  # label values, on the part of the image's grid that was searched
    image: Volume
    structures: dict[int, Structure]  # all of the model's, by label value, whether found or not
    disagreement_crop: Volume | None = None  # on the same voxels: how many templates alone gave another label
    certainty: float = 1.0  # the mean probability of the chosen label, over the structures
    warnings: tuple[str, ...] = ()  # sentences: why the result is likely to be wrong
    provenance: Provenance = field(default_factory=Provenance)
