"""The Train tab's form that saves the scene's volume and segments as a training case."""

import shutil
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import listing
from surfaceseg.geometry.labels import trim
from surfaceseg.geometry.prompts import Box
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
        self._saved = ""  # what the label file is being given, in words
        self._followed = False  # whether the chosen segmentation has said which volume it belongs to
        self._selector = ui.caseSegmentationSelector if cases.apart else ui.caseSegmentSelector
        ui.caseSegmentCaption.visible = ui.caseSegmentSelector.visible = not cases.apart
        ui.caseSegmentationCaption.visible = ui.caseSegmentationSelector.visible = cases.apart
        self._selector.connect("currentNodeChanged(vtkMRMLNode*)", self._follow_segmentation)
        ui.caseVolumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._suggest_name)
        ui.addCaseButton.connect("clicked()", self._add)
        ui.caseVolumeSelector.setMRMLScene(slicer.mrmlScene)
        self._selector.setMRMLScene(slicer.mrmlScene)

    def poll(self) -> None:
        ui, task = self._ui, self._saving
        if task is not None and not task.running:
            ui.addStatusLabel.text = failure(task) or _("Added as {case}, with {labels}.").format(
                case=task.read("outcome")["added"], labels=self._saved
            )
            shutil.rmtree(task.folder, ignore_errors=True)
            self._saving = None
            self._cases.recheck()
        if not self._followed:  # a new segmentation is selected before it has its volume
            self._follow_segmentation()
        chosen = ui.caseVolumeSelector.currentNode() and self._segment_ids()
        ui.addCaseButton.enabled = bool(chosen) and self._saving is None

    def cleanup(self) -> None:
        self._ui.caseVolumeSelector.setMRMLScene(None)
        self._selector.setMRMLScene(None)

    def _segment_ids(self) -> list[str]:
        node = self._selector.currentNode()
        if not node:  # the selector keeps a segment's ID when its last segmentation is deleted
            return []
        ids = node.GetSegmentation().GetSegmentIDs() if self._cases.apart else [self._selector.currentSegmentID()]
        return list(filter(None, ids))

    def _drawn_on(self) -> Node:
        """The volume node that the chosen segmentation belongs to, if it says."""
        node = self._selector.currentNode()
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
            question = _("This segmentation was made on another volume. Save it with the chosen volume all the same?")
            if not slicer.util.confirmYesNoDisplay(question):
                return
        task = scratch_task()
        try:
            if self._cases.folder is None:
                raise SurfaceSegError(_("First choose a folder above. An empty one will do."))
            segments = self._hand_over(task, volume)
            request = {"dataset": str(self._cases.folder), "name": ui.caseNameEdit.text, "segments": segments}
            task.start(CASES_PROCESS, request)
        except (SurfaceSegError, OSError) as error:
            shutil.rmtree(task.folder, ignore_errors=True)
            ui.addStatusLabel.text = str(error)
            return
        self._saving = task
        ui.addCaseButton.enabled = False
        ui.addStatusLabel.text = _("Saving...")
        self._cases.remember_folder()

    def _hand_over(self, task: Task, volume: Node) -> list[dict[str, Any]]:
        """Leave the voxels for the task, and describe the segments; none for a plain label map."""
        node = self._selector.currentNode()
        image, masks = _case(volume, node, self._segment_ids())
        chosen = list(map(node.GetSegmentation().GetSegment, masks))
        values, names = [each.GetLabelValue() for each in chosen], [each.GetName() for each in chosen]
        if not self._cases.apart:  # the one organ is saved as the label that is chosen for training
            label = (self._cases.labels or [1])[0]
            self._saved = _("label {value}").format(value=label)
            if isinstance(label, int):
                (mask,) = masks.values()
                hand_over(task.folder, [image, Volume(mask.array * np.min_scalar_type(label).type(label), mask.affine)])
                return []
            names = [label]
        self._saved = listing(names)
        hand_over(task.folder, [image, *masks.values()])
        return [
            {"value": value, "name": name, "color": segment.GetColor()}
            for value, name, segment in zip(values, names, chosen, strict=True)
        ]


def _case(volume_node: Node, node: Node, segment_ids: list[str]) -> tuple[Volume, dict[str, Volume]]:
    """The image, and the whole of each segment that has voxels, on one lattice. All are placed as in the scene."""
    to_volume, matrix, resample = vtkGeneralTransform(), vtkMatrix4x4(), slicer.vtkOrientedImageDataResample
    # Under a non-linear transform the labels are resampled, so that the image need not be.
    parents = node.GetParentTransformNode(), volume_node.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, to_volume)
    node.CreateBinaryLabelmapRepresentation()
    masks, first = {}, None
    for segment_id in segment_ids:
        labelmap = slicer.vtkOrientedImageData()
        node.GetBinaryLabelmapRepresentation(segment_id, labelmap)
        if labelmap.IsEmpty() or not image_volume(labelmap, matrix).array.any():
            continue
        resample.TransformOrientedImage(labelmap, to_volume)
        first = labelmap if first is None else first
        if not resample.DoGeometriesMatch(labelmap, first):
            resample.ResampleOrientedImageToReferenceOrientedImage(labelmap, first, labelmap, False, True)
        labelmap.GetImageToWorldMatrix(matrix)
        mask = trim(image_volume(labelmap, matrix))
        masks[segment_id] = Volume(mask.array != 0, mask.affine)
    if not masks:
        raise SurfaceSegError(_("The segment is empty.") if len(segment_ids) == 1 else _("The segments are empty."))
    organs = Box.around(np.vstack([mask.bounds.corners for mask in masks.values()]))
    placed = PlacedVolume.around(volume_node, move_points(organs.center[None], volume_node, None)[0], max(organs.size))
    return placed.volume, {key: Volume(mask.array, placed.from_local @ mask.affine) for key, mask in masks.items()}
