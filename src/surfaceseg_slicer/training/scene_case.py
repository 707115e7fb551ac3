"""The Train tab's form that saves the scene's volume and segment as a training case."""

import shutil
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.child_process import Task
from surfaceseg_slicer.nodes.transforms import Node, move_points
from surfaceseg_slicer.nodes.volumes import PlacedVolume, image_volume
from surfaceseg_slicer.training.case_list import CASES_PROCESS, CaseList, failure, scratch_task
from surfaceseg_slicer.training.cases_process import hand_over


class SceneCaseForm:
    def __init__(self, ui: Any, cases: CaseList) -> None:
        self._ui, self._cases = ui, cases
        self._saving: Task | None = None
        self._value = 1  # that the segment gets in the label file
        self._followed = False  # whether the chosen segmentation has said which volume it belongs to
        ui.caseSegmentSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._follow_segmentation)
        ui.caseVolumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._suggest_name)
        ui.addCaseButton.connect("clicked()", self._add)
        ui.caseVolumeSelector.setMRMLScene(slicer.mrmlScene)
        ui.caseSegmentSelector.setMRMLScene(slicer.mrmlScene)

    def poll(self) -> None:
        ui, task = self._ui, self._saving
        if task is not None and not task.running:
            ui.addStatusLabel.text = failure(task) or _("Added as {case}, with label {value}.").format(
                case=task.read("outcome")["added"], value=self._value
            )
            shutil.rmtree(task.folder, ignore_errors=True)
            self._saving = None
            self._cases.recheck()
        if not self._followed:  # a new segmentation is selected before it has its volume
            self._follow_segmentation()
        selector = ui.caseSegmentSelector  # it keeps the segment's ID when its last segmentation is deleted
        chosen = ui.caseVolumeSelector.currentNode() and selector.currentNode() and selector.currentSegmentID()
        ui.addCaseButton.enabled = bool(chosen) and self._saving is None

    def cleanup(self) -> None:
        self._ui.caseVolumeSelector.setMRMLScene(None)
        self._ui.caseSegmentSelector.setMRMLScene(None)

    def _drawn_on(self) -> Node:
        """The volume node that the chosen segmentation belongs to, if it says."""
        node = self._ui.caseSegmentSelector.currentNode()
        return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()) if node else None

    def _follow_segmentation(self) -> None:
        volume = self._drawn_on()
        self._followed = volume is not None
        if volume:
            self._ui.caseVolumeSelector.setCurrentNode(volume)

    def _suggest_name(self, volume: Node) -> None:
        self._ui.caseNameEdit.text = volume.GetName() if volume else ""

    def _add(self) -> None:
        ui, volume, drawn_on = self._ui, self._ui.caseVolumeSelector.currentNode(), self._drawn_on()
        if drawn_on and drawn_on is not volume:
            question = _("This segment was made on another volume. Save it with the chosen volume all the same?")
            if not slicer.util.confirmYesNoDisplay(question):
                return
        task = scratch_task()
        try:
            if self._cases.folder is None:
                raise SurfaceSegError(_("First choose a folder above. An empty one will do."))
            self._value = (self._cases.labels or [1])[0]
            selector = ui.caseSegmentSelector
            hand_over(task.folder, *_case(volume, selector.currentNode(), selector.currentSegmentID(), self._value))
            task.start(CASES_PROCESS, {"dataset": str(self._cases.folder), "name": ui.caseNameEdit.text})
        except (SurfaceSegError, OSError) as error:
            shutil.rmtree(task.folder, ignore_errors=True)
            ui.addStatusLabel.text = str(error)
            return
        self._saving = task
        ui.addCaseButton.enabled = False
        ui.addStatusLabel.text = _("Saving...")
        self._cases.remember_folder()


def _case(volume_node: Node, node: Node, segment_id: str, value: int) -> tuple[Volume, Volume]:
    """The image, and on its own grid the whole of one segment, whatever overlaps it, both placed as in the scene."""
    labelmap, to_volume, matrix = slicer.vtkOrientedImageData(), vtkGeneralTransform(), vtkMatrix4x4()
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(segment_id, labelmap)
    if labelmap.IsEmpty() or not image_volume(labelmap, matrix).array.any():
        raise SurfaceSegError(_("The segment is empty."))
    # Under a non-linear transform the label is resampled, so that the image need not be.
    parents = node.GetParentTransformNode(), volume_node.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, to_volume)
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(labelmap, to_volume)
    labelmap.GetImageToWorldMatrix(matrix)
    label = image_volume(labelmap, matrix)
    organ = trim(label).bounds
    placed = PlacedVolume.around(volume_node, move_points(organ.center[None], volume_node, None)[0], max(organ.size))
    voxels = (label.array != 0) * np.min_scalar_type(value).type(value)
    return placed.volume, Volume(voxels, placed.from_local @ label.affine)
