"""Where a result came from: the model, version and prompt, and for a surface the voxels that it outlines."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from urllib.parse import quote, unquote

import numpy as np
import slicer

from surfaceseg.provenance import Provenance
from surfaceseg_slicer.nodes.segments import measure, tag_of
from surfaceseg_slicer.nodes.signatures import close
from surfaceseg_slicer.nodes.transforms import Node, move_points

_KEYS = {name: f"SurfaceSeg.{name.title()}" for name in ("model", "prompt", "version")}
_WARNINGS = "SurfaceSeg.Warnings"
_OUTLINES = "SurfaceSeg.Outlines"  # a model's attribute, and the role of its reference to the segmentation


def note_provenance(result: Node, provenance: Provenance) -> None:
    """As a node's attributes or a segment's tags, which .seg.nrrd files keep."""
    for name, key in _KEYS.items():
        text = asdict(provenance)[name]
        if result.IsA("vtkSegment"):  # a "|" or a line break would end the tag
            result.SetTag(key, quote(text, safe=" (),;=+'/"))
        else:
            result.SetAttribute(key, text)


def provenance_of(result: Node) -> Provenance | None:
    """Of a node or a segment. None if it is somebody's own."""
    is_segment = result.IsA("vtkSegment")
    texts = {
        name: unquote(tag_of(result, key)) if is_segment else result.GetAttribute(key) or ""
        for name, key in _KEYS.items()
    }
    return Provenance(**texts) if texts["version"] else None


def note_warnings(model: Node, warnings: Sequence[str]) -> None:
    """They hold for whatever is made from the model, too."""
    model.SetAttribute(_WARNINGS, json.dumps(list(warnings)))


def warnings_of(node: Node) -> list[str]:
    return json.loads(node.GetAttribute(_WARNINGS) or "[]")


def note_outline(model: Node, segmentation: Node, ids: Sequence[str], fingerprints: Sequence[str] = ()) -> None:
    """Record that a model outlines these segments together, as they are now or with these fingerprints."""
    voxels = dict(zip(ids, fingerprints or _fingerprints(segmentation, ids, quickly=True), strict=True))
    model.SetNodeReferenceID(_OUTLINES, segmentation.GetID())
    model.SetAttribute(_OUTLINES, json.dumps({"voxels": voxels, "marks": _marks(model, segmentation)}))


def has_outline_note(model: Node) -> bool:
    return bool(model.GetAttribute(_OUTLINES))


def outlines(model: Node, segmentation: Node, ids: Sequence[str], quickly: bool = False) -> bool:
    """Whether a model still outlines just these segments: neither it nor they have been changed or moved since."""
    if model.GetNodeReference(_OUTLINES) is not segmentation or not has_outline_note(model):
        return False
    note = json.loads(model.GetAttribute(_OUTLINES))
    if note["voxels"].keys() != set(ids) or not all(map(segmentation.GetSegmentation().GetSegment, ids)):
        return False
    same_voxels = [note["voxels"][each] for each in ids] == _fingerprints(segmentation, ids, quickly)
    return same_voxels and close(note["marks"], _marks(model, segmentation))


def _fingerprints(segmentation: Node, ids: Sequence[str], quickly: bool) -> list[str]:
    segments = [segmentation.GetSegmentation().GetSegment(each) for each in ids]
    return [each.fingerprint for each in measure(segments, quickly)]


def _marks(model: Node, segmentation: Node) -> list[float]:
    """The mean of the vertices and a few of them, in the segmentation's frame."""
    if not (model.GetMesh() and model.GetMesh().GetNumberOfPoints()):
        return []
    points = slicer.util.arrayFromModelPoints(model)
    marks = np.r_[points[:: len(points) // 8 + 1], points.mean(axis=0, dtype=float)[None]]
    return move_points(marks, model, segmentation).ravel().tolist()
