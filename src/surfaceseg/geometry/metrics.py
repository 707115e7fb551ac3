"""How well a mask agrees with a reference."""

from math import inf
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from surfaceseg.geometry.labels import boundary_faces, paste, surface_voxels, trim
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.volume import Volume


class Scores(NamedTuple):
    """Distances run from each surface voxel of either mask to the nearest one of the other, and are pooled."""

    dice: float
    asd_mm: float  # their mean
    hd_mm: float  # their maximum
    hd95_mm: float  # their 95th percentile


def score(mask: Volume, reference: Volume) -> Scores:
    """Compare the non-zero voxels of two crops of one grid. An empty mask scores 0, at an infinite distance."""
    reference = trim(reference)
    shared = np.count_nonzero(np.logical_and(paste(mask, reference).array, reference.array))
    if not mask.array.any():
        return Scores(0.0, inf, inf, inf)
    dice = 2 * shared / (np.count_nonzero(mask.array) + np.count_nonzero(reference.array))
    ours, theirs = surface_voxels(mask), surface_voxels(reference)
    distances = np.concatenate([_nearest(ours, theirs), _nearest(theirs, ours)])
    return Scores(float(dice), float(distances.mean()), float(distances.max()), float(np.percentile(distances, 95)))


def _nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(N,) distances from (N, 3) points to the nearest target."""
    # The default tree is several times slower when the points lie far from a surface of targets.
    return KDTree(targets, leafsize=64, compact_nodes=False, balanced_tree=False).query(points)[0]


def vertex_errors(points: np.ndarray, reference: Volume) -> np.ndarray:
    """(N,) mm from (N, 3) points to the faces on the reference's boundary."""
    centres = boundary_faces(reference)
    faces = reference.to_index(centres[KDTree(centres).query(points, 6)[1]])
    extent = np.where(np.abs(faces - faces.round()) < 0.25, 0.5, 0)  # a face lies between voxels along its normal
    offsets = reference.to_index(points)[:, None] - faces
    return np.asarray(
        np.linalg.norm((offsets - offsets.clip(-extent, extent)) @ reference.affine[:3, :3].T, axis=-1).min(axis=1)
    )


def worst_place(mesh: QuadMesh, reference: Volume) -> np.ndarray:
    """(3,) the point of the reference's boundary at the largest gap to the mesh, in either direction."""
    boundary = boundary_faces(reference)
    to_mesh = KDTree(mesh.points).query(boundary)[0]
    to_boundary, nearest = KDTree(boundary).query(mesh.points)
    return np.asarray(
        boundary[to_mesh.argmax() if to_mesh.max() > to_boundary.max() else nearest[to_boundary.argmax()]]
    )
