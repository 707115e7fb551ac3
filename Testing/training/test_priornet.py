import numpy as np
import pytest
from heads import CPU, NAMES, TINY, dice, fitted, head, head_dataset, head_job

import surfaceseg as ss
from surfaceseg.cli import main
from surfaceseg.files.model_file import read_tensors, template_files
from surfaceseg.priornet.result import LabelResult
from surfaceseg.structure import Structure
from surfaceseg.training.fitting import TASKS
from surfaceseg.training.priornet.scoring import label_scores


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
