"""The base classes of `slicer.ScriptedLoadableModule`, and the C++ objects that hold a scripted module."""

import importlib.util
import sys
import unittest
from pathlib import Path

import slicer
from PyQt5 import QtCore, QtWidgets

from slicer_bench.pythonqt import StandIn, wrap
from slicer_bench.widgets import qSlicerWidget

__all__ = [
    "ScriptedLoadableModule",
    "ScriptedLoadableModuleLogic",
    "ScriptedLoadableModuleTest",
    "ScriptedLoadableModuleWidget",
]


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__
        slicer.selfTests[self.moduleName] = self.runTest

    def runTest(self, msec=100):
        getattr(sys.modules[self.__module__], self.moduleName + "Test")().runTest()


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)

    def setup(self):
        """Slicer adds its developer buttons here."""

    def cleanup(self):
        """For subclasses."""


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetName(self.moduleName)
            slicer.mrmlScene.AddNode(node)
        node.SetAttribute("ModuleName", self.moduleName)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.util.delayDisplay(message, 0)


class qSlicerScriptedLoadableModuleWidget(qSlicerWidget):
    members = {  # noqa: RUF012
        "read_only": "isEntered",
        "methods": "self setMRMLScene",
        "signals": "mrmlSceneChanged(vtkMRMLScene*)",
    }
    isEntered = False

    def self(self):
        return self.python_widget


class qSlicerScriptedLoadableModule(StandIn, QtCore.QObject):
    members = {  # noqa: RUF012
        "properties": "title categories contributors dependencies helpText acknowledgementText icon hidden index",
        "read_only": "name path",
        "methods": "widgetRepresentation",
    }
    title = helpText = acknowledgementText = ""
    categories = contributors = dependencies = ()
    icon = representation = None
    hidden, index = False, -1

    def __init__(self, path):
        super().__init__()
        self.name, self.path = path.stem, str(path)
        sys.path.insert(0, str(path.parent))
        spec = importlib.util.spec_from_file_location(self.name, path)
        self.source = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.source)
        self.instance = getattr(self.source, self.name)(wrap(self))

    def widgetRepresentation(self):
        if self.representation is None:
            holder = self.representation = qSlicerScriptedLoadableModuleWidget()
            QtWidgets.QVBoxLayout(holder)
            holder.python_widget = getattr(self.source, self.name + "Widget")(wrap(holder))
            setattr(slicer.modules, self.name + "Widget", holder.python_widget)
            holder.python_widget.setup()
            holder.setMRMLScene(slicer.mrmlScene)
        return self.representation
