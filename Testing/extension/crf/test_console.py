"""`logic.segment`, as a script calls it."""

import numpy as np
import pytest
from slicer_scenes import (
    BALL_ML,
    LEFT,
    RIGHT,
    add_balls,
    add_box,
    add_point,
    balls,
    dice,
    gap,
    is_ball_at,
    paint,
    points_of,
    put_under,
    rigid,
    uneven_slices,
    voxels_of,
)

from surfaceseg import SurfaceSegError, Volume
from surfaceseg.geometry.volume import transform


def ball(center, **options):
    return balls([center], **options).array > 500


def test_gives_a_quad_mesh_and_a_named_segment(logic):
    from vtkmodules.vtkCommonCore import reference

    volume = add_balls(tilt=15)
    add_balls("Loaded last", centers=[(0, 0, 0)])
    out = logic.segment(volume, add_point(LEFT + 2), model="prostate")
    assert is_ball_at(out.modelNode, LEFT)
    assert out.volumeMl == pytest.approx(BALL_ML, rel=0.03)
    assert out.modelNode.GetPolyData().GetPolys().IsHomogeneous() == 4
    assert out.modelNode.GetDisplayNode().GetVisibility2D() and not out.presegmentationNode.GetDisplayVisibility()
    assert dice(voxels_of(out.segmentationNode, out.segmentID, volume), ball(LEFT, tilt=15)) > 0.98
    segment, terminology = out.segmentationNode.GetSegmentation().GetSegment(out.segmentID), reference("")
    assert segment.GetName() == "Prostate"
    assert segment.GetColor() == pytest.approx((230 / 255, 158 / 255, 140 / 255))
    assert segment.GetTag("TerminologyEntry", terminology) and "SCT^41216001^Prostate" in str(terminology)


def test_the_same_markups_update_the_same_nodes(logic, bench):
    volume, point = add_balls(), add_point(LEFT)
    first = logic.segment(volume, point)
    count = bench.scene.GetNumberOfNodes()
    first.segmentationNode.GetSegmentation().GetSegment(first.segmentID).SetName("My name")
    first.segmentationNode.CreateClosedSurfaceRepresentation()
    point.SetNthControlPointPosition(0, RIGHT)
    second = logic.segment(volume, point)
    assert (second.modelNode, second.segmentID) == (first.modelNode, first.segmentID)
    assert bench.scene.GetNumberOfNodes() == count
    assert dice(voxels_of(second.segmentationNode, second.segmentID, volume), ball(RIGHT)) > 0.98
    assert second.segmentationNode.GetSegmentation().GetSegment(second.segmentID).GetName() == "My name"
    shown_in_3d = second.segmentationNode.GetClosedSurfaceInternalRepresentation(second.segmentID)
    np.testing.assert_allclose(shown_in_3d.GetCenter(), RIGHT, atol=1)


@pytest.mark.parametrize("scale", [(1, 1, 1), (-1, 1, 1)])
def test_volume_and_box_under_linear_transforms(logic, scale):
    volume, matrix = add_balls(), rigid((10, -20, 30), (30, 0, -5)) @ np.diag([*scale, 1])
    put_under(volume, matrix)
    center, turned = transform(matrix, LEFT), rigid((0, 0, 25), (5, 6, 7))
    box = add_box(transform(np.linalg.inv(turned), center), (30, 20, 10))
    put_under(box, turned)
    out = logic.segment(volume, box)
    assert is_ball_at(out.modelNode, center) and out.modelNode.GetParentTransformNode() is None
    assert dice(voxels_of(out.segmentationNode, out.segmentID, volume), ball(LEFT)) > 0.98
    in_box = (points_of(out.presegmentationNode) - center) @ turned[:3, :3]  # the fake's is the box's ellipsoid
    np.testing.assert_allclose(np.ptp(in_box, axis=0), (30, 20, 10), atol=0.01)


@pytest.mark.parametrize("chosen", [False, True])
def test_a_volume_with_unevenly_spaced_slices(logic, bench, chosen):
    import slicer

    volume, truth = uneven_slices(2)
    segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode") if chosen else None
    out = logic.segment(volume, add_box(LEFT, [24] * 3) if chosen else add_point(LEFT), segmentationNode=segmentation)
    assert is_ball_at(out.modelNode, LEFT)  # ignoring the transform would be 2 mm out
    assert out.volumeMl == pytest.approx(BALL_ML, rel=0.04)
    if chosen:
        labelmap = slicer.util.arrayFromSegmentInternalBinaryLabelmap(segmentation, out.segmentID)
        voxel_mm3 = np.prod(segmentation.GetBinaryLabelmapInternalRepresentation(out.segmentID).GetSpacing())
        assert labelmap.sum() * voxel_mm3 / 1000 == pytest.approx(BALL_ML, rel=0.05)
        np.testing.assert_allclose(segmentation.GetSegmentCenterRAS(out.segmentID), LEFT, atol=1.1)
    else:
        assert dice(voxels_of(out.segmentationNode, out.segmentID, volume), truth) > 0.98


def test_refit_and_pins_with_unevenly_spaced_slices(logic):
    volume, pin = uneven_slices(2)[0], LEFT + np.array([0, 0, 15])
    out = logic.segment(volume, add_point(LEFT))
    logic.segment(volume, out.segmentationNode, refit=True)
    np.testing.assert_allclose(out.modelNode.GetPolyData().GetCenter(), LEFT, atol=0.5)  # ignoring the gap: 1 mm out
    assert logic.segment(volume, out.segmentationNode, refit=True, pinsNode=add_point(pin)).pinsMet == [True]
    assert gap(out.modelNode, pin) < 0.55


def test_a_strong_warp_is_refused_with_the_remedy(logic):
    volume, _ = uneven_slices(12)
    with pytest.raises(SurfaceSegError, match="Harden transform"):
        logic.segment(volume, add_point(LEFT - (0, 0, 5)))


def test_other_segments_never_change(logic, bench, tmp_path):
    """Not on another grid, not where they overlap, and not after saving has merged them into shared layers."""
    import slicer

    from surfaceseg_slicer.nodes.volumes import add_volume_node

    volume, point = add_balls(), add_point(RIGHT)
    coarse = add_volume_node(
        Volume(np.zeros((12, 12, 12)), rigid((0, 0, 20), (-14, 2, 15)) @ np.diag([1.5] * 3 + [1])), "B"
    )
    segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(coarse)
    theirs, pattern = (
        segmentation.GetSegmentation().AddEmptySegment("", "Prostate"),
        np.indices((12,) * 3).sum(0) % 3 == 0,
    )
    paint(segmentation, theirs, coarse, pattern)
    logic.segment(volume, point, segmentationNode=segmentation)
    segmentation.GetSegmentation().CollapseBinaryLabelmaps(False)
    assert segmentation.GetSegmentation().GetNumberOfLayers() == 1
    point.SetNthControlPointPosition(0, LEFT)
    out = logic.segment(volume, point)
    assert out.segmentationNode is segmentation and segmentation.GetSegmentation().GetNumberOfSegments() == 2
    assert segmentation.GetSegmentation().GetSegment(out.segmentID).GetName() == "Prostate 2"
    assert slicer.util.saveNode(segmentation, str(tmp_path / "both.seg.nrrd"))
    for node in (segmentation, slicer.util.loadSegmentation(tmp_path / "both.seg.nrrd")):
        np.testing.assert_array_equal(voxels_of(node, theirs, coarse), pattern)
        assert dice(voxels_of(node, out.segmentID, volume), ball(LEFT)) > 0.93


def test_a_segment_edited_by_hand_is_kept(logic):
    volume, point = add_balls(), add_point(LEFT)
    first = logic.segment(volume, point)
    edited = voxels_of(first.segmentationNode, first.segmentID, volume)
    edited[tuple(np.argwhere(edited)[1000])] = False
    paint(first.segmentationNode, first.segmentID, volume, edited)
    second = logic.segment(volume, point)
    assert second.segmentID != first.segmentID == first.segmentationNode.GetSegmentation().GetNthSegmentID(0)
    np.testing.assert_array_equal(voxels_of(first.segmentationNode, first.segmentID, volume), edited)
    assert logic.segment(volume, point).segmentID == second.segmentID


def test_bad_input_names_its_cause_and_leaves_nothing_behind(logic, bench, fake_models, mishap):
    import slicer

    volume, point = add_balls(), add_point(LEFT)
    colour = slicer.util.addVolumeFromArray(np.zeros((4, 4, 4, 3), np.uint8), nodeClassName="vtkMRMLVectorVolumeNode")
    surfaces = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    surfaces.GetSegmentation().SetSourceRepresentationName("Closed surface")
    surfaces.GetSegmentation().AddEmptySegment()
    (fake_models / "cut.safetensors").write_bytes((fake_models / "prostate.safetensors").read_bytes()[:-99])
    mishap.write_text("from surfaceseg import SurfaceSegError; raise SurfaceSegError('The image is blank.')")
    cases = {
        "volume node is needed": (None, point),
        "is empty": (bench.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), point),
        "several channels": (colour, point),
        "point list or an ROI": (volume, bench.scene.AddNewNodeByClass("vtkMRMLMarkupsLineNode")),
        "not been placed": (volume, add_point()),
        "has 2 points": (volume, add_point(LEFT, RIGHT)),
        "outside the image": (volume, add_point((500, 0, 0))),
        "takes a box": (volume, point, "spleen"),
        "neither a file": (volume, point, "liver"),
        "truncated": (volume, point, "cut"),
        "holds surfaces": (volume, point, "prostate", surfaces),
        "segmentation is needed": (volume, point, "prostate", volume),
        "is blank": (volume, point),
    }
    count = bench.scene.GetNumberOfNodes()
    for cause, arguments in cases.items():
        with pytest.raises(SurfaceSegError, match=cause):
            logic.segment(*arguments)
        assert bench.scene.GetNumberOfNodes() == count, cause


def test_only_the_voxels_near_the_prompt_are_sent(logic, monkeypatch):
    import slicer

    from surfaceseg_slicer.worker import client

    sent, write = [], client.write_message
    monkeypatch.setattr(client, "write_message", lambda path, message: (sent.append(message), write(path, message)))
    volume = slicer.util.addVolumeFromArray(np.zeros((400, 256, 256), np.int16))
    slicer.util.arrayFromVolume(volume)[190:210, 90:110, 140:160] = 1000
    out = logic.segment(volume, add_point((150, 100, 200)))
    assert max(sent[0]["volume"].array.shape) < 100
    assert slicer.util.arrayFromSegmentInternalBinaryLabelmap(out.segmentationNode, out.segmentID).size < 30**3
    assert out.volumeMl == pytest.approx(8, rel=0.05)


def test_closing_the_scene_ends_a_call_that_is_waiting(logic, bench, mishap):
    import qt

    mishap.write_text("import time; time.sleep(0.3)")
    arguments = add_balls(), add_point(LEFT)
    qt.QTimer.singleShot(0, lambda: bench.scene.Clear(0))
    with pytest.raises(SurfaceSegError, match="deleted meanwhile"):
        logic.segment(*arguments)
    assert bench.scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0
