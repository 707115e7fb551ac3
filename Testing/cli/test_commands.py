import csv
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from phantoms import egg_dataset

import surfaceseg as ss
from surfaceseg.cli import main
from surfaceseg.files.model_file import read_model_info
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import score
from surfaceseg.geometry.prompts import format_position
from surfaceseg.geometry.triangles import unit, vertex_area_vectors
from surfaceseg.phantom import make_phantom
from surfaceseg.training.dataset import add_case


@pytest.fixture
def run(capfd):
    def command(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return code, *capfd.readouterr()

    return command


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return add_case(tmp_path_factory.mktemp("My Cases (2)"), "phantom", *make_phantom(4))


def test_demo_writes_its_files_and_says_that_it_is_a_phantom(run, tmp_path):
    code, out, _ = run("demo", "-o", tmp_path / "new")
    assert code == 0 and "phantom" in out
    assert {"phantom.vtp", "phantom.seg.nrrd", "phantom.png"} <= {path.name for path in (tmp_path / "new").iterdir()}
    dice = score(ss.read_volume(tmp_path / "new/phantom.seg.nrrd"), make_phantom()[1]).dice
    assert dice > 0.92 and f"Dice {dice:.3f}" in out


def test_segment_takes_a_box_with_its_corners_in_either_order(run, case, tmp_path):
    label = ss.read_volume(case.label)
    corners = [f"{x:e}" for x in label_bounds(label).corners[[-1, 0]].ravel()]
    outputs = ("-o", tmp_path / "a.nii.gz", "-o", tmp_path / "a.obj")
    code, out, err = run("segment", case.image, "--model", "prostate", "--box", *corners, *outputs)
    assert (code, err) == (0, "") and (tmp_path / "a.obj").exists()
    mask = ss.read_volume(tmp_path / "a.nii.gz")
    assert mask.array.shape == label.array.shape and score(mask, label).dice > 0.92
    assert float(re.search(r"Prostate: (.*) mL", out)[1]) == pytest.approx(mask.array.sum() * mask.voxel_ml, rel=0.02)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.nii.gz --model prostate --point 0 0 0", "missing.nii.gz"),
        ("cut.nrrd --model prostate --point 0 0 0", "cut.nrrd"),
        ("scan.nrrd --model prostate --point 0 0 900", "outside the image"),
        ("scan.nrrd --model prostate --point 0 nan 0", "finite"),
        ("scan.nrrd --model prostate --point 0 -inf 0", "finite"),
        ("scan.nrrd --model prostate --point 0 x 0", "invalid float"),
        ("scan.nrrd --model prostate --box 0 0 0 9 9 0", "empty"),
        ("scan.nrrd --model prostate --markups none.mrk.json", "none.mrk.json"),
        ("scan.nrrd --model prostate", "--point"),
        ("scan.nrrd --model prostate --point 0 0 0 --pin 1 2 3 4", "3 numbers"),
        ("scan.nrrd --model prostate --presegmentation scan.nrrd", "not a label map"),
        ("scan.nrrd --model brain --point 0 0 0", "brain"),
        ("scan.nrrd --model scan.nrrd --point 0 0 0", "not a model"),
        ("scan.nrrd --model prostate --point 0 0 0 --device abacus", "abacus"),
        ("scan.nrrd --model prostate --point 0 0 0 -o a.docx", "a.docx"),
        ("scan.nrrd --model prostate --point 0 0 0 -o ./scan.nrrd", "would replace the input"),
        ("scan.nrrd --model prostate --point 0 0 0 -o cut.nrrd/a.stl", "cut.nrrd"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(run, case, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(case.image, "scan.nrrd")
    (tmp_path / "cut.nrrd").write_bytes(case.image.read_bytes()[:5000])
    (tmp_path / "out.vtp").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, err = run("segment", "-o", "out.vtp", *words.split())
    assert code != 0 and out == "" and err.count("\n") == 1 and cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_segment_refines_a_mask_and_says_which_pin_was_not_met(run, case, tmp_path):
    mesh = ss.load_model("prostate").segment(ss.read_volume(case.image), ss.quad_mesh(case.label)).mesh
    normal = unit(vertex_area_vectors(mesh.points, mesh.triangles))[3000]
    older, newer = (mesh.points[3000] + mm * normal for mm in (-4, 4))
    prompt = ("--presegmentation", case.label, "--pin", *older, "--pin", *newer)
    code, _, err = run("segment", case.image, "--model", "prostate", *prompt, "-o", tmp_path / "a.vtp")
    assert code == 0 and err == f"Warning: The pin at {format_position(older)} could not be met.\n"
    assert np.linalg.norm(ss.quad_mesh(tmp_path / "a.vtp", numbering="radial").points - newer, axis=1).min() < 1.2


def test_refit_keeps_a_masks_volume_and_never_overwrites_it(run, case, tmp_path):
    label, words = ss.read_volume(case.label), ("segment", case.image, "--model", "prostate", "--refit", case.label)
    out = run(*words, "-o", tmp_path / "a.stl")[1]
    assert float(out.split()[1]) == pytest.approx(label.array.sum() * label.voxel_ml, rel=0.015)
    assert "would replace the input" in run(*words, "-o", case.label)[2]


def test_evaluate_is_seeded_and_a_cases_name_stays_text(run, case, tmp_path):
    for folder, source in (("images", case.image), ("labels", case.label)):
        (tmp_path / folder).mkdir()
        shutil.copy(source, tmp_path / folder / "=1+1.nrrd")
    tables = []
    for seed in (0, 0, 1):
        assert run("evaluate", tmp_path, "--model", "prostate", "--seed", seed, "-o", tmp_path / "s.csv")[0] == 0
        tables.append(list(csv.DictReader((tmp_path / "s.csv").read_text("utf-8-sig").splitlines())))
    assert tables[0] == tables[1] != tables[2]
    assert [(row["case"], row["prompt"]) for row in tables[0]] == [("'=1+1", "box"), ("'=1+1", "point")]
    assert all(float(row["dice"]) > 0.9 for row in tables[0])


def test_train_shows_progress_and_scores_and_models_describes_the_result(run, tmp_path):
    model = tmp_path / "egg.safetensors"
    dataset = egg_dataset(tmp_path / "cases", 2)
    code, out, err = run("train", dataset, "--method", "surface", "--labels", 1, "--minutes", 0.05, "-o", model)
    dice = f"{read_model_info(model).scores['box']['dice']:.3f}"
    assert code == 0 and "Training" in err and dice in out
    assert dice in run("models", model)[1]


def test_models_lists_the_bundled_ones_without_loading_torch():
    script = "import sys; from surfaceseg.cli import main; main(['models']); sys.exit('torch' in sys.modules)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "prostate: Prostate on T2 MRI, from a box or a point" in out


def test_segment_on_a_real_scan(run, data_folder, tmp_path):
    """The bundled model was trained on this case: this checks the path from file to file, not accuracy."""
    image, label = (data_folder / "prostate" / part / "prostate_04.nii.gz" for part in ("images", "labels"))
    truth = ss.read_volume(label)
    click = label_bounds(truth).center + np.array([2, -2, 2])
    assert run("segment", image, "--model", "prostate", "--point", *click, "-o", tmp_path / "a.seg.nrrd")[0] == 0
    assert score(ss.read_volume(tmp_path / "a.seg.nrrd"), truth).dice > 0.88
