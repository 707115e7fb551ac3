"""What the two modules' self-tests share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from surfaceseg.geometry.volume import Volume
from surfaceseg_slicer.logic import ModuleLogic
from surfaceseg_slicer.nodes.transforms import Node
from surfaceseg_slicer.nodes.volumes import add_volume_node
from surfaceseg_slicer.setup import missing_packages


class PhantomTest(ScriptedLoadableModuleTest):
    """Unlike most self-tests these do not clear the scene: they remove only what they added."""

    def runTest(self) -> None:
        self.test_phantom()

    @contextmanager
    def phantom(self, logic: ModuleLogic) -> Iterator[tuple[Node, Volume, list[Node]]]:
        """A volume node, its true label, and the list of nodes to remove afterwards."""
        self.assertEqual(missing_packages(), [], "Open the module and install these packages first.")
        from surfaceseg.phantom import make_phantom

        image, label = make_phantom()
        added = [add_volume_node(image, "SurfaceSeg self-test")]
        try:
            yield added[0], label, added
        finally:
            logic.cancel()
            for node in added:
                slicer.mrmlScene.RemoveNode(node)
            logic.prune()
        self.delayDisplay(f"Test passed, on: {logic.device}")

    def assert_sphere_of_quads(self, model: Node) -> None:
        surface = model.GetPolyData()
        self.assertEqual(surface.GetPolys().IsHomogeneous(), 4)
        self.assertEqual(surface.GetNumberOfPoints(), surface.GetNumberOfPolys() + 2)  # closed, of genus 0


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * np.sum(first & second) / (first.sum() + second.sum())
