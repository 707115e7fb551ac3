"""Slicer's own slice and 3D views, rendered offscreen, with a mouse."""

import subprocess
import sys
from functools import cache

import numpy as np
import slicer
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkInteractionStyle import vtkInteractorStyleUser
from vtkmodules.vtkRenderingCore import (
    vtkActor2D,
    vtkImageMapper,
    vtkRenderer,
    vtkRenderWindow,
    vtkWindowToImageFilter,
)

from slicer_bench.mrml import core

_PROBE = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.Render()
assert window.SupportsOpenGL()
"""
_SLICE_MANAGERS = (
    "ModelSliceDisplayableManager",
    "SegmentationsDisplayableManager2D",
    "MarkupsDisplayableManager",
    "ColorLegendDisplayableManager",
)
_3D_MANAGERS = (
    "CameraDisplayableManager",
    "ViewDisplayableManager",
    "ModelDisplayableManager",
    "SegmentationsDisplayableManager3D",
    "MarkupsDisplayableManager",
    "ColorLegendDisplayableManager",
)


@cache
def why_no_rendering():
    """The reason, or "" if views can be rendered. Tried in another process, because VTK crashes where they cannot."""
    probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True, errors="replace")
    if probe.returncode == 0:
        return ""
    return f"VTK cannot render offscreen here; it needs EGL, OSMesa or a display. {probe.stderr.strip()[-300:]}"


class View:
    def __init__(self, factory, managers, node):
        self.node, self.renderer, self.window = node, vtkRenderer(), vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self.interactor = core().interactors.get(node.GetLayoutName(), core().interactors["3D"])
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtkInteractorStyleUser())
        self.interactor.Initialize()
        self.interactor.EnableRenderOff()
        factory.SetMRMLApplicationLogic(core().application)
        for name in managers:
            if not factory.IsDisplayableManagerRegistered("vtkMRML" + name):
                factory.RegisterDisplayableManager("vtkMRML" + name)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.managers.SetMRMLDisplayableNode(node)
        self.resize(400, 400)

    def resize(self, width, height):
        self.window.SetSize(width, height)
        self.interactor.SetSize(width, height)

    def render(self):
        self.window.Render()

    def grab(self):
        """The view as a PIL image."""
        self.render()
        capture = vtkWindowToImageFilter()
        capture.SetInput(self.window)
        capture.ReadFrontBufferOff()
        capture.Update()
        width, height = self.window.GetSize()
        return Image.fromarray(
            vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1]
        )


class ThreeDView(View):
    def __init__(self):
        super().__init__(
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), _3D_MANAGERS, core().view_node
        )


class SliceView(View):
    def __init__(self, logic):
        self.logic = logic
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(factory, _SLICE_MANAGERS, logic.GetSliceNode())
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self._image = vtkActor2D()
        self._image.SetMapper(vtkImageMapper())
        self._image.GetMapper().SetColorWindow(255)
        self._image.GetMapper().SetColorLevel(127.5)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._image)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(logic)
        self._style.SetDisplayableManagers(self.managers)
        self._style.SetInteractor(self.interactor)

    def resize(self, width, height):
        super().resize(width, height)
        self.logic.ResizeSliceNode(width, height)

    def render(self):
        self.node.Modified()  # after a scene is loaded, overlays are drawn for the earlier view until this happens
        connection = self.logic.GetImageDataConnection()
        self._image.GetMapper().SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        super().render()

    def pixel(self, ras):
        """The (x, y) at which a RAS position shows, from the lower left corner."""
        xy = np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])
        return round(xy[0]), round(xy[1])

    def scroll_to(self, ras):
        self.node.JumpSliceByOffsetting(*ras)
        self.render()

    def move(self, ras):
        x, y = self.pixel(ras)
        width, height = self.window.GetSize()
        assert 0 <= x < width and 0 <= y < height, f"{ras} is outside the view"
        self.interactor.SetEventInformation(x, y)
        self.interactor.MouseMoveEvent()

    def press(self, ras):
        """Scroll to the slice through `ras`, and press the left button there."""
        self.scroll_to(ras)
        self.move(ras)
        self.interactor.LeftButtonPressEvent()

    def release(self):
        self.interactor.LeftButtonReleaseEvent()

    def click(self, ras):
        self.press(ras)
        self.release()

    def right_click(self, ras):
        self.move(ras)
        self.interactor.RightButtonPressEvent()
        self.interactor.RightButtonReleaseEvent()

    def press_key(self, ras, name):
        """Point at a position and press a key, such as "Delete"."""
        self.scroll_to(ras)
        self.move(ras)
        self.interactor.SetKeyEventInformation(0, 0, "\0", 1, name)
        self.interactor.KeyPressEvent()

    def drag(self, start, end):
        self.press(start)
        for position in np.linspace(start, end, 5)[1:]:
            self.move(position)
        self.release()


@cache
def _views():
    return {name: SliceView(logic) for name, logic in core().slices.items()} | {"3D": ThreeDView()}


def open_views(width=400, height=400):
    """The Red, Green, Yellow and 3D views, by name."""
    for view in _views().values():
        view.resize(width, height)
    return _views()
