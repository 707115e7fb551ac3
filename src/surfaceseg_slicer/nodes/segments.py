"""Writing a result into a segmentation, without changing anything that somebody else put there."""

import hashlib
from dataclasses import dataclass
from itertools import count, product

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.volume import Volume, transform
from surfaceseg.structure import Structure, terminology_entry
from surfaceseg_slicer.nodes.transforms import Node, move_points
from surfaceseg_slicer.nodes.volumes import image_volume, local_volume

LABELMAP = "Binary labelmap"
_WRITTEN = "SurfaceSeg.Written"  # a segment's tag: the fingerprint of its voxels as we left them
_recent: dict[tuple[int | None, int], str] = {}  # fingerprints


def add_segmentation_node(volume_node: Node) -> Node:
    """An empty segmentation on the volume's own grid and under its transform."""
    name = slicer.mrmlScene.GenerateUniqueName(_("{volume} segmentation").format(volume=volume_node.GetName()))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.SetAndObserveTransformNodeID(volume_node.GetTransformNodeID())
    node.CreateDefaultDisplayNodes()
    return node


@dataclass(frozen=True)
class Grid:
    """The part of a segmentation's voxel lattice that covers a volume, in the segmentation's frame."""

    lattice: np.ndarray  # (4, 4) from an index of the segmentation's labelmaps to mm
    low: np.ndarray  # (3,) index of the first voxel
    shape: list[int]

    @classmethod
    def of(cls, node: Node, volume_node: Node) -> "Grid":
        """For a segmentation, or for None the one that `add_segmentation_node` would make.

        A segmentation keeps the lattice that it has: on another one, Slicer would resample its segments when saving.
        """
        volume, frame = local_volume(volume_node), node or volume_node
        lattice = _lattice(node) if node else None
        if lattice is None:  # the volume's own, as it lies in that frame
            ends = np.r_[np.zeros((1, 3)), np.diag(volume.array.shape)]
            moved = move_points(volume.to_world(ends), volume_node, frame)
            lattice = np.eye(4)
            lattice[:3] = np.c_[(moved[1:] - moved[0]).T / volume.array.shape, moved[0]]
        corners = volume.to_world(np.array(list(product(*((-0.49, n - 0.51) for n in volume.array.shape)))))
        indices = np.rint(transform(np.linalg.inv(lattice), move_points(corners, volume_node, frame))).astype(int)
        return cls(lattice, indices.min(axis=0), (np.ptp(indices, axis=0) + 1).tolist())

    @property
    def affine(self) -> np.ndarray:
        affine = self.lattice.copy()
        affine[:3, 3] = transform(self.lattice, self.low)
        return affine


def _lattice(node: Node) -> np.ndarray | None:
    segmentation, matrix = node.GetSegmentation(), vtkMatrix4x4()
    if segmentation.GetNumberOfSegments() and segmentation.GetSourceRepresentationName() != LABELMAP:
        raise SurfaceSegError(
            _(
                "'{name}' holds surfaces, not voxels: choose another, or let the Segment Editor convert it first."
            ).format(name=node.GetName())
        )
    for index in range(segmentation.GetNumberOfSegments()):
        labelmap = segmentation.GetNthSegment(index).GetRepresentation(LABELMAP)
        if labelmap and not labelmap.IsEmpty():
            labelmap.GetImageToWorldMatrix(matrix)
            return slicer.util.arrayFromVTKMatrix(matrix)
    geometry = segmentation.GetConversionParameter(
        slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
    )
    if geometry and slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, matrix, [0] * 6):
        return slicer.util.arrayFromVTKMatrix(matrix)
    return None


def was_edited(node: Node, segment_id: str, quickly: bool = False) -> bool:
    """Whether a segment exists, and its voxels are not as `write_segment` left them. This survives saving.

    `quickly` misses an edit that a script made in place without saying so: enough to show, but not to overwrite by.
    """
    segment, written = node.GetSegmentation().GetSegment(segment_id), reference("")
    fingerprint = recent_fingerprint if quickly else _fingerprint
    return segment is not None and not (segment.GetTag(_WRITTEN, written) and str(written) == fingerprint(segment))


def segment_voxels(segment: Node) -> Volume | None:
    """A copy of a segment's voxels in the segmentation's frame, or None if it has none.

    It has no margin, because saving and loading change that.
    """
    labelmap, matrix = segment.GetRepresentation(LABELMAP), vtkMatrix4x4()
    if labelmap is None or labelmap.IsEmpty():
        return None
    labelmap.GetImageToWorldMatrix(matrix)
    layer = image_volume(labelmap, matrix)
    inside = layer.array == segment.GetLabelValue()
    return trim(Volume(inside, layer.affine)) if inside.any() else None


def recent_fingerprint(segment: Node) -> str:
    """A checksum of the voxels. They are read again only once VTK has been told of a change."""
    labelmap = segment.GetRepresentation(LABELMAP)
    version = labelmap and labelmap.GetMTime(), segment.GetLabelValue()  # no two objects share a time
    if version not in _recent:
        if len(_recent) > 16:
            _recent.clear()
        _recent[version] = _fingerprint(segment)
    return _recent[version]


def _fingerprint(segment: Node) -> str:
    voxels = segment_voxels(segment)
    if voxels is None:
        return "empty"
    place = [*voxels.array.shape, *np.rint(voxels.affine[:3, 3] * np.pi).astype(int).tolist()]  # no round number ties
    return hashlib.sha256(str(place).encode() + np.packbits(voxels.array.T).tobytes()).hexdigest()[:24]


def write_segment(
    node: Node, segment_id: str, structure: Structure, mask: np.ndarray, low: np.ndarray, grid: Grid, volume_node: Node
) -> str:
    """Put a (I, J, K) 0/1 mask, which starts at index `low` of the grid, in a segment, and return that segment's ID.

    It is a new segment unless `segment_id` names one. Segments that overlap it keep their voxels.
    """
    segmentation = node.GetSegmentation()
    if not segmentation.GetNumberOfSegments():
        segmentation.SetSourceRepresentationName(LABELMAP)
    if _lattice(node) is None:
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
    labelmap, first = slicer.vtkOrientedImageData(), grid.low + low
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(grid.lattice))
    labelmap.SetExtent(np.c_[first, first + mask.shape - 1].ravel().tolist())
    labelmap.GetPointData().SetScalars(numpy_to_vtk(mask.ravel(order="F"), deep=True))

    segment = segmentation.GetSegment(segment_id) if segment_id else None
    if segment is None:
        segment = _new_segment(segmentation, structure)
        segment.AddRepresentation(LABELMAP, labelmap)
        segmentation.AddSegment(segment)
        segment_id = segmentation.GetSegmentIdBySegment(segment)
        node.CreateDefaultDisplayNodes()
        # The model draws the outline; a second one along the voxels' edges, and a strong fill, would hide the anatomy.
        node.GetDisplayNode().SetSegmentOpacity2DFill(segment_id, 0.3)
        node.GetDisplayNode().SetSegmentVisibility2DOutline(segment_id, False)
    else:
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        if not logic.SetBinaryLabelmapToSegment(labelmap, node, segment_id, logic.MODE_REPLACE):
            raise SurfaceSegError(_("Slicer could not update the segment '{name}'.").format(name=segment.GetName()))
    segment.SetTag(_WRITTEN, _fingerprint(segment))
    return segment_id


def _new_segment(segmentation: Node, structure: Structure) -> Node:
    taken = {segmentation.GetNthSegment(index).GetName() for index in range(segmentation.GetNumberOfSegments())}
    names = (structure.name if number == 1 else f"{structure.name} {number}" for number in count(1))
    segment = slicer.vtkSegment()
    segment.SetName(next(name for name in names if name not in taken))
    segment.SetColor(*structure.color)
    segment.SetTag("TerminologyEntry", terminology_entry(structure))
    return segment
