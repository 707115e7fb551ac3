"""From the voxels of a region to a fine, smooth triangle mesh of its boundary."""

import numpy as np
from scipy import ndimage

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.mesh import cone_volumes
from surfaceseg.geometry.triangles import neighbour_mean
from surfaceseg.geometry.volume import Volume

_CELLS_ON_SURFACE = 12_000  # sets the grid's step, so that a hippocampus and a liver cost about the same
_MOST_CELLS = 4_000_000  # of the grid, when specks lie far apart
_THICK = 1.5  # a slice this many times the pixel size is thick
_RIPPLE_CELLS = 7  # ripples shorter than this many grid steps are smoothed away,
_RIPPLE_VOXELS = 5  # as are those shorter than this many voxels


def grid_step(area_mm2: float) -> float:
    """The step in mm of the grid on which a surface of this area is contoured."""
    return float(np.sqrt(area_mm2 / _CELLS_ON_SURFACE))


def grid_around(centre: np.ndarray, size: np.ndarray, step: float) -> Volume:
    """Zeros on a grid of cubes along R, A and S that covers a box, with a margin."""
    shape = np.ceil(size / step).astype(int) + 5
    affine = np.diag([step, step, step, 1])
    affine[:3, 3] = centre - step * (shape - 1) / 2
    return Volume(np.zeros(shape, dtype=np.float32), affine)


def resample_region(field: Volume, level: float) -> Volume:
    """A smooth field that is positive where `field` is above `level`, on a grid of cubes along R, A and S.

    The grid depends only on the region's place in the world, not on the order of the voxels.
    """
    field = _crop(field, level)
    inside = field.array > level
    is_mask = field.array.dtype.kind != "f" or bool((field.array == field.array.round()).all())
    padded = np.pad(inside, 1)
    faces = [np.count_nonzero(np.diff(padded, axis=axis)) for axis in range(3)]
    area = float((faces / field.spacing).sum()) * field.voxel_ml * 1000 / 1.5  # a staircase is half as large again
    bounds = field.bounds
    step = max(grid_step(area), float(np.cbrt(bounds.size.prod() / _MOST_CELLS)))

    signed = _signed_mask(padded, field.spacing) if is_mask else _signed_values(field.array, level)
    signed = ndimage.gaussian_filter(signed, 0.35 * step / field.spacing, mode="nearest", truncate=2.5)
    grid = grid_around(bounds.center, bounds.size, step)
    to_signed = np.linalg.inv(field.affine) @ grid.affine
    to_signed[:3, 3] += 1  # the padding
    ndimage.affine_transform(signed, to_signed, output=grid.array, order=1, cval=signed.min())
    if grid.array.max() <= 0:
        raise SurfaceSegError("The mask is too thin or too scattered to have a surface.")
    return grid


def _crop(field: Volume, level: float) -> Volume:
    """The region's voxels, and one more on each side where there is one."""
    inside = field.array > level
    used = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    if not used[0].size:
        raise SurfaceSegError(f"The mask is empty: no voxel is above {level:g}.")
    window = tuple(slice(max(indices[0] - 1, 0), indices[-1] + 2) for indices in used)
    affine = field.affine.copy()
    affine[:3, 3] = field.to_world(np.array([side.start for side in window]))
    if not np.isfinite(field.array[window]).all():
        raise SurfaceSegError("The mask holds values that are not finite numbers.")
    return Volume(field.array[window], affine)


def _signed_values(array: np.ndarray, level: float) -> np.ndarray:
    """Values less the level, in a rim that closes the surface on the array's outer faces."""
    signed = (array.astype(np.float64) - level).astype(np.float32)
    padded = -np.abs(np.pad(signed, 1, mode="edge"))
    padded[1:-1, 1:-1, 1:-1] = signed
    return padded


def _signed_mask(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Values from -1 to 1 for a mask with an empty rim.

    Thick slices get the distance to their outline, so that one outline blends into the next and leaves no terrace.
    """
    signed = np.where(inside, np.float32(1), np.float32(-1))
    axis = int(spacing.argmax())
    pixel = np.delete(spacing, axis)
    if spacing[axis] < _THICK * pixel.max():
        return signed
    masks, slices = np.moveaxis(inside, axis, 0), np.moveaxis(signed, axis, 0)
    drawn = masks.any(axis=(1, 2))
    for k in np.flatnonzero(drawn):
        outline = ndimage.binary_dilation(masks[k]) ^ ndimage.binary_erosion(masks[k])  # the pixels on both sides
        distance = ndimage.distance_transform_edt(~outline, pixel) + pixel.min() / 2
        slices[k] *= np.tanh(distance / (1.5 * spacing[axis]))
    for k in np.flatnonzero(drawn):
        for end in (k - 1, k + 1):
            if not drawn[end]:  # a cap half a slice high, with a rounded rim
                slices[end] = -np.maximum(np.abs(slices[k]), slices[k][masks[k]].mean() / 2)
    return signed


def contour(grid: Volume) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) RAS points and (T, 3) outward triangles of the zero level of a right-handed grid with a negative rim.

    Positive cells are joined through their faces only, and the others through faces and edges.
    """
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

    image = vtkImageData()
    image.SetDimensions(*grid.array.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(grid.array.ravel(order="F"), deep=True))
    cubes = vtkFlyingEdges3D()
    cubes.SetInputData(image)
    cubes.SetValue(0, 0)
    cubes.ComputeNormalsOff()
    cubes.ComputeScalarsOff()
    cubes.Update()
    surface = cubes.GetOutput()
    triangles = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int64)
    return grid.to_world(vtk_to_numpy(surface.GetPoints().GetData()).astype(np.float64)), triangles


def smooth(points: np.ndarray, triangles: np.ndarray, step: float, voxel_mm: float) -> np.ndarray:
    """The (V, 3) points of a contour without the ripples that grid and voxels leave. It does not shrink.

    A windowed-sinc filter (Taubin, Zhang and Golub, 1996): a Chebyshev series in the mean of neighbours.
    """
    thickness = 3 * cone_volumes(points - points.mean(axis=0), triangles).sum() / (len(triangles) * step**2 / 3)
    ripple = max(_RIPPLE_CELLS * step, min(_RIPPLE_VOXELS * voxel_mm, 2 * thickness))
    cutoff = 3.8 * step / ripple  # the angle whose cosine is what the mean of neighbours leaves of such a ripple
    orders = np.arange(int(9 / cutoff))
    weights = np.sinc(orders * cutoff / np.pi) * (0.54 + 0.46 * np.cos(orders * np.pi / len(orders)))
    weights[0] /= 2
    mean = neighbour_mean(triangles)
    earlier, term = mean @ points, points
    total = np.zeros_like(points)
    for weight in weights / weights.sum():
        total += weight * term
        earlier, term = term, 2 * (mean @ term) - earlier
    return total
