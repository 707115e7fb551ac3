"""Export, from both panels and from the console."""

import csv

import numpy as np
import pydicom
import pytest
from dicom_files import write_series
from slicer_scenes import LEFT, add_balls, add_point, balls, is_ball_at, paint, points_of, put_under, rigid, voxels_of

from surfaceseg import SurfaceSegError, __version__, read_volume
from surfaceseg.files.outputs import OUTPUT_SUFFIXES
from surfaceseg.geometry.volume import transform


@pytest.fixture
def export(bench, settle, tmp_path):
    """Works the open panel's Export button, and gives what the panel then says."""

    def press(kind, name, *answers):
        ui = bench.last_opened.ui
        bench.choose(ui.formatCombo, kind)
        bench.dialogs.answers += [*answers, tmp_path / name]
        bench.click(ui.exportSegmentsButton)
        settle()
        return ui.exportLabel.text

    return press


def has_quads(model):
    return model.GetPolyData().GetPolys().IsHomogeneous() == 4


def test_the_quad_mesh_is_written_only_while_it_matches(bench, fake_models, export, settle, tmp_path):
    import slicer

    from surfaceseg_slicer.nodes.meshes import quad_mesh_of

    scan = add_balls()
    slicer.util.saveNode(scan, str(tmp_path / "scan.nrrd"))
    matrix = rigid((0, 0, 30), (30, 0, 0)) @ np.diag([-1, 1, 1, 1])
    parent, point = put_under(scan, matrix), add_point(transform(matrix, LEFT))
    panel = bench.open_module("SurfaceSegCRF")
    out = panel.logic.segment(scan, point)
    panel.segment_tab.selection.choose_volume(scan, "prostate")
    settle()
    assert panel.ui.formatCombo.findData(".seg.dcm") == -1

    # It lies on the volume's file, and a name gets its suffix.
    assert export("(.vtp)", "organ") == f"Wrote 'Prostate' to {tmp_path / 'organ.vtp'}."
    model = slicer.util.loadModel(tmp_path / "organ.vtp")
    assert has_quads(model) and is_ball_at(model, LEFT)
    np.testing.assert_allclose(transform(matrix, points_of(model)), points_of(out.modelNode), atol=1e-3)
    assert model.GetPolyData().GetPointData().HasArray("Uncertainty_mm") and quad_mesh_of(model) is None
    before = (tmp_path / "scan.nrrd").read_bytes()
    assert "would replace the input" in export("(.nrrd)", "scan.nrrd")
    assert (tmp_path / "scan.nrrd").read_bytes() == before

    edited = voxels_of(out.segmentationNode, out.segmentID, scan)
    edited[..., 19:] = False
    paint(out.segmentationNode, out.segmentID, scan, edited)
    assert "Made from the voxels" in export("(.vtp)", "edited.vtp")
    model = slicer.util.loadModel(tmp_path / "edited.vtp")
    assert not has_quads(model) and points_of(model)[:, 2].max() < LEFT[2] + 7
    panel.logic.export(out.segmentationNode, tmp_path / "edited.nii.gz", str(tmp_path / "edited.csv"))
    np.testing.assert_array_equal(read_volume(tmp_path / "edited.nii.gz").array, edited)
    (row,) = csv.DictReader((tmp_path / "edited.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["model"], row["prompt"], row["version"]) == ("Rays", "a click; edited by hand", __version__)

    bench.click(panel.ui.refitButton)
    settle()
    export("(.vtp)", "refitted.vtp")
    assert has_quads(slicer.util.loadModel(tmp_path / "refitted.vtp"))
    slicer.util.updateTransformMatrixFromArray(parent, np.eye(4))  # the segment moves, and the mesh stays behind
    settle()
    assert "Made from the voxels" in export("(.vtp)", "moved.vtp", True) and "out of date" in bench.dialogs.shown[-2]


def test_a_frame_that_the_dicom_import_has_distorted_is_not_exported(bench, fake_models, tmp_path):
    import slicer

    scan, logic, tilt = add_balls(), bench.open_module("PriorNetSeg").logic, np.eye(4)
    tilt[1, 2] = 1e-4
    parent = put_under(scan, tilt)
    parent.SetName("T2 acquisition transform")
    out = logic.segment(scan)
    assert logic.export(out.segmentationNode, tmp_path / "rounded.stl").startswith("Wrote")
    tilt[1, 2] = 0.3
    slicer.util.updateTransformMatrixFromArray(parent, tilt)
    with pytest.raises(SurfaceSegError, match=r"tilted or unevenly spaced.*harden"):
        logic.export(out.segmentationNode, tmp_path / "tilted.stl")
    scan.HardenTransform()
    logic.export(out.segmentationNode, tmp_path / "tilted.stl")
    before, after = (points_of(slicer.util.loadModel(tmp_path / f"{name}.stl")) for name in ("rounded", "tilted"))
    np.testing.assert_allclose(after.mean(axis=0), transform(tilt, before.mean(axis=0)), atol=0.05)


def test_every_format_from_a_dicom_volume(bench, fake_models, export, settle, tmp_path):
    import slicer

    from surfaceseg_slicer.nodes.volumes import add_volume_node

    write_series(tmp_path / "series", balls([LEFT]))
    files = {pydicom.dcmread(path).SOPInstanceUID: path for path in (tmp_path / "series").iterdir()}
    scan, panel = add_volume_node(read_volume(tmp_path / "series"), "T2"), bench.open_module("PriorNetSeg")
    out, ui = panel.logic.segment(scan), panel.ui
    with pytest.raises(SurfaceSegError, match="not loaded through the DICOM module"):
        panel.logic.export(out.segmentationNode, tmp_path / "early.seg.dcm")
    scan.SetAttribute("DICOM.instanceUIDs", " ".join(files))
    settle()
    assert {ui.formatCombo.itemData(index) for index in range(ui.formatCombo.count)} == set(OUTPUT_SUFFIXES)
    assert "import them again" in export("DICOM SEG", "zones.seg.dcm")
    bench.dicom_files.update(files)

    segmentation = out.segmentationNode.GetSegmentation()
    segmentation.GetSegment(out.segmentIDs[7]).SetName("Mine")
    back, front = (voxels_of(out.segmentationNode, out.segmentIDs[value], scan) for value in (2, 7))
    panel.logic.export(out.segmentationNode, *(tmp_path / f"zones{suffix}" for suffix in OUTPUT_SUFFIXES))
    for suffix in (".nii", ".nrrd", ".seg.nrrd"):
        np.testing.assert_array_equal(read_volume(tmp_path / f"zones{suffix}").array, 2 * back + 7 * front)
    np.testing.assert_allclose(slicer.util.loadModel(tmp_path / "zones.stl").GetPolyData().GetCenter(), LEFT, atol=0.6)
    seg, structures = (pydicom.dcmread(tmp_path / f"zones.{kind}.dcm") for kind in ("seg", "rtstruct"))
    assert [each.SegmentLabel for each in seg.SegmentSequence] == ["Back", "Mine"]
    assert seg.SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0].CodeValue == "279706003"
    assert np.count_nonzero(seg.pixel_array) == np.sum(back | front)
    assert {each.ReferencedSOPInstanceUID for each in seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence} <= {
        *files
    }
    assert [each.ROIName for each in structures.StructureSetROISequence] == ["Back", "Mine"]

    bench.click_row(ui.volumesTable, 1)
    settle()
    assert export("NIfTI", "front.nii.gz").startswith("Wrote 'Mine' to")
    np.testing.assert_array_equal(read_volume(tmp_path / "front.nii.gz").array, 7 * front)
    with pytest.raises(SurfaceSegError, match="nothing to export"):
        panel.logic.export(out.segmentationNode, tmp_path / "none.nrrd", segmentIDs="=Absent")
