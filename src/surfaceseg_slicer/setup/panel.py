"""The panel that offers the first-run install, and follows it."""

import importlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.setup import acceptable_versions, install_task, missing_packages


class SetupPanel:
    """Shows `widget` while a package is missing. When none is any more, hides it and calls `on_ready` once."""

    def __init__(self, on_ready: Callable[[], None]) -> None:
        self.widget = slicer.util.loadUI(str(Path(__file__).with_name("panel.ui")))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self._on_ready = on_ready
        self._task = install_task()
        self._refusal = ""  # why the last click started nothing
        self._fetching_extension = False

        self.ui.installButton.connect("clicked()", self.install)
        self.ui.wheelsButton.connect("clicked()", self._choose_wheels)
        self.ui.cancelInstallButton.connect("clicked()", self._task.request_stop)
        self._timer = qt.QTimer(self.widget)
        self._timer.connect("timeout()", self._poll)
        missing = missing_packages()
        if missing:
            self._show(missing)
            self._timer.start(500)  # also while idle: another module, or another Slicer, may do the install
        else:
            self.widget.hide()

    def install(self, wheels: str | Path | None = None) -> None:
        """Start installing what is missing: from the internet, or from a folder of wheels with no network at all."""
        missing = missing_packages()
        if not missing or self._task.running or self._fetching_extension:
            return
        self._refusal = ""
        request: dict[str, object] = {"packages": acceptable_versions(missing)}
        try:
            if wheels:
                if not any(Path(wheels).glob("*.whl")):
                    raise SurfaceSegError(_("There are no .whl files in '{folder}'.").format(folder=wheels))
                request["wheels"] = str(Path(wheels).absolute())
            elif "torch" in missing:
                request["pytorch_utils"] = str(self._pytorch_utils(missing))
            self._task.start("surfaceseg_slicer.setup.installer", request)
        except SurfaceSegError as error:
            self._refusal = str(error)
        self._show(missing)

    def cleanup(self) -> None:
        """Stop watching. An install that is under way goes on."""
        self._timer.stop()

    def _choose_wheels(self) -> None:
        folder = qt.QFileDialog.getExistingDirectory(self.widget, _("Choose the folder of wheels"))
        if folder:
            self.install(folder)

    def _pytorch_utils(self, missing: list[str]) -> Path:
        """The PyTorch extension's module file, fetched if need be. Slicer need not load it, so no restart follows."""
        if hasattr(slicer.modules, "pytorchutils"):
            return Path(slicer.modules.pytorchutils.path)
        manager = slicer.app.extensionsManagerModel()
        interactive, manager.interactive = manager.interactive, False  # the user has agreed already
        self._fetching_extension = True
        self._show(missing)
        try:
            manager.installExtensionFromServer("PyTorch", False)  # handles events while it waits
        finally:
            manager.interactive, self._fetching_extension = interactive, False
        for folder in manager.extensionModulePaths("PyTorch"):
            if (file := Path(folder) / "PyTorchUtils.py").exists():
                return file
        raise SurfaceSegError(
            _("The PyTorch extension could not be downloaded: check the network, or install from a folder of wheels.")
        )

    def _poll(self) -> None:
        importlib.invalidate_caches()
        running = self._task.running
        missing = list(self._task.read("request")["packages"]) if running else missing_packages()
        if missing:
            self._show(missing)
        else:
            self._timer.stop()
            self.widget.hide()
            self._on_ready()

    def _show(self, missing: list[str]) -> None:
        ui, running = self.ui, self._task.running
        busy = running or self._fetching_extension
        ui.neededLabel.text = _(
            "SurfaceSeg needs these Python packages: {packages}.\n\nThe download is {size}, and happens only once. "
            "Slicer's own packages stay as they are, and none of your data is sent."
        ).format(packages=", ".join(missing), size=_download_size(missing))
        ui.installButton.visible = ui.wheelsButton.visible = not busy
        ui.installProgressBar.visible = ui.cancelInstallButton.visible = busy
        ui.cancelInstallButton.enabled = running and not self._task.stop_requested
        log = self._task.log()
        ui.installStatusLabel.text = status = self._status(running, log)
        ui.installStatusLabel.visible = bool(status)
        ui.installDetailsButton.visible = bool(log)
        show_log(ui.installLog, log)

    def _status(self, running: bool, log: str) -> str:
        if self._fetching_extension:
            return _("Fetching the PyTorch extension...")
        if running:
            steps = [line.strip() for line in log.splitlines() if line.strip().startswith(("Download", "Installing"))]
            return "\n".join([_("Installing. This can take several minutes; you can go on working."), *steps[-1:]])[
                :250
            ]
        outcome = self._task.read("outcome")
        if not self._refusal and not outcome and self._task.read("request"):
            return _("The last installation was interrupted. Install again to finish it.")
        return self._refusal or outcome.get("error", "")


def show_log(view: "qt.QPlainTextEdit", log: str) -> None:
    """Put a log in a text box, which follows its end unless the user has scrolled up."""
    if view.visible and view.plainText != log:  # a hidden box does not know yet how far it can scroll
        bar = view.verticalScrollBar()
        position, following = bar.value, bar.value == bar.maximum
        view.plainText = log
        bar.value = bar.maximum if following else position


def _download_size(missing: list[str]) -> str:
    if "torch" not in missing:
        return _("about 50 MB")
    if sys.platform != "darwin" and shutil.which("nvidia-smi"):  # the test by which the PyTorch extension picks CUDA
        return _("about 3 GB (with support for this computer's NVIDIA graphics card)")
    return _("about 250 MB")
