"""What made a result."""

from dataclasses import dataclass

from surfaceseg import __version__


@dataclass(frozen=True)
class Provenance:
    model: str = ""  # as `ModelInfo.identity`
    prompt: str = ""  # in words and RAS mm, without any name or path
    version: str = __version__
