"""What made a result."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np

from surfaceseg import __version__
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.prompts import Box, Point, Prompt

RECORD_KEY = "SurfaceSeg"  # what the record is called in a file's header
_PINS = "; pins at RAS "


@dataclass(frozen=True)
class Provenance:
    model: str = ""  # as `ModelInfo.identity`
    prompt: str = ""  # in words and RAS mm, without any name or path
    version: str = __version__

    def with_pins(self, pins: np.ndarray) -> "Provenance":
        """The same with exactly these (P, 3) pins after the prompt."""
        prompt = self.prompt.partition(_PINS)[0]
        return replace(self, prompt=prompt + _PINS + ", ".join(map(_numbers, pins)) if len(pins) else prompt)

    def to_json(self) -> str:
        """One line of ASCII."""
        return json.dumps(asdict(self))


def prompt_in_words(prompt: Prompt | QuadMesh) -> str:
    if isinstance(prompt, Point):
        return f"point at RAS {_numbers(prompt.center)}"
    if isinstance(prompt, QuadMesh):
        return f"presegmentation of {prompt.volume_ml:.4g} mL within the {prompt_in_words(Box.around(prompt.points))}"
    words = f"box at RAS {_numbers(prompt.center)} of size {_numbers(prompt.size)}"
    if np.allclose(prompt.axes, np.eye(3)):
        return words
    return f"{words} along " + ", ".join(_numbers(axis, 6) for axis in prompt.axes.T)


def _numbers(values: np.ndarray, decimals: int = 3) -> str:
    return "(" + ", ".join(f"{value + 0.0:.10g}" for value in np.round(values, decimals)) + ")"
