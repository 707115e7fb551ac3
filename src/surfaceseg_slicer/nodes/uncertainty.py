"""A surface's uncertainty, as colour with a legend."""

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk

from surfaceseg_slicer.nodes.transforms import Node

ARRAY = "Uncertainty_mm"  # as in the library's mesh files
_SHOWN, _COLORS = "SurfaceSeg.UncertaintyShown", "SurfaceSeg.UncertaintyColors"
# Bright throughout, to show as an outline on a dark image, and with no red against green.
_STOPS = {0: (0.2, 0.5, 1.0), 128: (0.95, 0.95, 0.7), 255: (1.0, 0.4, 0.05)}


def set_uncertainty(surface: Node, values: np.ndarray, top: float) -> None:
    """Give a model's vertices (V,) mm, on a colour scale that reaches at least `top`."""
    array = numpy_to_vtk(values.astype(np.float32), deep=True)
    array.SetName(ARRAY)
    surface.AddPointScalars(array)
    display = surface.GetDisplayNode()
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(0, np.ceil(top))


def show_uncertainty(surface: Node, shown: bool) -> None:
    """Only a change is acted on, so what the user sets in the Models module stays."""
    if shown == bool(surface.GetAttribute(_SHOWN)):
        return
    surface.SetAttribute(_SHOWN, "1" if shown else None)
    display, colors = surface.GetDisplayNode(), slicer.modules.colors.logic()
    if shown:
        display.SetActiveScalar(ARRAY, 0)  # 0: point data
        display.SetAndObserveColorNodeID(_color_node().GetID())
        legend = colors.AddDefaultColorLegendDisplayNode(surface)
        legend.SetTitleText(_("Uncertainty (mm)"))
        legend.SetLabelFormat("%.1f")
        legend.SetNumberOfLabels(3)
        legend.SetVisibility2D(False)  # in a slice view it would cover the anatomy
    elif legend := colors.GetColorLegendDisplayNode(surface):
        slicer.mrmlScene.RemoveNode(legend)
    display.SetScalarVisibility(shown)


def drop_unused_colors() -> None:
    for node in _color_nodes():
        if all(each.GetColorNode() is not node for each in slicer.util.getNodesByClass("vtkMRMLDisplayNode")):
            slicer.mrmlScene.RemoveNode(node)


def _color_nodes() -> list[Node]:
    return [node for node in slicer.util.getNodesByClass("vtkMRMLProceduralColorNode") if node.GetAttribute(_COLORS)]


def _color_node() -> Node:
    if found := _color_nodes():
        return found[0]
    node = slicer.vtkMRMLProceduralColorNode()
    node.SetName(_("Uncertainty colours"))
    node.SetAttribute(_COLORS, "1")
    node.SetHideFromEditors(False)  # or it would not be saved with the scene
    for value, color in _STOPS.items():
        node.GetColorTransferFunction().AddRGBPoint(value, *color)
    return slicer.mrmlScene.AddNode(node)
