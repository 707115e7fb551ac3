"""Further stand-ins. Each `StandIn` subclass here appears in `ctk` or `slicer`, by its name, and in .ui files."""

import slicer
from PyQt5 import QtCore

from slicer_bench.pythonqt import StandIn, unwrap


class qSlicerExtensionsManagerModel(StandIn, QtCore.QObject):
    """Its server is `on_server`: {extension: {file name: text}}."""

    members = {  # noqa: RUF012
        "properties": "interactive",
        "methods": "installExtensionFromServer extensionModulePaths",
    }
    interactive = True

    def __init__(self, folder):
        super().__init__()
        self._folder, self.on_server = folder, {}

    def installExtensionFromServer(self, name, restart=True, update=False):
        assert not self.interactive and not restart, "the real one would ask a question, or restart Slicer"
        for file, text in self.on_server.get(name, {}).items():
            (self._folder / name).mkdir(exist_ok=True)
            (self._folder / name / file).write_text(text)
        return name in self.on_server

    def extensionModulePaths(self, name):
        return [str(self._folder / name)] if (self._folder / name).exists() else []


def give_extensions_manager(monkeypatch, folder):
    """Add `slicer.app.extensionsManagerModel()`, and return what it returns."""
    application, manager = unwrap(slicer.app), qSlicerExtensionsManagerModel(folder)
    monkeypatch.setitem(application.members, "methods", application.members["methods"] + " extensionsManagerModel")
    application.extensionsManagerModel = lambda: manager
    return manager
