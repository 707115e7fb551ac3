import numpy as np
import pytest
from heads import dice

import surfaceseg as ss
from surfaceseg.cli import main
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import score
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.validity import is_valid
from surfaceseg.phantom import make_phantom
from surfaceseg.priornet.grids import mirror_image


def test_one_command_gives_a_prostate_mesh_with_no_click_and_takes_a_pin(tmp_path):
    image, label = make_phantom(1)
    write_nrrd(tmp_path / "t2.nrrd", image)
    box = label_bounds(label)
    pin = box.center + (box.size[0] / 2 + 2, 0, 0)  # noqa: RUF005
    command = ["segment", tmp_path / "t2.nrrd", "--model", "prostate-zones", "--refine", "prostate", "--pin", *pin]
    assert main([*map(str, command), "-o", str(tmp_path / "gland.vtp")]) == 0
    mesh = ss.quad_mesh(tmp_path / "gland.vtp", numbering="radial")
    assert is_valid(mesh) and score(rasterize(mesh, label), label).dice > 0.88
    assert np.linalg.norm(mesh.points - pin, axis=1).min() < 1


def test_the_command_combines_templates_and_writes_their_disagreement(tmp_path):
    model, options = ss.load_model("prostate-zones"), []
    for seed in range(3):
        image = make_phantom(seed)[0]
        write_nrrd(tmp_path / f"{seed}.nrrd", image)
        model.segment(image).save(tmp_path / f"{seed}.seg.nrrd")
        options += ["--template", tmp_path / f"{seed}.nrrd", tmp_path / f"{seed}.seg.nrrd"] * (seed > 0)
    options += ["-o", tmp_path / "zones.nii.gz", "--disagreement", tmp_path / "doubt.nii.gz"]
    assert main(["segment", str(tmp_path / "0.nrrd"), "--model", "prostate-zones", *map(str, options)]) == 0
    zones, doubt = (ss.read_volume(tmp_path / f"{name}.nii.gz") for name in ("zones", "doubt"))
    assert set(np.unique(zones.array)) == {0, 1, 2} and score(zones, make_phantom(0)[1]).dice > 0.85
    assert 0 < np.count_nonzero(doubt.array) < 0.2 * np.count_nonzero(zones.array)


def test_the_hippocampus_model_asks_for_a_region_in_a_whole_head():
    with pytest.raises(ss.SurfaceSegError, match="needs a region of at most 90 mm around one hippocampus"):
        ss.load_model("hippocampus").segment(make_phantom()[0])


def read(folder, name):
    return [ss.read_volume(folder / kind / f"{name}.nii.gz") for kind in ("images", "labels")]


def test_the_hippocampus_model_takes_either_side_and_a_template_of_either(data_folder):
    model = ss.load_model("hippocampus")
    (image, labels), other = (read(data_folder / "hippocampus", f"hippocampus_{n}") for n in ("001", "003"))
    result = model.segment(image)
    assert dice(result, labels, 1) > 0.87 and dice(result, labels, 2) > 0.87
    np.testing.assert_array_equal(model.segment(mirror_image(image)).labels.array, result.labels.array)
    assert dice(model.segment(image, templates=[ss.Template(*map(mirror_image, other))]), labels, 1) > 0.85


@pytest.mark.parametrize("value", [19, 20])
def test_the_hippocampus_model_finds_each_side_in_a_region_of_another_sites_head(data_folder, value):
    image, labels = read(data_folder / "brain", "brain_1003")
    truth = ss.Volume(labels.array == value, labels.affine)
    box = label_bounds(truth)
    result = ss.load_model("hippocampus").segment(image, region=ss.Box(box.center, box.size + 14))
    assert score(result.mask(), truth).dice > 0.7
    assert label_bounds(result.mask(1)).center[1] > label_bounds(result.mask(2)).center[1]
