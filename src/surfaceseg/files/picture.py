"""A picture of a result: three slices through the organ, with the mesh's outline."""

import unicodedata

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import map_coordinates

from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure

PANEL, TITLE, GAP = 480, 52, 4  # pixels: a slice's side, the title bar's height, the space between slices
_FINE = 3  # outlines are drawn this much larger and shrunk, since Pillow's lines are not smoothed

# The RAS directions of the screen's right and down, as a radiologist (and Slicer) has them.
_VIEWS = {
    "Axial": ((-1, 0, 0), (0, -1, 0)),
    "Coronal": ((-1, 0, 0), (0, 0, -1)),
    "Sagittal": ((0, -1, 0), (0, 0, -1)),
}


def draw_slices(mesh: QuadMesh, image: Volume, structure: Structure, note: str = "") -> Image.Image:
    """Axial, coronal and sagittal slices at one scale, along the scan's own axes so that thick slices stay sharp."""
    left, _, right = np.linalg.svd(image.affine[:3, :3] / image.spacing)
    axes = Box(np.zeros(3), np.ones(3), left @ right).axes
    extent = Box.around(mesh.points @ axes)
    # On a voxel's centre, so that no view is a blend of two slices.
    center = image.to_world(np.rint(image.to_index(axes @ extent.center)).clip(0, np.array(image.array.shape) - 1))
    pixel_mm = 1.8 * float(extent.size.max()) / PANEL
    frames = [np.array(directions) @ axes.T for directions in _VIEWS.values()]
    slices = np.array([_sample(image, center, frame * pixel_mm) for frame in frames])
    low, high = _window(slices, mesh, image)

    picture = Image.new("RGB", (3 * PANEL + 2 * GAP, TITLE + PANEL), (32, 32, 32))
    # Pillow's own font has only the plain Latin letters.
    name = unicodedata.normalize("NFKD", structure.name.replace("ß", "ss")).encode("ascii", "ignore").decode()
    name = " ".join(name.split())[:80] or "Volume"
    _write(picture, (12, TITLE / 2), f"{name}: {mesh.volume_ml:.1f} mL" + (note and f", {note}"), "lm", size=26)
    color = tuple(round(255 * value / max(*structure.color, 1e-6)) for value in structure.color)  # at full brightness
    for index, (view, frame, values) in enumerate(zip(_VIEWS, frames, slices, strict=True)):
        grey = np.nan_to_num((values - low) / (high - low)).clip(0, 1)
        panel = Image.fromarray(np.rint(grey * 255).astype(np.uint8)).convert("RGB")
        lines = _outline(mesh, center, frame) / pixel_mm + PANEL / 2
        panel.paste((0, 0, 0), mask=_stroke(lines, 4))
        panel.paste(color, mask=_stroke(lines, 2))
        _annotate(panel, view, pixel_mm)
        picture.paste(panel, (index * (PANEL + GAP), TITLE))
    return picture


def _sample(image: Volume, center: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(PANEL, PANEL) intensities, NaN outside the image. `steps` is (2, 3): RAS mm per pixel to the right and down."""
    offsets = np.arange(PANEL) + 0.5 - PANEL / 2
    points = center + offsets[None, :, None] * steps[0] + offsets[:, None, None] * steps[1]
    part = image.crop(Box(center, np.ptp(points[:: PANEL - 1, :: PANEL - 1], axis=(0, 1)) + 1e-3))
    indices = part.to_index(points).transpose(2, 0, 1)
    values = map_coordinates(part.array.astype(np.float32), indices, order=1, mode="nearest")
    inside = [(index >= -0.5) & (index <= n - 0.5) for index, n in zip(indices, part.array.shape, strict=True)]
    return np.where(np.all(inside, axis=0) & np.isfinite(values), values, np.nan)


def _window(slices: np.ndarray, mesh: QuadMesh, image: Volume) -> tuple[float, float]:
    """The intensities shown as black and white."""
    values = slices[~np.isnan(slices)]
    low, high = np.percentile(values, (0.5, 99.5)) if values.size else (0.0, 0.0)
    if low < -200:  # Hounsfield units: air and bone would leave soft tissue no contrast
        mask = rasterize(mesh, image)
        organ = mask.to_world(np.argwhere(mask.array)[::7])
        if len(organ):
            level = float(np.nanmedian(image.array[tuple(np.rint(image.to_index(organ)).astype(int).T)]))
            return level - 200, level + 200
    return float(low), float(high if high > low else low + 1)


def _outline(mesh: QuadMesh, center: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """(N, 2, 2) ends of the lines where the plane cuts the mesh, in mm along the (2, 3) frame's right and down."""
    local = (mesh.points - center) @ np.vstack([frame, np.cross(*frame)]).T
    start, end = local[mesh.triangles], local[mesh.triangles[:, [1, 2, 0]]]
    cut = (start[..., 2] > 0) != (end[..., 2] > 0)  # none or two of a triangle's edges
    start, end = start[cut], end[cut]
    return (start + (end - start) * start[:, 2:] / (start[:, 2:] - end[:, 2:]))[:, :2].reshape(-1, 2, 2)


def _stroke(lines: np.ndarray, width: int) -> Image.Image:
    mask = Image.new("L", (PANEL * _FINE, PANEL * _FINE))
    draw, radius = ImageDraw.Draw(mask), width * _FINE / 2 - 0.5
    for x0, y0, x1, y1 in (lines * _FINE).reshape(-1, 4).tolist():
        draw.line((x0, y0, x1, y1), 255, width * _FINE)
        draw.ellipse((x0 - radius, y0 - radius, x0 + radius, y0 + radius), 255)
    return mask.reduce(_FINE)


def _annotate(panel: Image.Image, view: str, pixel_mm: float) -> None:
    """The view's name, the patient's sides and a scale bar."""
    right, down = np.array(_VIEWS[view])
    near, middle, far = 14, PANEL / 2, PANEL - 14
    for side, place in (-right, (near, middle)), (right, (far, middle)), (-down, (middle, near)), (down, (middle, far)):
        _write(panel, place, ("RAS" if side.sum() > 0 else "LPI")[int(np.abs(side).argmax())], "mm")
    _write(panel, (8, near), view, "lm")
    bar_mm = 10 ** np.floor(np.log10(PANEL * pixel_mm / 3))
    ImageDraw.Draw(panel).rectangle((8, far, 8 + bar_mm / pixel_mm, far + 4), "white", "black")
    _write(panel, (8, far - 4), f"{bar_mm:g} mm", "ls", size=14)


def _write(picture: Image.Image, place: tuple[float, float], text: str, anchor: str, size: int = 18) -> None:
    font = ImageFont.load_default(size)
    ImageDraw.Draw(picture).text(place, text, "white", font, anchor, stroke_width=2, stroke_fill="black")
