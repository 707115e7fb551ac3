import pytest
from fake_labeller import FAKE_MODELS, cubes, write_fake_model, write_scan

import surfaceseg as ss
from surfaceseg.segmenter import Segmenter


@pytest.fixture
def scans(tmp_path):
    for name, side, noise in ("anna", 6, 5), ("ben", 8, 30), ("cy", 4, 10):
        write_scan(tmp_path / "My Cases (2)" / f"{name}.nrrd", cubes(side, noise))
    return tmp_path / "My Cases (2)"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(Segmenter, "models", FAKE_MODELS)
    return write_fake_model(tmp_path / "cubes.safetensors")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def segment(scans, model, out):
    """Runs the batch, and gives its outcomes by case."""

    def run(**options):
        batch = ss.segment_folder(scans, options.pop("model", model), out, **options)
        return {outcome.case: outcome for outcome in batch.outcomes}

    return run
