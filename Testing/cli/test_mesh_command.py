import numpy as np
import pytest
from phantoms import egg

from surfaceseg.cli import main
from surfaceseg.files.model_file import ModelInfo, write_model
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.files.surfaces import read_surface
from surfaceseg.shapes import quad_mesh
from surfaceseg.structure import Structure


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, volume in zip(("image", "label"), egg(0), strict=True):
        write_nrrd(tmp_path / f"{name}.nrrd", volume)
    settings = {"column_step_mm": 1.0, "point_box_mm": (50.0, 50.0, 50.0)}
    for start in ("stretched", "mask"):
        info = ModelInfo("surface", Structure("Egg"), "", (), settings | {"presegmentation": start})
        write_model(tmp_path / f"{start}.safetensors", info, {"weight": np.zeros(1)})
    (tmp_path / "input.stl").write_text("kept")


@pytest.mark.parametrize(
    ("options", "numbering"),
    [
        ("--labels 1", "conformal"),
        ("--segment 1 --numbering radial", "radial"),
        ("--model stretched.safetensors", "radial"),
        ("--model mask.safetensors", "conformal"),
    ],
)
def test_a_label_is_meshed_with_the_numbering_asked_for(tmp_path, capfd, options, numbering):
    assert main(f"mesh label.nrrd -o a.vtp -o a.obj {options}".split()) == 0
    expected = quad_mesh("label.nrrd", numbering=numbering)
    assert capfd.readouterr() == (f"{expected.volume_ml:.1f} mL, {numbering} numbering\n", "")
    np.testing.assert_allclose(read_surface(tmp_path / "a.vtp")[0], expected.points, atol=1e-6)
    assert f"NUMBERING={numbering}" in (tmp_path / "a.obj").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("input.stl -o a.vtp -o ./input.stl", "would replace the input"),
        ("label.nrrd -o a.vtp -o a.nii.gz", "must end in one of .vtp"),
        ("image.nrrd -o a.vtp", "grey-value"),
        ("missing.nrrd -o input.stl", "no such file"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(tmp_path, capfd, words, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["mesh", *words.split()]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
