"""A rough organ with no network: the presegmentation that Zhou et al. use for the spleen.

After Gao et al. (2012): each place is described by robust statistics of its neighbourhood, their distribution is
learned round the seed, and a front grows where the image is more like that than like the surroundings. The front moves
by blurring and thresholding, which is motion by curvature with no level set to keep in shape.
"""

from contextlib import suppress

import numpy as np
from scipy import ndimage

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.meshing import quad_mesh_of
from surfaceseg.geometry.prompts import Box, Point
from surfaceseg.geometry.volume import Volume

_CELLS = 50_000
_VIEW = 1.5  # times the box, or the usual organ; no more than `needed_voxels` keeps
_BINS = (48, 8)  # of the local median and the local spread
_ROUNDS, _STEPS = 4, 5  # the distributions are learned anew in each round of steps
_SEED = 0.4  # radii are in half-sizes of the box, so the organ usually ends near 1
_LEARNING = 0.5  # the width of the Gaussian that weighs the region's cells when learning
_FAR = 0.9  # beyond this radius, the front needs ever better evidence
_PULL = 0.7  # of the image against the curvature; under 1, so that a front cannot jump a gap


def active_contour(volume: Volume, prompt: Point | Box, organ_mm: np.ndarray) -> QuadMesh:
    """A valid mesh within the box, or round the point, for an organ whose bounds are usually (3,) mm along R, A and S.

    Where the image shows no solid region, it is the ellipsoid in those bounds.
    """
    box = prompt if isinstance(prompt, Box) else Box(prompt.center, organ_mm)
    step = float(np.cbrt((_VIEW * box.size).prod() / _CELLS))
    shape = np.maximum(_VIEW * box.size / step, 1).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = box.axes * step
    affine[:3, 3] = box.center - affine[:3, :3] @ (shape - 1) / 2
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - (shape - 1) / 2) * (2 * step / box.size)

    kinds, seen = _local_statistics(volume, affine, shape)
    allowed = seen & (np.abs(offsets).max(axis=-1) <= (1 if isinstance(prompt, Box) else _VIEW))
    region = _evolve(kinds, seen, allowed, np.linalg.norm(offsets, axis=-1))
    for cells in (1, 2):
        with suppress(SurfaceSegError):
            return quad_mesh_of(_smoothed(region, affine, cells))
    sphere = cube_sphere(MESH_LEVEL)
    turn = box.axes * (1, 1, np.sign(np.linalg.det(box.axes)))
    return QuadMesh(box.center + (sphere.points * box.size / 2) @ turn.T, sphere.quads.copy())


def _local_statistics(volume: Volume, affine: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell of a grid: the flat bin of its median and its interquartile range, and whether the image has it."""
    to_index = np.linalg.inv(volume.affine) @ affine
    corners = np.argwhere(np.ones((2, 2, 2))) * 0.7 - 0.35
    cells = np.indices(tuple(shape)).reshape(3, -1).T
    indices = ((cells + corners[:, None]) @ to_index[:3, :3].T + to_index[:3, 3]).transpose(2, 0, 1)
    array = volume.array if volume.array.dtype != np.float16 else volume.array.astype(np.float32)
    samples = np.sort(ndimage.map_coordinates(array, indices, np.float64, order=1, mode="nearest"), axis=0)
    half = np.array(array.shape)[:, None] / 2
    seen = (np.abs(indices.mean(axis=1) + 0.5 - half) <= half).all(axis=0) & np.isfinite(samples).all(axis=0)
    kinds = np.zeros(len(cells), dtype=int)
    if seen.any():
        samples = samples[:, seen]
        median, spread = (samples[3] + samples[4]) / 2, (samples[5] + samples[6] - samples[1] - samples[2]) / 2
        low, high = np.percentile(median, (0.5, 99.5))
        if high - low > 1e-9 * abs(high):
            shares = (median - low) / (high - low), np.sqrt(np.abs(spread) / (high - low) / 0.25)
            bins = [(share * count).clip(0, count - 1).astype(int) for share, count in zip(shares, _BINS, strict=True)]
            kinds[seen] = np.ravel_multi_index(bins, _BINS)
    return kinds.reshape(shape), seen.reshape(shape)


def _density(kinds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """At each cell, the share of the weight that lies on cells like it: a Parzen estimate."""
    counts = np.bincount(kinds.ravel(), weights.ravel(), np.prod(_BINS)).reshape(_BINS)
    return ndimage.gaussian_filter(counts / (counts.sum() or 1), 0.8).ravel()[kinds] + 1e-5


def _evolve(kinds: np.ndarray, seen: np.ndarray, allowed: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The region that the seed grows to. All arrays are (I, J, K)."""
    region = allowed & (radii < _SEED)
    near = np.exp(-((radii / _LEARNING) ** 2) / 2)
    for _ in range(_ROUNDS):
        around, within = _density(kinds, seen & ~region & (radii > 1)), _density(kinds, region * near)
        # A seed beside a concave organ holds other tissue too: favour what is common in it and rare around it.
        odds = np.log(_density(kinds, region * near * within / np.sqrt(within + around)) / around)
        force = _PULL * np.tanh(odds - 3 * np.maximum(radii - _FAR, 0)).astype(np.float32)
        for _ in range(_STEPS):
            blurred = ndimage.gaussian_filter(region.astype(np.float32), 1.3, mode="constant", truncate=2.5)
            region = allowed & (2 * blurred - 1 + force > 0)
        pieces, count = ndimage.label(region)
        if count > 1:
            region = pieces == np.bincount(pieces[region], near[region]).argmax()
    return region


def _smoothed(region: np.ndarray, affine: np.ndarray, cells: int) -> Volume:
    """The region after a recursive Gaussian of this many cells, on a grid with a margin."""
    import SimpleITK as sitk

    margin = 2 * cells
    image = sitk.SmoothingRecursiveGaussian(sitk.GetImageFromArray(np.pad(region, margin).astype(np.float32)), cells)
    shifted = affine.copy()
    shifted[:3, 3] -= margin * affine[:3, :3].sum(axis=1)
    return Volume(sitk.GetArrayFromImage(image), shifted)
