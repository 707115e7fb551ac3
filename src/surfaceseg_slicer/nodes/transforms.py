"""A node's own frame, and the world's."""

from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

Node = Any  # a vtkMRMLNode; Slicer has no type stubs


def vtk_points(points: np.ndarray) -> vtkPoints:
    result = vtkPoints()
    result.SetData(numpy_to_vtk(np.ascontiguousarray(points, np.float64), deep=True))
    return result


def _parents(*nodes: Node) -> list[Node]:
    return [node and node.GetParentTransformNode() for node in nodes]


def matrix_between(source: Node, target: Node) -> np.ndarray | None:
    """(4, 4) from one node's frame to another's, or None if the way is not linear. None as a node is the world."""
    first, second = _parents(source, target)
    if first is second:
        return np.eye(4)
    if not all(parent is None or parent.IsTransformToWorldLinear() for parent in (first, second)):
        return None
    matrix = vtkMatrix4x4()
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(first, second, matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def move_points(points: np.ndarray, source: Node, target: Node) -> np.ndarray:
    """(N, 3) mm from one node's frame to another's, through any transform. None as a node is the world."""
    transform, moved = vtkGeneralTransform(), vtkPoints()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*_parents(source, target), transform)
    moved.SetDataTypeToDouble()
    transform.TransformPoints(vtk_points(points), moved)
    return vtk_to_numpy(moved.GetData()).copy()
