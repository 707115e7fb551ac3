"""Cases held in memory for one run, and which of them are set aside."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import Volume

_ASIDE_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Case:
    person: str
    split: str  # as the data set gives it, or ""
    image: Volume
    mask: Volume  # 0 and 1

    @cached_property
    def bounds(self) -> Box:
        return label_bounds(self.mask)

    def cropped(self) -> "Case":
        """A copy of only the organ's surroundings, wide enough for the look that follows a click."""
        size = self.bounds.size
        region = Box(self.bounds.center, size + np.minimum(2.5 * size.max(), np.maximum(size, 100)))
        image, mask = (Volume(v.array.copy(), v.affine) for v in (self.image.crop(region), self.mask.crop(region)))
        return Case(self.person, self.split, image, mask)


def _lot(person: str) -> float:
    """A number from 0 to 1 that depends on the name alone, so a person's side does not change as others are added."""
    return int.from_bytes(hashlib.sha256(person.encode(errors="replace")).digest()[:4], "big") / 2**32


def set_aside(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The cases to train on and those to score on. All scans of a person are on one side."""
    people = sorted({case.person for case in cases}, key=_lot)
    if any(case.split for case in cases):
        aside = {case.person for case in cases if case.split.lower() in ("val", "validation", "test")}
    else:
        count = max(1, sum(_lot(person) < _ASIDE_SHARE for person in people))
        aside = set(people[: min(count, len(people) // 2)])
    return [case for case in cases if case.person not in aside], [case for case in cases if case.person in aside]
