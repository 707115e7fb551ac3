"""PriorNetSeg's logic, as a script calls it."""

import json

import numpy as np
import pytest
from slicer_scenes import (
    BALL_ML,
    LEFT,
    RIGHT,
    add_balls,
    add_box,
    add_point,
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

from surfaceseg import SurfaceSegError, Volume, __version__, read_volume
from surfaceseg.geometry.volume import transform


def zones(out, volume):
    return [voxels_of(out.segmentationNode, out.segmentIDs[value], volume) for value in (2, 7)]


def test_segments_surfaces_and_the_table(logic, bench, halves, tmp_path):
    import slicer

    from surfaceseg_slicer.nodes.origins import provenance_of
    from surfaceseg_slicer.nodes.segments import tag_of

    volume, matrix = add_balls(centers=[LEFT]), rigid((0, 30, 0), (30, 0, -5)) @ np.diag([-1, 1, 1, 1])
    put_under(volume, matrix)
    add_balls("Loaded last", centers=[RIGHT])
    out = logic.segment(volume, model="prostate-zones")
    np.testing.assert_array_equal(zones(out, volume), halves())
    back, front, absent = map(out.segmentationNode.GetSegmentation().GetSegment, out.segmentIDs.values())
    assert [each.GetName() for each in (back, front, absent)] == ["Back", "Front", "=Absent"]
    assert back.GetColor() == out.modelNodes[0].GetDisplayNode().GetColor() == (0, 1, 0)
    assert "SCT^279706003^Peripheral zone" in tag_of(back, "TerminologyEntry")
    assert list(out.volumesMl.values()) == pytest.approx([halves()[0].sum() / 500, halves()[1].sum() / 500, 0])
    table = out.tableNode
    assert [table.GetCellText(2, column) for column in range(3)] == ["300", "'=Absent", "0"]
    assert float(table.GetCellText(1, 2)) == pytest.approx(out.volumesMl[7], abs=1e-3)
    assert len(out.modelNodes) == 2 and out.disagreementNode is None
    assert gap(out.modelNodes[1], transform(matrix, LEFT + np.array([0, 12, 0]))) < 1

    # A saved file keeps the label values, and what made the result.
    assert slicer.util.saveNode(out.segmentationNode, str(tmp_path / "zones.seg.nrrd"))
    assert np.unique(read_volume(tmp_path / "zones.seg.nrrd").array).tolist() == [0, 2, 7]
    loaded = slicer.util.loadSegmentation(tmp_path / "zones.seg.nrrd").GetSegmentation().GetNthSegment(0)
    assert provenance_of(loaded) == provenance_of(out.modelNodes[0]) == provenance_of(table)
    assert vars(provenance_of(loaded)) == {
        "model": logic.read_model("prostate-zones")[1].identity,
        "prompt": "0 | templates: 100%",
        "version": __version__,
    }

    # Another call updates the same nodes, and keeps what the user set.
    back.SetName("Mine")
    out.segmentationNode.CreateClosedSurfaceRepresentation()
    count = bench.scene.GetNumberOfNodes()
    slicer.util.updateVolumeFromArray(volume, slicer.util.arrayFromVolume(slicer.util.getNode("Loaded last")))
    again = logic.segment(volume)
    assert (again.modelNodes, again.segmentIDs, bench.scene.GetNumberOfNodes()) == (
        out.modelNodes,
        out.segmentIDs,
        count,
    )
    np.testing.assert_array_equal(zones(again, volume), halves(RIGHT))
    assert out.segmentationNode.GetSegmentation().GetSegment(out.segmentIDs[2]).GetName() == "Mine"
    shown_in_3d = out.segmentationNode.GetClosedSurfaceInternalRepresentation(out.segmentIDs[7])
    assert shown_in_3d.GetCenter()[0] == pytest.approx(RIGHT[0], abs=1)


def test_other_segments_and_hand_edits_never_change(logic, bench, halves):
    import slicer

    from surfaceseg_slicer.nodes.volumes import add_volume_node

    volume = add_balls()
    fine = add_volume_node(Volume(np.zeros((20, 20, 20)), rigid((0, 0, 20), (20, -5, 10))), "Another grid")
    mine = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Mine")
    mine.SetReferenceImageGeometryParameterFromVolumeNode(fine)
    theirs, pattern = mine.GetSegmentation().AddEmptySegment("", "Back"), np.indices((20,) * 3).sum(0) % 3 == 0
    paint(mine, theirs, fine, pattern)
    region = add_box(LEFT, [30] * 3)
    out = logic.segment(volume, "gland", mine, regionNode=region)
    assert dice(zones(out, volume)[1], halves()[1]) > 0.93
    mine.GetSegmentation().CollapseBinaryLabelmaps(False)  # as saving does
    assert mine.GetSegmentation().GetNumberOfLayers() == 1
    region.SetCenter(RIGHT)
    assert logic.segment(volume, "gland", regionNode=region).segmentIDs == out.segmentIDs
    assert dice(zones(out, volume)[1], halves(RIGHT)[1]) > 0.93
    np.testing.assert_array_equal(voxels_of(mine, theirs, fine), pattern)
    layer = slicer.util.arrayFromSegmentInternalBinaryLabelmap(mine, theirs)
    assert np.count_nonzero(layer) == pattern.sum(), "the earlier result has left voxels behind"

    # An edit in place, of which Slicer is not told.
    voxels = slicer.util.arrayFromSegmentInternalBinaryLabelmap(mine, out.segmentIDs[7])
    voxels[tuple(np.argwhere(voxels == 7)[500])] = 0
    before = voxels.copy()
    again = logic.segment(volume, "gland", regionNode=region)
    assert again.segmentationNode is not mine
    np.testing.assert_array_equal(slicer.util.arrayFromSegmentInternalBinaryLabelmap(mine, out.segmentIDs[7]), before)
    np.testing.assert_array_equal(zones(again, volume), halves(RIGHT))

    # A volume whose slices are unevenly spaced, also into a segmentation that is not under its transform.
    warped, straight = uneven_slices(2)[0], bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    out = logic.segment(warped, "gland", regionNode=add_box(LEFT, [30] * 3))
    assert sum(out.volumesMl.values()) == pytest.approx(BALL_ML, rel=0.03)  # its voxels alone make 13 % less
    out = logic.segment(warped, "gland", straight, regionNode=add_box(LEFT, [30] * 3))
    assert straight.GetSegmentCenterRAS(out.segmentIDs[7])[2] == pytest.approx(LEFT[2], abs=1.1)
    assert points_of(out.modelNodes[1])[:, 2].max() == pytest.approx(LEFT[2] + 12, abs=1)  # unwarped, 2 mm lower


def test_templates_and_bad_input(logic, bench, add_template, fake_models, halves):
    import slicer

    volume, first, second = add_balls(centers=[LEFT]), add_template("A", RIGHT), add_template("B", LEFT)
    parent = put_under(first[0], rigid((0, 0, 90), (100, 0, 0)))
    first[1].SetAndObserveTransformNodeID(parent.GetID())
    second[1].CreateClosedSurfaceRepresentation()  # as a structure set is loaded: with no voxels
    second[1].GetSegmentation().SetSourceRepresentationName("Closed surface")
    second[1].GetSegmentation().RemoveRepresentation("Binary labelmap")
    out = logic.segment(volume, templates=[first, second])
    ahead = np.array([0, 3 / 8 * 12, 0])  # a half ball's centroid
    expected = transform(slicer.util.arrayFromTransformMatrix(parent), RIGHT + ahead), LEFT + ahead
    np.testing.assert_allclose([json.loads(each) for each in out.warnings], expected, atol=0.6)
    disputed = voxels_of(out.disagreementNode, out.disagreementNode.GetSegmentation().GetNthSegmentID(0), volume)
    assert disputed.sum() == pytest.approx(np.pi * 12**2, rel=0.1) and not (disputed & ~halves()[1]).any()
    assert logic.segment(volume).disagreementNode is None and out.disagreementNode.GetScene() is None

    other, empty = add_balls("Other"), bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    (fake_models / "cut.safetensors").write_bytes((fake_models / "gland.safetensors").read_bytes()[:-99])
    cases = {
        "volume node is needed": {"volumeNode": None},
        "segmentation is needed": {"segmentationNode": volume},
        "must be an ROI": {"regionNode": add_point(LEFT)},
        "not been placed": {"regionNode": bench.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")},
        "outside the image": {"regionNode": add_box((500, 0, 0), [30] * 3)},
        "needs a region": {"model": "gland"},
        "for the SurfaceSeg CRF module": {"model": "prostate"},
        "truncated": {"model": "cut"},
        "list of .* pairs": {"templates": first},
        "no voxels inside 'A'": {"templates": [(first[0], empty)]},
        "lacks 'Back'": {"templates": [add_template("C", LEFT, ["Whole", "Front", "Liver", "=Absent"])]},
        "'Front' and 'Back' overlap": {"templates": [add_template("D", LEFT, ["Front", "Back"])]},
    }
    count = bench.scene.GetNumberOfNodes()
    for cause, arguments in cases.items():
        with pytest.raises(SurfaceSegError, match=cause):
            logic.segment(**{"volumeNode": other} | arguments)
        assert bench.scene.GetNumberOfNodes() == count, cause
    with pytest.raises(SurfaceSegError, match="for the PriorNet Seg module"):
        slicer.util.getModuleLogic("SurfaceSegCRF").segment(volume, add_point(LEFT), "gland")


def test_quad_meshes_and_a_surface_with_no_click(logic, halves, mishap):
    from surfaceseg_slicer.nodes.origins import provenance_of

    volume, matrix = add_balls(centers=[LEFT]), rigid((0, 20, 0), (30, 0, 0))
    put_under(volume, matrix)
    mishap.write_text("warnings.append('A poor match.')")
    center, out = transform(matrix, LEFT), logic.segment(volume)
    mishap.unlink()
    whole = logic.quadMesh(out)
    assert whole.GetPolyData().GetPolys().IsHomogeneous() == 4 and is_ball_at(whole, center, 1)
    assert whole.GetAttribute("SurfaceSeg.Numbering") == "conformal"

    pin = center + np.array([14, 0, 0])
    surface = logic.surface(volume, pinsNode=add_point(pin))
    assert surface.pinsMet == [True] and gap(surface.modelNode, pin) < 0.55 and surface.warnings == ["A poor match."]
    np.testing.assert_allclose(points_of(surface.presegmentationNode), points_of(whole), atol=1e-3)
    assert provenance_of(whole).model in provenance_of(surface.modelNode).prompt

    # The segments count as they now stand, and a ring is not made a ball.
    ring = halves()[1].copy()
    ring[59:68, :, 13:19] = False
    paint(out.segmentationNode, out.segmentIDs[7], volume, ring)
    for labels, cause in {"front": "'Front' has no quad mesh", 300: "no voxels in =Absent", 3: "no label '3'"}.items():
        with pytest.raises(SurfaceSegError, match=cause):
            logic.quadMesh(out, labels)
    with pytest.raises(SurfaceSegError, match="No surface model"):
        logic.surface(volume, labels=["Back"])

    # A cavity is closed for the surface model, with a warning, but that mesh is not the segments' own.
    hollow = halves()[1].copy()
    hollow[60:66, 24:29, 14:17] = False
    paint(out.segmentationNode, out.segmentIDs[7], volume, hollow)
    assert "is hollow" in logic.surface(volume).warnings[-1]
    with pytest.raises(SurfaceSegError, match="it is hollow"):
        logic.quadMesh(out)


def test_a_layer_of_many_segments_is_measured_like_each_alone(bench):
    from surfaceseg.structure import Structure
    from surfaceseg_slicer.nodes.label_maps import write_labels
    from surfaceseg_slicer.nodes.segments import add_segmentation_node, measure
    from surfaceseg_slicer.nodes.volumes import local_volume

    volume, rng = add_balls(tilt=15), np.random.default_rng(0)
    labels = Volume(np.kron(rng.integers(0, 30, (5, 4, 3)), np.ones((9, 10, 4), int)), local_volume(volume).affine)
    node = add_segmentation_node(volume)
    ids = write_labels(node, {}, {value: Structure("Part") for value in range(1, 40)}, labels, volume)
    segments = [node.GetSegmentation().GetSegment(each) for each in ids.values()]
    together = measure(segments)
    assert together == [measure([segment])[0] for segment in segments]
    np.testing.assert_allclose([each.ml for each in together], np.bincount(labels.array.ravel(), None, 40)[1:] / 500)
