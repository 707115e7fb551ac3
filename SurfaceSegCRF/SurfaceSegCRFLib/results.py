"""Putting the worker's reply into the scene."""

from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.provenance import Provenance
from surfaceseg.structure import Structure
from surfaceseg_slicer.nodes.meshes import add_model_node, set_mesh
from surfaceseg_slicer.nodes.origins import note_outline, note_provenance, warnings_of
from surfaceseg_slicer.nodes.segments import Grid, add_segmentation_node, was_edited, write_segment
from surfaceseg_slicer.nodes.uncertainty import set_uncertainty
from surfaceseg_slicer.nodes.volumes import PlacedVolume
from surfaceseg_slicer.worker.messages import Message
from SurfaceSegCRFLib.delineation import Delineation


def put_segment(delineation: Delineation, structure: Structure, mask: np.ndarray, low: np.ndarray, grid: Grid) -> str:
    """Write the segment, and return a note if that took a new one."""
    if not delineation.segmentation:
        delineation.segmentation, delineation.segment_id = add_segmentation_node(delineation.volume), ""
    node, earlier = delineation.segmentation, delineation.segment_id
    edited = bool(earlier) and was_edited(node, earlier)
    kept = edited or delineation.starts_from_own_segment
    written = write_segment(node, "" if kept else earlier, structure, mask, low, grid, delineation.volume)
    delineation.segment_id = written
    if not kept:
        return ""
    node.GetDisplayNode().SetSegmentVisibility2DOutline(earlier, True)  # the surface has moved on to the new one
    old, new = (node.GetSegmentation().GetSegment(each).GetName() for each in (earlier, written))
    if edited:
        return _("'{old}' was edited by hand, so it is kept. This result is in '{new}'.").format(old=old, new=new)
    return _("'{old}' is the starting shape, so it is kept. This result is in '{new}'.").format(old=old, new=new)


def put_surfaces(delineation: Delineation, structure: Structure, placed: PlacedVolume, reply: Message) -> None:
    """Write the two models, and what there is to say about the result."""
    segment = delineation.segmentation.GetSegmentation().GetSegment(delineation.segment_id)
    name = f"{placed.node.GetName()} {segment.GetName()}"
    if not delineation.surface:
        delineation.surface = add_model_node(name, structure.color)
    if "presegmentation" in reply:  # pins do not change it
        _put_presegmentation(delineation, name, placed.mesh_in(reply["presegmentation"], None))
    mesh = placed.mesh_in(reply["mesh"], None)
    set_mesh(delineation.surface, mesh)
    set_uncertainty(delineation.surface, reply["uncertainty_mm"], reply["unpinned_uncertainty_mm"])
    delineation.volume_ml, delineation.cut = abs(mesh.volume_ml), reply["cut"]
    inherited = warnings_of(delineation.prompt) if delineation.prompt else []
    delineation.warnings, delineation.pins_met = [*inherited, *reply["warnings"]], reply["pins_met"]
    delineation.least_certain = reply["least_certain"]


def put_origins(
    delineation: Delineation, provenance: Provenance, source: Provenance | None, refitted_to: list[str]
) -> None:
    """`source` is what made the starting shape. `refitted_to` has the fingerprint of a segment that is followed."""
    node, segment_id = delineation.segmentation, delineation.segment_id
    if source:
        start = f"refitted to an edited result of {source.model}" if delineation.keep_shape else f"after {source.model}"
        provenance = replace(provenance, prompt=f"{start}: {provenance.prompt}")
    note_provenance(delineation.surface, provenance)
    if not refitted_to:
        note_provenance(node.GetSegmentation().GetSegment(segment_id), provenance)
    note_outline(delineation.surface, node, [segment_id], refitted_to)


def _put_presegmentation(delineation: Delineation, name: str, mesh: QuadMesh) -> None:
    if not delineation.presegmentation:
        delineation.presegmentation = add_model_node(_("{name} presegmentation").format(name=name), (0.5, 0.9, 0.5))
        display = delineation.presegmentation.GetDisplayNode()
        display.SetOpacity(0.25)
        display.SetSliceIntersectionThickness(1)
        display.SetVisibility(False)
    set_mesh(delineation.presegmentation, mesh)
