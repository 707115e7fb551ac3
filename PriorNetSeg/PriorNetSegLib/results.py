"""Putting the worker's replies into the scene, and taking them out again."""

from dataclasses import dataclass, replace

import numpy as np
import slicer
from slicer.i18n import tr as _

from PriorNetSegLib.labelling import Labelling
from PriorNetSegLib.volume_table import rows_of, write_table
from surfaceseg.geometry.mesh import QuadMesh, TriangleMesh
from surfaceseg.geometry.volume import Volume
from surfaceseg.provenance import Provenance
from surfaceseg.structure import Structure
from surfaceseg_slicer.nodes.label_maps import write_labels
from surfaceseg_slicer.nodes.meshes import add_model_node, set_mesh
from surfaceseg_slicer.nodes.origins import note_outline, note_provenance, note_warnings, provenance_of
from surfaceseg_slicer.nodes.segments import add_segmentation_node, edited
from surfaceseg_slicer.nodes.transforms import Node

_FEW, _ALL = np.array([1.0, 0.95, 0.2]), np.array([1.0, 0.1, 0.6])  # colours of the disagreement


@dataclass(frozen=True)
class Found:
    """A whole result, ready to be put into the scene."""

    structures: dict[int, Structure]
    labels: Volume  # in the volume node's own frame
    surfaces: dict[int, TriangleMesh]  # in the world; only of the structures that were found
    disagreement: Volume | None  # like the labels: how many templates alone gave another
    template_count: int
    disputed: list[tuple[int, float]]
    warnings: list[str]
    provenance: Provenance
    made_from: str


def edited_names(labelling: Labelling, quickly: bool = False) -> list[str]:
    segments = [labelling.segment(value) for value in labelling.segments]
    return [each.GetName() for each, changed in zip(segments, edited(segments, quickly), strict=True) if changed]


def put(labelling: Labelling, found: Found) -> str:
    """Replace the earlier result, and return a note if that took a new segmentation."""
    kept, reason = labelling.segmentation, _reason_to_keep(labelling)
    if reason:
        for each in labelling.segment_ids:  # two results on top of each other cannot be read
            kept.GetDisplayNode().SetSegmentVisibility(each, False)
    if reason or not kept:
        labelling.set_segmentation(add_segmentation_node(labelling.volume))
    with slicer.util.RenderBlocker():
        node, surfaces = labelling.segmentation, labelling.surfaces
        labelling.segments = write_labels(node, labelling.segments, found.structures, found.labels, labelling.volume)
        for value in found.structures:
            note_provenance(labelling.segment(value), found.provenance)
        _put_surfaces(labelling, surfaces, found)
        _put_disagreement(labelling, found)
    labelling.disputed, labelling.warnings, labelling.made_from = found.disputed, found.warnings, found.made_from
    write_table(labelling, rows_of(labelling))
    note_provenance(labelling.table, found.provenance)
    if not reason:
        return ""
    return _("{reason}, so '{old}' is kept. This result is in '{new}'.").format(
        reason=reason, old=kept.GetName(), new=node.GetName()
    )


def take_out(labelling: Labelling) -> None:
    """Remove a result that nobody has edited. Its segmentation stays, with whatever else is in it."""
    for node in filter(None, (*labelling.surfaces.values(), labelling.disagreement, labelling.table)):
        slicer.mrmlScene.RemoveNode(node)
    for mesh in labelling.quad_meshes.values():
        mesh.SetDisplayVisibility(False)
    for each in labelling.segment_ids:
        labelling.segmentation.GetSegmentation().RemoveSegment(each)
    labelling.segments, labelling.warnings, labelling.made_from = {}, [], ""


def put_quad_mesh(
    labelling: Labelling, values: tuple[int, ...], name: str, mesh: QuadMesh, fingerprints: list[str], mended: str
) -> None:
    """`mended` is the warning for a mesh that does not follow the segments, and so must not pass for their own."""
    segments = [labelling.segment(value) for value in values]
    node = labelling.quad_meshes.get(values)
    if node is None:
        title = _("{volume} {name} quad mesh").format(volume=labelling.volume.GetName(), name=name)
        node = add_model_node(title, tuple(np.mean([each.GetColor() for each in segments], axis=0)))
        node.GetDisplayNode().SetEdgeVisibility(True)
        labelling.set_quad_mesh(values, node)
    set_mesh(node, mesh)
    note_warnings(node, [*labelling.warnings, mended] if mended else labelling.warnings)
    if not mended:
        note_outline(node, labelling.segmentation, [labelling.segments[value] for value in values], fingerprints)
    if provenance := provenance_of(segments[0]):
        by_hand = "; edited by hand" if any(edited(segments, quickly=True)) else ""
        note_provenance(node, replace(provenance, prompt=provenance.prompt + by_hand))


def show_quad_mesh(labelling: Labelling, values: tuple[int, ...]) -> None:
    """In place of the smooth surfaces that lie where it does."""
    for value, surface in labelling.surfaces.items():
        if value in values:
            surface.SetDisplayVisibility(False)
    for others, mesh in labelling.quad_meshes.items():
        if set(others) & set(values):
            mesh.SetDisplayVisibility(others == values)


def _reason_to_keep(labelling: Labelling) -> str:
    if names := edited_names(labelling):
        return _("'{name}' was edited by hand").format(name=names[0])
    is_template = any(segmentation is labelling.segmentation for _volume, segmentation in labelling.templates)
    return _("It is a template") if is_template else ""


def _put_surfaces(labelling: Labelling, earlier: dict[int, Node], found: Found) -> None:
    for node in [node for value, node in earlier.items() if value not in found.surfaces]:
        slicer.mrmlScene.RemoveNode(node)
    for mesh in labelling.quad_meshes.values():  # they are of the earlier result
        mesh.SetDisplayVisibility(False)
    for value, surface in found.surfaces.items():
        segment, node = labelling.segment(value), earlier.get(value)
        if node is None:
            node = add_model_node(f"{labelling.volume.GetName()} {segment.GetName()}", segment.GetColor())
            node.GetDisplayNode().SetVisibility2D(False)  # the segment has an outline there
            labelling.set_surface(value, node)
        node.SetDisplayVisibility(True)
        set_mesh(node, surface)
        note_outline(node, labelling.segmentation, [labelling.segments[value]])
        note_provenance(node, found.provenance)


def _put_disagreement(labelling: Labelling, found: Found) -> None:
    if labelling.disagreement:
        slicer.mrmlScene.RemoveNode(labelling.disagreement)
    if found.disagreement is None:
        return
    total, name = found.template_count, _("{volume} disagreement")
    levels = {
        count: Structure(
            _("{count} of {total} templates gave another label").format(count=count, total=total),
            tuple(_FEW + (_ALL - _FEW) * (count - 1) / max(total - 1, 1)),
        )
        for count in range(1, total + 1)
    }
    labelling.disagreement = node = add_segmentation_node(labelling.volume, name)
    node.SetAttribute(Labelling.OURS, "1")
    for each in write_labels(node, {}, levels, found.disagreement, labelling.volume).values():
        node.GetDisplayNode().SetSegmentOpacity2DFill(each, 1)
    node.GetDisplayNode().SetOpacity2DFill(0.8)
    node.GetDisplayNode().SetVisibility2DOutline(False)
    node.GetDisplayNode().SetVisibility3D(False)
