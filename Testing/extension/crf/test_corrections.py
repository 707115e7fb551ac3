"""Pins, shapes, refitting and uncertainty, in the panel and in the console."""

import numpy as np
import pytest
from slicer_scenes import (
    LEFT,
    RADIUS,
    RIGHT,
    add_balls,
    add_point,
    balls,
    dice,
    gap,
    is_ball_at,
    paint,
    points_of,
    put_under,
    rigid,
    voxels_of,
)

from surfaceseg import SurfaceSegError, Volume, quad_mesh
from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.volume import transform

# Each is 3 mm off the left ball, in its middle slice.
A, B, C = (LEFT + np.array(offset) for offset in ((15, 0, 0), (0, 15, 0), (0, -9, 0)))


@pytest.fixture
def pin(bench, panel, views, settle):
    """Presses Add pins, clicks each position, and presses it again."""

    def click(*positions):
        bench.click(panel.ui.addPinsButton)
        for position in positions:
            views["Red"].click(position)
            settle()
        bench.click(panel.ui.addPinsButton)
        return settle()

    return click


@pytest.fixture
def segmentations_run(mishap, tmp_path):
    """Gives how often the network has run."""
    mishap.write_text(f"open({str(tmp_path / 'runs')!r}, 'a').write('x')")
    return lambda: len((tmp_path / "runs").read_text())


def passes(current, *positions):
    return [gap(current.surface, position) < 0.8 for position in positions]  # a click is rounded to a pixel


def labels(current):
    return [current.pins.GetNthControlPointLabel(i) for i in range(current.pins.GetNumberOfControlPoints())]


def reload(bench, settle, path):
    import slicer

    assert slicer.util.saveScene(str(path))
    bench.scene.Clear(0)
    settle()
    slicer.util.loadScene(path)
    return settle()


def add_rough_segment(volume, center=LEFT + 2):
    import slicer

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Mine")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    segment_id, voxels = node.GetSegmentation().AddEmptySegment("", "Rough"), balls([center]).array > 700
    voxels[2, 2, 2] = True  # a slip of the brush
    paint(node, segment_id, volume, voxels)
    return node, segment_id, voxels


def add_sphere(center, radius=10):
    import slicer
    from vtkmodules.vtkFiltersSources import vtkSphereSource

    sphere = vtkSphereSource(center=tuple(center), radius=radius, phi_resolution=24, theta_resolution=24)
    sphere.Update()
    return slicer.modules.models.logic().AddModel(sphere.GetOutput())


def test_pins_are_added_dragged_deleted_undone_and_redone(bench, panel, views, seed, pin, settle, segmentations_run):
    ui, volume = panel.ui, add_balls()
    assert not ui.addPinsButton.enabled
    current = seed(LEFT)
    unpinned, voxels = points_of(current.surface), voxels_of(current.segmentation, current.segment_id, volume)
    assert passes(pin(A, B), A, B, C) == [True, True, False] and labels(current) == ["Pin 1", "Pin 2"]
    assert voxels_of(current.segmentation, current.segment_id, volume).sum() > voxels.sum()

    views["Red"].press(A)
    for step in (1, 2):  # the surface follows while the button is down
        views["Red"].move(A + np.array([step, 0, 0]))
        assert passes(settle(), A + np.array([step, 0, 0])) == [True]
    views["Red"].release()
    views["Red"].press_key(B, "Delete")
    assert passes(settle(), A, B) == [False, False]

    bench.click(ui.undoButton)
    assert passes(settle(), A, B) == [False, True]
    bench.press_keys(panel.parent, "Ctrl+Z")  # the whole drag
    assert passes(settle(), A, B) == [True, True]
    for keys in ("Ctrl+Y", "Ctrl+Shift+Z"):
        bench.press_keys(panel.parent, keys)
    assert passes(settle(), A, B) == [False, False] and not ui.redoButton.enabled
    bench.click(ui.clearPinsButton)
    np.testing.assert_array_equal(points_of(settle().surface), unpinned)
    assert segmentations_run() == 1

    ui.tabs.currentIndex = 1
    bench.press_keys(panel.parent, "Ctrl+Z")
    assert labels(settle()) == []


def test_a_released_pin_does_only_the_work_that_it_needs(bench, panel, views, seed, pin, settle, monkeypatch):
    add_balls()
    seed(LEFT)
    current, end = pin(A), A + np.array([2, 0, 0])
    start = current.presegmentation.GetPolyData()
    with monkeypatch.context() as slow:
        slow.setattr(panel.logic.worker, "poll", lambda: None)
        views["Red"].press(A)
        views["Red"].move(A + np.array([1, 0, 0]))
        bench.wait_until(lambda: panel.logic.worker.busy)
        midway = panel.logic.attempt(current).job
        views["Red"].move(end)
        bench.wait(0.02)
        assert not midway.done
        views["Red"].release()
        bench.wait(0.02)
        assert midway.cancelled
    assert passes(settle(), end) == [True] and current.presegmentation.GetPolyData() is start

    bench.scene.RemoveNode(current.presegmentation)
    assert passes(pin(B), end, B) == [True, True] and len(points_of(current.presegmentation)) > 0


def test_undo_while_adding_keeps_adding(bench, panel, views, seed, settle):
    add_balls()
    seed(LEFT)
    bench.click(panel.ui.addPinsButton)
    for position in (A, B):
        views["Red"].click(position)
        views["Red"].move(C + 1)
        settle()
    bench.press_keys(panel.parent, "Ctrl+Z")
    assert passes(settle(), A, B) == [True, False] and panel.ui.addPinsButton.checked
    views["Red"].click(C)
    assert passes(settle(), A, B, C) == [True, False, True] and not panel.ui.redoButton.enabled
    views["Red"].right_click(B)
    assert labels(settle()) == ["Pin 1", "Pin 2"] and not panel.ui.addPinsButton.checked
    bench.click(panel.ui.addPinsButton)
    bench.click(panel.ui.pointButton)
    assert labels(settle()) == ["Pin 1", "Pin 2"] and not panel.ui.addPinsButton.checked


def test_the_newest_pin_wins_also_after_a_drag_and_a_reload(bench, panel, views, seed, pin, settle, tmp_path):
    add_balls()
    seed(LEFT)
    inner = LEFT + np.array([8, 0, 0])
    current = pin(A, inner)
    assert passes(current, A, inner) == [False, True] and labels(current) == ["Pin 1: not met", "Pin 2"]
    assert panel.ui.pinsLabel.visible and panel.ui.pinsLabel.text.startswith("Not met: Pin 1.")
    moved = A + np.array([1, 0, 0])
    views["Red"].drag(A, moved)
    assert passes(settle(), moved, inner) == [True, False]

    current = reload(bench, settle, tmp_path / "scene.mrb")
    assert panel.ui.pinsLabel.text.startswith("Not met: Pin 2.") and "mL" in panel.ui.volumeMlLabel.text
    panel.logic.cancel()
    assert passes(pin(B), moved, inner, B) == [True, False, True]
    views["Red"].press_key(inner, "Delete")
    assert labels(settle()) == ["Pin 1", "Pin 2"] and not panel.ui.pinsLabel.visible


def test_pins_stay_with_their_volume_and_prompt_and_outlive_the_worker(bench, panel, seed, pin, settle):
    import slicer

    anna, _ = add_balls("Anna"), add_balls("Bert")
    parent = put_under(anna, np.eye(4))
    first = seed(LEFT)
    pin(A)
    first.prompt.SetNthControlPointPosition(0, LEFT + 1)
    assert passes(settle(), A) == [True]
    panel.logic.worker._process.kill()
    panel.logic.worker._process.wait()
    assert passes(pin(B), A, B) == [True, True]
    bench.click(panel.ui.addPinsButton)
    bench.choose(panel.ui.volumeSelector, "Bert")
    settle()
    assert not (first.pins.GetDisplayVisibility() or panel.ui.undoButton.enabled or panel.ui.addPinsButton.checked)
    assert is_ball_at(seed(LEFT).surface, LEFT)
    bench.choose(panel.ui.volumeSelector, "Anna")
    assert settle().pins.GetDisplayVisibility() and panel.ui.undoButton.enabled
    matrix = rigid((0, 0, 40), (5, 0, 0))
    slicer.util.updateTransformMatrixFromArray(parent, matrix)
    assert passes(settle(), transform(matrix, A), transform(matrix, B)) == [True, True]
    pins = first.pins
    bench.scene.RemoveNode(anna)
    settle()
    assert pins.GetScene() is None


def test_a_rough_segment_is_refined_and_never_changed(bench, panel, settle):
    volume = add_balls()
    mine, rough, voxels = add_rough_segment(volume)
    settle()
    bench.choose(panel.ui.segmentationSelector, "Mine")
    bench.choose(panel.ui.shapeCombo, "Rough (Mine)")
    current = settle()
    assert is_ball_at(current.surface, LEFT) and current.segment_id != rough
    np.testing.assert_allclose(points_of(current.presegmentation).mean(axis=0), LEFT + 2, atol=0.5)
    np.testing.assert_array_equal(voxels_of(mine, rough, volume), voxels)

    paint(mine, rough, volume, balls([RIGHT]).array > 700)
    settle()
    assert panel.ui.volumeMlLabel.text == "Out of date"
    bench.click(panel.ui.updateButton)
    assert is_ball_at(settle().surface, RIGHT)

    first = current.segment_id  # as a prompt, a result's own segment is kept too
    bench.choose(panel.ui.shapeCombo, "Prostate (Mine)")
    assert settle().segment_id != first and "starting shape" in panel.ui.statusLabel.text
    mine.GetSegmentation().RemoveSegment(first)
    settle()
    assert "mL" in panel.ui.volumeMlLabel.text and panel.ui.refitButton.enabled and not panel.ui.addPinsButton.enabled


def test_refit_follows_a_hand_edit_and_takes_pins_after_a_reload(bench, panel, seed, pin, settle, tmp_path):
    ui, volume = panel.ui, add_balls()
    seed(LEFT)
    current, shift = pin(C), np.array([0, 0, 4])
    assert not ui.refitButton.enabled
    edited_id, edited = current.segment_id, balls([LEFT + shift]).array > 500
    paint(current.segmentation, edited_id, volume, edited)
    settle()
    assert "Press Refit" in ui.statusLabel.text
    bench.click(ui.refitButton)
    assert is_ball_at(settle().surface, LEFT + shift, 1) and not ui.refitButton.enabled
    assert current.segmentation.GetSegmentation().GetNumberOfSegments() == 1 and labels(current) == []

    reload(bench, settle, tmp_path / "scene.mrb")
    assert "follows the edited segment" in ui.statusLabel.text
    current = pin(A + shift)
    assert passes(current, A + shift, LEFT + shift - (RADIUS, 0, 0)) == [True, True]
    np.testing.assert_array_equal(voxels_of(current.segmentation, edited_id, current.volume), edited)
    assert 0.9 < dice(voxels_of(current.segmentation, current.segment_id, current.volume), edited) < 1


def test_uncertainty_shows_as_colour_with_a_legend(bench, panel, views, seed, settle, tmp_path):
    def coloured():
        """Whether the outline is orange at the top and blue at the bottom, and the number of legends."""
        settle()
        red, green, blue = np.moveaxis(np.asarray(views["Green"].grab()).astype(int), -1, 0)
        orange, sure = np.argwhere(red - blue > 130), np.argwhere((blue - red > 60) & (blue - green > 45))
        legends = bench.scene.GetNumberOfNodesByClass("vtkMRMLColorLegendDisplayNode")
        return len(orange) > 20 and len(sure) > 20 and orange[:, 0].max() < sure[:, 0].min(), legends

    add_balls()
    seed(LEFT)
    assert coloured() == (True, 1)
    current = reload(bench, settle, tmp_path / "on.mrb")
    assert coloured() == (True, 1) and current.surface.GetAttribute("SurfaceSeg.Numbering") == "radial"
    bench.click(panel.ui.leastCertainButton)
    for name in ("Red", "Green", "Yellow"):
        center = [views[name].node.GetSliceToRAS().GetElement(axis, 3) for axis in range(3)]
        np.testing.assert_allclose(center, LEFT + np.array([0, 0, RADIUS]), atol=1)
    bench.click(panel.ui.anotherButton)
    seed(RIGHT)
    assert coloured() == (True, 1) and not current.surface.GetDisplayNode().GetScalarVisibility()
    bench.click(panel.ui.uncertaintyCheckBox)
    assert coloured() == (False, 0)
    reload(bench, settle, tmp_path / "off.mrb")
    assert coloured() == (False, 0) and not panel.ui.uncertaintyCheckBox.checked


def test_warnings_and_a_cut_show_beside_the_result(bench, panel, mishap, seed, settle, tmp_path):
    ui, at_edge = panel.ui, np.array([26.0, 9, 46])
    add_balls(centers=[LEFT, at_edge])
    mishap.write_text("warnings += ['Odd <b>.', 'Odder.']")
    seed(at_edge)
    reload(bench, settle, tmp_path / "scene.mrb")
    assert ui.warningsLabel.visible and ui.warningsLabel.text == "Odd <b>.\nOdder."
    assert ui.volumeMlLabel.text.endswith("mL, cut by the image's edge")
    mishap.unlink()
    seed(LEFT)
    assert not ui.warningsLabel.visible and ui.volumeMlLabel.text.endswith("mL")


def test_console_pins_are_reported_in_the_lists_order(logic, segmentations_run):
    volume, point, inner = add_balls(), add_point(LEFT), LEFT + np.array([8, 0, 0])
    pins = add_point(A, B, inner)
    out = logic.segment(volume, point, pinsNode=pins)
    assert (out.pinsMet, out.warnings, out.cut) == ([False, True, True], [], False)
    pins.SetNthControlPointPosition(0, A + 0.1)
    again = logic.segment(volume, point, pinsNode=pins)
    assert again.pinsMet == [True, True, False] and gap(out.modelNode, A + 0.1) <= 0.5
    assert logic.segment(volume, point).pinsMet == [] and is_ball_at(out.modelNode, LEFT)
    assert segmentations_run() == 1


def test_a_pin_beyond_the_voxels_that_were_sent_is_no_cut(logic):
    import slicer

    volume = slicer.util.addVolumeFromArray(np.zeros((200, 200, 200), np.int16))
    slicer.util.arrayFromVolume(volume)[85:115, 85:115, 85:115] = 1000
    out = logic.segment(volume, add_point((100, 100, 100)), pinsNode=add_point((150, 100, 100)))
    assert out.pinsMet == [True] and not out.cut


@pytest.mark.parametrize("kind", ["segment", "model"])
def test_console_shapes_under_a_mirroring_transform(logic, kind):
    volume, matrix = add_balls(), rigid((10, -20, 30), (30, 0, -5)) @ np.diag([-1, 1, 1, 1])
    shape = add_rough_segment(volume)[0] if kind == "segment" else add_sphere(LEFT + 2)
    shape.SetAndObserveTransformNodeID(put_under(volume, matrix).GetID())
    refined = logic.segment(volume, shape)
    assert is_ball_at(refined.modelNode, transform(matrix, LEFT)) and shape not in vars(refined).values()
    kept = logic.segment(volume, shape, refit=True)
    np.testing.assert_allclose(points_of(kept.modelNode).mean(axis=0), transform(matrix, LEFT + 2), atol=0.5)


def test_console_refit_updates_the_results_own_model(logic):
    volume = add_balls()
    out = logic.segment(volume, add_point(LEFT))
    edited = Volume(balls([RIGHT]).array > 500, balls().affine)
    paint(out.segmentationNode, out.segmentID, volume, edited.array)
    refitted = logic.segment(volume, out.segmentationNode, segmentID="Prostate", refit=True)
    assert (refitted.modelNode, refitted.segmentID) == (out.modelNode, out.segmentID)
    np.testing.assert_allclose(points_of(out.modelNode), quad_mesh(trim(edited)).points, atol=0.01)


def test_bad_shapes_and_pins_name_their_cause_and_leave_nothing_behind(logic, bench):
    volume, point, opened = add_balls(), add_point(LEFT), add_sphere(LEFT)
    opened.GetPolyData().BuildLinks()
    opened.GetPolyData().DeleteCell(0)
    opened.GetPolyData().RemoveDeletedCells()
    mine = add_rough_segment(volume)[0]
    mine.GetSegmentation().AddEmptySegment("", "Blank")
    cases = [
        ("Choose one segment of 'Mine'.*Rough.*Blank", mine, {}),
        ("Choose one segment", mine, {"segmentID": "Liver"}),
        ("'Blank .Mine.' has no voxels", mine, {"segmentID": "Blank"}),
        ("no voxels or surface", bench.scene.AddNewNodeByClass("vtkMRMLModelNode"), {}),
        ("not closed", opened, {}),
        ("outside the image", add_sphere((500, 0, 0)), {}),
        ("refit needs", point, {"refit": True}),
        ("point list of their own", point, {"pinsNode": point}),
        ("point list of their own", point, {"pinsNode": [A]}),
        ("over a metre", point, {"pinsNode": add_point((5000, 0, 0))}),
    ]
    count = bench.scene.GetNumberOfNodes()
    for cause, prompt, options in cases:
        with pytest.raises(SurfaceSegError, match=cause):
            logic.segment(volume, prompt, **options)
        assert bench.scene.GetNumberOfNodes() == count, cause
