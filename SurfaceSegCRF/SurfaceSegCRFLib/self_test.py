"""What "Reload and Test" runs: the real worker and the bundled model, on a phantom whose answer is known."""

import numpy as np
import slicer

from surfaceseg.geometry.labels import label_bounds
from surfaceseg_slicer.nodes.prompts import BOX, POINT
from surfaceseg_slicer.nodes.uncertainty import ARRAY
from surfaceseg_slicer.self_test import PhantomTest, dice
from SurfaceSegCRFLib.logic import SurfaceSegCRFLogic


class SurfaceSegCRFTest(PhantomTest):
    def test_phantom(self) -> None:
        logic = SurfaceSegCRFLogic()
        with self.phantom(logic) as (volume, label, added):
            truth, bounds = label.array.T != 0, label_bounds(label)
            point, box, pins = (slicer.mrmlScene.AddNewNodeByClass(kind) for kind in (POINT, BOX, POINT))
            point.AddControlPoint(bounds.center)
            box.SetCenter(bounds.center)
            box.SetSize(bounds.size)
            added += [point, box, pins]
            for markups in (point, box):
                self.delayDisplay(f"Segmenting a phantom from a {markups.GetMarkupType()}")
                out = logic.segment(volume, markups, model="prostate")
                added += [out.modelNode, out.segmentationNode]
                found = slicer.util.arrayFromSegmentBinaryLabelmap(out.segmentationNode, out.segmentID, volume) != 0
                self.assertGreater(dice(found, truth), 0.85)
                self.assertAlmostEqual(out.volumeMl / (found.sum() * label.voxel_ml), 1, delta=0.05)
                self.assert_sphere_of_quads(out.modelNode)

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
            self.assertAlmostEqual(refitted.volumeMl / (truth.sum() * label.voxel_ml), 1, delta=0.03)
            np.testing.assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(*nodes) != 0, truth)
