import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from slicer_bench.pythonqt import REPLACED

from surfaceseg import Volume, read_volume
from surfaceseg.files.model_file import read_model_info
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.training.dataset import add_case, dataset_structures, find_cases, read_label_case
from surfaceseg_slicer import model_store, setup
from surfaceseg_slicer.model_store import ModelStore
from surfaceseg_slicer.training import jobs


def ball(seed, radius=9):
    """A bright ball whose halves are labelled 1 and 2."""
    offsets = np.indices((32, 30, 28)) - np.reshape((17, 14, 13), (3, 1, 1, 1))
    inside = np.linalg.norm(offsets, axis=0) < radius + seed / 2
    image = inside * 100 + np.random.default_rng(seed).normal(50, 5, inside.shape)
    affine = np.diag([1.5, 1.5, 2.0, 1.0])
    return Volume(image.astype(np.float32), affine), Volume((inside * (1 + (offsets[0] > 0))).astype(np.uint8), affine)


@pytest.fixture
def dataset(tmp_path):
    for seed in range(3):
        add_case(tmp_path / "My Cases (2)", f"case{seed}", *ball(seed))
    return tmp_path / "My Cases (2)"


@pytest.fixture
def store(tmp_path):
    made = ModelStore(tmp_path / "models")
    yield made
    for job in jobs.find_jobs(made, "surface"):
        job.request_stop()


@pytest.fixture
def fake_trainer(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setattr(jobs, "RUNNER", "fake_trainer")


@pytest.fixture
def announced():
    return []


@pytest.fixture
def open_tab(bench, store, announced):
    from surfaceseg_slicer.training.tab import TrainTab

    tabs = []

    def opened(method="surface"):
        tabs.append(TrainTab(store, method, on_models_changed=announced.append))
        bench.show(tabs[-1].widget)
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.cleanup()


def checked(bench, ui):
    bench.wait_until(lambda: "Reading" not in ui.casesSummaryLabel.text)
    return [[ui.casesTable.item(row, column).text() for column in range(3)] for row in range(ui.casesTable.rowCount)]


def blue_pixels(picture):
    red, _, blue = np.asarray(picture, int).T
    return np.count_nonzero(blue - red > 100)


def start(bench, ui, dataset, organ):
    ui.folderEdit.currentPath = str(dataset)
    ui.organEdit.text = organ
    bench.wait_until(lambda: ui.startButton.enabled)
    bench.click(ui.startButton)


def test_cases_are_checked_in_the_background_and_problems_come_first(bench, open_tab, dataset):
    ui = open_tab().ui
    assert not ui.startButton.enabled and "choose a folder" in ui.startHintLabel.text
    image, label = ball(2)
    write_nrrd(dataset / "labels" / "case2.nrrd", Volume(np.minimum(label.array, 1), label.affine))
    write_nrrd(dataset / "images" / "lonely.nrrd", image)
    ui.folderEdit.currentPath = f'"{dataset}"'
    ui.organEdit.text = "Ball"
    assert ui.casesTable.rowCount == 0 and not ui.startButton.enabled
    rows = checked(bench, ui)
    assert rows[0][0] == "lonely" and "no label" in rows[0][2]
    assert rows[1:] == [["case0", "1 2", "OK"], ["case1", "1 2", "OK"], ["case2", "1", "OK"]]
    assert not ui.startButton.enabled and "fix the cases" in ui.startHintLabel.text

    (dataset / "images" / "lonely.nrrd").unlink()
    bench.click(ui.checkButton)
    assert len(checked(bench, ui)) == 3 and ui.startButton.enabled
    bench.choose(ui.labelsCombo, "2")
    assert "no voxel of value 2" in checked(bench, ui)[0][2] and not ui.startButton.enabled
    ui.labelsCombo.setEditText("1.5")
    assert checked(bench, ui) == [] and "whole numbers" in ui.casesSummaryLabel.text
    bench.wait_until(lambda: not list((bench.folder / "temporaryPath").iterdir()))


def test_the_list_names_the_labels_that_training_would_refuse(bench, open_tab, dataset):
    ui = open_tab().ui
    ui.folderEdit.currentPath, ui.organEdit.text = str(dataset), "Ball"
    ui.labelsCombo.setEditText("1 7")
    assert "no voxel of value 7" in checked(bench, ui)[0][2] and not ui.startButton.enabled
    image, label = ball(0)
    label.array[14:21] = 0
    add_case(dataset, "split", image, label)
    ui.labelsCombo.setEditText("1 2")
    name, _, problem = checked(bench, ui)[0]
    assert name == "split" and "separate pieces" in problem and not ui.startButton.enabled


def test_a_case_can_be_seen_with_its_label(bench, open_tab, dataset):
    import slicer

    ui = open_tab().ui
    ui.folderEdit.currentPath = str(dataset)
    checked(bench, ui)
    for row in (0, 1):
        ui.casesTable.setCurrentCell(row, 0)
        bench.click(ui.showCaseButton)
    earlier, shown = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert shown.GetDisplayVisibility() and not earlier.GetDisplayVisibility()
    assert shown.GetSegmentation().GetNumberOfSegments() == 2
    assert np.array_equal(slicer.util.arrayFromVolume(slicer.util.getNode("case1")).T, ball(1)[0].array)
    assert slicer.util.getNode("vtkMRMLSliceNodeRed").GetSliceOffset() == pytest.approx(26, abs=1)


def test_a_job_shows_progress_outlives_slicer_and_keeps_its_model_on_stop(
    bench, open_tab, dataset, store, announced, fake_trainer
):
    first = open_tab()
    first.ui.sequenceEdit.text = "CT"
    first.ui.minutesSpinBox.value = 7
    first.ui.labelsCombo.setEditText("2, 1")
    bench.choose(first.ui.trainDeviceCombo, "CPU")
    bench.click(first.ui.trainAdvancedSection)
    bench.choose(first.ui.recipeCombo, "zhou-mean-shape")
    assert "mean shape" in first.ui.recipeSummaryLabel.text
    start(bench, first.ui, dataset, "Slow")
    assert not first.ui.startButton.enabled and first.ui.casesTable.rowCount == 3  # they are not read again
    bench.wait_until(lambda: first.ui.jobProgressBar.value == 40)
    assert blue_pixels(bench.grab(first.ui.plotLabel)) > 50
    first.cleanup()

    ui = open_tab().ui
    assert ui.jobStatusLabel.text == "Slow: Training, 3 min left"
    bench.click(ui.jobLogSection)
    bench.wait_until(lambda: ui.jobLog.plainText.endswith("Step 4: validation Dice 0.900"))
    assert not announced
    history = jobs.find_jobs(store, "surface")[0].history()
    assert [dice for _, dice in history.dice] == pytest.approx([0.6, 0.7, 0.8, 0.9])
    assert [loss for _, loss in history.loss] == pytest.approx(np.exp([-1, -2, -3, -4]))
    bench.click(ui.stopButton)
    bench.wait_until(lambda: announced)
    assert announced == ["user/slow-ct"] and not ui.stopButton.enabled
    assert "Stopped early" in ui.jobStatusLabel.text and "0.88" in ui.jobStatusLabel.text
    ui.folderEdit.currentPath, ui.organEdit.text = str(dataset), "Next"  # with the cases folded away
    bench.wait_until(lambda: ui.startButton.enabled)
    info = store.entries()[-1].info
    assert info.labels == (1, 2)
    assert info.training == {"dataset": str(dataset), "minutes": 7, "recipe": "zhou-mean-shape", "device": "cpu"}


def test_cross_validation_gives_scores_with_intervals(bench, open_tab, dataset, announced, fake_trainer):
    ui = open_tab().ui
    bench.click(ui.trainAdvancedSection)
    assert not ui.foldsSpinBox.enabled
    bench.click(ui.crossValidationCheckBox)
    assert ui.foldsSpinBox.enabled
    ui.foldsSpinBox.value = 2
    start(bench, ui, dataset, "Liver")
    bench.wait_until(lambda: announced)
    assert ui.jobStatusLabel.text.splitlines()[1:] == [
        "By 2-fold cross-validation, with 95 % intervals:",
        "box: Dice 0.88 ± 0.05, mean distance 1.50 ± 0.25 mm",
    ]


def test_a_job_that_ended_while_slicer_was_closed_gives_its_model_once(bench, open_tab, store, announced, fake_trainer):
    job = jobs.start_job(store, jobs.JobSettings("cases", "Liver"))
    bench.wait_until(lambda: not job.running)
    open_tab()
    bench.wait_until(lambda: announced)
    ui = open_tab().ui
    bench.wait(0.6)
    assert announced == ["user/liver"] and "Liver: Finished" in ui.jobStatusLabel.text


@pytest.mark.parametrize(
    ("organ", "words", "models"),
    [("Refused", "no longer a <b>finite</b> number.", []), ("Killed", "ended unexpectedly", [None])],
)
def test_a_failed_job_says_why(bench, open_tab, dataset, announced, fake_trainer, organ, words, models):
    ui = open_tab().ui
    start(bench, ui, dataset, organ)
    bench.wait_until(lambda: ui.startButton.enabled)
    assert words in ui.jobStatusLabel.text and announced == models
    assert ("best model up to then" in ui.jobStatusLabel.text) == bool(models)


def test_a_half_written_report_waits_for_its_end(tmp_path):
    job, line = jobs.Job(tmp_path), '{"minutes": 1, "loss": 2, "validation_dice": null}\n'
    job.reports_file.write_text(line + line[:20])
    assert job.history().loss == [(1, 2)]
    job.reports_file.write_text(line + line + "\0\0\n")
    assert job.history().loss == [(1, 2), (1, 2)]


def test_the_real_trainer_makes_a_model_that_can_be_exported_and_imported(
    bench, open_tab, dataset, store, announced, tmp_path
):
    ui = open_tab().ui
    ui.minutesSpinBox.value = 0.1
    start(bench, ui, dataset, "Spleen")
    bench.wait_until(lambda: ui.startButton.enabled, seconds=180)
    assert announced == ["user/spleen"], ui.jobStatusLabel.text
    history = jobs.find_jobs(store, "surface")[0].history()
    assert history.loss and history.dice and "On cases set aside:\nbox: Dice 0." in ui.jobStatusLabel.text

    exported = tmp_path / "spleen.safetensors"
    bench.dialogs.answers += [tmp_path, exported, dataset / "images" / "case0.nrrd"]
    bench.click(ui.exportButton)
    store.resolve("user/spleen").unlink()
    bench.click(ui.importButton)
    assert announced == ["user/spleen"] * 2 and store.resolve("user/spleen").read_bytes() == exported.read_bytes()
    bench.click(ui.importButton)
    assert "not a model file" in ui.modelFilesLabel.text and len(announced) == 2


def test_the_real_trainer_learns_prior_net_from_a_single_case(bench, open_tab, store, announced, tmp_path):
    add_case(tmp_path / "one", "anna", *ball(0))
    (tmp_path / "one" / "structures.csv").write_text("value,name\n1,Inner\n2,Outer\n")
    ui = open_tab("priornet").ui
    ui.minutesSpinBox.value = 0.1
    start(bench, ui, tmp_path / "one", "Halves")
    bench.wait_until(lambda: ui.startButton.enabled, seconds=180)
    assert announced == ["user/halves"] and "too few cases to score" in ui.jobStatusLabel.text, ui.jobStatusLabel.text
    entry = store.entries("priornet")[-1]
    assert [each.name for each in entry.info.structures] == ["Inner", "Outer"]
    assert entry.has_template_files and ui.exportTemplateCheckBox.visible
    assert not list((store.folder / "jobs").rglob("model*"))


def test_the_real_trainer_cross_validates(bench, open_tab, dataset, store, announced):
    ui = open_tab().ui
    bench.click(ui.trainAdvancedSection)
    bench.click(ui.crossValidationCheckBox)
    ui.foldsSpinBox.value, ui.minutesSpinBox.value = 2, 0.5
    start(bench, ui, dataset, "Spleen")
    bench.wait_until(lambda: ui.startButton.enabled, seconds=180)
    assert "did not finish. All 3 cases fall into one fold" in ui.jobStatusLabel.text and not announced
    ui.foldsSpinBox.value = 5
    bench.click(ui.startButton)
    bench.wait_until(lambda: ui.startButton.enabled, seconds=180)
    assert announced == ["user/spleen"], ui.jobStatusLabel.text
    assert "By 5-fold cross-validation, with 95 % intervals:\nbox: Dice 0." in ui.jobStatusLabel.text
    assert jobs.find_jobs(store, "surface")[-1].history().loss


def test_the_form_follows_a_segmentation_that_comes_and_goes(bench, open_tab):
    import slicer

    ui, (image, _) = open_tab().ui, ball(0)
    _, second = (slicer.util.addVolumeFromArray(image.array.T, image.affine, name) for name in ("Anna", "Bert"))
    segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(second)
    segmentation.GetSegmentation().AddEmptySegment("gland")
    bench.wait_until(lambda: ui.caseVolumeSelector.currentNode() is second, 2)
    assert ui.addCaseButton.enabled and ui.caseNameEdit.text == "Bert"
    bench.scene.RemoveNode(segmentation)
    bench.wait_until(lambda: not ui.addCaseButton.enabled, 2)


def test_a_corrected_segment_becomes_a_case(bench, open_tab, tmp_path):
    import slicer

    image, label = ball(0)
    other = slicer.util.addVolumeFromArray(image.array.T[::-1], image.affine, "Another patient")
    volume = slicer.util.addVolumeFromArray(image.array.T, image.affine, "T2: tra/1")
    segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name, mask in (("zone", label.array == 2), ("gland", label.array > 0), ("empty", label.array > 2)):
        segmentation.GetSegmentation().AddEmptySegment(name, name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask.T.astype(np.uint8), segmentation, name, volume)
    moved = np.array([[0, -1, 0, 30], [1, 0, 0, 0], [0, 0, 1, -5], [0, 0, 0, 1.0]])
    transform = bench.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, moved)
    for node in (volume, segmentation):
        node.SetAndObserveTransformNodeID(transform.GetID())
    nodes = bench.scene.GetNumberOfNodes()

    ui = open_tab().ui
    bench.click(ui.addSection)
    assert ui.caseVolumeSelector.currentNode() is volume
    bench.click(ui.addCaseButton)
    assert "choose a folder" in ui.addStatusLabel.text
    ui.folderEdit.currentPath = str(tmp_path / "new")
    ui.labelsCombo.setEditText("300")
    ui.caseSegmentSelector.setCurrentSegmentID("empty")
    bench.click(ui.addCaseButton)
    assert ui.addStatusLabel.text == "The segment is empty."
    ui.caseSegmentSelector.setCurrentSegmentID("gland")
    ui.caseVolumeSelector.setCurrentNode(other)
    bench.dialogs.answers.append(False)
    bench.click(ui.addCaseButton)
    assert "another volume" in bench.dialogs.shown[-1] and ui.addCaseButton.enabled
    ui.caseVolumeSelector.setCurrentNode(volume)
    bench.click(ui.addCaseButton)
    bench.wait_until(lambda: "Added as T2_tra_1" in ui.addStatusLabel.text)
    assert checked(bench, ui) == [["T2_tra_1", "300", "OK"]]

    (case,) = find_cases(tmp_path / "new")
    saved_image, saved_label = read_volume(case.image), read_volume(case.label)
    assert np.array_equal(saved_image.array, image.array) and np.allclose(saved_image.affine, moved @ image.affine)
    assert np.count_nonzero(saved_label.array) == np.count_nonzero(label.array)
    assert np.allclose(label_bounds(saved_label).center, label_bounds(Volume(label.array, moved @ label.affine)).center)
    assert bench.scene.GetNumberOfNodes() == nodes and not list(bench.folder.rglob("*.npy"))


def test_a_case_under_a_slight_warp_keeps_its_label_on_the_organ(bench, open_tab, tmp_path):
    import slicer
    import vtk

    image, label = ball(0)
    grid, warp = vtk.vtkImageData(), slicer.vtkOrientedGridTransform()
    grid.SetDimensions(2, 2, 3)
    grid.SetSpacing(50, 50, 30)
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    for index in range(12):  # 6 mm along S, and 1 mm more in the middle
        grid.GetPointData().GetScalars().SetTuple3(index, 0, 0, 6 + (index // 4 == 1))
    warp.SetDisplacementGridData(grid)
    transform = bench.scene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform.SetAndObserveTransformToParent(warp)
    volume = slicer.util.addVolumeFromArray(image.array.T, image.affine, "uneven")
    segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")  # stays in the world
    segmentation.GetSegmentation().AddEmptySegment("gland")
    seen = np.roll(label.array > 0, 3, axis=2).T.astype(np.uint8)
    slicer.util.updateSegmentBinaryLabelmapFromArray(seen, segmentation, "gland", volume)
    volume.SetAndObserveTransformNodeID(transform.GetID())

    ui = open_tab().ui
    ui.folderEdit.currentPath = str(tmp_path / "new")
    bench.click(ui.addSection)
    bench.click(ui.addCaseButton)
    bench.wait_until(lambda: "Saving" not in ui.addStatusLabel.text)
    (case,) = find_cases(tmp_path / "new")
    saved_image, saved_label = read_volume(case.image), read_volume(case.label)
    assert np.array_equal(saved_image.array, image.array)
    assert saved_image.to_index(label_bounds(saved_label).center) == pytest.approx((17, 14, 13), abs=0.6)


def test_several_segments_become_a_case_and_are_chosen_by_name(bench, open_tab, tmp_path):
    import qt
    import slicer

    image, label = ball(0)
    volume = slicer.util.addVolumeFromArray(image.array.T, image.affine, "Anna")
    segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    masks = {
        "Left, half": label.array == 1,
        "Empty": label.array > 2,
        "Right": label.array == 2,
        "All": label.array > 0,
    }
    for name, mask in masks.items():
        segmentation.GetSegmentation().AddEmptySegment(name, name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask.T.astype(np.uint8), segmentation, name, volume)
    tab = open_tab("priornet")
    ui = tab.ui
    assert ui.structuresList.visible and not ui.labelsCombo.visible
    assert [ui.recipeCombo.itemText(index) for index in range(3)] == ["default", "xie-3d", "xie-2d"]
    ui.folderEdit.currentPath, ui.organEdit.text = str(tmp_path / "new"), "Halves"
    bench.click(ui.addSection)
    bench.wait_until(lambda: ui.addCaseButton.enabled)
    bench.click(ui.addCaseButton)
    bench.wait_until(lambda: "Saving" not in ui.addStatusLabel.text)
    assert ui.addStatusLabel.text == "Added as Anna, with Left, half, Right, All."
    assert "overlap" in checked(bench, ui)[0][2] and not ui.startButton.enabled
    items = {ui.structuresList.item(row).text(): ui.structuresList.item(row) for row in range(ui.structuresList.count)}
    items["All"].setCheckState(qt.Qt.Unchecked)
    assert checked(bench, ui)[0][2] == "OK" and ui.startButton.enabled

    (case,) = find_cases(tmp_path / "new")
    structures = dataset_structures(tmp_path / "new", [case], tab._cases.labels)
    saved = read_label_case(case, structures)[1]
    assert {each.name for each in structures.values()} == {"Left, half", "Right"}
    assert all(np.array_equal(saved.array == value, masks[each.name]) for value, each in structures.items())
    bench.click(ui.noStructuresButton)
    assert checked(bench, ui) == [] and "at least one" in ui.casesSummaryLabel.text


def test_a_case_of_a_foreign_set_is_shown_as_training_reads_it(bench, open_tab, tmp_path):
    import slicer

    image, label = ball(0)
    for part, array in (("imagesTr", np.stack([-image.array, image.array], axis=-1)), ("labelsTr", label.array)):
        (tmp_path / "task" / part).mkdir(parents=True)
        nibabel.save(nibabel.Nifti1Image(array, image.affine), tmp_path / "task" / part / "a.nii.gz")
    (tmp_path / "task" / "dataset.json").write_text('{"labels": {"1": "right", "2": "left"}, "use_channel": 1}')
    ui = open_tab("priornet").ui
    ui.folderEdit.currentPath, ui.organEdit.text = str(tmp_path / "task"), "Halves"
    ((_, labels, remark),) = checked(bench, ui)
    assert labels == "right, left" and "'left' lies to the right" in remark
    assert "worth a look" in ui.casesSummaryLabel.text and ui.startButton.enabled
    ui.casesTable.setCurrentCell(0, 0)
    bench.click(ui.showCaseButton)
    assert np.array_equal(slicer.util.arrayFromVolume(slicer.util.getNode("a")).T, image.array)
    segmentation = slicer.util.getNode("a label").GetSegmentation()
    assert [segmentation.GetNthSegment(index).GetName() for index in (0, 1)] == ["right", "left"]


@pytest.mark.parametrize(
    ("text", "chosen"), [("2, 1", [1, 2]), ("Left kidney + 3 4", [3, 4, "Left kidney"]), ("A, b", ["A, b"])]
)
def test_an_organ_is_chosen_by_value_or_name(bench, open_tab, text, chosen):
    tab = open_tab()
    tab._cases._chooser.offer([1, 2], ["A, b"])
    tab.ui.labelsCombo.setEditText(text)
    assert tab._cases.labels == chosen


def test_a_killed_job_is_resumed_and_its_template_stays_private(
    bench, open_tab, store, announced, fake_trainer, tmp_path, monkeypatch
):
    job = jobs.start_job(store, jobs.JobSettings("cases", "Interrupted", "priornet", labels=["Left <half>", 2]))
    beside = jobs.start_job(store, jobs.JobSettings("cases", "Interrupted", "surface"))
    bench.wait_until(lambda: not job.running and not beside.running)
    ui, other_slicer = open_tab("priornet").ui, open_tab("priornet").ui
    bench.wait_until(lambda: ui.resumeButton.visible and len(announced) == 2)
    assert "You can resume it" in ui.jobStatusLabel.text and announced == [None, None]
    bench.click(ui.resumeButton)
    bench.wait_until(lambda: "Finished" in ui.jobStatusLabel.text and "Finished" in other_slicer.jobStatusLabel.text)
    bench.wait_until(lambda: announced[-1])
    own = [entry for entry in store.entries() if not entry.bundled]
    assert announced[-1] == "user/interrupted-2" and len(own) == 2 and all(entry.has_template_files for entry in own)
    facts = read_model_info(store.resolve(announced[-1])).training
    assert facts["resumed"] and facts["labels"] == ["Left <half>", 2]
    assert [time for time, _ in job.history().dice] == sorted(time for time, _ in job.history().dice)
    assert ui.jobStatusLabel.text.endswith("mean: Dice 0.80") and not ui.resumeButton.visible
    scores = [[ui.scoresTable.item(row, column).text() for column in (0, 1)] for row in range(ui.scoresTable.rowCount)]
    assert scores == [["Label 2", "Dice 0.70"], ["Left <half>", "Dice 0.90"]]
    assert not list(job.folder.glob("model*")) and beside.resumable

    bench.dialogs.answers += [tmp_path / "without", tmp_path / "with", True]
    bench.click(ui.exportButton)
    bench.click(ui.exportTemplateCheckBox)
    bench.click(ui.exportButton)
    assert [len(list((tmp_path / name).iterdir())) for name in ("without", "with")] == [1, 3]
    assert not ui.exportTemplateCheckBox.checked
    monkeypatch.setitem(REPLACED, ("QInputDialog", "getText"), lambda *_: "Halves")
    bench.click(ui.renameButton)
    assert ui.exportCombo.currentText == "Halves"
    bench.click(ui.deleteButton)
    assert not list(store.folder.glob("interrupted-2*")) and len(list(store.folder.glob("interrupted*"))) == 3

    surface = open_tab().ui
    bench.wait_until(lambda: surface.discardButton.visible and not beside.uncollected)
    (beside.folder / ".surfaceseg-0").mkdir()
    (beside.folder / ".surfaceseg-0" / "model.template.nrrd").write_text("half a patient")
    bench.click(surface.discardButton)
    assert not surface.resumeButton.visible and not list(beside.folder.rglob("model*"))


def test_the_tab_is_built_before_the_first_run_install_and_wakes_after_it(bench, monkeypatch):
    with monkeypatch.context() as absent:
        names = [name for name in sys.modules if name.startswith(("surfaceseg.", "surfaceseg_slicer.training."))]
        for name in sorted(names, reverse=True):
            parent, _, child = name.rpartition(".")
            absent.delattr(sys.modules[parent], child, raising=False)  # or the second import would outlast this test
            absent.delitem(sys.modules, name)
        for module, _ in setup.REQUIREMENTS.values():
            absent.setitem(sys.modules, module, None)
        from surfaceseg_slicer.training.tab import TrainTab

        tab = TrainTab(model_store.ModelStore(bench.folder / "models"))
        bench.show(tab.widget)
        bench.wait(0.3)
        assert not tab.widget.enabled
    bench.wait_until(lambda: tab.widget.enabled)
    assert tab.ui.recipeCombo.currentText == "default"
    tab.cleanup()
