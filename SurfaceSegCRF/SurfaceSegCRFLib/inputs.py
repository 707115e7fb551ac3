"""What a result is made from, in enough detail to tell whether it is out of date."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

import numpy as np

from surfaceseg.geometry.prompts import Box
from surfaceseg_slicer.nodes.pins import Pins
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.signatures import close, volume_signature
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
        (content, placement), prompt_mm = volume_signature(delineation.volume), []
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
        return close(self.pins, _pins_of(delineation))

    def same_prompt(self, other: Inputs | None) -> bool:
        return other is not None and self.model == other.model and close(self.prompt, other.prompt)

    def same_request(self, other: Inputs | None) -> bool:
        """Whether the user asked for the same, even if the image has changed since."""
        return other is not None and self.same_prompt(other) and close(self.pins, other.pins)

    def same(self, other: Inputs | None) -> bool:
        if other is None or not self.same_request(other):
            return False
        return self.content == other.content and close(self.placement, other.placement)


def _pins_of(delineation: Delineation) -> list[float]:
    return Pins.of(delineation.pins).in_world(delineation.pins).ravel().tolist()
