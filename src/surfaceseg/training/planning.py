"""Filling in a recipe's settings from the training data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.presegmentation import ellipsoid
from surfaceseg.surface.settings import VIEW, Settings
from surfaceseg.training.held_cases import Case
from surfaceseg.training.mean_shape import is_symmetric, mean_distance, mean_shape


def _resolution(image: Volume) -> np.ndarray:
    """(3,) mm: the spacing of the voxel axis that lies nearest to each of R, A and S."""
    return image.spacing[np.abs(image.affine[:3, :3] / image.spacing).argmax(axis=1)]


def plan(settings: Settings, cases: Sequence[Case]) -> tuple[Settings, np.ndarray]:
    """The complete settings, and the (V, 3) shape that presegmentations are made from."""
    sizes = np.array([case.bounds.size for case in cases])
    organ = np.median(sizes, axis=0)
    voxels = VIEW * organ / np.median([_resolution(case.image) for case in cases], axis=0)
    settings = replace(
        settings,
        organ_mm=tuple(organ.tolist()),
        view_cells=tuple(np.where(voxels > 24, 32, 24).tolist()),
        view_stride=tuple(np.where(voxels > 44, 2, 1).tolist()),
        column_step_mm=settings.column_step_mm or float(organ.mean()) / 60,
        point_box_mm=settings.point_box_mm or tuple(np.maximum(1.5 * organ, 0.8 * sizes.max(axis=0)).tolist()),
    )
    if settings.presegmentation == "ellipsoid":
        return settings, ellipsoid(np.array(settings.point_box_mm))
    distance = mean_distance(cases, organ, stretch=settings.presegmentation == "stretched")
    mirror = is_symmetric(distance) if settings.mirror is None else settings.mirror
    return replace(settings, mirror=mirror), mean_shape(distance, mirror)
