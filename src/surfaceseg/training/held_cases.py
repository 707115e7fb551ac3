"""Cases held for one run, and which of them are set aside."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import label_bounds, trim
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import Volume

Item = TypeVar("Item")

_ASIDE_SHARE = 0.15
_TRAINED, _ASIDE = ("train", "training"), ("val", "valid", "validation", "test", "testing")


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    person: str
    split: str  # as the data set gives it, or ""
    image: Volume
    mask: Volume  # 0 and 1; for Prior-Net, classes

    @cached_property
    def bounds(self) -> Box:
        return label_bounds(self.mask)

    @cached_property
    def classes(self) -> list[int]:
        """Those that the mask has, without the background."""
        return [int(value) for value in np.flatnonzero(np.bincount(trim(self.mask).array.ravel())) if value]

    @property
    def fingerprint(self) -> int:
        """Changes with any edit of the labels, and with most of the image."""
        parts = self.mask.affine.round(3), self.image.array[::4, ::4, ::4], trim(self.mask).array
        return zlib.crc32(b"".join(part.tobytes("F") for part in parts))

    def cropped(self) -> "Case":
        """A copy of only the organ's surroundings, wide enough for the look that follows a click."""
        size = self.bounds.size
        region = Box(self.bounds.center, size + np.minimum(2.5 * size.max(), np.maximum(size, 100)))
        image, mask = (Volume(v.array.copy(), v.affine) for v in (self.image.crop(region), self.mask.crop(region)))
        return replace(self, image=image, mask=mask)


def _lot(person: str) -> float:
    """A number from 0 to 1 that depends on the name alone, so a person's side does not change as others are added."""
    return int.from_bytes(hashlib.sha256(person.encode(errors="replace")).digest()[:4], "big") / 2**32


def set_aside(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The cases to train on and those to score on. All scans of a person are on one side."""
    people = sorted({case.person for case in cases}, key=_lot)
    if any(case.split for case in cases):
        for case in cases:
            if case.split.lower() not in ("", *_TRAINED, *_ASIDE):
                raise SurfaceSegError(
                    f"The split of '{case.name}' must be one of {', '.join(_TRAINED + _ASIDE)}, not '{case.split}'."
                )
        aside = {case.person for case in cases if case.split.lower() in _ASIDE}
    else:
        count = max(1, sum(_lot(person) < _ASIDE_SHARE for person in people))
        aside = set(people[: min(count, len(people) // 2)])
    return _sides(cases, aside)


def cross_validation(cases: Sequence[Case], folds: int) -> list[tuple[list[Case], list[Case]]]:
    """Splits that score every case once. A person's fold depends on the name alone, so a fold may stay empty."""
    groups = [{case.person for case in cases if int(_lot(case.person) * folds) == fold} for fold in range(folds)]
    splits = [_sides(cases, group) for group in groups if group]
    if len(splits) < 2:
        raise SurfaceSegError(f"All {len(cases)} cases fall into one fold: add cases, or use more folds.")
    return splits


def _sides(cases: Sequence[Case], aside: set[str]) -> tuple[list[Case], list[Case]]:
    return [case for case in cases if case.person not in aside], [case for case in cases if case.person in aside]


def at_most(cases: Sequence[Item], count: int) -> Sequence[Item]:
    """An evenly spread choice."""
    return [cases[index * len(cases) // count] for index in range(count)] if len(cases) > count else cases
