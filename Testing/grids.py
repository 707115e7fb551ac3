"""Voxel grids and simple meshes whose geometry is known on paper."""

import numpy as np
from scipy.spatial.transform import Rotation

from surfaceseg import QuadMesh
from surfaceseg.geometry.cube_sphere import cube_sphere


def random_affine(seed, shear=0.0):
    """An oblique, anisotropic, off-centre voxel-to-RAS matrix; left-handed for every third seed."""
    rng = np.random.default_rng(seed)
    lean = np.eye(3)
    lean[1, 2] = shear
    affine = np.eye(4)
    spacing = rng.uniform(0.7, 2, 3) * (1, 1, -1 if seed % 3 == 0 else 1)
    affine[:3, :3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() @ lean * spacing
    affine[:3, 3] = rng.uniform(30, 90, 3)
    return affine


def voxel_centers(volume):
    return volume.to_world(np.moveaxis(np.indices(volume.array.shape), 0, -1))


def ellipsoid_mesh(center, radii, level=4):
    sphere = cube_sphere(level)
    return QuadMesh(sphere.points * np.array(radii) + np.array(center), sphere.quads)


def box_mesh(low, high):
    corners = np.argwhere(np.ones((2, 2, 2)))
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return QuadMesh(np.where(corners, high, low).astype(float), quads)
