"""A volume node as a Volume, through whatever transform it lies under."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.mesh import QuadMesh, TriangleMesh
from surfaceseg.geometry.prompts import Box, Point, Prompt
from surfaceseg.geometry.volume import Volume, transform
from surfaceseg_slicer.nodes.transforms import Node, matrix_between, move_points

# How far a transform may bend the anatomy away from any linear one, as a share of the region's width. A slice that is
# missing from a prostate series bends it by about half of this.
_MOST_BEND = 0.08

AnyMesh = TypeVar("AnyMesh", QuadMesh, TriangleMesh)


def image_volume(image: Node, to_frame: vtkMatrix4x4) -> Volume:
    """A view of a one-channel vtkImageData, whose extent need not start at zero."""
    affine = slicer.util.arrayFromVTKMatrix(to_frame)
    affine[:3, 3] = transform(affine, np.array(image.GetExtent()[::2]))
    return Volume(vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F"), affine)


def local_volume(node: Node) -> Volume:
    """A view of the node's voxels in its own frame, before any parent transform."""
    if not isinstance(node, slicer.vtkMRMLVolumeNode):
        raise SurfaceSegError(_("A volume node is needed, not {kind}.").format(kind=type(node).__name__))
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None or image.GetNumberOfPoints() == 0:
        raise SurfaceSegError(_("The volume '{name}' is empty.").format(name=node.GetName()))
    if image.GetNumberOfScalarComponents() > 1:
        raise SurfaceSegError(
            _("The volume '{name}' has several channels: choose one with the Vector to Scalar Volume module.").format(
                name=node.GetName()
            )
        )
    matrix = vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return image_volume(image, matrix)


def add_volume_node(volume: Volume, name: str) -> Node:
    name = slicer.mrmlScene.GenerateUniqueName(name)
    return slicer.util.addVolumeFromArray(np.ascontiguousarray(volume.array.T), volume.affine, name)


@dataclass(frozen=True)
class PlacedVolume:
    """A volume node as the library sees it: in a working frame, which is a linear map of the node's own.

    Under linear transforms that frame is the world. Under others it is the best linear fit to the world near the organ.
    Prompts and meshes pass through the true transform, so the voxels need no resampling and a mesh lands on them.
    """

    node: Node
    volume: Volume  # in the working frame
    from_local: np.ndarray  # (4, 4) from the node's frame to the working frame

    @classmethod
    def around(cls, node: Node, center: np.ndarray, width: float) -> "PlacedVolume":
        """For work within a cube of `width` mm around a (3,) world position."""
        local = local_volume(node)
        matrix = matrix_between(node, None)
        if matrix is None:
            matrix = _fit(node, local, center, width)
        return cls(node, Volume(local.array, matrix @ local.affine), matrix)

    def prompt_from_world(self, prompt: Prompt | QuadMesh) -> Prompt | QuadMesh:
        if matrix_between(self.node, None) is not None:
            return prompt
        if isinstance(prompt, QuadMesh):
            return replace(prompt, points=self.from_world(prompt.points))
        if isinstance(prompt, Point):
            return Point(self.from_world(prompt.center[None]))
        halves = (prompt.axes * prompt.size / 2).T
        low, high = (np.diag(self.from_world(prompt.center + side * halves) @ prompt.axes) for side in (-1, 1))
        return Box(prompt.axes @ (low + high) / 2, np.abs(high - low), prompt.axes)

    def mesh_in(self, mesh: AnyMesh, frame: Node) -> AnyMesh:
        """A mesh of the working frame in a node's frame or, for None, in the world."""
        local = transform(np.linalg.inv(self.from_local), mesh.points)
        return replace(mesh, points=move_points(local, self.node, frame))

    def in_own_frame(self, voxels: Volume) -> Volume:
        """Voxels of the working frame in the node's."""
        return Volume(voxels.array, np.linalg.inv(self.from_local) @ voxels.affine)

    def from_world(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) world positions in the working frame."""
        return transform(self.from_local, move_points(points, None, self.node))


def _fit(node: Node, local: Volume, center: np.ndarray, width: float) -> np.ndarray:
    """(4, 4) the linear map nearest to the node's transform, over the part of the image within a cube."""
    part = local.crop(Box(move_points(center[None], None, node), [width] * 3))
    steps = [np.linspace(0, max(count - 1, 1), 9) for count in part.array.shape]
    before = part.to_world(np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 3))
    after = move_points(before, node, None)
    matrix = np.eye(4)
    matrix[:3] = np.linalg.lstsq(np.c_[before, np.ones(len(before))], after, rcond=None)[0].T
    bend = np.linalg.norm(transform(matrix, before) - after, axis=1).max()
    if bend > _MOST_BEND * width:
        raise SurfaceSegError(
            _(
                "The transform of '{name}' bends the image by {bend:.1f} mm around the organ: harden it first "
                "(in the Data module, right-click the volume's transform icon and choose Harden transform)."
            ).format(name=node.GetName(), bend=bend)
        )
    return matrix
