"""What a result is made from, in enough detail to tell whether it is out of date."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import transform
from surfaceseg_slicer.nodes.pins import Pins
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.transforms import move_points
from surfaceseg_slicer.nodes.volumes import local_volume
from SurfaceSegCRFLib.delineation import Delineation


@dataclass(frozen=True)
class Inputs:
    """A live update follows the first three. A changed image or shape only makes the result out of date."""

    model: str
    prompt: list[float]  # world mm: the point, or the box's corners; empty for a shape
    pins: list[float]  # world mm, oldest first
    placement: list[float]  # world mm: where a few voxels, and the shape, lie
    content: str  # checksums of a sample of the voxels, and of the shape

    @classmethod
    def of(cls, delineation: Delineation) -> Inputs:
        volume = local_volume(delineation.volume)
        marks = transform(volume.affine, np.r_[np.full((1, 3), 0.5), np.eye(3), np.zeros((1, 3))] * volume.array.shape)
        placement = move_points(marks, delineation.volume, None)
        sample = volume.array[tuple(slice(None, None, count // 16 + 1) for count in volume.array.shape)]
        content, prompt_mm = str(zlib.crc32(sample.astype("<f4").tobytes())), []
        if shape := delineation.shape:
            checksum, marks = shape.signature()
            content, placement = f"{content} {checksum} {delineation.keep_shape}", np.r_[placement, marks]
        else:
            prompt = prompt_from_node(delineation.prompt)
            prompt_mm = (prompt.corners if isinstance(prompt, Box) else prompt.center).ravel().tolist()
        return cls(delineation.model, prompt_mm, _pins_of(delineation), placement.ravel().tolist(), content)

    @classmethod
    def read(cls, text: str) -> Inputs | None:
        return cls(**json.loads(text)) if text else None

    def write(self) -> str:
        return json.dumps(vars(self))

    def unpinned(self) -> Inputs:
        return replace(self, pins=[])

    def has_pins_of(self, delineation: Delineation) -> bool:
        return _close(self.pins, _pins_of(delineation))

    def same_prompt(self, other: Inputs | None) -> bool:
        return other is not None and self.model == other.model and _close(self.prompt, other.prompt)

    def same_request(self, other: Inputs | None) -> bool:
        """Whether the user asked for the same, even if the image has changed since."""
        return other is not None and self.same_prompt(other) and _close(self.pins, other.pins)

    def same(self, other: Inputs | None) -> bool:
        if other is None or not self.same_request(other):
            return False
        return self.content == other.content and _close(self.placement, other.placement)


def _pins_of(delineation: Delineation) -> list[float]:
    return Pins.of(delineation.pins).in_world(delineation.pins).ravel().tolist()


def _close(first: Any, second: Any) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=0.005)  # files round coordinates
