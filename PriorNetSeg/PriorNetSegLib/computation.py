"""What the worker is asked for a labelling, and for a quad mesh of its segments."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from PriorNetSegLib.inputs import Inputs
from PriorNetSegLib.labelling import Labelling
from PriorNetSegLib.results import Found, put_quad_mesh
from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.masks import merged
from surfaceseg_slicer.nodes.label_maps import label_values, on_grid, voxel_segments
from surfaceseg_slicer.nodes.origins import outlines
from surfaceseg_slicer.nodes.prompts import prompt_from_node
from surfaceseg_slicer.nodes.segments import all_voxels, fingerprint_of
from surfaceseg_slicer.nodes.transforms import Node, matrix_between, move_points
from surfaceseg_slicer.nodes.volumes import PlacedVolume, local_volume
from surfaceseg_slicer.worker.messages import Message

if TYPE_CHECKING:
    from surfaceseg.files.model_file import ModelInfo


def find(labelling: Labelling, inputs: Inputs, path: Path, info: ModelInfo) -> Generator[Message, Message, Found]:
    from surfaceseg.priornet.settings import needed_voxels

    box = prompt_from_node(labelling.region) if labelling.region else None
    assert box is None or isinstance(box, Box)
    placed = _placed(labelling.volume, box)
    region = box and placed.prompt_from_world(box)
    assert region is None or isinstance(region, Box)
    reply = yield {
        "operation": "label",
        "model": str(path),
        "volume": needed_voxels(info, placed.volume, region),
        "templates": [_template(*pair) for pair in labelling.templates],
        "region": region,
    }
    return Found(
        info.by_label,
        placed.in_own_frame(reply["labels"]),
        {value: placed.mesh_in(mesh, None) for value, mesh in reply["surfaces"]},
        reply["disagreement"] and placed.in_own_frame(reply["disagreement"]),
        len(labelling.templates),
        reply["disputed"],
        reply["warnings"],
        reply["provenance"],
        inputs.write(),
    )


def mesh_steps(labelling: Labelling, values: tuple[int, ...], rough: bool) -> Generator[Message, Message, None]:
    """Bring the quad mesh of some segments together, as they now stand, up to date."""
    node, ids = labelling.segmentation, [labelling.segments[value] for value in values]
    if values in labelling.quad_meshes and outlines(labelling.quad_meshes[values], node, ids):
        return
    segments = [labelling.segment(value) for value in values]
    names, voxels = [segment.GetName() for segment in segments], all_voxels(segments)
    masks = {value: mask for value, mask in zip(values, voxels, strict=True) if mask}
    if not masks:
        raise SurfaceSegError(_("There are no voxels in {names} to make a mesh of.").format(names=", ".join(names)))
    # Vertices are numbered by the patient's directions, so the worker is shown the voxels as they lie in the world.
    labels, to_world = merged(masks), matrix_between(node, None)
    reply = yield {
        "operation": "mesh_labels",
        "labels": labels if to_world is None else Volume(labels.array, to_world @ labels.affine),
        "names": [(value, name) for value, name in zip(values, names, strict=True) if value in masks],
        "rough": rough,
    }
    mesh = reply["mesh"]
    if to_world is None:
        mesh = replace(mesh, points=move_points(mesh.points, node, None))
    if not set(values) <= labelling.segments.keys():
        raise SurfaceSegError(_("A segment was deleted meanwhile."))
    name = _("whole") if len(values) == len(labelling.segments) > 1 else " + ".join(names)
    put_quad_mesh(labelling, values, name, mesh, [fingerprint_of(each) for each in voxels], reply["mended"])


def _placed(node: Node, region: Box | None) -> PlacedVolume:
    region = region or Box.around(move_points(local_volume(node).bounds.corners, node, None))
    return PlacedVolume.around(node, region.center, max(region.size))


def _template(volume: Node, segmentation: Node) -> Message:
    """Each segment whole, on the volume's grid, for the worker to choose from and merge."""
    placed, grid, segments = _placed(volume, None), local_volume(volume), voxel_segments(segmentation)
    masks = [voxels and on_grid(voxels, segmentation, grid, volume) for voxels in all_voxels(segments)]
    parts = [
        (value, segment.GetName(), Volume(mask.array, placed.from_local @ mask.affine))
        for value, segment, mask in zip(label_values(segments), segments, masks, strict=True)
        if mask
    ]
    if not parts:
        raise SurfaceSegError(
            _("The template's segmentation '{labels}' has no voxels inside '{image}'.").format(
                labels=segmentation.GetName(), image=volume.GetName()
            )
        )
    return {"image": placed.volume, "segments": parts}
