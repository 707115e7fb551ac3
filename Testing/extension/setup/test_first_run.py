import re
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from surfaceseg_slicer import setup
from surfaceseg_slicer.child_process import python_command

ROOT = Path(__file__).parents[3]

# Makes the calls that the real extension makes.
PYTORCH_UTILS = """
import qt, slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

class PyTorchUtilsLogic(ScriptedLoadableModuleLogic):
    def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        assert not askConfirmation
        slicer.util.pip_install("wrapper>=1")
        import wrapper
        slicer.util._executePythonModule("pip", ["install", "torch" + torchVersionRequirement])
        import torch
"""


@pytest.fixture
def open_panel(bench):
    from surfaceseg_slicer.setup.panel import SetupPanel

    def opened():
        ready = []
        panel = SetupPanel(lambda: ready.append(True))
        if setup.missing_packages():
            bench.show(panel.widget)
        return panel, ready

    return opened


def install_from_folder(bench, panel, folder):
    bench.dialogs.answers.append(folder)
    bench.click(panel.ui.wheelsButton)
    bench.wait_until(lambda: not panel.widget.visible or panel.ui.wheelsButton.visible)


def test_the_requirements_are_the_librarys_and_the_offline_guide_names_them():
    declared = re.search(r"^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text(), re.S | re.M)[1]
    needed = dict(re.findall(r'"([\w-]+)>=([\d.]+)', declared))
    assert {name: oldest for name, (_, oldest) in setup.REQUIREMENTS.items()} == {
        name: oldest for name, oldest in needed.items() if name not in setup.SLICERS_OWN
    }
    command = re.search(r"pip download.*", (ROOT / "docs" / "install.md").read_text(encoding="utf-8"))[0]
    assert all(name in command for name in setup.REQUIREMENTS)


def test_looking_for_packages_imports_none_of_them(tmp_path, monkeypatch):
    (tmp_path / "probe.py").write_text(
        "import sys, surfaceseg_slicer.model_store\n"
        "from surfaceseg_slicer.setup import missing_packages\n"
        "heavy = {'torch', 'numpy', 'vtkmodules', 'safetensors', 'nibabel', 'pyacvd', 'PIL'}\n"
        "print(missing_packages(), heavy & set(sys.modules))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert subprocess.check_output(python_command("probe"), text=True).strip() == "[] set()"


def test_the_panel_is_hidden_when_nothing_is_missing(bench, open_panel):
    panel, ready = open_panel()
    bench.wait(0.6)
    assert panel.widget.isHidden() and not ready


def test_a_package_that_is_too_old_counts_as_missing(site):
    site.unpack(site.wheel("alpha", "0.10"))
    assert setup.missing_packages() == ["alpha"]


def test_install_from_wheels_keeps_slicers_packages_and_the_window_live(bench, site, open_panel):
    site.wheel("numpy", "3.0")
    site.wheel("alpha", "2.0", ["numpy>=3"])
    site.wheel("alpha", "1.5", ["numpy", "beta"])
    site.wheel("beta", "1.0")
    panel, ready = open_panel()
    assert "alpha" in panel.ui.neededLabel.text and "50 MB" in panel.ui.neededLabel.text
    bench.wait(0.6)
    assert not setup.install_task().folder.exists(), "nothing is installed unasked"

    bench.dialogs.answers.append(site.wheels)
    bench.click(panel.ui.wheelsButton)
    assert setup.install_task().running and panel.ui.installProgressBar.visible and not panel.ui.installButton.visible
    bench.wait_until(lambda: ready)
    assert site.versions() == {"numpy": "2.0", "alpha": "1.5", "beta": "1.0"}
    assert ready == [True] and not panel.widget.visible and not setup.missing_packages()


def test_failures_name_their_cause_and_change_nothing(bench, site, open_panel, tmp_path):
    panel, ready = open_panel()
    install_from_folder(bench, panel, tmp_path)
    assert "no .whl files" in panel.ui.installStatusLabel.text

    install_from_folder(bench, panel, site.wheels)
    assert "No matching distribution found for alpha" in panel.ui.installStatusLabel.text

    site.wheel("numpy", "3.0")
    site.wheel("alpha", "2.0", ["numpy>=3"])
    install_from_folder(bench, panel, site.wheels)
    assert "Slicer's own packages" in panel.ui.installStatusLabel.text
    bench.click(panel.ui.installDetailsButton)
    bench.wait_until(lambda: "numpy>=3" in panel.ui.installLog.plainText)
    assert site.versions() == {"numpy": "2.0"} and not ready


def test_an_interrupted_install_is_noticed_and_repaired(bench, site, open_panel):
    task = setup.install_task()
    task.write("request", {"packages": ["alpha"]})
    task.write("unfinished", {"packages": ["alpha"], "before": ["numpy-2.0.dist-info"]})
    (task.folder / "started").touch()
    for name, requires in (("alpha", ["beta"]), ("beta", [])):  # pip takes both for installed
        site.unpack(site.wheel(name, "1.0", requires, "whole = True"))
        (site.packages / name / "__init__.py").write_text("")

    panel, ready = open_panel()
    assert "interrupted" in panel.ui.installStatusLabel.text
    install_from_folder(bench, panel, site.wheels)
    assert ready and site.versions() == {"numpy": "2.0", "alpha": "1.0", "beta": "1.0"}
    assert all("whole" in (site.packages / name / "__init__.py").read_text() for name in ("alpha", "beta"))


@pytest.fixture
def needs_torch(site, monkeypatch):
    """Hides this process's real torch until the bare Python has one."""
    monkeypatch.setitem(setup.REQUIREMENTS, "torch", ("torch", "2.2"))
    monkeypatch.setattr(setup, "metadata", SimpleNamespace(version=lambda name: site.versions().get(name)))
    monkeypatch.setenv("PIP_FIND_LINKS", site.wheels.as_uri())
    site.wheel("alpha", "1.0")


def test_torch_comes_through_the_pytorch_extension_which_is_fetched(bench, site, needs_torch, open_panel, monkeypatch):
    from slicer_bench.extra_widgets import give_extensions_manager

    manager = give_extensions_manager(monkeypatch, bench.folder)
    site.wheel("wrapper", "1.0")
    site.wheel("numpy", "3.0")
    site.wheel("torch", "2.9", ["numpy>=3"])
    site.wheel("torch", "2.5", ["numpy"])
    panel, ready = open_panel()
    assert re.search("250 MB|3 GB", panel.ui.neededLabel.text)

    bench.click(panel.ui.installButton)
    assert "PyTorch extension could not be downloaded" in panel.ui.installStatusLabel.text
    manager.on_server["PyTorch"] = {"PyTorchUtils.py": PYTORCH_UTILS}
    bench.click(panel.ui.installButton)
    bench.wait_until(lambda: not setup.install_task().running)
    assert site.versions() == {"numpy": "2.0", "wrapper": "1.0", "torch": "2.5", "alpha": "1.0"}
    bench.wait_until(lambda: ready)
    assert manager.interactive and "PyTorchUtils" not in sys.modules and not bench.dialogs.shown


def load_pytorch_extension(site, pip_wrapper):
    import slicer

    (site.packages / "pip_wrapper.py").write_text(pip_wrapper)
    (site.packages / "PyTorchUtils.py").write_text(
        PYTORCH_UTILS.replace('pip_install("wrapper>=1")', '_executePythonModule("pip_wrapper", [])')
    )
    slicer.modules.pytorchutils = SimpleNamespace(path=str(site.packages / "PyTorchUtils.py"))


def test_a_failed_download_is_reported_even_if_the_wrapper_exits_cleanly(bench, site, needs_torch, open_panel):
    load_pytorch_extension(site, "print('WARNING: Retrying (Retry(total=0))\\nERROR: No matching distribution found')")
    panel, ready = open_panel()
    bench.click(panel.ui.installButton)
    bench.wait_until(lambda: panel.ui.installButton.visible)
    assert "check the network" in panel.ui.installStatusLabel.text and not ready


def test_a_running_install_is_found_again_and_can_be_cancelled(bench, site, needs_torch, open_panel):
    load_pytorch_extension(site, "import time; print('Downloading torch (2 GB)'); time.sleep(60)")
    first, _ = open_panel()
    bench.click(first.ui.installButton)
    first.cleanup()

    panel, ready = open_panel()
    bench.wait_until(lambda: "Downloading torch (2 GB)" in panel.ui.installStatusLabel.text)
    bench.click(panel.ui.cancelInstallButton)
    bench.wait_until(lambda: panel.ui.installButton.visible, seconds=20)
    assert "cancelled" in panel.ui.installStatusLabel.text and not ready


def test_intel_macos_gets_an_older_numpy_for_child_processes_only(site, monkeypatch):
    monkeypatch.setattr(setup, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(setup.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(metadata, "version", lambda name: site.versions().get(name))
    site.wheel("numpy", "1.26")
    site.wheel("alpha", "2.0", ["numpy>=2"])
    site.wheel("alpha", "1.0", ["numpy"])
    assert setup.missing_packages() == ["alpha", "numpy<2"]

    task = setup.install_task()
    packages = setup.acceptable_versions(setup.missing_packages())
    task.start("surfaceseg_slicer.setup.installer", {"packages": packages, "wheels": str(site.wheels)})
    while task.running:
        time.sleep(0.05)
    assert site.versions() == {"numpy": "2.0", "alpha": "1.0"}, task.log()
    (site.packages / "probe.py").write_text("import numpy; print(numpy.__version__)")
    assert subprocess.check_output(python_command("probe"), text=True).strip() == "1.26"
    assert setup.missing_packages() == []
