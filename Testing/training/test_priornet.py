from dataclasses import replace

import numpy as np
import pytest
from heads import CPU, NAMES, TINY, dice, fitted, head, head_dataset, head_job

import surfaceseg as ss
from surfaceseg.cli import main
from surfaceseg.files.model_file import read_tensors, template_files
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.priornet.result import LabelResult
from surfaceseg.priornet.settings import Settings
from surfaceseg.structure import Structure
from surfaceseg.training.clock import Watch
from surfaceseg.training.dataset import add_case
from surfaceseg.training.fitting import TASKS
from surfaceseg.training.priornet.planning import plan_job
from surfaceseg.training.priornet.scoring import label_scores


@pytest.fixture(autouse=True)
def small_patches(monkeypatch):
    monkeypatch.setattr("surfaceseg.training.priornet.planning._PATCH_CELLS", 10_000)


def test_one_scan_trains_a_model_whose_template_lies_beside_it(tmp_path):
    output = tmp_path / "My Models (2)" / "head.v2.safetensors"
    info = ss.train(head_dataset(tmp_path / "secret study", 1), output, method="priornet", minutes=0.001)
    assert info.by_label.keys() == NAMES.keys() and not info.scores
    assert not any(name.startswith("template.") for name in read_tensors(output))
    for path in (output, *template_files(output)):
        assert b"secret" not in path.read_bytes() and b"patient" not in path.read_bytes()
    image, labels = head(9)
    assert dice(ss.load_model(output).segment(image), labels, 300) > 0.7
    template_files(output)[0].unlink()
    with pytest.raises(ss.SurfaceSegError, match=r"no template of its own.*head\.v2\.template\.nrrd"):
        ss.load_model(output).segment(image)
    assert dice(ss.load_model(output).segment(image, templates=[ss.Template(*head(8))]), labels, 300) > 0.7


def test_a_model_of_many_people_holds_their_average_and_replaces_an_earlier_patients_template(tmp_path, capsys):
    output, dataset = tmp_path / "head.safetensors", head_dataset(tmp_path / "cases", 7)
    for path in (output, *template_files(output)):
        path.write_text("earlier")
    options = ["--method", "priornet", "--labels", "stem", "3", "--minutes", "0.001", "-o", str(output)]
    assert main(["train", str(dataset), *options]) == 0
    assert sorted(path.name for path in tmp_path.glob("head*")) == ["head.safetensors"]
    model = ss.load_model(output)
    assert model.info.labels == (3, 300) and model.info.training["template"] == "average"
    assert list(model.info.scores) == ["Left nucleus", "Stem", "mean", "all merged"]
    assert "Left nucleus" in capsys.readouterr().out
    # A template may have the data set's other labels too.
    rows = ss.evaluate(head_dataset(tmp_path / "one", 1), model, templates=[ss.Template(*head(8))])
    assert all(row.scores.dice > 0.7 and row.scores.hd_mm < 10 for row in rows) and len(rows) == 4


def blobs(seed, apart):
    """Two like blobs in noise, of which the left one is labelled."""
    rng, affine = np.random.default_rng(seed), np.diag([3.0, 3, 3, 1])
    points = np.moveaxis(np.indices((64, 24, 24)), 0, -1) * 3 - rng.normal((95, 35, 35), 2)
    left, right = (np.linalg.norm(points - (x, 0, 0), axis=-1) < rng.uniform(11, 13) for x in (-apart, apart))
    return ss.Volume(100.0 * (left | right) + rng.normal(0, 3, left.shape), affine), ss.Volume(
        left.view(np.uint8), affine
    )


@pytest.mark.parametrize("apart", [25, 45, 70])
def test_of_two_like_blobs_only_the_labelled_side_is_found(tmp_path, apart):
    add_case(tmp_path, "one", *blobs(0, apart))
    info = ss.train(tmp_path, tmp_path / "left.safetensors", method="priornet", minutes=0.001)
    model = ss.load_model(tmp_path / "left.safetensors")
    assert not info.settings["mirror"]
    for seed in range(1, 6):
        image, label = blobs(seed, apart)
        assert dice(model.segment(image), label, 1) > 0.7


def test_a_structure_that_few_cases_have_is_searched_for_and_does_not_blur_the_template():
    job = head_job(6, values=(3, 7), mirror=False, **TINY)
    cases = [
        replace(case, mask=ss.Volume(case.mask.array * (n < 2 or case.mask.array == 1), case.mask.affine))
        for n, case in enumerate(job.training)
    ]
    job = plan_job(replace(job, training=cases), Settings(mirror=False, **TINY), Watch(1e6), CPU)
    template = ss.Template.from_tensors(job.prior)
    assert (template.labels.array == 1).sum() == pytest.approx((cases[0].mask.array == 1).sum(), rel=0.25)
    assert not (template.labels.array == 2).any() and job.info.settings["margin_mm"] > 36  # the nuclei's distance


def test_a_template_scan_that_lacks_a_structure_still_serves_its_model(tmp_path, caplog):
    dataset = head_dataset(tmp_path / "cases", 2)
    image, labels = head(0)
    write_nrrd(dataset / "labels" / "patient_0.nrrd", ss.Volume(labels.array * (labels.array < 300), labels.affine))
    (dataset / "cases.csv").write_text("case,split\npatient_0,train\npatient_1,val\n")
    ss.train(dataset, tmp_path / "m.safetensors", method="priornet", minutes=0.001)
    assert "cannot be learned: Stem" in caplog.text
    assert dice(ss.load_model(tmp_path / "m.safetensors").segment(image), labels, 3) > 0.8


def test_with_one_scan_the_template_never_lies_exactly_on_the_target():
    for mirror in (False, None):
        task = TASKS["priornet"](head_job(1, mirror=mirror, **TINY), CPU, 0)
        for _ in range(4):
            task.pairs.batch(2)
        pair, truth = task.pairs.batch(16)
        assert 0.05 < ((pair.classes != truth) & (truth > 0)).sum() / (truth > 0).sum() < 0.7


@pytest.mark.parametrize("recipe", ["xie-3d", "xie-2d"])
def test_a_papers_recipe_trains_and_segments(tmp_path, recipe):
    small = {"patch": (16, 16, 24)} if recipe == "xie-3d" else {}
    job = head_job(2, recipe, values=(3, 7), widths=((8, 8),) * 4, **small)
    assert (job.info.settings["patch"][0] == 1) == (recipe == "xie-2d") and not job.prior
    image, labels = head(9)
    result = ss.load_model(fitted(tmp_path / "xie.safetensors", job, 120)).segment(image)
    found, nuclei = result.labels.array > 0, np.isin(labels.array, (3, 7))
    assert 2 * (found & nuclei).sum() / (found.sum() + nuclei.sum()) > 0.7


def test_scores_are_those_known_on_paper_also_on_another_grid():
    ours, theirs = np.zeros((8, 4, 4), np.uint8), np.zeros((16, 8, 8), np.uint8)
    ours[:2], ours[2:4], theirs[:2], theirs[2:8] = 1, 5, 1, 5
    fine = np.diag([1.0, 1, 1, 1])
    fine[:3, 3] = -0.5
    coarse = ss.Volume(ours, np.diag([2.0, 2, 2, 1]))
    result = LabelResult(coarse, coarse, {1: Structure("A"), 5: Structure("B"), 6: Structure("Absent")})
    found = {row.prompt: row.scores.dice for row in label_scores("case", result, ss.Volume(theirs, fine))}
    assert found == pytest.approx({"A": 2 / 3, "B": 0.8, "mean": (2 / 3 + 0.8) / 2, "all merged": 1})
