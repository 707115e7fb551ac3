"""What the worker is asked, step by step, to bring one delineation up to date."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import slicer

from surfaceseg.geometry.labels import grid_offset
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.prompts import Box, Point, Prompt
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.segments import Grid, measure
from surfaceseg_slicer.nodes.transforms import matrix_between
from surfaceseg_slicer.nodes.volumes import PlacedVolume
from surfaceseg_slicer.worker.messages import Steps
from SurfaceSegCRFLib.delineation import Delineation
from SurfaceSegCRFLib.inputs import Inputs
from SurfaceSegCRFLib.results import put_origins, put_segment, put_surfaces

if TYPE_CHECKING:
    from surfaceseg.files.model_file import ModelInfo


@dataclass
class Held:
    """The unpinned result behind the latest one shown. The worker keeps it, so new pins need not segment again."""

    key: str = ""
    prompt: Prompt | QuadMesh | None = None  # in the world
    pins: list[float] | None = None


def compute(delineation: Delineation, inputs: Inputs, path: Path, info: ModelInfo, held: Held) -> Steps:
    from surfaceseg.surface import settings

    volume, segmentation = delineation.volume, delineation.segmentation
    versions = volume.GetImageData().GetMTime(), path, path.stat().st_mtime_ns
    key = f"{delineation.node.GetID()} {inputs.unpinned().write()} {versions}"
    segment = segmentation.GetSegmentation().GetSegment(delineation.segment_id) if delineation.is_refitted else None
    refitted_to = [measure([segment])[0].fingerprint] if segment and not inputs.pins else []  # it may change meanwhile
    prompt = held.prompt if (held.key == key and held.pins != inputs.pins and delineation.presegmentation) else None
    only_pins = prompt is not None
    if prompt is None and (shape := delineation.shape):
        prompt = shape.in_world((yield {"operation": "mesh", "source": shape.source()})["mesh"])
    prompt = prompt or prompt_from_node(delineation.prompt)

    region = Box.around(prompt.points) if isinstance(prompt, QuadMesh) else prompt
    size = settings.Settings.of(info).organ_mm if isinstance(region, Point) else region.size
    placed = PlacedVolume.around(volume, region.center, max(size))
    grid = Grid.of(segmentation, volume)
    source = delineation.shape.provenance if delineation.shape else None
    # The worker fills in the voxels too, unless a transform that is not linear lies between the two nodes.
    to_volume = matrix_between(segmentation or volume, volume)
    grid_affine = None if to_volume is None else placed.from_local @ to_volume @ grid.affine
    request = {
        "key": key,
        "pins": placed.from_world(np.reshape(inputs.pins, (-1, 3))),
        "grid": None if grid_affine is None else (grid.shape, grid_affine),
    }
    reply = (yield {"operation": "pin", **request}) if only_pins else {}
    if not reply:
        local_prompt = placed.prompt_from_world(prompt)
        reply = yield {
            "operation": "segment",
            "model": str(path),
            "volume": settings.needed_voxels(info, placed.volume, local_prompt),
            "extent": (placed.volume.array.shape, placed.volume.affine),
            "prompt": local_prompt,
            "keep_shape": delineation.keep_shape,
            **request,
        }

    target = Volume(np.broadcast_to(False, grid.shape), grid.affine if grid_affine is None else grid_affine)
    with slicer.util.RenderBlocker():
        note = ""
        if inputs.pins or not delineation.is_refitted:  # otherwise the hand-edited segment is the result's segment
            mask = reply.get("mask") or rasterize(placed.mesh_in(reply["mesh"], segmentation), target)
            note = put_segment(delineation, info.structure, mask.array, grid_offset(mask, target), grid)
        put_surfaces(delineation, info.structure, placed, reply)
        put_origins(delineation, reply["provenance"], source, refitted_to)
    held.key, held.prompt, held.pins = key, prompt, inputs.pins
    delineation.organ, delineation.made_from = organ_of(info), inputs.write()
    return note


def organ_of(info: ModelInfo) -> str:
    """Models that agree in this replace each other's results; others get results of their own."""
    return info.structure.name.strip().casefold() or "?"
