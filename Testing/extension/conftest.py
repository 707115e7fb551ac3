import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from slicer_bench.fixtures import bench, views  # noqa: F401

from surfaceseg.files import model_file
from surfaceseg.priornet import settings as priornet
from surfaceseg.structure import Structure, known_structure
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
    """The folder of the fake worker's bundled models.

    Surface: prostate, prostate-adc, and spleen for boxes only. Prior-Net: prostate-zones, and gland for small regions.
    """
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
    zones = Structure("Back", (0, 1, 0), ("SCT", "279706003", "Peripheral zone")), Structure("Front", (1, 0, 0))
    for key, organ, structures, widest in [
        ("prostate-zones", "Prostate", (*zones, Structure("=Absent", (0, 0, 1))), None),
        ("gland", "Gland", zones, 45.0),
    ]:
        labels = (2, 7, 300)[: len(structures)]
        settings = priornet.Settings(((8,), (8,)), strides=((2, 2, 2),), spacing_mm=(1.0,) * 3, patch=(8, 8, 8))
        info = model_file.ModelInfo("priornet", known_structure(organ), "T2 MRI", labels, {}, structures=structures)
        info = replace(info, settings=asdict(replace(settings, widest_mm=widest)))
        model_file.write_model(model_file.BUNDLED / f"{key}.safetensors", info, {"weights": np.zeros(1000)})
    return model_file.BUNDLED


@pytest.fixture
def settle(bench):  # noqa: F811
    """Waits until the panel has nothing left to do, and gives the record that it shows."""

    def wait():
        import slicer

        for _ in range(3):  # one deferred step may start another
            bench.wait_until(lambda: not slicer.modules.SurfaceSegWorker.busy, 120)
            bench.wait(0.005)
        return bench.last_opened.segment_tab.selection.current

    return wait
