"""PriorNetSeg's Segment tab, worked with the mouse."""

import numpy as np
import pytest
from slicer_scenes import BALL_ML, LEFT, RIGHT, add_balls, gap, is_ball_at, paint, voxels_of


def cells(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount)]


def is_grey(surface):
    return len(set(surface.GetDisplayNode().GetColor())) == 1


def front_of(current):
    return voxels_of(current.segmentation, current.segments[7], current.volume)


@pytest.fixture
def press(bench, settle):
    def click(button):
        bench.click(button)
        return settle()

    return click


def test_regions_undo_edits_and_a_saved_scene(bench, panel, views, press, settle, halves, tmp_path):
    import qt
    import slicer

    ui, table = panel.ui, panel.ui.volumesTable
    assert [ui.modelCombo.itemText(i) for i in range(ui.modelCombo.count)] == ["Gland, T2 MRI", "Prostate, T2 MRI"]
    kinds = (qt.QAbstractButton, qt.QComboBox, slicer.qMRMLNodeComboBox)
    controls = [w for w in slicer.util.findChildren(ui.segmentPage) if isinstance(w, kinds) and w.name]
    assert len(controls) > 15 and [control.name for control in controls if not control.toolTip] == []
    assert not any(button.enabled for button in (ui.segmentButton, ui.surfaceButton, ui.exportSegmentsButton))
    empty = bench.scene.GetNumberOfNodes()

    volume = add_balls("Anna")
    settle()
    bench.choose(ui.modelCombo, "Gland")
    assert not press(ui.segmentButton).has_result and "needs a region" in ui.statusLabel.text
    assert not ui.surfaceButton.enabled
    bench.click(ui.regionButton)
    views["Red"].drag(LEFT - (15, 15, 0), LEFT + np.array((15, 15, 0)))
    assert settle().region and ui.statusLabel.text == "Press Segment."
    left = press(ui.segmentButton)
    assert cells(table, 0) == ["Back", "Front"] and cells(table, 1) == ["2", "7"]
    assert sum(map(float, cells(table, 2))) == pytest.approx(BALL_ML, rel=0.03)
    red, green, _ = np.asarray(views["Red"].grab()).astype(int).transpose(2, 0, 1)
    assert np.sum(red > green + 40) > 500 and np.sum(green > red + 40) > 500

    # One undo brings back the state before, whatever that was.
    assert not press(ui.undoButton).segmentation.GetSegmentation().GetNumberOfSegments() and not left.surfaces
    drawn = tuple(press(ui.segmentButton).region.GetCenter())
    left.region.SetCenter(RIGHT)
    assert is_grey(settle().surfaces[7]) and cells(table, 2) == ["Out of date"] * 2
    np.testing.assert_array_equal(front_of(press(ui.segmentButton)), halves(RIGHT)[1])
    np.testing.assert_array_equal(front_of(press(ui.undoButton)), halves()[1])
    left.region.SetCenter(drawn)
    assert not is_grey(settle().surfaces[7]) and not ui.undoButton.enabled

    # The other side, in the same segmentation.
    right = press(ui.anotherButton)
    bench.click(ui.regionButton)
    views["Red"].drag(RIGHT - (15, 15, 0), RIGHT + np.array((15, 15, 0)))
    settle()
    assert press(ui.segmentButton).segmentation is left.segmentation and cells(table, 0) == ["Back 2", "Front 2"]
    np.testing.assert_array_equal([front_of(left), front_of(right)], [halves()[1], halves(RIGHT)[1]])
    bench.click_row(table, 1, twice=True)
    assert slicer.util.arrayFromVTKMatrix(views["Yellow"].node.GetSliceToRAS())[0, 3] == pytest.approx(RIGHT[0], abs=1)

    # Another patient's image hides it all, and the scene brings it back.
    add_balls("Bert")
    bench.choose(ui.volumeSelector, "Bert")
    assert not settle().has_result and not table.visible
    assert not any(node.GetDisplayVisibility() for node in (*left.results, *right.results, right.region))
    bench.choose(ui.volumeSelector, "Anna")
    assert settle() == right and all(node.GetDisplayVisibility() for node in (*left.results, right.region))
    shown = cells(table, 2)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    bench.scene.Clear(0)
    assert settle() is None and bench.scene.GetNumberOfNodes() == empty
    slicer.util.loadScene(tmp_path / "scene.mrb")
    current = settle()
    assert (cells(table, 0), cells(table, 2)) == (["Back 2", "Front 2"], shown)
    assert not any(map(is_grey, current.surfaces.values()))

    # The table follows a hand edit, which a new result keeps.
    edited, kept, volume = front_of(current), current.segmentation, current.volume
    edited[..., 15:], kept_id = False, current.segments[7]
    paint(kept, kept_id, volume, edited)
    assert [is_grey(surface) for surface in settle().surfaces.values()] == [False, True]
    assert cells(table, 0)[1] == "Front 2 (edited)" and cells(table, 2)[1] == f"{edited.sum() / 500:.2f}"
    assert float(current.table.GetCellText(1, 2)) == pytest.approx(edited.sum() / 500)
    assert press(ui.segmentButton).segmentation is not kept and "'Front 2' was edited by hand" in ui.statusLabel.text
    np.testing.assert_array_equal(voxels_of(kept, kept_id, volume), edited)
    bench.scene.RemoveNode(volume)
    assert settle().volume.GetName() == "Bert" and not bench.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsROINode")


def test_templates_progress_and_failures(bench, panel, add_template, mishap, fake_models, press, settle):
    ui, target = panel.ui, add_balls("Target", centers=[LEFT])
    settle()
    first, second = add_template("One", RIGHT), add_template("Two", LEFT)
    bench.choose(ui.templateSegmentationSelector, "One labels")  # it knows its volume
    bench.choose(ui.templateVolumeSelector, "Two")
    settle()
    assert "also choose its segmentation" in ui.statusLabel.text
    bench.choose(ui.templateSegmentationSelector, "Two labels")
    assert settle().templates == [first, second] and not first[1].GetDisplayVisibility()
    current = press(ui.segmentButton)
    assert current.volume is target and ui.warningsLabel.visible
    back, front, absent = cells(ui.volumesTable, 3)
    assert (back, absent, cells(ui.volumesTable, 2)[2]) == ("0 %", "", "not found")
    assert int(front.removesuffix(" %")) == pytest.approx(25, abs=2)  # a slab of 2 mm, in half a ball of 12
    assert ui.disagreementCheckBox.checked and not press(ui.disagreementCheckBox).disagreement.GetDisplayVisibility()

    add_balls("Next")
    bench.choose(ui.volumeSelector, "Next")
    assert settle().templates == [first, second]
    bench.choose(ui.volumeSelector, "Target")
    bench.scene.RemoveNode(first[1])
    assert settle().templates == [(first[0], None), second] and "Template 1 has been deleted" in ui.statusLabel.text
    bench.click_row(ui.templateList, 0)
    assert press(ui.removeTemplateButton).templates == [second] and "out of date" in ui.statusLabel.text

    assert not is_grey(press(ui.segmentButton).surfaces[2]) and not ui.disagreementCheckBox.visible
    file = fake_models / "prostate-zones.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[:-99])
    assert is_grey(press(ui.segmentButton).surfaces[2]) and "truncated" in ui.statusLabel.text
    assert cells(ui.volumesTable, 2)[0] == "Out of date"
    file.write_bytes(whole)

    mishap.write_text("import time; time.sleep(30)")
    bench.click(ui.segmentButton)
    bench.wait_until(lambda: ui.progressBar.value == 40)
    assert ui.statusLabel.text == "Aligning the template..." and not ui.segmentButton.enabled
    process = panel.logic.worker._process
    press(ui.cancelButton)
    assert ui.statusLabel.text == "Cancelled." and process.wait(10) and ui.segmentButton.enabled


def test_one_button_gives_a_mesh_that_pins_correct(bench, panel, views, mishap, press, settle):
    import slicer

    ui = panel.ui
    add_balls("Anna", centers=[LEFT])
    labelling = settle()
    assert ui.surfaceButton.text == "Prostate mesh, no click"
    process = panel.logic.worker._process
    delineation, surface_panel = press(ui.surfaceButton), bench.last_opened
    assert surface_panel is slicer.modules.SurfaceSegCRFWidget and surface_panel.logic.worker._process is process
    assert delineation.model == "prostate" and is_ball_at(delineation.surface, LEFT)
    assert not any(node.GetDisplayVisibility() for node in labelling.results)
    pin = LEFT + np.array([14, 0, 0])
    bench.click(surface_panel.ui.addPinsButton)
    views["Red"].click(pin)
    assert gap(settle().surface, pin) < 0.7

    # Pressed again, it goes back to the same mesh and pins, and runs no model.
    mishap.write_text("raise SystemExit")
    bench.open_module("PriorNetSeg")
    assert all(node.GetDisplayVisibility() for node in settle().surfaces.values())
    assert press(ui.surfaceButton) == delineation and gap(delineation.surface, pin) < 0.7
    assert "mL" in surface_panel.ui.volumeMlLabel.text

    # One structure's quad mesh. A failure leaves the result as good as it was.
    bench.open_module("PriorNetSeg")
    bench.click_row(ui.volumesTable, 2)
    settle()
    assert not ui.surfaceButton.enabled
    assert not is_grey(press(ui.quadMeshButton).surfaces[7]) and "no voxels in =Absent" in ui.statusLabel.text
    bench.click_row(ui.volumesTable, 2)
    bench.click_row(ui.volumesTable, 1)
    front = press(ui.quadMeshButton).quad_meshes[(7,)]
    assert front.GetDisplayVisibility() and gap(front, LEFT) < 1 and not labelling.surfaces[7].GetDisplayVisibility()

    # One module's Cancel leaves the other's work alone, and another volume hides the results of both.
    mishap.write_text("import time; time.sleep(0.2)")
    bench.click(ui.segmentButton)
    surface_panel.logic.cancel()
    assert "Check each" in (settle() and ui.statusLabel.text) and panel.logic.worker._process is process
    add_balls("Bert")
    bench.choose(ui.volumeSelector, "Bert")
    assert not any(node.GetDisplayVisibility() for node in (delineation.surface, delineation.pins, *labelling.results))
