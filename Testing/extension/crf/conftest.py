import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from surfaceseg.files import model_file
from surfaceseg.structure import known_structure
from surfaceseg.surface.settings import Settings
from surfaceseg_slicer.worker import client


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SURFACESEG_HOME", str(tmp_path / "home"))


@pytest.fixture
def mishap(tmp_path, monkeypatch):
    """Puts fake_worker.py in the worker's place. Python written to this file runs before each segmentation."""
    script = tmp_path / "mishap.py"
    monkeypatch.setenv("FAKE_WORKER_SCRIPT", str(script))
    fake = str(Path(__file__).with_name("fake_worker.py"))
    monkeypatch.setattr(client, "python_command", lambda module, folder: [sys.executable, fake, str(folder)])
    return script


@pytest.fixture
def fake_models(tmp_path, monkeypatch, mishap):
    """The folder of three bundled models for the fake worker: prostate, prostate-adc, and spleen for boxes only."""
    monkeypatch.setattr(model_file, "BUNDLED", tmp_path / "bundled")
    for key, sequence, prompts in [
        ("prostate", "T2 MRI", ("box", "point")),
        ("prostate-adc", "ADC", ("box", "point")),
        ("spleen", "CT", ("box",)),
    ]:
        settings = Settings(prompts=prompts, organ_mm=(40, 40, 40), point_box_mm=(45, 45, 45), column_step_mm=0.5)
        info = model_file.ModelInfo(
            "surface", known_structure(key.split("-")[0].title()), sequence, (), asdict(settings)
        )
        model_file.write_model(model_file.BUNDLED / f"{key}.safetensors", info, {"weights": np.zeros(1000)})
    return model_file.BUNDLED


@pytest.fixture
def panel(bench, fake_models):
    return bench.open_module("SurfaceSegCRF")


@pytest.fixture
def logic(bench, fake_models):
    """With no widget."""
    from slicer_bench.application import REPOSITORY

    bench.load_module(REPOSITORY / "SurfaceSegCRF" / "SurfaceSegCRF.py")
    made = sys.modules["SurfaceSegCRF"].SurfaceSegCRFLogic()
    yield made
    made.cancel()


@pytest.fixture
def settle(bench):
    """Waits until the panel has nothing left to do, and gives the delineation that it shows."""

    def wait():
        import slicer

        widget = slicer.modules.SurfaceSegCRFWidget
        for _ in range(3):  # one deferred step may start another
            bench.wait_until(lambda: not widget.logic.worker.busy, 120)
            bench.wait(0.005)
        return widget.segment_tab.selection.current

    return wait


@pytest.fixture
def seed(bench, panel, views, settle):
    """Presses Point and clicks a position."""

    def click(position, wait=True):
        bench.click(panel.ui.pointButton)
        views["Red"].click(position)
        bench.wait(0.02)
        return settle() if wait else None

    return click
