"""What the networks saw along the columns. It is all that corrections and uncertainty need, and it needs no torch."""

from dataclasses import dataclass

import numpy as np

from surfaceseg.geometry.mesh import QuadMesh


@dataclass(frozen=True, eq=False)
class Evidence:
    level: int  # of the cube-sphere whose V vertices carry the columns
    points: np.ndarray  # (V, Z, 3) RAS mm; the middles lie on the surface that the search started from
    probabilities: np.ndarray  # (V, Z) that the boundary is at each sample
    positions: np.ndarray  # (V,) the fractional sample at which the result's surface lies
    haze: float  # how undecided the voxel network is, from 0 for a crisp mask to 1; 0 without that network

    @property
    def steps(self) -> np.ndarray:
        """(V, 3) mm from one sample to the next, at the middles."""
        middle = self.points.shape[1] // 2
        return self.points[:, middle] - self.points[:, middle - 1]

    @property
    def spread(self) -> np.ndarray:
        """(V,) in samples: the root mean square distance from the surface to where the boundary may be."""
        offsets = np.arange(self.points.shape[1]) - self.positions[:, None]
        return np.sqrt((self.probabilities * offsets**2).sum(axis=1))

    @property
    def pressed(self) -> float:
        """The share of the columns whose boundary may well lie at one of their ends, or beyond."""
        return float((self.probabilities[:, [0, 1, -2, -1]].sum(axis=1) > 0.3).mean())

    @property
    def moves(self) -> np.ndarray:
        """(V,) in samples: how far outward the column network moved the first surface."""
        return self.positions - (self.points.shape[1] - 1) / 2


@dataclass(frozen=True, eq=False)
class Fit:
    """A result before any pin, with its vertices still on the columns."""

    surface: QuadMesh
    evidence: Evidence
    uncertainty_mm: np.ndarray  # (V,) at the columns
    numbering: str  # that the finished mesh is to have
