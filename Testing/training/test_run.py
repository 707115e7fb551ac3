from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from phantoms import egg, egg_dataset

import surfaceseg as ss
from surfaceseg.files.model_file import ModelInfo
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.validity import is_valid
from surfaceseg.structure import Structure
from surfaceseg.surface.settings import RECIPES
from surfaceseg.training.evaluation import mean_scores, score_case
from surfaceseg.training.held_cases import Case
from surfaceseg.training.loop import Watch
from surfaceseg.training.planning import plan
from surfaceseg.training.run import fit

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]


def fitted(path, recipe, steps, device="cpu", **changes):
    cases = [Case(str(seed), "", *egg(seed)) for seed in range(3)]
    settings, shape = plan(RECIPES[recipe].settings, cases)
    info = ModelInfo("surface", Structure("Egg"), "", (), asdict(replace(settings, **changes)))
    fit(info, shape, recipe, cases, [], path, torch.device(device), Watch(1e6), steps)
    return ss.load_model(path, device)


@pytest.mark.parametrize("device", DEVICES)
def test_a_few_steps_learn_an_easy_organ_from_both_prompts(tmp_path, device):
    model = fitted(tmp_path / "egg.safetensors", "default", 50, device, voxel_widths=(8, 16), voxel_depths=(1, 1))
    # The boxes are so bad that the presegmentation alone cannot pass.
    scores = mean_scores(score_case(model, "unseen", *egg(9), draws=3, box_error_mm=4))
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
        ({"labels": [7]}, "no voxel of value 7"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_options_are_named_and_leave_the_earlier_model(tmp_path, options, cause):
    output = tmp_path / "old.safetensors"
    output.write_text("earlier")
    with pytest.raises(ss.SurfaceSegError, match=cause):
        ss.train(egg_dataset(tmp_path / "cases", 1), output, **options)
    assert output.read_text() == "earlier"
