"""Showing a training case with its label in the slice views."""

from pathlib import Path
from typing import Any

import slicer

from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.volumes import add_volume_node

_CASE = "SurfaceSeg.TrainingCase"


def show_case(case: dict[str, Any]) -> None:
    """Load a case that the check has described, and hide the labels of those shown before."""
    for earlier in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if earlier.GetAttribute(_CASE):
            earlier.SetDisplayVisibility(False)
    volume = _load_image(case)
    node = slicer.util.loadSegmentation(case["label"], {"name": f"{case['name']} label"})
    node.SetAttribute(_CASE, case["name"])
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
    segmentation, listed = node.GetSegmentation(), dict(case["listed"])
    ids = segmentation.GetSegmentIDs()
    for segment in map(segmentation.GetSegment, ids):
        segment.SetName(listed.get(segment.GetLabelValue(), segment.GetName()))
    if ids and (center := node.GetSegmentCenterRAS(ids[0])):
        slicer.modules.markups.logic().JumpSlicesToLocation(*center, False)


def _load_image(case: dict[str, Any]) -> Node:
    image = Path(case["image"])
    if not image.is_dir() and case["channel"] is None:
        return slicer.util.loadVolume(str(image), {"name": case["name"], "singleFile": True})
    from surfaceseg.files.images import read_volume  # Slicer's loader takes no folder, and no choice of channel

    volume = add_volume_node(read_volume(image, channel=case["channel"]), case["name"])
    slicer.util.setSliceViewerLayers(background=volume, fit=True)
    return volume
