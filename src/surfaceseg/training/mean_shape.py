"""The mean of the training labels' shapes, as a quad mesh."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.mesh import cone_volumes, triangulate
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.presegmentation import ellipsoid
from surfaceseg.training.held_cases import Case

_CELLS = 48


def mean_distance(cases: Sequence[Case], organ_mm: np.ndarray, stretch: bool) -> Volume:
    """The labels' mean signed distance in mm, positive inside, with their centres on the origin.

    With `stretch`, each label is first stretched so that its bounds have the size `organ_mm`.
    """
    spacing = 1.4 * organ_mm / _CELLS
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = -spacing * (_CELLS - 1) / 2
    distances = []
    for case in cases:
        to_case = np.diag([*(case.bounds.size / organ_mm if stretch else np.ones(3)), 1.0])
        to_case[:3, 3] = case.bounds.center
        matrix = np.linalg.inv(case.mask.affine) @ to_case @ affine
        shape = (_CELLS,) * 3
        inside = ndimage.affine_transform(case.mask.array, matrix, 0, shape, float, 1, "grid-constant") > 0.5
        inside = np.pad(inside, 1)  # a label that overfills the grid still has an outside
        inward, outward = (ndimage.distance_transform_edt(side, spacing) for side in (inside, ~inside))
        distances.append((inward - outward)[1:-1, 1:-1, 1:-1])
    return Volume(np.mean(distances, axis=0), affine)


def is_symmetric(distance: Volume) -> bool:
    """Whether the mean shape is about its own mirror image between left and right."""
    inside = distance.array > 0
    return bool((inside & inside[::-1]).sum() > 0.93 * inside.sum())


def mean_shape(distance: Volume, mirror: bool) -> np.ndarray:
    """(V, 3) mm: the quad mesh of the zero level, rounded until rays from the origin meet it only once."""
    from surfaceseg.geometry.meshing import quad_mesh_of  # loads VTK

    sphere = cube_sphere(MESH_LEVEL)
    # Thin organs that hardly overlap have no zero level, and then their common core stands in.
    points = quad_mesh_of(distance, min(0.0, float(np.quantile(distance.array, 0.97)))).points
    if mirror:
        points = (points + points[sphere.mirror] * (-1, 1, 1)) / 2
    round_points = ellipsoid(Box.around(points).size)
    for share in np.arange(0, 1, 0.1):
        blend = points + share * (round_points - points)
        cones = cone_volumes(blend, triangulate(sphere.quads))
        if cones.min() > 0.05 * cones.mean():
            return np.asarray(blend)
    return round_points
