"""Meshes in model nodes."""

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals

from surfaceseg.geometry.mesh import Mesh, QuadMesh
from surfaceseg_slicer.nodes.transforms import Node, vtk_points

_NUMBERING = "SurfaceSeg.Numbering"
_OWN_COLOR = "SurfaceSeg.Color"  # a model's colour, while it is greyed


def add_model_node(name: str, color: tuple[float, float, float]) -> Node:
    """An empty model that is outlined in the slice views."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", slicer.mrmlScene.GenerateUniqueName(name))
    node.SetSelectable(False)  # or a point dragged in the 3D view would jump onto it
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetColor(color)
    display.SetVisibility2D(True)
    display.SetSliceIntersectionThickness(2)
    return node


def set_mesh(node: Node, mesh: Mesh) -> None:
    """Replace a model's surface with a mesh in world coordinates. Its vertices keep their numbers."""
    cells, surface, normals = vtkCellArray(), vtkPolyData(), vtkPolyDataNormals()
    faces = (mesh.quads if isinstance(mesh, QuadMesh) else mesh.triangles).astype(np.int64)
    offsets = np.arange(0, faces.size + 1, faces.shape[1], dtype=np.int64)
    cells.SetData(*(numpy_to_vtkIdTypeArray(array, deep=True) for array in (offsets, faces.ravel())))
    surface.SetPoints(vtk_points(mesh.points))
    surface.SetPolys(cells)
    normals.SetInputData(surface)
    normals.SplittingOff()
    normals.ConsistencyOff()
    normals.Update()
    surface.GetPointData().SetNormals(normals.GetOutput().GetPointData().GetNormals())
    if isinstance(mesh, QuadMesh):
        numbering = vtkStringArray()  # as in the library's mesh files, so that an exported model says it too
        numbering.SetName("NUMBERING")
        numbering.InsertNextValue(mesh.numbering or "none")
        surface.GetFieldData().AddArray(numbering)
        node.SetAttribute(_NUMBERING, numbering.GetValue(0))
    node.SetAndObserveTransformNodeID(None)
    node.SetAndObservePolyData(surface)
    grey_out(node, False)


def quad_mesh_of(node: Node) -> QuadMesh | None:
    """A copy, in the node's frame, of a quad mesh that `set_mesh` put there."""
    numbering, surface = node.GetAttribute(_NUMBERING), node.GetMesh()
    if not (numbering and surface and surface.IsA("vtkPolyData") and surface.GetPolys().IsHomogeneous() == 4):
        return None
    quads = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 4).copy()
    return QuadMesh(
        slicer.util.arrayFromModelPoints(node).astype(float), quads, "" if numbering == "none" else numbering
    )


def grey_out(surface: Node, grey: bool) -> None:
    """Make a surface that is out of date look so in the views, or give it back its colour."""
    display, own = surface.GetDisplayNode(), surface.GetAttribute(_OWN_COLOR)
    if grey and not own:
        surface.SetAttribute(_OWN_COLOR, " ".join(map(str, display.GetColor())))
        display.SetColor(0.55, 0.55, 0.55)
    elif own and not grey:
        surface.RemoveAttribute(_OWN_COLOR)
        display.SetColor(*map(float, own.split()))
