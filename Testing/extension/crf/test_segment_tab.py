"""The Segment tab, worked with the mouse."""

import numpy as np
import pytest
from slicer_scenes import BALL_ML, LEFT, RIGHT, add_balls, is_ball_at, paint, points_of, put_under, rigid, voxels_of

from surfaceseg.geometry.volume import transform


def shown_ml(panel):
    return float(panel.ui.volumeMlLabel.text.removesuffix(" mL"))


def is_grey(surface):
    display = surface.GetDisplayNode()
    return len(set(display.GetColor())) == 1 and not display.GetScalarVisibility()


def python_observers(subject):
    newest = subject.AddObserver("UserEvent", print)
    kind = subject.GetCommand(newest).GetClassName()
    subject.RemoveObserver(newest)
    return sum(command.GetClassName() == kind for command in filter(None, map(subject.GetCommand, range(newest))))


def names(scene, kind):
    return sorted(node.GetName() for node in scene.GetNodesByClass(kind))


def test_an_empty_scene_offers_models_and_the_sample(bench, panel, views, settle):
    ui = panel.ui
    assert [ui.modelCombo.itemText(i) for i in range(3)] == ["Prostate, ADC", "Prostate, T2 MRI", "Spleen, CT"]
    assert ui.modelCombo.currentText == "Prostate, T2 MRI"
    assert not any(button.enabled for button in (ui.pointButton, ui.boxButton, ui.updateButton, ui.anotherButton))
    bench.click(ui.sampleButton)
    assert ui.progressBar.visible and settle().volume.GetName() == "Sample phantom"
    views["Red"].click((0, 0, 0))
    assert settle().surface.GetPolyData().GetNumberOfPolys() > 0
    assert ui.deviceLabel.text == "CPU (the GPU is too new)"
    bench.click(ui.trainOneButton)
    assert panel.train_tab.widget.visible


def test_every_control_has_a_tooltip(panel):
    import qt
    import slicer

    kinds = (qt.QAbstractButton, qt.QComboBox, slicer.qMRMLNodeComboBox)
    controls = [w for w in slicer.util.findChildren(panel.ui.segmentPage) if isinstance(w, kinds) and w.name]
    assert len(controls) > 10 and [control.name for control in controls if not control.toolTip] == []


def test_the_surface_appears_on_a_click_and_follows_a_drag(bench, panel, views, seed, settle):
    add_balls()
    current = seed(LEFT)
    assert is_ball_at(current.surface, LEFT) and shown_ml(panel) == pytest.approx(BALL_ML, rel=0.03)
    assert not panel.ui.pointButton.checked and not panel.ui.progressBar.visible
    bench.click(panel.ui.uncertaintyCheckBox)
    settle()
    for view in (views["Red"], views["Green"], views["Yellow"]):  # each has moved to the organ, and outlines it
        pixels = np.asarray(view.grab()).astype(int)
        assert np.sum(np.abs(pixels - (230, 158, 140)).max(axis=-1) < 3) > 200
    views["Red"].drag(LEFT, (*RIGHT[:2], LEFT[2]))
    assert is_ball_at(settle().surface, RIGHT)
    assert not current.presegmentation.GetDisplayVisibility()
    bench.click(panel.ui.presegmentationCheckBox)
    assert settle().presegmentation.GetDisplayVisibility()


@pytest.mark.parametrize("gesture", ["drag", "two clicks"])
def test_a_box_on_a_tilted_slice_has_depth_and_can_be_resized(bench, panel, views, settle, gesture):
    add_balls(tilt=15)
    bench.process_events()
    bench.click(panel.ui.boxButton)
    axes = rigid((15, 0, 0))[:3, :3]
    views["Red"].node.RotateToVolumePlane(settle().volume)
    corners = LEFT + axes @ (-14, -12, 0), LEFT + axes @ (14, 12, 0)
    if gesture == "drag":
        views["Red"].drag(*corners)
    else:
        views["Red"].click(corners[0])
        assert settle().surface is None
        views["Red"].click(corners[1])
    current = settle()
    assert is_ball_at(current.surface, LEFT)
    np.testing.assert_allclose(np.ptp(points_of(current.presegmentation) @ axes, axis=0), (28, 24, 24), atol=0.5)
    views["Red"].drag(LEFT + axes @ (14, 0, 0), LEFT + axes @ (18, 0, 0))
    np.testing.assert_allclose(np.ptp(points_of(settle().presegmentation) @ axes, axis=0), (32, 24, 24), atol=0.5)


def test_a_new_prompt_replaces_the_old_unless_it_is_given_up(bench, panel, views, seed, settle):
    import slicer

    add_balls()
    current = seed(LEFT)
    first = current.prompt
    bench.click(panel.ui.boxButton)
    views["Red"].click(RIGHT)
    views["Red"].move(RIGHT + 5)
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()  # what Escape does
    assert settle().prompt is first and not panel.ui.boxButton.checked
    bench.click(panel.ui.pointButton)
    bench.open_module(None)
    bench.open_module("SurfaceSegCRF")
    assert list(bench.scene.GetNodesByClass("vtkMRMLMarkupsNode")) == [first]
    assert is_ball_at(seed(RIGHT).surface, RIGHT)
    assert list(bench.scene.GetNodesByClass("vtkMRMLMarkupsNode")) == [current.prompt] != [first]
    assert current.segmentation.GetSegmentation().GetNumberOfSegments() == 1


def test_without_live_update_a_moved_point_only_marks_the_result(bench, panel, seed, settle):
    add_balls()
    current = seed(LEFT)
    bench.click(panel.ui.liveCheckBox)
    current.prompt.SetNthControlPointPosition(0, RIGHT)
    assert is_ball_at(settle().surface, LEFT) and is_grey(current.surface)
    assert panel.ui.volumeMlLabel.text == "Out of date"
    bench.click(panel.ui.updateButton)
    assert is_ball_at(settle().surface, RIGHT) and not is_grey(current.surface)


def test_results_belong_to_their_volume(bench, panel, views, seed, settle):
    add_balls("Anna")
    first = seed(LEFT)
    add_balls("Bert")
    assert settle() == first
    bench.choose(panel.ui.volumeSelector, "Bert")
    second = settle()
    assert (second.prompt, second.surface, second.segmentation, panel.ui.volumeMlLabel.text) == (
        None,
        None,
        None,
        "\u2013",
    )
    assert not any(node.GetDisplayVisibility() for node in (first.prompt, first.surface, first.segmentation))
    bench.choose(panel.ui.modelCombo, "ADC")
    assert is_ball_at(seed(RIGHT).surface, RIGHT) and second.segmentation is not first.segmentation
    bench.choose(panel.ui.volumeSelector, "Anna")
    assert settle() == first and is_ball_at(first.surface, LEFT) and shown_ml(panel) > 0
    assert all(node.GetDisplayVisibility() for node in (first.prompt, first.surface, first.segmentation))
    assert not second.surface.GetDisplayVisibility()
    assert panel.ui.modelCombo.currentText == "Prostate, T2 MRI"
    assert views["Red"].logic.GetBackgroundLayer().GetVolumeNode() is first.volume


def test_a_click_is_never_made_on_another_volume_than_the_chosen(bench, panel, views, seed, settle):
    import slicer

    chosen = add_balls("Anna")
    settle()
    slicer.util.setSliceViewerLayers(background=add_balls("Bert"))
    settle()
    assert "do not show 'Anna'" in panel.ui.statusLabel.text
    assert seed(LEFT).volume is chosen is views["Red"].logic.GetBackgroundLayer().GetVolumeNode()


def test_each_organ_keeps_its_own_result(bench, panel, views, seed, settle):
    add_balls()
    prostate = seed(LEFT)
    bench.choose(panel.ui.modelCombo, "ADC")
    assert settle() == prostate and '"prostate-adc"' in prostate.made_from
    bench.choose(panel.ui.modelCombo, "Spleen")
    assert not panel.ui.pointButton.enabled and not prostate.prompt.GetDisplayVisibility()
    bench.click(panel.ui.boxButton)
    views["Red"].drag(RIGHT - (12, 12, 0), RIGHT + np.array((12, 12, 0)))
    assert is_ball_at(settle().surface, RIGHT) and is_ball_at(prostate.surface, LEFT)
    bench.choose(panel.ui.modelCombo, "T2")
    assert settle() == prostate
    bench.click(panel.ui.anotherButton)
    seed(RIGHT)
    segments = prostate.segmentation.GetSegmentation()
    assert [segments.GetNthSegment(i).GetName() for i in range(3)] == ["Prostate", "Spleen", "Prostate 2"]
    assert is_ball_at(prostate.surface, LEFT) and prostate.surface.GetDisplayVisibility()


def test_a_chosen_segmentation_and_a_hand_edit(bench, panel, seed, settle):
    volume, mine = add_balls(), bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Mine")
    settle()
    bench.choose(panel.ui.segmentationSelector, "Mine")
    current = seed(LEFT)
    assert names(bench.scene, "vtkMRMLSegmentationNode") == ["Mine"]
    edited_id, edited = current.segment_id, np.roll(voxels_of(mine, current.segment_id, volume), 1, axis=0)
    paint(mine, edited_id, volume, edited)
    seed(RIGHT)
    np.testing.assert_array_equal(voxels_of(mine, edited_id, volume), edited)
    assert panel.ui.statusLabel.text == "'Prostate' was edited by hand, so it is kept. This result is in 'Prostate 2'."
    bench.choose(panel.ui.segmentationSelector, "new")
    assert settle().segmentation not in (None, mine) and mine.GetSegmentation().GetNumberOfSegments() == 2


def test_the_prompt_moves_with_a_transformed_volume(bench, panel, views, seed, settle):
    import slicer

    matrix = rigid((0, 0, 30), (30, 0, 0))
    parent = put_under(add_balls(), matrix)
    settle()
    assert is_ball_at(seed(transform(matrix, LEFT)).surface, transform(matrix, LEFT))
    bench.click(panel.ui.boxButton)
    views["Red"].drag(transform(matrix, RIGHT) - (12, 12, 0), transform(matrix, RIGHT) + np.array((12, 12, 0)))
    np.testing.assert_allclose(points_of(settle().presegmentation).mean(axis=0), transform(matrix, RIGHT), atol=0.5)
    slicer.util.updateTransformMatrixFromArray(parent, np.eye(4))
    assert is_ball_at(settle().surface, RIGHT)


def test_a_changed_image_makes_the_result_out_of_date(panel, seed, settle):
    import slicer

    volume = add_balls()
    current = seed(LEFT)
    slicer.util.arrayFromVolume(volume)[:] //= 3
    slicer.util.arrayFromVolumeModified(volume)
    assert (
        is_ball_at(settle().surface, LEFT) and is_grey(current.surface) and "out of date" in panel.ui.statusLabel.text
    )


def test_a_silent_worker_shows_progress_and_is_cancelled(bench, panel, mishap, seed, settle):
    add_balls()
    current = seed(LEFT)
    mishap.write_text("import time; time.sleep(30)")
    seed(RIGHT, wait=False)
    assert panel.ui.progressBar.visible and panel.ui.statusLabel.text == "Segmenting..."
    assert "mL" not in panel.ui.volumeMlLabel.text
    bench.click(panel.ui.cancelButton)
    assert not panel.logic.worker.busy
    settle()
    assert "Cancelled" in panel.ui.statusLabel.text and is_grey(current.surface) and not panel.ui.progressBar.visible
    mishap.unlink()
    bench.click(panel.ui.updateButton)
    assert is_ball_at(settle().surface, RIGHT)


def test_no_old_result_passes_for_new_after_a_failure(bench, panel, mishap, fake_models, seed, settle):
    add_balls()
    current = seed(LEFT)
    mishap.write_text("import os; print('<b>no luck', flush=True); os._exit(7)")
    seed(RIGHT)
    assert panel.ui.statusLabel.text.endswith("exit code 7. Its last output was: <b>no luck")
    assert panel.ui.volumeMlLabel.text == "Out of date" and is_grey(current.surface)
    mishap.unlink()
    assert is_ball_at(seed(RIGHT + 1).surface, RIGHT) and not is_grey(current.surface)
    file = fake_models / "prostate.safetensors"
    file.write_bytes(file.read_bytes()[:-99])
    seed(LEFT)
    assert "truncated" in panel.ui.statusLabel.text and panel.ui.volumeMlLabel.text == "Out of date"


def test_leaving_a_volume_drops_its_pending_result(bench, panel, mishap, seed, settle):
    add_balls("Anna"), add_balls("Bert")
    settle()
    mishap.write_text("import time; time.sleep(0.3)")
    seed(LEFT, wait=False)
    bench.choose(panel.ui.volumeSelector, "Bert")
    settle()
    assert names(bench.scene, "vtkMRMLSegmentationNode") == []
    bench.choose(panel.ui.volumeSelector, "Anna")
    assert is_ball_at(settle().surface, LEFT)


def test_deleted_results_come_back_and_a_deleted_volume_leaves_no_hidden_node(bench, panel, seed, settle):
    volume = add_balls()
    current = seed(LEFT)
    for node in (current.surface, current.segmentation, current.prompt):
        bench.scene.RemoveNode(node)
    assert settle() == current and not panel.ui.updateButton.enabled
    assert is_ball_at(seed(RIGHT).surface, RIGHT)
    surface = current.surface
    bench.scene.RemoveNode(volume)
    assert settle() is None and not panel.ui.pointButton.enabled
    assert names(bench.scene, "vtkMRMLScriptedModuleNode") == ["SurfaceSegCRF"]
    assert names(bench.scene, "vtkMRMLMarkupsNode") == []
    assert [node for node in bench.scene.GetNodesByClass("vtkMRMLModelNode") if not node.GetHideFromEditors()] == [
        surface
    ]


def test_a_saved_scene_comes_back_without_recomputing_or_leaking(bench, panel, mishap, seed, settle, tmp_path):
    import slicer

    def census():
        settle()
        return bench.scene.GetNumberOfNodes(), python_observers(bench.scene)

    empty = census()
    add_balls("Anna"), add_balls("Bert", tilt=10)
    seed(LEFT)
    bench.choose(panel.ui.volumeSelector, "Bert")
    bench.choose(panel.ui.modelCombo, "ADC")
    old_prompt, ml = seed(RIGHT).prompt, shown_ml(panel)
    bench.click(panel.ui.presegmentationCheckBox)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    assert python_observers(old_prompt) > 0
    mishap.write_text("raise SystemExit")
    counts = []
    for _ in range(2):
        bench.click(panel.ui.boxButton)
        bench.scene.Clear(0)
        counts.append(census())
        assert not panel.ui.presegmentationCheckBox.checked and not panel.ui.boxButton.checked
        slicer.util.loadScene(tmp_path / "scene.mrb")
        current = settle()
        assert (panel.ui.volumeSelector.currentNode().GetName(), panel.ui.modelCombo.currentText) == (
            "Bert",
            "Prostate, ADC",
        )
        assert shown_ml(panel) == ml and panel.ui.presegmentationCheckBox.checked
    assert counts == [empty, empty]
    assert python_observers(old_prompt) == 0
    mishap.unlink()
    current.prompt.SetNthControlPointPosition(0, LEFT)
    assert is_ball_at(settle().surface, LEFT) and current.segmentation.GetSegmentation().GetNumberOfSegments() == 1
    bench.choose(panel.ui.volumeSelector, "Anna")
    assert is_ball_at(settle().surface, LEFT) and settle().surface.GetDisplayVisibility()


def test_a_scene_whose_model_is_not_on_this_computer_keeps_its_result(bench, panel, fake_models, seed, settle):
    add_balls()
    current = seed(LEFT)
    (fake_models / "prostate.safetensors").unlink()
    bench.open_module("SurfaceSegCRF")
    assert settle().model == panel.ui.modelCombo.currentText == "prostate" and shown_ml(panel) > 0
    assert is_ball_at(seed(RIGHT).surface, LEFT) and is_grey(current.surface)
    assert "neither a file" in panel.ui.statusLabel.text


def test_no_worker_starts_while_a_package_is_missing(bench, fake_models, monkeypatch):
    from surfaceseg_slicer import setup

    monkeypatch.setitem(setup.REQUIREMENTS, "torch", ("torch", "999.0"))
    panel = bench.open_module("SurfaceSegCRF")
    assert panel.ui.modelCombo.count == 3 and not panel.logic.worker.busy
    monkeypatch.setitem(setup.REQUIREMENTS, "torch", ("torch", "2.2"))
    bench.wait_until(lambda: panel.logic.device == "CPU")
