"""A segment or a model node as a rough shape to start from. Nothing here changes the node."""

from dataclasses import dataclass, replace

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkTriangleFilter

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.volume import Volume
from surfaceseg.provenance import Provenance
from surfaceseg_slicer.nodes.meshes import quad_mesh_of
from surfaceseg_slicer.nodes.origins import provenance_of
from surfaceseg_slicer.nodes.segments import LABELMAP, all_voxels, measure
from surfaceseg_slicer.nodes.transforms import Node, matrix_between, move_points


def is_shape(node: Node) -> bool:
    return isinstance(node, slicer.vtkMRMLSegmentationNode | slicer.vtkMRMLModelNode)


@dataclass(frozen=True)
class Shape:
    node: Node  # a segmentation or a model
    segment_id: str = ""

    @classmethod
    def all(cls) -> list["Shape"]:
        """Those in the scene that a user can see listed."""
        segmentations, models = (
            [node for node in slicer.util.getNodesByClass(kind) if not node.GetHideFromEditors()]
            for kind in ("vtkMRMLSegmentationNode", "vtkMRMLModelNode")
        )
        segments = [cls(node, each) for node in segmentations for each in node.GetSegmentation().GetSegmentIDs()]
        return segments + [cls(node) for node in models]

    @classmethod
    def named(cls, node: Node, segment: str | None) -> "Shape":
        """A model, or a segmentation's segment by its ID or name. An only segment needs neither."""
        if node.IsA("vtkMRMLModelNode"):
            return cls(node)
        segmentation = node.GetSegmentation()
        names = {each: segmentation.GetSegment(each).GetName() for each in segmentation.GetSegmentIDs()}
        by_id = [each for each in names if each == segment]
        found = by_id or [each for each, name in names.items() if segment in (None, name)]
        if len(found) != 1:
            raise SurfaceSegError(
                _("Choose one segment of '{name}' with segmentID: it has {segments}.").format(
                    name=node.GetName(), segments=", ".join(f"{n} ({i})" for i, n in names.items()) or _("none")
                )
            )
        return cls(node, found[0])

    @property
    def exists(self) -> bool:
        return not self.segment_id or self._segment is not None

    @property
    def name(self) -> str:
        return f"{self._segment.GetName()} ({self.node.GetName()})" if self.segment_id else self.node.GetName()

    @property
    def provenance(self) -> Provenance | None:
        return provenance_of(self._segment if self.segment_id else self.node)

    def signature(self) -> tuple[str, np.ndarray]:
        """A checksum and (N, 3) world positions. They change with the shape, but not by saving and loading it."""
        if self._is_voxels:
            return measure([self._segment], quickly=True)[0].fingerprint, move_points(
                np.eye(4, 3) * 100, self.node, None
            )
        points = vtk_to_numpy(self._surface().GetPoints().GetData())
        marks = np.array([points.min(axis=0), points.mean(axis=0, dtype=float), points.max(axis=0)])
        return "", move_points(marks, self.node, None)

    def source(self) -> Volume | QuadMesh | tuple[np.ndarray, np.ndarray]:
        """What `quad_mesh` takes. Give its mesh to `in_world`."""
        if self._is_voxels:
            if (voxels := all_voxels([self._segment])[0]) is None:
                raise self._empty()
            matrix = matrix_between(self.node, None)
            return voxels if matrix is None else Volume(voxels.array, matrix @ voxels.affine)
        if not self.segment_id and (mesh := quad_mesh_of(self.node)):
            return replace(mesh, points=move_points(mesh.points, self.node, None))
        triangles = vtkTriangleFilter()
        triangles.SetInputData(self._surface())
        triangles.Update()
        surface = triangles.GetOutput()
        points, corners = map(vtk_to_numpy, (surface.GetPoints().GetData(), surface.GetPolys().GetConnectivityArray()))
        return move_points(points, self.node, None), corners.reshape(-1, 3).copy()

    def in_world(self, mesh: QuadMesh) -> QuadMesh:
        """Voxels cannot pass through a transform that is not linear, so their mesh does."""
        if self._is_voxels and matrix_between(self.node, None) is None:
            return replace(mesh, points=move_points(mesh.points, self.node, None))
        return mesh

    @property
    def _segment(self) -> Node:
        return self.node.GetSegmentation().GetSegment(self.segment_id)

    @property
    def _is_voxels(self) -> bool:
        return bool(self.segment_id) and self.node.GetSegmentation().GetSourceRepresentationName() == LABELMAP

    def _surface(self) -> Node:
        surface = self._segment.GetRepresentation("Closed surface") if self.segment_id else self.node.GetMesh()
        if not (surface and surface.IsA("vtkPolyData") and surface.GetNumberOfPolys() + surface.GetNumberOfStrips()):
            raise self._empty()
        return surface

    def _empty(self) -> SurfaceSegError:
        return SurfaceSegError(_("'{name}' has no voxels or surface to start from.").format(name=self.name))
