"""What "Reload and Test" runs: the real worker and the bundled models, on a phantom whose answer is known."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import slicer

from PriorNetSegLib.labelling import Labelling
from PriorNetSegLib.logic import PriorNetSegLogic
from surfaceseg_slicer.self_test import PhantomTest, dice


class PriorNetSegTest(PhantomTest):
    def test_phantom(self) -> None:
        logic = PriorNetSegLogic()
        with self.phantom(logic) as (volume, label, added):
            from surfaceseg import read_volume

            self.delayDisplay("Segmenting the zones of a phantom")
            out = logic.segment(volume, model="prostate-zones")
            added += [out.segmentationNode, out.tableNode, *out.modelNodes]
            zones = {
                value: slicer.util.arrayFromSegmentBinaryLabelmap(out.segmentationNode, each, volume).T != 0
                for value, each in out.segmentIDs.items()
            }
            self.assertEqual((list(zones), len(out.modelNodes), out.tableNode.GetNumberOfRows()), ([1, 2], 2, 2))
            self.assertGreater(dice(zones[1] | zones[2], label.array != 0), 0.8)
            self.assertAlmostEqual(out.volumesMl[2], zones[2].sum() * label.voxel_ml, places=3)
            peripheral, central = (slicer.util.arrayFromModelPoints(each).mean(axis=0) for each in out.modelNodes)
            self.assertLess(peripheral[1], central[1])  # it lies behind

            self.delayDisplay("Making the gland's mesh with no click")
            gland = logic.surface(volume)
            added += [gland.modelNode, gland.segmentationNode, *Labelling.of(volume)[0].quad_meshes.values()]
            self.assert_sphere_of_quads(gland.modelNode)
            self.assertAlmostEqual(gland.volumeMl / (label.array.sum() * label.voxel_ml), 1, delta=0.2)

            self.delayDisplay("Exporting the zones")
            with TemporaryDirectory() as folder:
                logic.export(out.segmentationNode, Path(folder, "zones.nii.gz"))
                np.testing.assert_array_equal(read_volume(Path(folder, "zones.nii.gz")).array, zones[1] + 2 * zones[2])
