"""Markups nodes as prompts."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.prompts import Box, Point, Prompt
from surfaceseg_slicer.nodes.transforms import Node

POINT, BOX = "vtkMRMLMarkupsFiducialNode", "vtkMRMLMarkupsROINode"


def placed_indices(node: Node) -> list[int]:
    """Those of a markups node's points, without the preview that follows the mouse."""
    indices = range(node.GetNumberOfControlPoints())
    return [index for index in indices if node.GetNthControlPointPositionStatus(index) == node.PositionDefined]


def is_placed(node: Node) -> bool:
    return min(node.GetSize()) > 0 if node.IsA(BOX) else node.GetNumberOfDefinedControlPoints() > 0


def prompt_from_node(node: Node) -> Prompt:
    """The point of a point list, or the box of an ROI, in the world."""
    if not isinstance(node, slicer.vtkMRMLNode) or not (node.IsA(POINT) or node.IsA(BOX)):
        raise SurfaceSegError(_("A point list or an ROI is needed, not {kind}.").format(kind=type(node).__name__))
    if not is_placed(node):
        raise SurfaceSegError(_("'{name}' has not been placed yet.").format(name=node.GetName()))
    if node.IsA(POINT):
        points = slicer.util.arrayFromMarkupsControlPoints(node, world=True)[placed_indices(node)]
        if len(points) > 1:
            raise SurfaceSegError(
                _("'{name}' has {count} points: keep only the one at the organ's centre.").format(
                    name=node.GetName(), count=len(points)
                )
            )
        return Point(points[0])
    matrix = slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
    edges = matrix[:3, :3] * node.GetSize()  # a transform may have scaled or sheared them
    left, _scales, right = np.linalg.svd(matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0))
    return Box(matrix[:3, 3], np.linalg.norm(edges, axis=0), left @ right)
