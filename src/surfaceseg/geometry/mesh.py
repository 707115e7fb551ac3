"""Closed surface meshes."""

from dataclasses import dataclass

import numpy as np


def triangulate(quads: np.ndarray) -> np.ndarray:
    """The one fixed split of (F, 4) quads into (2F, 3) triangles, used wherever flat faces are needed."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def cone_volumes(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T,) signed volumes of the cones from the origin; positive where a triangle faces away from it."""
    a, b, c = points[triangles].transpose(1, 0, 2)
    return np.einsum("ij,ij->i", a, np.cross(b, c)) / 6


def _enclosed_ml(points: np.ndarray, triangles: np.ndarray) -> float:
    return float(cone_volumes(points - points.mean(axis=0), triangles).sum()) / 1000


@dataclass(frozen=True, eq=False)
class QuadMesh:
    """A closed surface of quads, wound anticlockwise as seen from outside."""

    points: np.ndarray  # (V, 3) RAS mm
    quads: np.ndarray  # (F, 4) indices into points
    numbering: str = ""  # "radial" or "conformal" where vertex i follows from the shape alone; see `renumber`

    @property
    def triangles(self) -> np.ndarray:
        """(2F, 3) indices into points."""
        return triangulate(self.quads)

    @property
    def volume_ml(self) -> float:
        return _enclosed_ml(self.points, self.triangles)


@dataclass(frozen=True, eq=False)
class TriangleMesh:
    """A closed surface of any topology, wound anticlockwise as seen from outside."""

    points: np.ndarray  # (V, 3) RAS mm
    triangles: np.ndarray  # (F, 3) indices into points

    @property
    def volume_ml(self) -> float:
        return _enclosed_ml(self.points, self.triangles)


Mesh = QuadMesh | TriangleMesh
