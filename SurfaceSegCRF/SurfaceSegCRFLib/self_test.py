"""What "Reload and Test" runs: the real worker and the bundled model, on a phantom whose answer is known."""

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from surfaceseg.geometry.labels import label_bounds
from surfaceseg_slicer.nodes.prompts import BOX, POINT
from surfaceseg_slicer.nodes.uncertainty import ARRAY
from surfaceseg_slicer.nodes.volumes import add_volume_node
from surfaceseg_slicer.setup import missing_packages
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic


class SurfaceSegCRFTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_phantom()

    def test_phantom(self) -> None:
        """Unlike most self-tests this one does not clear the scene: it removes only what it added."""
        self.assertEqual(missing_packages(), [], "Open the module and install these packages first.")
        from surfaceseg.phantom import make_phantom

        image, label = make_phantom()
        truth, bounds = label.array.T != 0, label_bounds(label)
        logic, volume = SurfaceSegCRFLogic(), add_volume_node(image, "SurfaceSeg self-test")
        point, box, pins = (slicer.mrmlScene.AddNewNodeByClass(kind) for kind in (POINT, BOX, POINT))
        point.AddControlPoint(bounds.center)
        box.SetCenter(bounds.center)
        box.SetSize(bounds.size)
        added = [volume, point, box, pins]
        try:
            for markups in (point, box):
                self.delayDisplay(f"Segmenting a phantom from a {markups.GetMarkupType()}")
                out = logic.segment(volume, markups, model="prostate")
                added += [out.modelNode, out.segmentationNode]
                found = slicer.util.arrayFromSegmentBinaryLabelmap(out.segmentationNode, out.segmentID, volume) != 0
                self.assertGreater(2 * np.sum(found & truth) / (found.sum() + truth.sum()), 0.85)
                self.assertAlmostEqual(out.volumeMl / (found.sum() * image.voxel_ml), 1, delta=0.05)
                surface = out.modelNode.GetPolyData()
                self.assertEqual(surface.GetPolys().IsHomogeneous(), 4)
                self.assertEqual(surface.GetNumberOfPoints(), surface.GetNumberOfPolys() + 2)  # closed, of genus 0

            self.delayDisplay("Pinning the surface 3 mm further out")
            pin = max(slicer.util.arrayFromModelPoints(out.modelNode), key=lambda point: point[0]) + np.array([3, 0, 0])
            pins.AddControlPoint(pin)
            pinned = logic.segment(volume, box, pinsNode=pins)
            self.assertEqual((pinned.pinsMet, pinned.cut), ([True], False))
            self.assertLess(np.linalg.norm(slicer.util.arrayFromModelPoints(pinned.modelNode) - pin, axis=1).min(), 1.5)
            self.assertGreater(slicer.util.arrayFromModelPointData(pinned.modelNode, ARRAY).min(), 0)

            self.delayDisplay("Refitting the surface to an edited segment")
            nodes = out.segmentationNode, out.segmentID, volume
            slicer.util.updateSegmentBinaryLabelmapFromArray(np.ascontiguousarray(truth, np.uint8), *nodes)
            refitted = logic.segment(volume, out.segmentationNode, refit=True)
            self.assertAlmostEqual(refitted.volumeMl / (truth.sum() * image.voxel_ml), 1, delta=0.03)
            np.testing.assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(*nodes) != 0, truth)
        finally:
            logic.cancel()
            for node in added:
                slicer.mrmlScene.RemoveNode(node)
            logic.prune()
        self.delayDisplay(f"Test passed, on: {logic.device}")
