"""The structures' volumes, as their segments now stand."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkIntArray, vtkStringArray

from PriorNetSegLib.labelling import Labelling
from surfaceseg_slicer.nodes.segments import Measure, all_voxels, edited, measure
from surfaceseg_slicer.nodes.transforms import Node, matrix_between, move_points

_SAMPLES = 4000  # voxels at which a transform that is not linear is looked at
_growths: dict[tuple[Measure, int], float] = {}


@dataclass(frozen=True)
class Row:
    value: int
    name: str
    color: tuple[float, float, float]
    volume_ml: float
    edited: bool
    disputed: float | None  # the share of its voxels that some template alone labelled otherwise


def rows_of(labelling: Labelling) -> list[Row]:
    segments, disputed = {value: labelling.segment(value) for value in labelling.segments}, dict(labelling.disputed)
    node, parts = labelling.segmentation, list(segments.values())
    sizes, changes = measure(parts, quickly=True), edited(parts, quickly=True)
    return [
        Row(value, each.GetName(), each.GetColor(), size.ml * _growth(node, each, size), changed, disputed.get(value))
        for (value, each), size, changed in zip(segments.items(), sizes, changes, strict=True)
    ]


def _growth(node: Node, segment: Node, size: Measure) -> float:
    """By how much a segmentation's transform enlarges a segment, as where it spreads slices over a gap."""
    if (matrix := matrix_between(node, None)) is not None:
        return abs(float(np.linalg.det(matrix)))
    version = size, node.GetParentTransformNode().GetTransformToWorldMTime()
    if version not in _growths:
        _growths[version] = _mean_growth(node, segment)
    return _growths[version]


def _mean_growth(node: Node, segment: Node) -> float:
    if (voxels := all_voxels([segment])[0]) is None:
        return 1.0
    inside = np.argwhere(voxels.array.T)[:, ::-1]
    inside = inside[:: len(inside) // _SAMPLES + 1]
    faces = [[move_points(voxels.to_world(inside + s * step), node, None) for step in np.eye(3)] for s in (-0.5, 0.5)]
    return float(np.abs(np.linalg.det(np.diff(faces, axis=0)[0].swapaxes(0, 1))).mean()) / 1000 / voxels.voxel_ml


def write_table(labelling: Labelling, rows: list[Row]) -> None:
    """Into the labelling's table node, which Slicer can show, copy and save."""
    from surfaceseg.files.score_table import as_text

    if not labelling.table:
        name = slicer.mrmlScene.GenerateUniqueName(_("{volume} volumes").format(volume=labelling.volume.GetName()))
        labelling.table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name)
        labelling.table.SetUseColumnTitleAsColumnHeader(True)
    columns: tuple[tuple[str, Any, list[Any]], ...] = (
        ("Label", vtkIntArray(), [row.value for row in rows]),
        ("Structure", vtkStringArray(), [as_text(row.name) for row in rows]),
        ("Volume_mL", vtkDoubleArray(), [round(row.volume_ml, 4) for row in rows]),
    )
    with slicer.util.NodeModify(labelling.table):
        labelling.table.RemoveAllColumns()
        for title, column, cells in columns:
            column.SetName(title)
            for cell in cells:
                column.InsertNextValue(cell)
            labelling.table.AddColumn(column)
