"""`slicer.app` and the rest of what the desktop application adds to `slicer`, for the length of a `with` block."""

import sys
import time
import traceback
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import slicer
from PIL import Image
from PyQt5 import QtCore, QtGui, QtTest, QtWidgets, sip
from vtkmodules.util.misc import calldata_type
from vtkmodules.vtkCommonCore import VTK_STRING, vtkOutputWindow

from slicer_bench import scripted_module
from slicer_bench.mrml import IOManager, core
from slicer_bench.pythonqt import StandIn, unwrap, wrap, wrapper_class
from slicer_bench.qt_modules import STAND_INS, Dialogs, ctk, qt
from slicer_bench.scripted_module import qSlicerScriptedLoadableModule, qSlicerScriptedLoadableModuleWidget

REPOSITORY = Path(__file__).parents[2]


class qSlicerApplication(StandIn, QtCore.QObject):
    members = {  # noqa: RUF012
        "read_only": "applicationName majorVersion minorVersion temporaryPath cachePath slicerHome "
        "slicerUserSettingsFilePath extensionsInstallPath",
        "methods": "applicationLogic coreIOManager ioManager layoutManager moduleManager mrmlScene processEvents "
        "testingEnabled topLevelWidgets settings userSettings pauseRender resumeRender setOverrideCursor "
        "restoreOverrideCursor restart",
        "signals": "aboutToQuit() startupCompleted()",
    }
    applicationName, majorVersion, minorVersion = "Slicer", 5, 12

    def __init__(self, bench):
        super().__init__()
        self._bench = bench
        for name in ("temporaryPath", "cachePath", "slicerHome", "extensionsInstallPath"):
            (bench.folder / name).mkdir(parents=True, exist_ok=True)
            setattr(self, name, (bench.folder / name).as_posix())
        self.slicerUserSettingsFilePath = QtCore.QSettings().fileName()
        self.settings = self.userSettings = QtCore.QSettings
        self.coreIOManager = self.ioManager = IOManager
        for name in ("processEvents", "topLevelWidgets", "setOverrideCursor", "restoreOverrideCursor"):
            setattr(self, name, getattr(QtWidgets.QApplication, name))
        self.pauseRender = self.resumeRender = lambda: None  # the bench renders only when asked to

    def applicationLogic(self):
        return core().application

    def mrmlScene(self):
        return core().scene

    def layoutManager(self):
        return SimpleNamespace(
            sliceViewNames=lambda: tuple(core().slices),
            mrmlSliceLogics=core().application.GetSliceLogics,
            resetSliceViews=core().application.FitSliceToAll,
            sliceWidget=lambda name: SimpleNamespace(
                sliceLogic=lambda: core().slices[name],
                mrmlSliceNode=core().slices[name].GetSliceNode,
                sliceView=lambda: SimpleNamespace(interactor=lambda: core().interactors[name]),
            ),
        )

    def moduleManager(self):
        return SimpleNamespace(module=lambda name: getattr(slicer.modules, name.lower(), None))

    def testingEnabled(self):
        return False

    def restart(self):
        self._bench.dialogs.shown.append("restart")


class qSlicerMainWindow(StandIn, QtWidgets.QMainWindow):
    members = {"methods": "moduleSelector"}  # noqa: RUF012


class ctkDICOMDatabase(StandIn, QtCore.QObject):
    members = {"read_only": "isOpen", "methods": "fileForInstance"}  # noqa: RUF012
    isOpen = True

    def __init__(self, files):
        super().__init__()
        self.fileForInstance = lambda uid: str(files.get(uid, ""))


class Bench:
    """The user's side of the application."""

    def __init__(self, folder):
        self.folder, self.scene = Path(folder), core().scene
        self.dialogs, self.errors = Dialogs(), []
        self.dicom_files = {}  # the DICOM database: paths by instance UID
        self._modules, self._entered = {}, None
        self.last_opened = None  # a module's Python widget

    def load_module(self, path):
        """Do with a module's entry file what Slicer does at start-up."""
        if path.stem in self._modules:
            return
        module = self._modules[path.stem] = qSlicerScriptedLoadableModule(path)
        setattr(slicer.modules, path.stem.lower(), wrap(module))
        for name in module.dependencies:
            if not hasattr(slicer.modules, name.lower()):
                beside = path.with_stem(name)
                self.load_module(beside if beside.exists() else path.parents[1] / name / beside.name)

    def open_module(self, name):
        """Switch to a module, or with None to some other one. Returns the module's Python widget."""
        if self._entered:
            self._entered.isEntered = False
            getattr(self._entered.self(), "exit", lambda: None)()
            self._entered.hide()
            self._entered = None
        if name is None:
            return None
        if name not in self._modules:
            self.load_module(REPOSITORY / name / f"{name}.py")
        self._entered = self._modules[name].widgetRepresentation()
        self._entered.isEntered, self.last_opened = True, self._entered.self()
        self.show(self._entered)
        getattr(self._entered.self(), "enter", lambda: None)()
        return self._entered.self()

    def show(self, widget, width=460):
        raw = unwrap(widget)
        raw.resize(width, raw.sizeHint().height())
        raw.show()
        self.process_events()

    def find(self, widget, name):
        child = unwrap(widget).findChild(QtCore.QObject, name)
        assert child is not None, f"No child is named {name}"
        return wrap(child)

    def click(self, button):
        raw = unwrap(button)
        self.process_events()
        assert raw.isVisible() and raw.isEnabled(), f"'{raw.objectName()}' is hidden or disabled"
        QtTest.QTest.mouseClick(raw, QtCore.Qt.LeftButton, pos=QtCore.QPoint(10, min(10, raw.height() // 2)))
        self.process_events()

    def click_row(self, table, row, twice=False):
        raw = unwrap(table)
        assert raw.isVisible() and raw.isEnabled(), f"'{raw.objectName()}' is hidden or disabled"
        place = raw.visualRect(raw.model().index(row, 0)).center()
        for press in (QtTest.QTest.mouseClick, QtTest.QTest.mouseDClick)[: 1 + twice]:
            press(raw.viewport(), QtCore.Qt.LeftButton, pos=place)
        self.process_events()

    def press_keys(self, widget, keys):
        """Type a shortcut, such as "Ctrl+Z", with the widget's window in front."""
        window = unwrap(widget).window()
        QtWidgets.QApplication.setActiveWindow(window)
        QtTest.QTest.keySequence(window, QtGui.QKeySequence(keys))
        self.process_events()

    def choose(self, combo_box, text):
        """Pick the first item that contains `text`, in a combo box or a node selector."""
        raw = unwrap(combo_box)
        assert raw.isVisible() and raw.isEnabled(), f"'{raw.objectName()}' is hidden or disabled"
        raw = raw.findChild(QtWidgets.QComboBox) or raw
        index = raw.findText(text, QtCore.Qt.MatchContains)
        assert index >= 0, f"'{text}' is not among {[raw.itemText(i) for i in range(raw.count())]}"
        raw.setCurrentIndex(index)
        raw.activated.emit(index)
        self.process_events()

    def grab(self, widget):
        self.process_events()
        image = unwrap(widget).grab().toImage().convertToFormat(QtGui.QImage.Format_RGBA8888)
        pixels = image.constBits().asstring(image.sizeInBytes())
        return Image.frombytes("RGBA", (image.width(), image.height()), pixels).convert("RGB")

    def process_events(self):
        QtWidgets.QApplication.processEvents()
        QtWidgets.QApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
        self.check()

    def wait_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        self.process_events()
        while not condition():
            assert time.monotonic() < deadline, f"Still waiting after {seconds} s"
            time.sleep(0.002)
            self.process_events()

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= end, seconds + 60)

    def check(self):
        """Raise what went wrong in slots, observers and VTK since the last check."""
        errors, self.errors[:] = list(self.errors), []
        assert not errors, "\n".join(errors)

    def _quit(self):
        unwrap(slicer.app).emit("aboutToQuit()")
        for module in self._modules.values():
            if module.representation:
                module.representation.self().cleanup()
        for widget in QtWidgets.QApplication.topLevelWidgets():
            if not sip.isdeleted(widget) and widget.parent() is None:
                widget.deleteLater()
        QtWidgets.QApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
        self.scene.Clear(0)
        for node in list(self.scene.GetNodesByClass("vtkMRMLScriptedModuleNode")):  # singletons outlive a closed scene
            self.scene.RemoveNode(node)


@cache
def _qt_application():
    application = QtWidgets.QApplication(["Slicer", "-platform", "offscreen", "-style", "fusion"])
    application.setOrganizationName("slicer.org")
    application.setFont(QtGui.QFont(application.font().family(), 9))
    sip.transferto(application, None)  # destroying it as Python exits, in no set order, can crash
    return application


def _additions(bench):
    """The attributes that the application gives to `slicer`."""
    i18n = ModuleType("slicer.i18n")
    i18n.tr = lambda text: text
    i18n.translate = lambda context, text: text
    modules = {name.lower(): SimpleNamespace(logic=lambda x=logic: x) for name, logic in core().logics.items()}
    modules["colors"] = SimpleNamespace(logic=slicer.vtkSlicerColorLogic)  # for its static legend functions
    classes = [qSlicerScriptedLoadableModule, qSlicerScriptedLoadableModuleWidget, *STAND_INS.values()]
    return {c.__name__: wrapper_class(c) for c in classes if c.__name__.startswith("q")} | {
        "app": wrap(qSlicerApplication(bench)),
        "mrmlScene": core().scene,
        "modules": SimpleNamespace(**modules),
        "selfTests": {},
        "dicomDatabase": wrap(ctkDICOMDatabase(bench.dicom_files)),
        "i18n": i18n,
        "ScriptedLoadableModule": scripted_module,
    }


@contextmanager
def running(folder):
    """Yield a Bench with an empty scene, and its settings and temporary files in `folder`."""
    _qt_application()
    bench = Bench(folder)
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
    QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, str(bench.folder / "settings"))
    bench.dialogs.install()
    window = qSlicerMainWindow(objectName="qSlicerMainWindow")
    window.moduleSelector = lambda: SimpleNamespace(selectModule=bench.open_module)
    additions = _additions(bench)
    bench.scene.GetCacheManager().SetRemoteCacheDirectory(additions["app"].cachePath)
    imports = {"qt": qt, "ctk": ctk} | {f"slicer.{n}": additions[n] for n in ("i18n", "ScriptedLoadableModule")}

    @calldata_type(VTK_STRING)
    def note_vtk_error(caller, event, text):
        if "preset name: Reformat" not in text:  # Slicer logs this on loading any scene with a tilted slice view
            bench.errors.append(text)

    def note_exception(*info):
        bench.errors.append("".join(traceback.format_exception(*info)))

    def forget_imports():
        for name in [*imports, *bench._modules]:
            del sys.modules[name]

    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(slicer, create=True, **additions))
        stack.enter_context(mock.patch.multiple(sys, excepthook=note_exception, path=list(sys.path)))
        sys.modules.update(imports)
        stack.callback(forget_imports)
        output = vtkOutputWindow.GetInstance()
        stack.callback(output.RemoveObserver, output.AddObserver("ErrorEvent", note_vtk_error))
        stack.callback(bench._quit)
        yield bench
    bench.check()
