"""A surface model's settings, and the recipes that they start from. Needs no torch."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.model_file import ModelInfo
from surfaceseg.files.model_settings import Range, read_settings
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.prompts import Box, Point, Prompt, format_position
from surfaceseg.geometry.validity import is_valid
from surfaceseg.geometry.volume import Volume

VIEW = 1.5  # the voxel network sees this many times the box along each axis
ROUGH_REACH = 1.5  # columns from a rough presegmentation are this much longer
_KINDS: dict[type, str] = {Point: "point", Box: "box", QuadMesh: "presegmentation"}
_FARTHEST = 12  # a box that differs from the usual organ by this factor is a slip of the mouse

Triple = tuple[float, float, float]

_RANGES = {
    "voxel_widths": Range(1, 256, (range(6),)),
    "voxel_depths": Range(0, 4, (range(6),)),
    "column_widths": Range(1, 128, (range(1, 6),)),
    "column_level": Range(2, MESH_LEVEL),
    "column_samples": Range(4, 128),
    "column_fold": Range(1, 8),
    "crf_iterations": Range(0, 20),
    "column_step_mm": Range(1e-4, 20.0),
    "point_box_mm": Range(1e-2, 5e3, ((3,),)),
    "organ_mm": Range(1e-2, 5e3, ((3,),)),
    "window": Range(-1e30, 1e30, ((2,),), optional=True),
    "view_cells": Range(8, 64, ((3,),)),
    "view_stride": Range(1, 4, ((3,),)),
}


@dataclass(frozen=True)
class Settings:
    """All that is needed to rebuild a network. Triples run along R, A and S."""

    prompts: tuple[str, ...] = ("box", "point")
    voxel_widths: tuple[int, ...] = (16, 32, 64, 96)  # channels at each level; empty for no voxel network
    voxel_depths: tuple[int, ...] = (1, 2, 2, 2)  # residual units at each level of its encoder
    column_widths: tuple[int, ...] = (16, 32, 48)
    column_level: int = 4  # of the cube-sphere whose vertices carry columns
    column_samples: int = 24
    column_fold: int = 2  # neighbouring samples that share one position in the network, as channels
    crf_iterations: int = 3
    subsample: bool = True  # read out a column's mean position, not its best sample
    # None until the training data decide.
    # The mean shape "stretched" to the box or "offset" to its size, an "ellipsoid", the voxel network's "mask", or
    # an active "contour".
    presegmentation: Literal["stretched", "offset", "ellipsoid", "mask", "contour"] | None = None
    column_step_mm: float | None = None  # for an organ of the usual size
    point_box_mm: Triple | None = None  # the box that stands in for a click
    mirror: bool | None = None  # whether left and right may be swapped
    # Always from the training data.
    organ_mm: Triple = (1.0, 1.0, 1.0)  # the median bounds
    window: tuple[float, float] | None = None  # Hounsfield units, for CT; other images are standardised in the box
    view_cells: tuple[int, int, int] = (32, 32, 32)  # the voxel network's output grid
    view_stride: tuple[int, int, int] = (2, 2, 2)  # image samples per cell

    @property
    def numbering(self) -> str:
        """Of the results' vertices."""
        return "conformal" if self.presegmentation in ("mask", "contour") else "radial"

    @classmethod
    def of(cls, info: ModelInfo) -> "Settings":
        if info.method != "surface":
            raise SurfaceSegError(f"The model's method is '{info.method}', but a surface model is needed.")
        settings = read_settings(cls, info.settings, _RANGES)
        known = isinstance(settings.prompts, tuple) and all(kind in ("box", "point") for kind in settings.prompts)
        if not known or not settings.prompts:
            raise SurfaceSegError("The model is damaged: its settings name no kind of prompt that we know.")
        return settings


@dataclass(frozen=True)
class Stage:
    """A part of training. Each trains the networks of the earlier ones too."""

    reaches: Literal["voxels", "columns", "crf"]
    until: float  # fraction of the budget
    rate: float


@dataclass(frozen=True)
class Recipe:
    summary: str
    settings: Settings
    stages: tuple[Stage, ...]
    crf: tuple[float, ...]  # initial w_p, w_1, theta_1, theta_2, theta_3, theta_comp
    published: bool = False  # the paper's losses, and Adam at constant rates


_ZHOU = Recipe(
    "Zhou et al. as published, from the mean shape in a box.",
    Settings(
        prompts=("box",),
        presegmentation="offset",
        voxel_widths=(),
        voxel_depths=(),
        column_widths=(8, 16, 32, 64),
        column_level=5,
        column_samples=64,
        column_fold=1,
        subsample=False,
        column_step_mm=0.625,
        mirror=False,
    ),
    (Stage("columns", 0.5, 1e-3), Stage("crf", 1.0, 1e-5)),
    crf=(1, 3, 5, 0.2, 5, 5),
    published=True,
)

RECIPES = {
    "default": Recipe(
        "The most accurate and the fastest; takes a point or a box.",
        Settings(),
        (Stage("voxels", 0.2, 0.02), Stage("columns", 0.85, 0.02), Stage("crf", 1.0, 0.02)),
        crf=(0.05, 1, 2, 0.5, 2, 3),
    ),
    "zhou-ellipsoid": replace(
        _ZHOU,
        summary="Zhou et al. as published, from a prostate-sized ellipsoid at a point.",
        settings=replace(
            _ZHOU.settings,
            prompts=("point",),
            presegmentation="ellipsoid",
            column_samples=128,
            point_box_mm=(50.0, 44.0, 50.0),
        ),
    ),
    "zhou-mean-shape": _ZHOU,
    "zhou-spleen": Recipe(
        "Zhou et al. as published for the spleen, from an active contour at a point or in a box.",
        replace(_ZHOU.settings, prompts=("box", "point"), presegmentation="contour", column_step_mm=0.85),
        (Stage("columns", 2 / 3, 1e-4), Stage("crf", 1.0, 1e-5)),
        crf=(0.3, 0.2, 5, 0.2, 5, 5),
        published=True,
    ),
}


def first_box(settings: Settings, prompt: Prompt | QuadMesh) -> Box:
    """The box that the networks look at first."""
    if isinstance(prompt, Point):
        return Box(prompt.center, np.array(settings.point_box_mm))
    return prompt if isinstance(prompt, Box) else Box.around(prompt.points)


def needed_voxels(info: ModelInfo, volume: Volume, prompt: Prompt | QuadMesh) -> Volume:
    """Check the prompt, and crop the volume to what the model reads for it."""
    settings = Settings.of(info)
    if not isinstance(volume, Volume):
        raise SurfaceSegError(f"The image must be a Volume, as `read_volume` returns, not {type(volume).__name__}.")
    kind = _KINDS.get(type(prompt))
    if kind is None:
        raise SurfaceSegError(f"The prompt must be a Point or a Box, or a QuadMesh, not {type(prompt).__name__}.")
    if isinstance(prompt, QuadMesh):
        if not np.array_equal(prompt.quads, cube_sphere(MESH_LEVEL).quads) or not is_valid(prompt):
            raise SurfaceSegError("A presegmentation must be a valid mesh as `quad_mesh` or a model makes them.")
    elif kind not in settings.prompts:
        raise SurfaceSegError(f"This model takes a {settings.prompts[0]}, not a {kind}.")
    box, organ = first_box(settings, prompt), np.array(settings.organ_mm)
    if not volume.contains(box.center):
        low, high = map(format_position, volume.bounds.corners[[0, -1]])
        raise SurfaceSegError(
            f"The {kind} at {format_position(box.center)} is outside the image, "
            f"which lies within {low} to {high} in RAS mm."
        )
    if kind != "point":
        sizes = f"it measures {format_position(box.size)} mm, and the organ usually {format_position(organ)} mm"
        if (box.size * _FARTHEST < organ).any():
            raise SurfaceSegError(f"The {kind} is too thin to hold the organ: {sizes}.")
        if (box.size / _FARTHEST > organ).any():
            raise SurfaceSegError(f"The {kind} is far larger than the organ: {sizes}.")
    size = np.maximum(box.size, organ)
    column_mm = settings.column_samples * (settings.column_step_mm or 0) * min(size.mean() / organ.mean(), 2)
    return volume.crop(Box(box.center, VIEW * size + column_mm, box.axes))
