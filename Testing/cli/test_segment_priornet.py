import os
import subprocess
import sys

import numpy as np
import pytest
from dicom_files import write_series
from fake_labeller import CORE, FAKE_MODELS, RIND, FakeLabeller, cubes, labels_of, write_fake_model, write_scan
from pydicom import dcmread

import surfaceseg as ss
from surfaceseg.cli import main
from surfaceseg.files.surfaces import read_surface
from surfaceseg.geometry.metrics import score
from surfaceseg.phantom import make_phantom
from surfaceseg.priornet.result import LabelResult
from surfaceseg.provenance import Provenance
from surfaceseg.segmenter import Segmenter

TWO_TEMPLATES = "--template t.nrrd l.nrrd --template t.nrrd l.nrrd"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Segmenter, "models", FAKE_MODELS)
    write_fake_model(tmp_path / "cubes.safetensors")
    volumes = {"scan": cubes(8), "t": cubes(), "l": labels_of(cubes()), "Core": labels_of(cubes())}
    for name, volume in (volumes | {"one": ss.Volume(cubes().array > 0, cubes().affine)}).items():
        write_scan(tmp_path / f"{name}.nrrd", volume)
    (tmp_path / "roi.mrk.json").write_text(
        '{"markups": [{"type": "ROI", "center": [-12.5, -12.5, 12.5], "size": [25, 25, 25]}]}'
    )
    (tmp_path / "click.fcsv").write_text("1,10,10,10\n")
    os.link(tmp_path / "cubes.safetensors", tmp_path / "linked.nrrd")

    def command(words, image="scan.nrrd"):
        return main(["segment", image, "--model", "cubes.safetensors", *words.split()]), *capfd.readouterr()

    return command


def test_no_prompt_is_needed_and_each_volume_is_printed(run):
    assert run("-o zones.nii.gz") == (0, "=Rind: 63.0 mL\nCore: 1.00 mL\n", "")
    np.testing.assert_array_equal(ss.read_volume("zones.nii.gz").array, labels_of(cubes(8)).array)


def test_a_gpu_that_cannot_be_used_is_explained(run, monkeypatch):
    monkeypatch.setattr(Segmenter, "models", property(lambda self: [FakeLabeller(self.info, "the GPU is too new")]))
    assert run("-o a.nrrd")[2] == "Using the CPU, because the GPU is too new.\n"


@pytest.mark.parametrize("words", ["--region 0 0 0 25 25 25", "--box 25 25 25 0 0 0", "--markups roi.mrk.json"])
def test_three_ways_to_give_the_region(run, words):
    assert run(f"-o a.nrrd {words}")[:2] == (0, "=Rind: 7.00 mL\nCore: 1.00 mL\n")


def test_series_and_channel_choose_the_scan(run, tmp_path):
    write_series(tmp_path / "export", cubes(8))
    for time, side in (1, 4), (2, 6):
        write_series(tmp_path / "export", cubes(side), 2, "DCE", f"T{time}", TemporalPositionIdentifier=time)
    assert "--series" in run("-o a.nrrd", "export")[2] and "--channel" in run("-o a.nrrd --series dce", "export")[2]
    assert run("-o a.nrrd --series 2 --channel 1", "export")[1].startswith("=Rind: 26.0 mL")


def test_dicom_results_refer_to_the_chosen_series_and_may_lie_beside_it(run, tmp_path):
    write_series(tmp_path / "export", cubes(8))
    write_series(tmp_path / "export", cubes(4), 2)
    for _ in range(2):
        assert run("--series 2 -o export/a.seg.dcm -o export/a.rtstruct.dcm", "export")[0] == 0
    assert dcmread(tmp_path / "export/a.seg.dcm").ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.2"
    assert "holds 2 DICOM series" in run("-o a.nrrd", "export")[2]


@pytest.mark.parametrize("name", ["doubt.nii.gz", "doubt.NRRD"])
def test_the_disagreement_of_templates_is_written_on_the_images_grid(run, name):
    assert run(f"-o a.nrrd {TWO_TEMPLATES} --disagreement {name}")[0] == 0
    np.testing.assert_array_equal(ss.read_volume(name).array, cubes(8).array == 200)


def test_the_chosen_structure_is_refined_and_pinned(run, tmp_path, monkeypatch):
    image, truth = make_phantom(4)
    write_scan(tmp_path / "t2.nrrd", image)
    rough = 2 * np.roll(truth.array > 0, 4, axis=0).astype(np.uint8)
    rough[:3, :3, :3] = 1
    structures, record = {1: RIND, 2: CORE}, Provenance("Cubes", "a threshold")
    found = LabelResult(ss.Volume(rough, image.affine), image, structures, None, 1, ("It looks odd.",), record)
    monkeypatch.setattr(Segmenter, "label", lambda *_: found)
    monkeypatch.setattr(Segmenter, "models", [FakeLabeller(None), ss.load_model("prostate", "cpu")])
    inside = truth.to_world(np.argwhere(truth.array))
    pin = inside[inside[:, 0].argmax()] + (2, 0, 0)
    words = f"--refine prostate --labels core --pin {' '.join(map(str, pin))} -o a.nrrd -o a.obj"
    code, out, err = run(words, "t2.nrrd")
    assert (code, err) == (0, "Warning: It looks odd.\n") and out.startswith("Prostate: ")
    assert score(ss.read_volume("a.nrrd"), truth).dice > max(0.93, score(found.mask(2), truth).dice)
    assert np.linalg.norm(read_surface(tmp_path / "a.obj")[0] - pin, axis=1).min() < 1
    assert b"labels 2 of Cubes, from a threshold; pins at" in (tmp_path / "a.nrrd").read_bytes()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--point 1 2 3", "--point is for surface models"),
        ("--refit l.nrrd", "--refit is for surface models"),
        ("--markups click.fcsv", "but no point"),
        ("--pin 1 2 3", "--pin needs --refine"),
        ("--labels 1", "--labels needs --refine"),
        ("--refine prostate --labels pith", "no label 'pith', only 1 ('=Rind'), 2 ('Core')"),
        ("--refine cubes.safetensors", "Only a surface model can refine"),
        ("--refine prostate -o {structure}.vtp", "one file only"),
        ("--region 500 500 500 600 600 600", "outside the image"),
        ("--template t.nrrd one.nrrd", "lacks 'Core'"),
        ("--template t.nrrd gone.nrrd", "gone.nrrd"),
        ("--disagreement d.nrrd", "--template at least twice"),
        (f"{TWO_TEMPLATES} --disagreement d.stl", "must end in"),
        (f"{TWO_TEMPLATES} --disagreement ./a.nrrd", "named both"),
        (f"{TWO_TEMPLATES} --disagreement t.nrrd", "would replace the input 't.nrrd'"),
        (f"{TWO_TEMPLATES} --disagreement scan.nrrd", "would replace the input 'scan.nrrd'"),
        ("--template t.nrrd l.nrrd -o l.nrrd", "would replace the input 'l.nrrd'"),
        ("--template t.nrrd Core.nrrd -o {structure}.nrrd", "would replace the input 'Core.nrrd'"),
        ("-o linked.nrrd", "would replace the input 'cubes.safetensors'"),
        ("-o a.seg.dcm", "not read from DICOM"),
        ("--prompts p.csv", "needs a folder of scans"),
        ("--model prostate --point 9 9 9 --template t.nrrd l.nrrd", "--template is for Prior-Net models"),
        ("--model prostate --region 0 0 0 9 9 9", "--region is for Prior-Net models"),
        ("--model prostate --point 9 9 9 --refine prostate", "--refine is for Prior-Net models"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(run, tmp_path, words, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, err = run(f"-o a.nrrd {words}")
    assert code == 1 and out == "" and err.count("\n") == 1 and cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_last_check_comes_before_torch_loads(run):
    words = f"segment scan.nrrd --model cubes.safetensors {TWO_TEMPLATES} --refine prostate -o l.nrrd".split()
    script = "import sys; from surfaceseg.cli import main; main(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    assert (
        b"replace the input"
        in subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True).stderr
    )
