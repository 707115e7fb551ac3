"""Slicer's own readers and writers, each on a scene of its own."""

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from surfaceseg import Volume


def load(path, node_class, storage):
    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass(node_class)
    scene.AddNode(storage)
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    return node


def as_volume(image, get_matrix):
    matrix = vtkMatrix4x4()
    get_matrix(matrix)
    affine = slicer.util.arrayFromVTKMatrix(matrix)
    affine[:, 3] = affine @ np.append(image.GetExtent()[::2], 1)
    return Volume(vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1]).T.copy(), affine)


def load_volume(path):
    node = load(path, "vtkMRMLScalarVolumeNode", slicer.vtkMRMLVolumeArchetypeStorageNode())
    return as_volume(node.GetImageData(), node.GetIJKToRASMatrix)


def load_segmentation(path):
    return load(path, "vtkMRMLSegmentationNode", slicer.vtkMRMLSegmentationStorageNode()).GetSegmentation()


def save(node, storage, path):
    scene = slicer.vtkMRMLScene()
    scene.AddNode(node)
    scene.AddNode(storage)
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    return path
