"""The worker process: what it can be asked to do."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import surfaceseg
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.prompts import Box, Prompt
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.validity import is_valid
from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.worker.label_operations import Lattice, blank, export, label_reply, mesh_labels, template_of
from surfaceseg_slicer.worker.messages import Message
from surfaceseg_slicer.worker.server import report_progress, serve_requests, stop_if_unwanted

if TYPE_CHECKING:
    from surfaceseg.priornet.model import PriorNetModel
    from surfaceseg.surface.model import SurfaceModel
    from surfaceseg.surface.result import SurfaceResult

_NETWORK_SHARE = 0.8  # of a labelling's progress; the rest is for the surfaces

_unpinned: dict[str, "SurfaceResult"] = {}  # the latest only


@lru_cache(maxsize=4)
def _load(path: str, version: tuple[int, int]) -> Any:
    model = surfaceseg.load_model(path)
    for layer in model.network.modules():
        layer.register_forward_pre_hook(stop_if_unwanted)
    return model


def _model(path: str) -> Any:
    status = Path(path).stat()
    return _load(path, (status.st_mtime_ns, status.st_size))


def load(model: str) -> Message:
    """Get a model file ready, and say where it runs."""
    loaded = _model(model)
    return {"device": loaded.device_name, "device_note": loaded.device_note}


def mesh(source: Volume | QuadMesh | tuple[np.ndarray, np.ndarray]) -> Message:
    """A mask or a surface as a mesh that a model can start from. One of ours that is still valid stays as it is."""
    if (
        isinstance(source, QuadMesh)
        and np.array_equal(source.quads, cube_sphere(MESH_LEVEL).quads)
        and is_valid(source)
    ):
        return {"mesh": source}
    return {"mesh": surfaceseg.quad_mesh(source)}


def segment(
    model: str,
    volume: Volume,
    extent: Lattice,
    prompt: Prompt | QuadMesh,
    keep_shape: bool,
    key: str,
    pins: np.ndarray,
    grid: Lattice | None,
) -> Message:
    """Segment a crop of an image of this extent, keep the result under `key`, and go on as `pin`."""
    loaded: SurfaceModel = _model(model)
    result = (
        loaded.refit(volume, prompt) if keep_shape and isinstance(prompt, QuadMesh) else loaded.segment(volume, prompt)
    )
    _unpinned.clear()
    _unpinned[key] = replace(result, image=blank(extent))  # the crop's edge does not cut the organ
    stop_if_unwanted()
    return {**pin(key, pins, grid), **load(model), "presegmentation": result.presegmentation}


def pin(key: str, pins: np.ndarray, grid: Lattice | None) -> Message:
    """The kept result through (P, 3) pins, with its voxels on a grid. Empty if no such result is kept."""
    if key not in _unpinned:
        return {}
    unpinned = _unpinned[key]
    result = unpinned.with_pins(pins) if len(pins) else unpinned
    stop_if_unwanted()
    indices = result.image.to_index(result.mesh.points)
    in_image = ((indices >= 0) & (indices <= np.array(result.image.array.shape) - 1)).all(axis=1)
    reply = {
        "mesh": result.mesh,
        "uncertainty_mm": result.uncertainty_mm,
        "unpinned_uncertainty_mm": float(np.quantile(unpinned.uncertainty_mm, 0.98)),  # pins leave the colour scale
        "least_certain": int(np.argmax(result.uncertainty_mm * in_image)),  # elsewhere there is nothing to look at
        "warnings": result.warnings,
        "cut": result.cut,
        "provenance": result.provenance,
        "pins_met": result.pins_met.tolist(),
    }
    if grid:
        mask = rasterize(result.mesh, blank(grid))
        reply["mask"] = Volume(np.asfortranarray(mask.array), mask.affine)  # VTK's order, so that Slicer only copies
    return reply


def label(model: str, volume: Volume, templates: list[Message], region: Box | None) -> Message:
    """Every structure of a Prior-Net model. A template is an "image" and its "segments"; with none, the model's own."""
    loaded: PriorNetModel = _model(model)
    result = loaded.segment(
        volume,
        templates=[template_of(**each, wanted=loaded.info.structures) for each in templates],
        region=region,
        on_progress=lambda phase, fraction: report_progress(phase, _NETWORK_SHARE * fraction),
    )
    return {**label_reply(result, _NETWORK_SHARE), **load(model)}


def sample() -> Message:
    """An image to try the module on. Making it takes too long for Slicer's own thread."""
    from surfaceseg.phantom import make_phantom

    return {"volume": make_phantom()[0]}


OPERATIONS: dict[str, Callable[..., Message]] = {
    "export": export,
    "label": label,
    "load": load,
    "mesh": mesh,
    "mesh_labels": mesh_labels,
    "pin": pin,
    "sample": sample,
    "segment": segment,
}

if __name__ == "__main__":
    serve_requests(OPERATIONS)
