import json

import numpy as np
import pytest
import slicer
from scipy.spatial.transform import Rotation
from slicer_files import save

from surfaceseg import Box, Point, SurfaceSegError, read_prompt

SYSTEMS = [slicer.vtkMRMLStorageNode.CoordinateSystemLPS, slicer.vtkMRMLStorageNode.CoordinateSystemRAS]


def saved_by_slicer(node, folder, system=SYSTEMS[0]):
    is_roi = node.IsA("vtkMRMLMarkupsROINode")
    storage = slicer.vtkMRMLMarkupsROIJsonStorageNode() if is_roi else slicer.vtkMRMLMarkupsJsonStorageNode()
    storage.SetCoordinateSystem(system)
    return save(node, storage, folder / "prompt.mrk.json")


def points(*positions, node_class=slicer.vtkMRMLMarkupsFiducialNode):
    node = node_class()
    for position in positions:
        node.AddControlPoint(*position)
    return node


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_one_placed_point(tmp_path, system):
    node = points((1, 1, 1), (12.5, -30, 44))
    node.UnsetNthControlPointPosition(0)
    prompt = read_prompt(str(saved_by_slicer(node, tmp_path, system)))
    assert isinstance(prompt, Point)
    np.testing.assert_allclose(prompt.center, (12.5, -30, 44))


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_rotated_roi(tmp_path, system):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_rotvec((0.3, -0.2, 0.5)).as_matrix(), (12, -30, 44)])
    node = slicer.vtkMRMLMarkupsROINode()
    node.SetSize(40, 30, 20)
    node.SetAndObserveObjectToNodeMatrix(slicer.util.vtkMatrixFromArray(matrix))
    box = read_prompt(saved_by_slicer(node, tmp_path, system))
    np.testing.assert_allclose(box.corners, Box(matrix[:3, 3], (40, 30, 20), matrix[:3, :3]).corners, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (points, "holds none"),
        (slicer.vtkMRMLMarkupsROINode, "holds none"),
        (lambda: points((0, 0, 0), (1, 1, 1)), "holds 2"),
        (lambda: points((0, 0, 0), (1, 1, 1), node_class=slicer.vtkMRMLMarkupsLineNode), "type 'Line'"),
    ],
)
def test_other_markups_are_refused(tmp_path, make, cause):
    with pytest.raises(SurfaceSegError, match=cause):
        read_prompt(saved_by_slicer(make(), tmp_path))


def typed(folder, encoding="utf-8", position=(1000, 2000, 3000), **fields):
    markup = {"type": "Fiducial", "controlPoints": [{"position": position}], **fields}
    (folder / "a.json").write_text(json.dumps({"markups": [markup]}), encoding)
    return folder / "a.json"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("unit", ["um", ["um", "UCUM", "micrometer"]])
def test_units_and_a_file_saved_by_notepad(tmp_path, unit, encoding):
    np.testing.assert_allclose(read_prompt(typed(tmp_path, encoding, coordinateUnits=unit)).center, (-1, -2, 3))


def test_words_in_another_letter_case(tmp_path):
    np.testing.assert_allclose(read_prompt(typed(tmp_path, type="fiducial", coordinateSystem="ras")).center[0], 1000)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"coordinateSystem": "IJK"}, "'IJK', not LPS or RAS"),
        ({"coordinateUnits": "px"}, "unit is 'px'"),
        ({"position": [1, 2]}, "3 numbers"),
        ({"position": [1, 2, float("nan")]}, "finite"),
        ({"type": "ROI"}, "'size' is missing"),
        ({"controlPoints": 3}, "wrong kind of value"),
    ],
)
def test_bad_fields_are_named(tmp_path, fields, cause):
    with pytest.raises(SurfaceSegError, match=cause):
        read_prompt(typed(tmp_path, **fields))


def test_missing_and_truncated_files(tmp_path):
    with pytest.raises(SurfaceSegError, match="no such file"):
        read_prompt(tmp_path / "a.json")
    path = typed(tmp_path)
    path.write_text(path.read_text()[:30])
    with pytest.raises(SurfaceSegError, match="bad JSON at line 1"):
        read_prompt(path)


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_older_fcsv_format(tmp_path, system):
    node, storage = points((1, 1, 1), (12.5, -30, 44)), slicer.vtkMRMLMarkupsFiducialStorageNode()
    node.UnsetNthControlPointPosition(0)
    node.SetNthControlPointLabel(1, 'apex, "maybe"')
    storage.SetCoordinateSystem(system)
    np.testing.assert_allclose(read_prompt(save(node, storage, tmp_path / "F.fcsv")).center, (12.5, -30, 44))


@pytest.mark.parametrize(
    ("system", "r"), [("# CoordinateSystem = 0\r\n", 1), ("# CoordinateSystem = 1\r\n", -1), ("", 1)]
)
def test_fcsv_of_slicer_4(tmp_path, system, r):
    (tmp_path / "F.FCSV").write_text(f"{system}node_0,1,0,3,0,0,0,1,1,1,0,F-1,,\r\n\r\n", newline="")
    np.testing.assert_allclose(read_prompt(tmp_path / "F.FCSV").center, (r, 0, 3))


def test_a_file_past_the_limit_or_nested_without_end(tmp_path):
    for name in "a.mrk.json", "a.fcsv":
        with (tmp_path / name).open("wb") as file:
            file.truncate(17 * 2**20)
        with pytest.raises(SurfaceSegError, match="17 MiB, and the limit"):
            read_prompt(tmp_path / name)
    (tmp_path / "a.mrk.json").write_text("[" * 200_000)
    with pytest.raises(SurfaceSegError, match="not a Slicer"):
        read_prompt(tmp_path / "a.mrk.json")
