"""Filling in a recipe's settings from the training data."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.presegmentation import ellipsoid
from surfaceseg.surface.settings import VIEW, Settings
from surfaceseg.training.held_cases import Case, at_most
from surfaceseg.training.mean_shape import is_symmetric, mean_distance, mean_shape

_COARSEST_MM = 1.5  # between a column's samples, however large the organ
_FAT_HU = -60
_WINDOW_MARGIN_HU = 150


def _at(volume: Volume, points: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(volume.array, np.moveaxis(volume.to_index(points), -1, 0), float, 1, "grid-constant")


def _are_compact(cases: Sequence[Case]) -> bool:
    """Whether rays from the box's centre reach nearly all of the organ without leaving it."""
    multiples, shares = np.linspace(0, 1.7, 64), []
    for case in cases:
        rays = (cube_sphere(3).points * case.bounds.size / 2)[:, None] * multiples[:, None]
        inside = _at(case.mask, case.bounds.center + rays) > 0.5
        shares.append((inside.cumprod(axis=1) @ multiples**2).sum() / max((inside @ multiples**2).sum(), 1e-9))
    return bool(np.mean(shares) > 0.99)


def ct_window(cases: Sequence[Case], sequence: str) -> tuple[float, float] | None:
    """For CT, the organ's Hounsfield units and its neighbours'. Unless `sequence` says, fat or air shows CT."""
    organ, darkest = [], []
    for case in cases:
        voxels = np.argwhere(case.mask.array)
        organ.append(_at(case.image, case.mask.to_world(voxels[:: len(voxels) // 2000 + 1])))
        darkest.append(np.nanquantile(case.image.array[::2, ::2, ::2].astype(np.float32), 0.002))
    said = re.search(r"(ct\b)|\b(mri?|t[12]w?|flair|adc|dwi|pet|us)\b", sequence.lower())
    if not (said[1] if said else np.median(darkest) < _FAT_HU):
        return None
    low, high = np.nanquantile(np.concatenate(organ), [0.01, 0.99])
    return float(low) - _WINDOW_MARGIN_HU, float(high) + _WINDOW_MARGIN_HU


def resolution(image: Volume) -> np.ndarray:
    """(3,) mm: the spacing of the voxel axis that lies nearest to each of R, A and S."""
    return image.spacing[np.abs(image.affine[:3, :3] / image.spacing).argmax(axis=1)]


def plan(settings: Settings, cases: Sequence[Case], sequence: str = "") -> tuple[Settings, np.ndarray]:
    """The complete settings, and the (V, 3) shape that presegmentations are made from."""
    sizes = np.array([case.bounds.size for case in cases])
    organ, some = np.median(sizes, axis=0), at_most(cases, 32)  # more would change only the wait
    voxels = VIEW * organ / np.median([resolution(case.image) for case in cases], axis=0)
    settings = replace(
        settings,
        presegmentation=settings.presegmentation or ("stretched" if _are_compact(some) else "mask"),
        window=ct_window(some, sequence),
        organ_mm=tuple(organ.tolist()),
        view_cells=tuple(np.where(voxels > 24, 32, 24).tolist()),
        view_stride=tuple(np.where(voxels > 44, 2, 1).tolist()),
        column_step_mm=settings.column_step_mm or min(float(organ.mean()) / 60, _COARSEST_MM),
        point_box_mm=settings.point_box_mm or tuple(np.maximum(1.5 * organ, 0.8 * sizes.max(axis=0)).tolist()),
    )
    if settings.presegmentation == "ellipsoid":
        return settings, ellipsoid(np.array(settings.point_box_mm))
    distance = mean_distance(some, organ, stretch=settings.presegmentation != "offset")
    mirror = is_symmetric(distance) if settings.mirror is None else settings.mirror
    return replace(settings, mirror=mirror), mean_shape(distance, mirror)
