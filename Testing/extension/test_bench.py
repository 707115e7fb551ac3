"""The bench must refuse what Slicer would refuse, or the tests that stand on it prove nothing."""

import re
import sys

import numpy as np
import pytest

FORM = """<ui version="4.0"><class>Form</class><widget class="qMRMLWidget" name="Form"><layout class="QVBoxLayout">
<item><widget class="qMRMLNodeComboBox" name="selector">
<property name="{}" stdset="0"><stringlist notr="true"><string>vtkMRMLModelNode</string></stringlist></property>
</widget></item>
<item><widget class="ctkCollapsibleButton" name="fold"><property name="collapsed"><bool>true</bool></property>
<layout class="QFormLayout"><item row="0" column="0"><widget class="ctkPathLineEdit" name="path">
<property name="filters"><set>ctkPathLineEdit::Dirs|ctkPathLineEdit::Readable</set></property></widget></item></layout>
</widget></item></layout></widget>
<customwidgets>{}</customwidgets>
<connections><connection><sender>Form</sender><signal>mrmlSceneChanged(vtkMRMLScene*)</signal>
<receiver>selector</receiver><slot>setMRMLScene(vtkMRMLScene*)</slot></connection></connections></ui>"""
CUSTOM = "".join(
    f"<customwidget><class>{name}</class><extends>QWidget</extends><header>{name}.h</header></customwidget>"
    for name in ("qMRMLWidget", "qMRMLNodeComboBox", "ctkCollapsibleButton", "ctkPathLineEdit")
)


@pytest.mark.parametrize(
    "code",
    [
        "qt.QLabel().text()",
        "qt.QComboBox().count = 2",
        "qt.QLabel().mine = 1",
        "qt.QLabel().setText(a0='x')",
        "qt.QLabel(text='x')",
        "qt.QPushButton().connect('clicked(int)', print)",
        "qt.QTimer().singleShot = True",
        "qt.pyqtSignal",
        "label = qt.QLabel(); label.delete(); label.text",
        "ctk.ctkPathLineEdit().setFilters(1)",
        "slicer.qMRMLNodeComboBox().setNodeTypes([])",
        "slicer.qMRMLNodeComboBox().currentNodeID()",
        "slicer.qMRMLNodeComboBox().connect('nodeAddedByUserAction(vtkMRMLNode*)', print)",
    ],
)
def test_refuses_what_pythonqt_refuses(bench, code):
    names = {name: sys.modules[name] for name in ("qt", "ctk", "slicer")}
    with pytest.raises((AttributeError, TypeError, ValueError)):
        exec(code, names)


def test_slots_get_as_many_arguments_as_they_declare(bench):
    import qt

    button, got = qt.QPushButton("Go"), []
    button.connect("clicked(bool)", lambda: got.append("none"))
    button.connect("clicked(bool)", lambda x="default": got.append(x))
    button.connect("clicked()", lambda x="default": got.append(x))
    bench.show(button)
    bench.click(button)
    assert got == ["none", False, "default"]


def test_an_exception_in_a_slot_or_observer_fails_the_test(bench):
    import qt

    button = qt.QPushButton()
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        bench.check()
    node = bench.scene.AddNewNodeByClass("vtkMRMLModelNode")
    tag = node.AddObserver("ModifiedEvent", lambda *_: [][0])
    node.Modified()
    node.RemoveObserver(tag)
    with pytest.raises(AssertionError, match="IndexError"):
        bench.check()


def test_a_vtk_error_fails_the_test(bench):
    bench.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode").GetNthControlPointLabel(5)
    with pytest.raises(AssertionError, match="control point 5"):
        bench.check()


def test_a_form_is_loaded_connected_and_checked(bench, tmp_path):
    import slicer

    (tmp_path / "good.ui").write_text(FORM.format("nodeTypes", CUSTOM))
    form = slicer.util.loadUI(str(tmp_path / "good.ui"))
    ui = slicer.util.childWidgetVariables(form)
    form.setMRMLScene(bench.scene)
    node = bench.scene.AddNewNodeByClass("vtkMRMLModelNode")
    bench.show(form)
    assert ui.selector.currentNode() is node
    assert (ui.path.filters, ui.path.visible) == (0x11, False)
    bench.click(ui.fold)
    assert ui.path.visible
    (tmp_path / "bad.ui").write_text(FORM.format("nodeKinds", CUSTOM))
    with pytest.raises(AttributeError, match="NodeKinds"):
        slicer.util.loadUI(str(tmp_path / "bad.ui"))


def test_dialogs_take_scripted_answers(bench):
    import qt
    import slicer

    bench.dialogs.answers += [True, False, "model.safetensors"]
    assert slicer.util.confirmOkCancelDisplay("Install?")
    assert not slicer.util.confirmYesNoDisplay("Delete?")
    assert qt.QFileDialog.getOpenFileName(None, "Import") == "model.safetensors"
    slicer.util.errorDisplay("Broken")
    assert bench.dialogs.shown == ["Install?", "Delete?", "Import", "Broken"]
    with pytest.raises(AssertionError, match="No scripted answer"):
        slicer.util.confirmOkCancelDisplay("Again?")


def test_a_subclass_paints_and_a_process_reports(bench):
    import qt

    class Red(qt.QWidget):
        def paintEvent(self, event):
            painter = qt.QPainter(self)
            painter.fillRect(self.rect, qt.QColor(255, 0, 0))
            painter.end()

    assert bench.grab(Red()).getpixel((5, 5)) == (255, 0, 0)
    process, codes = qt.QProcess(), []
    process.connect("finished(int,QProcess::ExitStatus)", lambda code: codes.append(code))
    process.start(sys.executable, ["-c", "print('hello', end=''); exit(3)"])
    bench.wait_until(lambda: codes)
    assert (codes, process.readAllStandardOutput().data()) == ([3], b"hello")


def test_a_click_places_a_point_where_the_pixel_is(bench, views):
    import slicer

    volume = slicer.util.addVolumeFromArray(np.arange(8000, dtype=np.int16).reshape(20, 20, 20))
    slicer.util.setSliceViewerLayers(background=volume, fit=True)
    point = bench.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    slicer.modules.markups.logic().SetActiveList(point)
    slicer.app.applicationLogic().GetInteractionNode().SwitchToSinglePlaceMode()
    views["Green"].click((4, 12, 15))
    np.testing.assert_allclose(slicer.util.arrayFromMarkupsControlPoints(point), [[4, 12, 15]], atol=0.1)
    views["Green"].drag((4, 12, 15), (8, 12, 11))
    np.testing.assert_allclose(slicer.util.arrayFromMarkupsControlPoints(point), [[8, 12, 11]], atol=0.1)
    assert np.asarray(views["Red"].grab()).std() > 0
    assert views["3D"].grab().size == (400, 400)


def test_the_extension_uses_nothing_that_exists_only_here():
    """PyQt is not in Slicer, and slicer-core alone lets `slicer.getNode` stand for `slicer.util.getNode`."""
    import slicer
    from slicer_bench.application import REPOSITORY

    shortcuts = "|".join(name for name, value in vars(slicer.util).items() if callable(value))
    files = [*REPOSITORY.glob("SurfaceSegCRF/**/*.py"), *REPOSITORY.glob("src/surfaceseg_slicer/**/*.py")]
    source = "\n".join(file.read_text(encoding="utf-8") for file in files)
    assert "slicer.util.loadUI" in source
    assert re.findall(rf"PyQt|PySide|slicer_core|\bslicer\.(?:{shortcuts})\b", source) == []


def test_nothing_is_left_for_other_tests(tmp_path):
    import slicer
    from slicer_bench.application import running

    before = sys.excepthook, list(sys.path)
    with running(tmp_path) as bench:
        bench.scene.AddNewNodeByClass("vtkMRMLModelNode", "Mine")
    assert bench.scene.GetNodesByName("Mine").GetNumberOfItems() == 0
    assert (sys.excepthook, sys.path) == before
    assert "qt" not in sys.modules and not hasattr(slicer, "app")
