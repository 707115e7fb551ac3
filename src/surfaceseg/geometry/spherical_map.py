"""A one-to-one map from a triangle mesh of genus 0 to the unit sphere, with even areas and a fixed pose."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.triangles import area_vectors, directed_edges, sum_by_index, unit

_SHEAR_WEIGHT = 0.1  # what a change of a triangle's shape costs, against a change of its area
_MOST_STEPS = 60
_SETTLED = 2e-3  # share of the distortion that a step must remove for another to follow


def spherical_map(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(V, 3) unit vectors for the (V, 3) points. No triangle is flipped, and each keeps about its share of the area.

    Even areas leave no Moebius motion free. The rotation is the one that best aligns the sphere with the points.
    """
    sphere = even_out(conformal_map(points, triangles), points, triangles)
    weights = np.bincount(triangles.ravel(), _areas(points, triangles).repeat(3))
    left, _, right = np.linalg.svd((sphere.T * weights) @ (points - np.average(points, axis=0, weights=weights)))
    return sphere @ (left * (1, 1, np.linalg.det(left @ right))) @ right


def conformal_map(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(V, 3) unit vectors that nearly keep the mesh's angles, with no flipped triangle.

    As in Choi, Lam and Lui (2015), the punctured mesh is laid in the plane by one linear solve and projected to the
    sphere. The weights are kept positive, so that the plane has no fold (Tutte, 1963).
    """
    start, end = directed_edges(triangles)
    stiffness = _stiffness(points, triangles)
    weights = sparse.csr_matrix((-stiffness[:, [0, 1, 2], [1, 2, 0]].ravel(), (start, end)))
    weights = abs(weights).sign().multiply(0.05).maximum(weights + weights.T).tocsr()
    weights = weights.maximum(weights.T)
    laplacian = (sparse.diags(np.asarray(weights.sum(axis=1)).ravel()) - weights).tocsr()
    sides = np.linalg.norm(points[start] - points[end], axis=1)
    unevenness = np.bincount(start, (sides / np.median(sides) - 1) ** 2) + (np.bincount(start) - 6) ** 2
    for pole in unevenness.argsort()[:8]:
        following = dict(zip(end[start == pole], np.roll(triangles, 1, axis=1).ravel()[start == pole], strict=True))
        ring = [next(iter(following))]
        while len(ring) < len(following):
            ring.append(following[ring[-1]])
        free = np.setdiff1d(np.arange(len(points)), [pole, *ring])
        angles = 2 * np.pi * np.arange(len(ring)) / len(ring)
        plane = np.zeros((len(points), 2))
        plane[ring] = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        plane[free] = _solve(laplacian[free][:, free], -(laplacian @ plane)[free])

        plane -= np.median(plane, axis=0)
        plane /= np.median(np.linalg.norm(plane, axis=1))  # half of the vertices on each side of the equator
        squares = (plane**2).sum(axis=1, keepdims=True)
        sphere = np.hstack([2 * plane, squares - 1]) / (squares + 1)
        sphere[pole] = (0, 0, 1)
        for _ in range(20):  # a sliver may turn over when its sides become great circles
            flipped = np.unique(triangles[_spans(sphere, triangles) <= 0])
            if not flipped.size:
                return sphere
            sphere[flipped] = unit(sphere[flipped] + unit(weights[flipped].sign() @ sphere))
    raise SurfaceSegError("The shape is too long and thin, or too branched, to be mapped to a sphere.")


def even_out(sphere: np.ndarray, points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Move (V, 3) unit vectors until each triangle has about the share of the sphere that it has of the mesh.

    Gauss-Newton steps on a distortion that grows without bound as a triangle collapses, so none can flip.
    """
    shares = _areas(points, triangles)
    shares *= 4 * np.pi / shares.sum()
    rest = _stiffness(points, triangles)
    unknowns = (2 * triangles[:, :, None] + (0, 1)).reshape(-1, 6)  # two directions along the sphere at each vertex
    rows, columns = unknowns.repeat(6, axis=1).ravel(), np.tile(unknowns, 6).ravel()

    def measure(sphere: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The distortion; and each triangle's area, shear (2 for none) and half gradient of its Dirichlet energy."""
        spans = _spans(sphere, triangles)
        corners = sphere[triangles]
        corners -= corners[:, :1].copy()
        pull = rest @ corners
        if spans.min() <= 0:
            return np.inf, spans, spans, pull
        shear = np.einsum("tij,tij->t", corners, pull) / spans
        return float(shares @ (np.log(spans / shares) ** 2 / 2 + _SHEAR_WEIGHT * shear)), spans, shear, pull

    distortion, spans, shear, pull = measure(sphere)
    for _ in range(_MOST_STEPS):
        east = unit(np.cross(sphere, np.eye(3)[np.abs(sphere).argmin(axis=1)]))
        frames = np.stack([east, np.cross(sphere, east)], axis=1)  # (V, 2, 3)
        corner_frames, corners = frames[triangles], sphere[triangles]
        growth = np.cross(np.roll(corners, -1, axis=1), np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1))
        growth /= 2 * spans[:, None, None]  # the gradient of the area's logarithm
        pressure = np.log(spans / shares) - _SHEAR_WEIGHT * shear
        forces = pressure[:, None, None] * growth + (2 * _SHEAR_WEIGHT / spans)[:, None, None] * pull
        forces = sum_by_index(triangles.ravel(), (shares[:, None, None] * forces).reshape(-1, 3))

        growth = np.einsum("tcij,tcj->tci", corner_frames, growth).reshape(-1, 6, 1)
        corner_frames = corner_frames.reshape(-1, 6, 3)
        elastic = (rest * (2 * _SHEAR_WEIGHT / spans)[:, None, None]).repeat(2, axis=1).repeat(2, axis=2)
        hessian = elastic * (corner_frames @ corner_frames.transpose(0, 2, 1))
        hessian += (1 + np.abs(pressure) / 2)[:, None, None] * growth * growth.transpose(0, 2, 1)
        matrix = sparse.csc_matrix(((shares[:, None, None] * hessian).ravel(), (rows, columns)))
        step = _solve(matrix, -np.einsum("vij,vj->vi", frames, forces).ravel())
        step = np.einsum("vi,vij->vj", step.reshape(-1, 2), frames)

        before, best = distortion, sphere
        for length in 2.0 ** np.arange(1, -12, -1):
            trial = unit(sphere + length * step)
            if (measured := measure(trial))[0] < distortion:
                best, (distortion, spans, shear, pull) = trial, measured
            elif best is not sphere:
                break
        sphere = best
        if before - distortion < _SETTLED * before * min(1, 2 * length) or distortion == before:
            break
    return sphere


def _areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    areas = np.linalg.norm(area_vectors(points, triangles), axis=1)
    return np.maximum(areas, 0.02 * areas.mean())


def _spans(sphere: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T,) about the areas of small spherical triangles; negative where one is flipped."""
    return np.einsum("ij,ij->i", sphere[triangles[:, 0]], area_vectors(sphere, triangles))


def _stiffness(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(T, 3, 3) each triangle's part of the cotangent Laplacian. Slivers are taken to be a little fatter."""
    corners = points[triangles]
    squares = ((np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)) ** 2).sum(axis=2)
    squares += 0.05 * squares.mean(axis=1, keepdims=True)
    total = squares.sum(axis=1)[:, None, None]
    products = np.where(np.eye(3, dtype=bool), squares[:, None], total / 2 - squares[:, None] - squares[:, :, None])
    return products / np.sqrt(total**2 - 2 * (squares**2).sum(axis=1)[:, None, None])


def _solve(matrix: sparse.spmatrix, right: np.ndarray) -> np.ndarray:
    """For a positive definite matrix, which needs no pivoting."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(right)
