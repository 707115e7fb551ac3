"""A coarser mesh of even triangles, with the topology of the fine one."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from surfaceseg.geometry.triangles import directed_edges, sum_by_index


def remesh(points: np.ndarray, triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and triangles of a closed mesh with about `count` evenly spread vertices, far fewer than were given.

    Each vertex is the centre of a patch of the fine mesh, and each triangle a place where three patches meet.
    """
    patches = _even_patches(points, triangles, count)
    start, end = directed_edges(triangles)
    while True:
        within = patches[start] == patches[end]
        links = sparse.csr_matrix((np.ones(within.sum()), (start[within], end[within])), shape=(len(points),) * 2)
        count, patches = connected_components(links, directed=False)
        patches = patches.astype(np.int64)
        sizes = np.bincount(patches)
        centres = sum_by_index(patches, points) / sizes[:, None]
        a, b, c = patches[triangles.T]
        coarse = patches[triangles[(a != b) & (b != c) & (c != a)]]

        # The coarse mesh is a manifold if each patch is a disc that meets three or more others, each of them once.
        edges = np.bincount(patches[start[within]], minlength=count) // 2
        faulty = sizes - edges + np.bincount(a[(a == b) & (b == c)], minlength=count) != 1
        faulty |= np.bincount(coarse.ravel(), minlength=count) < 3
        pairs, meetings = np.unique(np.ravel_multi_index(directed_edges(coarse), (count, count)), return_counts=True)
        faulty[pairs[meetings > 1] // count] = True
        faulty &= sizes > 1
        if not faulty.any():
            return centres, coarse
        for patch in np.flatnonzero(faulty):
            members = np.flatnonzero(patches == patch)
            along = points[members, np.ptp(points[members], axis=0).argmax()]
            patches[members[along.argsort()[: len(members) // 2]]] += count


def _even_patches(points: np.ndarray, triangles: np.ndarray, count: int) -> np.ndarray:
    """(V,) each vertex's cell in an approximate centroidal Voronoi diagram."""
    from vtkmodules.vtkCommonCore import vtkOutputWindow

    window = vtkOutputWindow.GetInstance()
    try:
        import pyacvd
        import pyvista
    finally:
        vtkOutputWindow.SetInstance(window)  # pyvista puts in its own, and Slicer's log would lose VTK's errors
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyacvd")  # about its own use of pyvista; users can do nothing
        return pyacvd.Clustering(pyvista.PolyData.from_regular_faces(points, triangles)).cluster(count, maxiter=20)
