"""Files as releases have saved them. They never change: a new format adds its own."""

from pathlib import Path

import pytest
from heads import CPU, NAMES, dice, head, head_job
from phantoms import egg

import surfaceseg as ss
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import score
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.training.checkpoint import Checkpoint
from surfaceseg.training.clock import Watch
from surfaceseg.training.fitting import fit
from surfaceseg.training.jobs import Job

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", ["surface-format-1", "surface-format-2"])
def test_a_surface_model_opens_and_segments(name):
    model, (image, label) = ss.load_model(FIXTURES / f"{name}.safetensors"), egg(9)
    assert model.info.structure.name == "Egg" and model.info.training["steps"] == 60
    # From a click, the presegmentation alone is far too large.
    assert score(rasterize(model.segment(image, ss.Point(label_bounds(label).center)).mesh, label), label).dice > 0.9


def check_head(path):
    model, (image, labels) = ss.load_model(path), head(20)
    result = model.segment(image)
    assert {value: structure.name for value, structure in result.structures.items()} == NAMES
    assert dice(result, labels, 3) > 0.95 and dice(result, labels, 7) > 0.95  # alignment alone gives 0.89
    return model


@pytest.mark.parametrize("template", ["average", "beside"])
def test_a_priornet_model_opens_and_segments(template):
    check_head(FIXTURES / f"priornet-{template}-format-2.safetensors")


def test_a_checkpoint_opens_and_its_run_is_finished(tmp_path):
    kept, reports = Checkpoint.read(FIXTURES / "priornet-format-2.checkpoint"), []
    job = Job(kept.info, kept.prior, "default", head_job(1).training, [])
    fit(job, tmp_path / "m.safetensors", CPU, Watch(1e6, reports.append), steps=100, resumed=kept)
    assert reports[0].step == 91 and check_head(tmp_path / "m.safetensors").info.training["steps"] == 100
