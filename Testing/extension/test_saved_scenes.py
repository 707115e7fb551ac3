"""Scenes that every later release must open. Never make them anew: add another when the format changes.

Both hold a ball, segmented in SurfaceSegCRF with the fake worker and then pinned twice. Version 0.1.0 saved the first.
The second also has a PriorNetSeg result in a drawn region. To keep them small, the presegmentation and the normals
were deleted before saving.
"""

from pathlib import Path

import numpy as np
import pytest
from slicer_scenes import BALL_ML, LEFT, gap, points_of, voxels_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
PINS = LEFT + np.array([[14, 0, 0], [0, -10.5, 0], [-14, 0, 0]])


@pytest.mark.parametrize("name", ["scene-0.1.0.mrb", "scene-both-modules.mrb"])
def test_work_goes_on_in_a_saved_scene(bench, fake_models, settle, name, tmp_path):
    import slicer

    slicer.util.loadScene(FIXTURES / name)
    panel = bench.open_module("SurfaceSegCRF")
    current = settle()
    assert current.pins_met == [True, True] and "mL" in panel.ui.volumeMlLabel.text and not current.is_edited
    panel.logic.export(current.segmentation, tmp_path / "organ.vtp")
    np.testing.assert_allclose(
        points_of(slicer.util.loadModel(tmp_path / "organ.vtp")), points_of(current.surface), 1e-5
    )
    current.pins.AddControlPoint(PINS[2])
    assert settle() == current and max(gap(current.surface, pin) for pin in PINS) < 0.7
    assert current.segmentation.GetSegmentation().GetNumberOfSegments() == 1

    if name == "scene-both-modules.mrb":
        ui = bench.open_module("PriorNetSeg").ui
        labelling = settle()
        assert ui.statusLabel.text.startswith("Check each") and list(labelling.segments) == [2, 7, 300]
        assert sum(float(ui.volumesTable.item(row, 2).text()) for row in (0, 1)) == pytest.approx(BALL_ML, rel=0.03)
        assert labelling.surfaces[7].GetDisplayNode().GetColor() == (1, 0, 0)  # not greyed
        count, front = bench.scene.GetNumberOfNodes(), (labelling.segmentation, labelling.segments[7], labelling.volume)
        before = voxels_of(*front).sum()
        labelling.region.SetCenter(LEFT + np.array([15.5, 0, 0]))
        bench.click(ui.segmentButton)
        assert settle() == labelling and bench.scene.GetNumberOfNodes() == count
        assert voxels_of(*front).sum() / before == pytest.approx(0.6, abs=0.1)
