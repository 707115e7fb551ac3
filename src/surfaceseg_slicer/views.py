"""Pointing the slice and 3D views at a volume or a result."""

import numpy as np
import slicer

from surfaceseg_slicer.nodes.transforms import Node

_PUT_AWAY = "SurfaceSeg.PutAway"


def slice_layers() -> list[Node]:
    """The nodes that say which volumes each slice view shows."""
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def is_shown(volume: Node) -> bool:
    """Whether some slice view shows the volume."""
    return any(volume.GetID() in (n.GetBackgroundVolumeID(), n.GetForegroundVolumeID()) for n in slice_layers())


def show_volume(volume: Node) -> None:
    """Show a volume as loading it would, unless it is in view already."""
    if not is_shown(volume):
        logic = slicer.app.applicationLogic()
        logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
        logic.PropagateBackgroundVolumeSelection(True)


def look_at(*models: Node) -> None:
    """Bring models into each slice view that misses them, and to the middle of the 3D views."""
    points = np.concatenate([slicer.util.arrayFromModelPoints(model) for model in models])
    center = points.mean(axis=0)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        plane = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
        if abs((center - plane[:3, 3]) @ plane[:3, 2]) > np.ptp(points @ plane[:3, 2]) / 4:
            view.JumpSliceByOffsetting(*center)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        back = np.subtract(camera.GetPosition(), camera.GetFocalPoint())
        camera.SetFocalPoint(*center)
        camera.SetPosition(*(center + back / np.linalg.norm(back) * 2.5 * np.linalg.norm(np.ptp(points, axis=0))))
        camera.ResetClippingRange()


def center_slices(position: np.ndarray) -> None:
    """Put a (3,) world position in the middle of every slice view, and the crosshair on it."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*position)
    for crosshair in slicer.util.getNodesByClass("vtkMRMLCrosshairNode"):
        crosshair.SetCrosshairRAS(*position)


def put_away(node: Node, away: bool) -> None:
    """Hide a node, or show it again if it was hidden here. What the user hid stays hidden."""
    if away and node.GetDisplayVisibility():
        node.SetAttribute(_PUT_AWAY, "1")
        node.SetDisplayVisibility(False)
    elif not away and node.GetAttribute(_PUT_AWAY):
        node.RemoveAttribute(_PUT_AWAY)
        node.SetDisplayVisibility(True)
