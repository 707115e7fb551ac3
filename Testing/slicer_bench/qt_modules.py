"""The `qt` and `ctk` modules, with .ui loading and scripted dialogs."""

import io
from types import ModuleType
from xml.etree import ElementTree

from PyQt5 import QtCore, QtGui, QtWidgets, sip, uic

from slicer_bench import extra_widgets, widgets
from slicer_bench.pythonqt import REPLACED, StandIn, wrap, wrapper_class

STAND_INS = {
    name: member
    for module in (widgets, extra_widgets)
    for name, member in vars(module).items()
    if isinstance(member, type) and issubclass(member, StandIn) and name.startswith(("ctk", "q"))
}


class QUiLoader(QtCore.QObject):
    def _load(self, file):
        form = ElementTree.fromstring(bytes(file.readAll()))
        for custom in form.iter("customwidget"):
            custom.find("header").text = STAND_INS[custom.findtext("class")].__module__
        for setting in form.iter("property"):
            setting.attrib.pop("stdset", None)  # so that a misspelt property fails
        connections = [
            [c.findtext(t) for t in ("sender", "signal", "receiver", "slot")] for c in form.iter("connection")
        ]
        for group in form.findall("connections"):
            form.remove(group)
        top = form.find("widget")
        kind = top.get("class")
        root = STAND_INS[kind]() if kind in STAND_INS else getattr(QtWidgets, kind)()
        before = set(vars(root))
        uic.loadUi(io.BytesIO(ElementTree.tostring(form)), root)
        for name in set(vars(root)) - before:  # PyQt makes each child an attribute, where it could hide a method
            if isinstance(getattr(root, name), QtCore.QObject):
                delattr(root, name)
        named = {child.objectName(): wrap(child) for child in [root, *root.findChildren(QtCore.QObject)]}
        for sender, signal, receiver, slot in connections:
            named[sender].connect(signal, getattr(named[receiver], slot.split("(")[0]))
        return root


class Dialogs:
    """Modal dialogs never open. Each is noted in `shown`, and a question takes the next of `answers`.

    A file dialog's answer is a path ("" cancels). A confirmation's is True, False or a button.
    """

    def __init__(self):
        self.answers, self.shown = [], []

    def _ask(self, text):
        self.shown.append(text)
        assert self.answers, f"No scripted answer for the dialog: {text}"
        return self.answers.pop(0)

    def file(self, parent=None, caption="", *_):
        answer = self._ask(caption)
        return [str(path) for path in answer] if isinstance(answer, list | tuple) else str(answer)

    def message(self, text, buttons):
        box = QtWidgets.QMessageBox
        if int(buttons) in (box.NoButton, box.Ok):
            self.shown.append(text)
            return box.Ok
        answer = self._ask(text)
        if isinstance(answer, bool):
            return next(b for b in ((box.Ok, box.Yes) if answer else (box.Cancel, box.No)) if int(buttons) & b)
        return answer

    def install(self):
        box = QtWidgets.QMessageBox
        for name in ("getOpenFileName", "getOpenFileNames", "getSaveFileName", "getExistingDirectory"):
            REPLACED["QFileDialog", name] = self.file
        for name in ("exec", "exec_"):
            REPLACED["QMessageBox", name] = lambda raw: self.message(raw.text(), raw.standardButtons())
        for name in ("question", "information", "warning", "critical"):
            usual = box.Yes | box.No if name == "question" else box.Ok
            REPLACED["QMessageBox", name] = lambda _, __, text, buttons=usual, *___: self.message(text, buttons)
        REPLACED["QDesktopServices", "openUrl"] = lambda url: self.shown.append(url.toString()) or True


def _qt_name(name):
    for module in (QtCore, QtGui, QtWidgets):
        member = getattr(module, name, None)
        if name.startswith("Q") and isinstance(member, sip.wrappertype):
            return wrapper_class(member)
    raise AttributeError(f"module 'qt' has no attribute '{name}'")


REPLACED["QUiLoader", "load"] = QUiLoader._load

qt = ModuleType("qt")
qt.__getattr__ = _qt_name
qt.QUiLoader = wrapper_class(QUiLoader)

ctk = ModuleType("ctk")
ctk.ctkMessageBox = qt.QMessageBox
vars(ctk).update({name: wrapper_class(c) for name, c in STAND_INS.items() if name.startswith("ctk")})
