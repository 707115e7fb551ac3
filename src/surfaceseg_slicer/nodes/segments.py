"""Writing a result into a segmentation, without changing anything that somebody else put there."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, product
from typing import NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import trim, window
from surfaceseg.geometry.volume import Volume, transform
from surfaceseg.structure import Structure, terminology_entry
from surfaceseg_slicer.nodes.transforms import Node, move_points
from surfaceseg_slicer.nodes.volumes import image_volume, local_volume

LABELMAP = "Binary labelmap"
_WRITTEN = "SurfaceSeg.Written"  # a segment's tag: the fingerprint of its voxels as we left them
_MOST_RECENT = 4096


class Measure(NamedTuple):
    fingerprint: str  # a checksum of a segment's voxels
    ml: float  # in the segmentation's frame


_recent: dict[tuple[int | None, int], Measure] = {}


def add_segmentation_node(volume_node: Node, name: str = "") -> Node:
    """An empty segmentation on the volume's own grid and under its transform. The name has a place for {volume}."""
    name = (name or _("{volume} segmentation")).format(volume=volume_node.GetName())
    name = slicer.mrmlScene.GenerateUniqueName(name)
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

    @property
    def blank(self) -> Volume:
        return Volume(np.broadcast_to(False, self.shape), self.affine)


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


def tag_of(segment: Node, name: str) -> str:
    text = reference("")
    return str(text) if segment.GetTag(name, text) else ""


def edited(segments: Sequence[Node], quickly: bool = False) -> list[bool]:
    """Whether each segment's voxels are not as we left them. This survives saving."""
    measures = measure(segments, quickly)
    return [tag_of(segment, _WRITTEN) != each.fingerprint for segment, each in zip(segments, measures, strict=True)]


def was_edited(node: Node, segment_id: str, quickly: bool = False) -> bool:
    """The same for one segment, if it exists."""
    segment = node.GetSegmentation().GetSegment(segment_id)
    return segment is not None and edited([segment], quickly)[0]


def mark_written(segments: Sequence[Node]) -> None:
    for segment, each in zip(segments, measure(segments), strict=True):
        segment.SetTag(_WRITTEN, each.fingerprint)


def all_voxels(segments: Sequence[Node]) -> list[Volume | None]:
    """A copy of each segment's voxels in the segmentation's frame, or None if it has none.

    They have no margin, because saving and loading change that.
    """
    found: dict[Node, Volume] = {}
    for labelmap in filter(None, {segment.GetRepresentation(LABELMAP) for segment in segments}):
        if labelmap.IsEmpty():
            continue
        matrix, sharing = vtkMatrix4x4(), [each for each in segments if each.GetRepresentation(LABELMAP) is labelmap]
        labelmap.GetImageToWorldMatrix(matrix)
        parts = _parts(image_volume(labelmap, matrix), [segment.GetLabelValue() for segment in sharing])
        for segment, part in zip(sharing, parts, strict=True):
            if part and (inside := part.array == segment.GetLabelValue()).any():
                found[segment] = trim(Volume(inside, part.affine))
    return [found.get(segment) for segment in segments]


def _parts(layer: Volume, values: list[int]) -> list[Volume | None]:
    """Where in a layer each value may lie. For many, one slow pass costs less than a quick one for each."""
    if len(values) < 8 or layer.array.dtype.kind not in "iu" or min(values) < 1:
        return [layer] * len(values)
    from scipy.ndimage import find_objects

    boxes = find_objects(layer.array.T, max(values))
    ends = [
        boxes[value - 1] and np.array([(part.start, part.stop) for part in boxes[value - 1][::-1]]) for value in values
    ]
    return [None if each is None else window(layer, *each.T) for each in ends]


def measure(segments: Sequence[Node], quickly: bool = False) -> list[Measure]:
    """`quickly` reads voxels again only once VTK has been told of a change.

    That misses an edit which a script made in place without saying so: enough to show, but not to overwrite by.
    """
    if len(_recent) > _MOST_RECENT:
        _recent.clear()
    layers = [segment.GetRepresentation(LABELMAP) for segment in segments]
    # No two objects share a time.
    versions = [
        (layer and layer.GetMTime(), each.GetLabelValue()) for layer, each in zip(layers, segments, strict=True)
    ]
    due = {
        version: each for version, each in zip(versions, segments, strict=True) if not quickly or version not in _recent
    }
    for version, voxels in zip(due, all_voxels(list(due.values())), strict=True):
        ml = float(np.count_nonzero(voxels.array) * voxels.voxel_ml) if voxels else 0.0
        _recent[version] = Measure(fingerprint_of(voxels), ml)
    return [_recent[version] for version in versions]


def fingerprint_of(voxels: Volume | None) -> str:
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
    segmentation, labelmap = node.GetSegmentation(), new_labelmap(node, mask, low, grid, volume_node)
    segment = segmentation.GetSegment(segment_id) if segment_id else None
    if segment is None:
        segment = new_segment(segmentation, structure)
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
    mark_written([segment])
    return segment_id


def new_labelmap(node: Node, array: np.ndarray, low: np.ndarray, grid: Grid, volume_node: Node) -> Node:
    """An (I, J, K) array that starts at index `low` of the grid, as a layer. The segmentation is made ready for it."""
    segmentation = node.GetSegmentation()
    if not segmentation.GetNumberOfSegments():
        segmentation.SetSourceRepresentationName(LABELMAP)
    if _lattice(node) is None:
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
    labelmap, first = slicer.vtkOrientedImageData(), grid.low + low
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(grid.lattice))
    labelmap.SetExtent(np.c_[first, first + array.shape - 1].ravel().tolist())
    labelmap.GetPointData().SetScalars(numpy_to_vtk(array.ravel(order="F"), deep=True))
    return labelmap


def new_segment(segmentation: Node, structure: Structure) -> Node:
    taken = {segmentation.GetNthSegment(index).GetName() for index in range(segmentation.GetNumberOfSegments())}
    names = (structure.name if number == 1 else f"{structure.name} {number}" for number in count(1))
    segment = slicer.vtkSegment()
    segment.SetName(next(name for name in names if name not in taken))
    segment.SetColor(*structure.color)
    segment.SetTag("TerminologyEntry", terminology_entry(structure))
    return segment
