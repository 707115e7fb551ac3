"""Several segments as one map of label values, and voxels from one node's grid to another's."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkImagingCore import vtkImageReslice

from surfaceseg.geometry.labels import grid_offset
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure
from surfaceseg_slicer.nodes.segments import LABELMAP, Grid, mark_written, new_labelmap, new_segment, tag_of
from surfaceseg_slicer.nodes.transforms import Node, matrix_between, move_points
from surfaceseg_slicer.nodes.volumes import image_volume

_SURFACE = "Closed surface"
_VALUE = "SurfaceSeg.LabelValue"  # a segment's tag: Slicer renumbers segments when it merges layers


def on_grid(voxels: Volume, source: Node, grid: Volume, target: Node) -> Volume | None:
    """Labels in one node's frame, on the part of a grid in another's that they cover. None if no label is left."""
    probes = voxels.to_world(np.array(list(product(*(np.linspace(-0.49, n - 0.51, 5) for n in voxels.array.shape)))))
    reach = grid.to_index(move_points(probes, source, target))
    low = np.maximum(np.floor(reach.min(axis=0)), 0).astype(int)
    high = np.minimum(np.ceil(reach.max(axis=0)), np.array(grid.array.shape) - 1).astype(int)
    if (high < low).any():
        return None
    image, reslice, to_index = vtkImageData(), vtkImageReslice(), np.linalg.inv(voxels.affine)
    flat = voxels.array.ravel(order="F")
    flat = flat.astype(np.min_scalar_type(int(flat.max())), copy=False)  # Slicer's VTK crashes on 64-bit integers
    image.SetDimensions(voxels.array.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(flat))
    if (matrix := matrix_between(target, source)) is not None:
        reslice.SetResliceAxes(slicer.util.vtkMatrixFromArray(to_index @ matrix @ grid.affine))
    else:
        way = vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            target.GetParentTransformNode(), source.GetParentTransformNode(), way
        )
        way.PostMultiply()
        way.Concatenate(slicer.util.vtkMatrixFromArray(to_index))
        reslice.SetResliceAxes(slicer.util.vtkMatrixFromArray(grid.affine))
        reslice.SetResliceTransform(way)
    reslice.SetInputData(image)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(np.c_[low, high].ravel().tolist())
    reslice.Update()
    moved = image_volume(reslice.GetOutput(), slicer.util.vtkMatrixFromArray(grid.affine))
    return moved if moved.array.any() else None


def voxel_segments(node: Node) -> list[Node]:
    """A segmentation's segments. If it holds surfaces or contours, Slicer gives them voxels as well."""
    segmentation = node.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(LABELMAP):
        node.CreateBinaryLabelmapRepresentation()
    return [segmentation.GetNthSegment(index) for index in range(segmentation.GetNumberOfSegments())]


def label_values(segments: Sequence[Node]) -> list[int]:
    """A value of its own for each segment: the model's, or else Slicer's, or else one past the highest."""
    given = [int(tag) if (tag := tag_of(each, _VALUE)).isdecimal() else 0 for each in segments]
    wanted = [value or each.GetLabelValue() for value, each in zip(given, segments, strict=True)]
    values: dict[int, int] = {}
    for index in sorted(range(len(segments)), key=lambda index: not given[index]):
        taken = wanted[index] in values.values()
        values[index] = max(*wanted, *values.values()) + 1 if taken else wanted[index]
    return [values[index] for index in range(len(segments))]


def write_labels(
    node: Node, earlier: dict[int, str], structures: dict[int, Structure], labels: Volume, volume_node: Node
) -> dict[int, str]:
    """Put a label map, which is in a volume node's frame, in one layer of a segmentation. Returns the IDs by value.

    The `earlier` segments are replaced, but keep their IDs, names and colours. Others keep their voxels.
    """
    segmentation, grid = node.GetSegmentation(), Grid.of(node, volume_node)
    placed = on_grid(labels, volume_node, grid.blank, node) or Volume(np.zeros((1, 1, 1)), grid.affine)
    array = placed.array.astype(np.min_scalar_type(max(structures)), copy=False)
    labelmap = new_labelmap(node, array, grid_offset(placed, grid.blank), grid, volume_node)
    node.CreateDefaultDisplayNodes()
    display, ids = node.GetDisplayNode(), {}
    replaced = {value: segment for value, each in earlier.items() if (segment := segmentation.GetSegment(each))}
    hidden = [value for value in replaced if not display.GetSegmentVisibility(earlier[value])]
    had_surfaces = segmentation.ContainsRepresentation(_SURFACE)  # forgotten with the last segment
    for value in replaced:
        segmentation.RemoveSegment(earlier[value])
    for value, structure in structures.items():
        segment = new_segment(segmentation, structure)
        if value in replaced:
            segment.DeepCopyMetadata(replaced[value])
        segment.SetLabelValue(value)
        segment.SetTag(_VALUE, str(value))
        segment.AddRepresentation(LABELMAP, labelmap)
        segmentation.AddSegment(segment, earlier[value] if value in replaced else "")
        ids[value] = segmentation.GetSegmentIdBySegment(segment)
        display.SetSegmentOpacity2DFill(ids[value], 0.5)
        display.SetSegmentVisibility(ids[value], value not in hidden)
    if had_surfaces:
        node.CreateClosedSurfaceRepresentation()
    mark_written([segmentation.GetSegment(each) for each in ids.values()])
    return ids
