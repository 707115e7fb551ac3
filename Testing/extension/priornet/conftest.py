import numpy as np
import pytest
from slicer_scenes import LEFT, add_balls, balls, paint


@pytest.fixture
def panel(bench, fake_models):
    return bench.open_module("PriorNetSeg")


@pytest.fixture
def logic(bench, fake_models):
    """As the console gets it, with the module never opened."""
    import slicer
    from slicer_bench.application import REPOSITORY

    bench.load_module(REPOSITORY / "PriorNetSeg" / "PriorNetSeg.py")
    return slicer.util.getModuleLogic("PriorNetSeg")


@pytest.fixture
def halves():
    """The voxels of a ball's back and front, which the fake model labels 2 and 7."""

    def cut(center=LEFT, **options):
        image = balls([center], **options)
        front = image.to_world(np.moveaxis(np.indices(image.array.shape), 0, -1))[..., 1]
        inside = image.array > 500
        ahead = front > front[inside].mean() + 0.01
        return inside & ~ahead, inside & ahead

    return cut


@pytest.fixture
def add_template(bench, halves):
    """A ball and a segmentation of it. The first segment holds the others, which come in an order of their own."""

    def add(name, center, names=("Whole", "front", "Back", "=Absent")):
        volume = add_balls(name, centers=[center])
        segmentation = bench.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", f"{name} labels")
        segmentation.CreateDefaultDisplayNodes()
        segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        back, front = halves(center)
        speck = np.zeros_like(back)
        speck[:3, :3, :3] = True
        for each, voxels in zip(names, (back | front, front, back, speck), strict=False):
            segmentation.GetSegmentation().AddEmptySegment(each, each)
            paint(segmentation, each, volume, voxels)
        return volume, segmentation

    return add
