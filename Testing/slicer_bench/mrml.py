"""The real scene and logics, wired as the application wires them, and its readers and writers."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import slicer
from vtkmodules.vtkCommonCore import vtkCollection
from vtkmodules.vtkRenderingUI import vtkGenericRenderWindowInteractor

_LOGICS = {
    "Data": "vtkSlicerDataModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
}
_SLICES = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


@cache
def core():
    """One scene for the life of the process, as in Slicer: the view factories are singletons that keep hold of it."""
    scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    files = slicer.vtkDataIOManager()
    files.SetCacheManager(slicer.vtkCacheManager())
    scene.SetDataIOManager(files)
    scene.SetCacheManager(files.GetCacheManager())
    application.SetMRMLScene(scene)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    scene.AddNewNodeByClass("vtkMRMLCrosshairNode")
    logics = {"Colors": application.GetColorLogic()} | {name: getattr(slicer, c)() for name, c in _LOGICS.items()}
    slices = {name: slicer.vtkMRMLSliceLogic() for name in _SLICES}
    view = slicer.vtkMRMLViewLogic()
    for logic in (*logics.values(), *slices.values(), view):
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
    logics["Colors"].AddDefaultColorNodes()
    # The Colors module's own logic would do this, but it also wants the application's colour files.
    scene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())
    for name, logic in logics.items():
        application.SetModuleLogic(name, logic)
    # The application's Qt side sees to it that a closed scene gets a new subject hierarchy.
    scene.AddObserver(scene.EndCloseEvent, lambda *_: slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene))
    slice_logics = vtkCollection()
    for name, logic in slices.items():
        node = logic.AddSliceNode(name)
        node.SetDefaultOrientation(_SLICES[name])
        node.SetOrientation(_SLICES[name])
        slice_logics.AddItem(logic)
    application.SetSliceLogics(slice_logics)
    view_node = view.AddViewNode("1")
    interactors = {name: vtkGenericRenderWindowInteractor() for name in (*slices, "3D")}
    return SimpleNamespace(
        scene=scene,
        application=application,
        logics=logics,
        slices=slices,
        view=view,
        view_node=view_node,
        interactors=interactors,
    )


class IOManager:
    """What `slicer.util.loadVolume`, `saveNode` and their kin ask of `slicer.app.coreIOManager()`."""

    def fileWriterFileType(self, node):
        return "NodeFile"

    def loadNodes(self, kind, properties, loaded, messages):
        scene, logics, path = core().scene, core().logics, properties["fileName"]
        name = properties.get("name") or Path(path).name.split(".")[0]
        if kind == "SceneFile":
            if path.endswith(".mrb"):
                return scene.ReadFromMRB(path, bool(properties.get("clear")), messages)
            scene.SetURL(path)
            return bool(scene.Connect(messages) if properties.get("clear") else scene.Import(messages))
        read = {
            "VolumeFile": lambda: self._load_volume(path, name, properties),
            "ModelFile": lambda: logics["Models"].AddModel(path),
            "SegmentationFile": lambda: logics["Segmentations"].LoadSegmentationFromFile(path, True, name),
            "MarkupsFile": lambda: scene.GetNodeByID((logics["Markups"].LoadMarkups(path, name) or "").split(",")[0]),
            "TransformFile": lambda: logics["Transforms"].AddTransform(path, scene),
        }
        node = read[kind]()
        if node:
            loaded.AddItem(node)
        return node is not None

    def _load_volume(self, path, name, properties):
        label = bool(properties.get("labelmap"))
        node = core().logics["Volumes"].AddArchetypeVolume(path, name, (1 if label else 0) | 8)  # 8: automatic contrast
        if node and not label and properties.get("show", True):
            core().application.GetSelectionNode().SetActiveVolumeID(node.GetID())
            core().application.PropagateVolumeSelection()
        return node

    def saveNodes(self, kind, properties, messages):
        scene, path = core().scene, str(properties["fileName"])
        if kind == "SceneFile":
            if path.endswith(".mrb"):
                return scene.WriteToMRB(path, None, messages)
            scene.SetRootDirectory(str(Path(path).parent))
            return bool(scene.Commit(path, messages))
        node = scene.GetNodeByID(properties["nodeID"])
        node.AddDefaultStorageNode(path)
        node.GetStorageNode().SetFileName(path)
        return bool(node.GetStorageNode().WriteData(node))
