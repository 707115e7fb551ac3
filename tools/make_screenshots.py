"""Make the pictures in Resources/Screenshots, by working the modules with the mouse outside the application.

Usage: SURFACESEG_DATA=FOLDER python tools/make_screenshots.py
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import slicer
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import KDTree

from surfaceseg import Volume, read_volume
from surfaceseg.geometry.labels import boundary_faces, label_bounds

REPOSITORY = Path(__file__).parents[1]
sys.path.insert(0, str(REPOSITORY / "Testing"))

from slicer_bench.application import running  # noqa: E402
from slicer_bench.views import open_views  # noqa: E402

OUTPUT = REPOSITORY / "Resources" / "Screenshots"
CASE = "prostate_04.nii.gz"
CREDIT = (
    "Rendered outside the Slicer application.  "
    "Scan: NCI-ISBI 2013 challenge, Radboud University Nijmegen Medical Centre, CC BY 3.0."
)
WIDTH, HEIGHT, FIELD_MM = 480, 400, 84
# Each view's title, its colour in Slicer, and the patient's directions at its left, right, top and bottom.
VIEWS = {
    "Red": ("Axial", "#f34a33", "RLAP"),
    "3D": ("3D", "#7483e9", ""),
    "Green": ("Coronal", "#6eb04b", "RLSI"),
    "Yellow": ("Sagittal", "#edd54c", "APSI"),
}


def frame_organ(views: dict[str, Any], volume: Any, center: np.ndarray) -> None:
    """Zoom and set the contrast as a reader would, and turn the 3D view a little."""
    for name in ("Red", "Green", "Yellow"):
        views[name].node.JumpSliceByCentering(*center)
        views[name].node.SetFieldOfView(FIELD_MM * WIDTH / HEIGHT, FIELD_MM, 1)
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevelMinMax(0, np.percentile(slicer.util.arrayFromVolume(volume), 99.7))
    views["3D"].node.SetBoxVisible(False)
    views["3D"].node.SetAxisLabelsVisible(False)
    camera = views["3D"].renderer.GetActiveCamera()
    camera.Azimuth(-35)
    camera.Elevation(20)
    camera.Dolly(1.25)
    views["3D"].renderer.ResetCameraClippingRange()


def add_pins(bench: Any, panel: Any, view: Any, label: Volume) -> None:
    """Click the manual outline twice, on the slice in view, each time where the surface is farthest from it."""
    current, plane = panel.segment_tab.selection.current, slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())
    outline = boundary_faces(label)
    heights = (outline - plane[:3, 3]) @ plane[:3, 2]
    outline = (outline - heights[:, None] * plane[:3, 2])[np.abs(heights) < label.spacing.max() / 4]
    bench.click(panel.ui.addPinsButton)
    for count in (1, 2):
        view.click(outline[KDTree(slicer.util.arrayFromModelPoints(current.surface)).query(outline)[0].argmax()])
        bench.wait_until(lambda count=count: len(current.pins_met) == count)
    bench.click(panel.ui.addPinsButton)


def four_up(views: dict[str, Any]) -> Image.Image:
    bar, font = 20, ImageFont.load_default(13)
    picture = Image.new("RGB", (2 * WIDTH + 2, 2 * (HEIGHT + bar) + 24), "#202020")
    draw = ImageDraw.Draw(picture)
    for index, (name, (title, colour, sides)) in enumerate(VIEWS.items()):
        x, y = index % 2 * (WIDTH + 2), index // 2 * (HEIGHT + bar) + bar
        picture.paste(views[name].grab(), (x, y))
        draw.rectangle((x, y - bar, x + WIDTH - 1, y - 1), colour)
        draw.text((x + 8, y - bar / 2), title, "black", font, "lm")
        places = (10, HEIGHT / 2), (WIDTH - 10, HEIGHT / 2), (WIDTH / 2, 10), (WIDTH / 2, HEIGHT - 10)
        for letter, (right, down) in zip(sides, places, strict=False):
            draw.text((x + right, y + down), letter, "white", font, "mm", stroke_width=2, stroke_fill="black")
    draw.text((8, picture.height - 12), CREDIT, "#dddddd", font, "lm")
    return picture


def save_pictures(bench: Any, views: dict[str, Any], panel: Any, prefix: str) -> None:
    four_up(views).save(OUTPUT / f"{prefix}views.png", optimize=True)
    bench.wait(0.05)
    bottom = panel.ui.exportGroup.mapTo(panel.parent, panel.ui.exportGroup.rect.bottomLeft()).y()
    picture = bench.grab(panel.parent)
    picture.crop((0, 0, picture.width, bottom + 12)).save(OUTPUT / f"{prefix}panel.png", optimize=True)


def show_surface(bench: Any, views: dict[str, Any], image: Path, label: Volume) -> None:
    panel, center = bench.open_module("SurfaceSegCRF"), label_bounds(label).center
    volume = slicer.util.loadVolume(image, {"name": "T2 axial"})
    bench.wait_until(lambda: panel.ui.pointButton.enabled)
    bench.click(panel.ui.pointButton)
    views["Red"].click(center)
    bench.wait_until(lambda: panel.ui.anotherButton.enabled)
    add_pins(bench, panel, views["Red"], label)
    views["Red"].move(center + 25)  # off the point, which is highlighted under the mouse
    frame_organ(views, volume, center)
    display = panel.segment_tab.selection.current.surface.GetDisplayNode()
    display.SetEdgeVisibility(True)
    display.SetEdgeColor(0.35, 0.35, 0.35)
    save_pictures(bench, views, panel, "")


def show_zones(bench: Any, views: dict[str, Any], image: Path, label: Volume) -> None:
    panel = bench.open_module("PriorNetSeg")
    volume = slicer.util.loadVolume(image, {"name": "T2 axial"})
    bench.wait_until(lambda: panel.ui.segmentButton.enabled)
    bench.click(panel.ui.segmentButton)
    bench.wait_until(lambda: panel.ui.anotherButton.enabled)
    frame_organ(views, volume, label_bounds(label).center)
    save_pictures(bench, views, panel, "priornet-")


def main() -> None:
    data = Path(os.environ["SURFACESEG_DATA"], "prostate")
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder, running(folder) as bench:
        os.environ["SURFACESEG_HOME"] = folder  # so that nobody's own models show
        for show in (show_surface, show_zones):
            bench.scene.Clear(0)
            show(bench, open_views(WIDTH, HEIGHT), data / "images" / CASE, read_volume(data / "labels" / CASE))


if __name__ == "__main__":
    main()
