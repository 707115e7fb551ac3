from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from crossings import crossing_triangles
from phantoms import bean, egg, egg_dataset

import surfaceseg as ss
from surfaceseg.files.model_file import ModelInfo
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import score
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.validity import is_valid
from surfaceseg.structure import Structure
from surfaceseg.surface.settings import RECIPES
from surfaceseg.training.clock import Watch
from surfaceseg.training.dataset import add_case
from surfaceseg.training.evaluation import SimulatedUser, mean_scores
from surfaceseg.training.fitting import fit
from surfaceseg.training.held_cases import Case
from surfaceseg.training.jobs import Job
from surfaceseg.training.planning import plan
from surfaceseg.training.reading import read_cases

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]
EGG = ModelInfo("surface", Structure("Egg"), "", (), {})
SMALL = {"voxel_widths": (8, 16), "voxel_depths": (1, 1), "column_widths": (8, 16)}


def fitted(path, recipe, steps, device="cpu", organ=egg, **changes):
    cases = [Case(str(seed), str(seed), "", *organ(seed)) for seed in range(3)]
    settings, shape = plan(RECIPES[recipe].settings, cases)
    info = replace(EGG, settings=asdict(replace(settings, **changes)))
    fit(Job(info, {"shape": shape}, recipe, cases, []), path, torch.device(device), Watch(1e6), steps=steps)
    return ss.load_model(path, device)


@pytest.mark.parametrize("device", DEVICES)
def test_a_few_steps_learn_an_easy_organ_from_both_prompts(tmp_path, device):
    model = fitted(tmp_path / "egg.safetensors", "default", 80, device, **SMALL)
    # The boxes are so bad that the presegmentation alone cannot pass.
    scores = mean_scores(SimulatedUser(draws=3, box_error_mm=4).scores(model, "unseen", *egg(9)))
    assert scores["box"]["dice"] > 0.92 and scores["point"]["dice"] > 0.9
    assert not np.allclose(model.network.crf.log_values.exp().detach().cpu(), RECIPES["default"].crf, rtol=1e-3)


@pytest.mark.parametrize(("recipe", "samples"), [("zhou-ellipsoid", 128), ("zhou-mean-shape", 64)])
def test_a_papers_recipe_trains_and_takes_only_its_own_prompt(tmp_path, recipe, samples):
    model = fitted(tmp_path / "egg.safetensors", recipe, 10, column_level=3)  # fewer columns, for speed
    assert (model.network.settings.column_samples, model.network.settings.column_step_mm) == (samples, 0.625)
    image, label = egg(9)
    box = label_bounds(label)
    own, other = (ss.Point(box.center), box) if recipe == "zhou-ellipsoid" else (box, ss.Point(box.center))
    result = model.segment(image, own)
    assert is_valid(result.mesh)
    size = ss.Box.around(result.presegmentation.points).size
    if recipe == "zhou-ellipsoid":
        np.testing.assert_allclose(size, (50, 44, 50), atol=1e-3)
    else:
        assert size.mean() == pytest.approx(box.size.mean(), abs=0.3)
    with pytest.raises(ss.SurfaceSegError, match="This model takes a"):
        model.segment(image, other)


def test_a_bent_organ_is_learned_through_its_mask_and_takes_pins(tmp_path):
    model = fitted(tmp_path / "bean.safetensors", "default", 70, organ=bean, **SMALL)
    image, label = bean(9)
    result = model.segment(image, label_bounds(label))
    assert all(score(rasterize(mesh, label), label).dice > 0.88 for mesh in (result.presegmentation, result.mesh))
    pinned = result.pin(result.mesh.points[result.mesh.points[:, 2].argmax()] + (0, 0, 4))
    assert pinned.pins_met.all() and pinned.mesh.numbering == result.mesh.numbering == "conformal"
    noise = ss.Volume(np.random.default_rng(0).normal(size=image.array.shape), image.affine)
    for mesh in (result.mesh, pinned.mesh, model.segment(noise, label_bounds(label)).mesh):
        assert mesh.volume_ml > 0 and not crossing_triangles(mesh).any()


def test_a_ct_model_reads_hounsfield_units_whatever_else_is_in_the_box(tmp_path):
    def ct(seed, bone=700):
        image, label = egg(seed)
        units = image.array * 0.75 - 175  # 50 HU in fat
        units[:16][label.array[:16] == 0] = bone
        return ss.Volume(units, image.affine), label

    model = fitted(tmp_path / "ct.safetensors", "default", 60, organ=ct, **SMALL)
    label = ct(9)[1]
    meshes = [model.segment(ct(9, bone)[0], label_bounds(label)).mesh for bone in (1000, 3000)]
    np.testing.assert_array_equal(meshes[0].points, meshes[1].points)
    assert score(rasterize(meshes[0], label), label).dice > 0.9


def test_the_spleen_recipe_starts_from_an_active_contour(tmp_path):
    model = fitted(tmp_path / "bean.safetensors", "zhou-spleen", 10, organ=bean, column_level=3)
    image, label = bean(9)
    result = model.segment(image, label_bounds(label))
    assert score(rasterize(result.presegmentation, label), label).dice > 0.7 and is_valid(result.mesh)


def test_cross_validation_trains_on_every_case_and_scores_every_case(tmp_path):
    info = ss.train(egg_dataset(tmp_path / "cases"), tmp_path / "egg.safetensors", minutes=0.5, folds=2)
    assert info.training["cases"] == info.training["validation_cases"] == 4
    assert info.scores["box"]["dice_margin"] > 0 and info.calibration["uncertainty_scale"] != 1


def test_training_from_a_folder_reports_scores_and_keeps_no_name(tmp_path):
    reports, output = [], tmp_path / "My Models (2)" / "liver.safetensors"
    dataset = egg_dataset(tmp_path / "secret study")
    state = torch.get_rng_state()
    info = ss.train(str(dataset), str(output), on_progress=reports.append, should_stop=lambda: len(reports) > 7)
    assert info.training["cases"] + info.training["validation_cases"] == 4
    assert reports[-1].validation_dice == pytest.approx((info.scores["box"]["dice"] + info.scores["point"]["dice"]) / 2)
    assert info.structure.code is not None
    assert b"secret" not in output.read_bytes() and b"patient" not in output.read_bytes()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minutes": float("nan")}, "time budget"),
        ({"minutes": 0}, "time budget"),
        ({"recipe": "best"}, "recipe must be one of"),
        ({"method": "magic"}, "method"),
        ({"labels": [1, 7]}, "no voxel of value 7"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_options_are_named_and_leave_the_earlier_model(tmp_path, options, cause):
    output = tmp_path / "old.safetensors"
    output.write_text("earlier")
    with pytest.raises(ss.SurfaceSegError, match=cause):
        ss.train(egg_dataset(tmp_path / "cases", 1), output, **options)
    assert output.read_text() == "earlier"


def test_an_earlier_model_is_replaced_only_by_a_finished_one(tmp_path):
    output, dataset, steps = tmp_path / "egg.safetensors", egg_dataset(tmp_path / "cases", 1), []
    output.write_text("earlier")
    with pytest.raises(ss.SurfaceSegError, match=r"unchanged.*egg\.partial\.safetensors"):
        ss.train(dataset, output, on_progress=lambda at: steps.append(at.step), should_stop=lambda: any(steps))
    assert output.read_text() == "earlier"
    ss.train(dataset, output, labels=np.array([1]), minutes=0.001)
    assert sorted(ss.load_model(path).info.training["steps"] for path in tmp_path.glob("egg*")) == [1, 10]


def test_cross_validation_that_cannot_fit_the_budget_is_refused(tmp_path):
    with pytest.raises(ss.SurfaceSegError, match="needs at least 1 minute"):
        ss.train(egg_dataset(tmp_path / "cases"), tmp_path / "egg.safetensors", minutes=0.001, folds=2)


def test_a_stray_voxel_does_not_move_the_bounds(tmp_path):
    image, label = egg(0)
    size = label_bounds(label).size
    label.array[1, 1, 1] = 1
    add_case(tmp_path, "speck", image, label)
    np.testing.assert_allclose(read_cases(tmp_path, EGG, Watch(1e6))[1][0].bounds.size, size)


def test_labels_that_are_no_single_organ_of_the_usual_size_are_listed_by_case(tmp_path):
    image, label = egg(0)
    twice, sliver = label.array.copy(), label.array * (np.arange(28) == 13)
    twice[:10] = 1
    for name, array in (("twice", twice), ("sliver", sliver)):
        add_case(egg_dataset(tmp_path, 1), name, image, ss.Volume(array, label.affine))
    with pytest.raises(ss.SurfaceSegError, match=r"'twice'.* in separate pieces.*\n.*'sliver' measures"):
        read_cases(tmp_path, EGG, Watch(1e6))
