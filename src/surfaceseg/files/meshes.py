"""Mesh files, as bytes: in LPS, with the vertices in their own order, and marked as Slicer's readers expect.

Python writes the bytes, since VTK's file writers can miss a full disk and report other failures only on the console.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import FLIP_LPS
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.volume import transform

_UNCERTAINTY = "Uncertainty_mm"


def _marks(mesh: QuadMesh) -> dict[str, str]:
    return {"SPACE": "LPS", "NUMBERING": mesh.numbering or "none"}


def _header(mesh: QuadMesh) -> str:
    return "SurfaceSeg output. " + " ".join(f"{name}={value}" for name, value in _marks(mesh).items())


def _lps_points(mesh: QuadMesh) -> np.ndarray:
    return transform(FLIP_LPS, mesh.points)  # a half turn, so faces keep their winding


def _rows(pattern: str, values: np.ndarray) -> str:
    return (f"{pattern}\n" * len(values)) % tuple(values.ravel().tolist())


def _vtp(mesh: QuadMesh, uncertainty_mm: np.ndarray | None) -> bytes:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    to_vtk: Any = numpy_to_vtk
    points, quads, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(to_vtk(_lps_points(mesh), deep=True))
    quads.SetData(4, to_vtk(mesh.quads.astype(np.int32).ravel(), deep=True))
    surface.SetPoints(points)
    surface.SetPolys(quads)
    for name, value in _marks(mesh).items():
        mark = vtkStringArray()
        mark.SetName(name)
        mark.InsertNextValue(value)
        surface.GetFieldData().AddArray(mark)
    if uncertainty_mm is not None:
        scalars = to_vtk(uncertainty_mm.astype(np.float32), deep=True)
        scalars.SetName(_UNCERTAINTY)
        surface.GetPointData().SetScalars(scalars)
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(surface)
    writer.WriteToOutputStringOn()
    if not writer.Write():
        raise SurfaceSegError("VTK could not encode the mesh.")
    return writer.GetOutputString().encode()


def _vtk(mesh: QuadMesh, uncertainty_mm: np.ndarray | None) -> bytes:
    """The layout of version 4.2: many programs cannot read the newer one."""
    text = (
        f"# vtk DataFile Version 4.2\n{_header(mesh)}\nASCII\nDATASET POLYDATA\n"
        f"POINTS {len(mesh.points)} double\n{_rows('%.6f %.6f %.6f', _lps_points(mesh))}"
        f"POLYGONS {len(mesh.quads)} {5 * len(mesh.quads)}\n{_rows('4 %d %d %d %d', mesh.quads)}"
    )
    if uncertainty_mm is not None:
        text += f"POINT_DATA {len(mesh.points)}\nSCALARS {_UNCERTAINTY} float 1\nLOOKUP_TABLE default\n"
        text += _rows("%.4f", uncertainty_mm)
    return text.encode()


def _obj(mesh: QuadMesh, _: np.ndarray | None) -> bytes:
    vertices, faces = _rows("v %.6f %.6f %.6f", _lps_points(mesh)), _rows("f %d %d %d %d", mesh.quads + 1)
    return f"# {_header(mesh)}\n{vertices}{faces}".encode()


def _ply(mesh: QuadMesh, _: np.ndarray | None) -> bytes:
    return (
        f"ply\nformat ascii 1.0\ncomment {_header(mesh)}\n"
        f"element vertex {len(mesh.points)}\nproperty float x\nproperty float y\nproperty float z\n"
        f"element face {len(mesh.triangles)}\nproperty list uchar int vertex_indices\nend_header\n"
        f"{_rows('%.6f %.6f %.6f', _lps_points(mesh))}{_rows('3 %d %d %d', mesh.triangles)}"
    ).encode()


def _stl(mesh: QuadMesh, _: np.ndarray | None) -> bytes:
    """Binary STL, which lists each triangle's corners and so has no vertex numbers."""
    corners = _lps_points(mesh)[mesh.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets = np.zeros(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
    facets["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    facets["corners"] = corners
    header = _header(replace(mesh, numbering=""))
    return header.encode().ljust(80, b"\0") + len(facets).to_bytes(4, "little") + facets.tobytes()


# Each takes the mesh and its (V,) uncertainty, which only VTK's formats have a place for.
MESH_ENCODERS: dict[str, Callable[[QuadMesh, np.ndarray | None], bytes]] = {
    ".vtp": _vtp,
    ".vtk": _vtk,
    ".obj": _obj,
    ".stl": _stl,
    ".ply": _ply,
}
