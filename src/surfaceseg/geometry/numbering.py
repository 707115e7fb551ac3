"""Placing a mesh's vertices by its shape alone, so that vertex i can be compared between patients and with labels.

Both numberings first stretch the shape to be round, without turning it. "radial" then puts vertex i where the
cube-sphere's ray i leaves it; it is quick, and suits compact organs. "conformal" maps the surface to the sphere with
even areas, and suits any organ.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere
from surfaceseg.geometry.deform import is_star_shaped
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.pull_back import pull_back
from surfaceseg.geometry.triangles import corner_rows, neighbour_mean, rounding_matrix, spans, unit
from surfaceseg.geometry.volume import transform

NUMBERINGS = ("radial", "conformal")
_MOST_LOST = 0.03  # of the volume: rays that graze an overhang leave it few vertices


def check_numbering(numbering: str) -> None:
    if numbering not in NUMBERINGS:
        raise SurfaceSegError(f"The numbering must be {' or '.join(NUMBERINGS)}, not '{numbering}'.")


def renumber(mesh: QuadMesh, numbering: str) -> QuadMesh:
    """A valid mesh of the same shape. Its `numbering` says what could be had: as asked, else conformal, else none."""
    check_numbering(numbering)
    if numbering == "radial" and (radial := radial_mesh(mesh)) is not None:
        return radial
    from surfaceseg.geometry.meshing import conformal_mesh  # loads VTK

    with suppress(SurfaceSegError):
        if (conformal := conformal_mesh(mesh.points, mesh.triangles)) is not None:
            return replace(conformal, quads=conformal.quads.copy(), numbering="conformal")
    return QuadMesh(mesh.points, mesh.quads.copy())


def radial_mesh(mesh: QuadMesh) -> QuadMesh | None:
    """The valid mesh numbered "radial", or None if too much of it is hidden from its centre."""
    triangles, target = mesh.triangles, cube_sphere(MESH_LEVEL)
    rays = unit(transform(rounding_matrix(mesh.points, triangles), mesh.points))
    mean = None
    for attempt in range(12):  # where the surface overhangs a little, spread its rays until none cross
        folded = np.zeros(len(rays), dtype=bool)
        folded[triangles[spans(*corner_rows(rays, triangles)) <= 0]] = True
        if not folded.any():
            break
        mean = neighbour_mean(mesh.quads) if mean is None else mean
        for _ in range(1 + attempt // 2):
            folded |= mean @ folded > 0
        for _ in range(4 + 2 * attempt):
            rays[folded] = unit((mean @ rays)[folded])
    else:
        return None
    placed = QuadMesh(pull_back(target.points, rays, mesh.points, triangles), target.quads.copy(), "radial")
    if mean is not None and abs(placed.volume_ml / mesh.volume_ml - 1) > _MOST_LOST:
        return None
    if is_star_shaped(placed):
        return placed
    from surfaceseg.geometry.meshing import mend

    mended = mend(placed)
    return None if mended is None else replace(mended, numbering="radial")
