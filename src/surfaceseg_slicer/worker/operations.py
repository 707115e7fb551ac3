"""The worker process: what it can be asked to do."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import surfaceseg
from surfaceseg.geometry.prompts import Prompt
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.worker.messages import Message
from surfaceseg_slicer.worker.server import serve_requests, stop_if_unwanted

if TYPE_CHECKING:
    from surfaceseg.surface.model import SurfaceModel


@lru_cache(maxsize=4)
def _load(path: str, version: tuple[int, int]) -> "SurfaceModel":
    model = surfaceseg.load_model(path)
    for layer in model.network.modules():
        layer.register_forward_pre_hook(stop_if_unwanted)
    return model


def _model(path: str) -> "SurfaceModel":
    status = Path(path).stat()
    return _load(path, (status.st_mtime_ns, status.st_size))


def load(model: str) -> Message:
    """Get a model file ready, and say where it runs."""
    loaded = _model(model)
    return {"device": loaded.device_name, "device_note": loaded.device_note}


def segment(model: str, volume: Volume, prompt: Prompt, grid: tuple[list[int], np.ndarray] | None) -> Message:
    """The surface for a prompt and, given a grid's shape and affine, its voxels on that grid."""
    result = _model(model).segment(volume, prompt)
    reply = {"mesh": result.mesh, "presegmentation": result.presegmentation, **load(model)}
    stop_if_unwanted()
    if grid:
        mask = rasterize(result.mesh, Volume(np.broadcast_to(False, grid[0]), grid[1]))
        reply["mask"] = Volume(np.asfortranarray(mask.array), mask.affine)  # VTK's order, so that Slicer only copies
    return reply


def sample() -> Message:
    """An image to try the module on. Making it takes too long for Slicer's own thread."""
    from surfaceseg.phantom import make_phantom

    return {"volume": make_phantom()[0]}


OPERATIONS: dict[str, Callable[..., Message]] = {"load": load, "sample": sample, "segment": segment}

if __name__ == "__main__":
    serve_requests(OPERATIONS)
