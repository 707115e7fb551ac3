"""Saving a result in the formats that its file names ask for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing_all
from surfaceseg.files.conventions import matching_suffix
from surfaceseg.files.images import NIFTI_SUFFIXES
from surfaceseg.files.meshes import MESH_ENCODERS
from surfaceseg.files.nrrd import write_nrrd, write_segmentation
from surfaceseg.geometry.labels import paste
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.rasterize import rasterize
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure

OUTPUT_SUFFIXES = (*MESH_ENCODERS, *NIFTI_SUFFIXES, ".nrrd", ".seg.nrrd", ".png")


def check_output(path: str | Path, suffixes: Sequence[str] = OUTPUT_SUFFIXES) -> None:
    """Refuse a name that no result could be saved under. Writes nothing."""
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise SurfaceSegError(f"Cannot write '{path}': it is a folder; give a file name, such as 'organ.vtp'.")
        if not matching_suffix(path, suffixes):
            raise SurfaceSegError(f"Cannot write '{path}': the name must end in one of {', '.join(suffixes)}.")
        for parent in path.parents:
            if parent.is_file():
                raise SurfaceSegError(f"Cannot write '{path}': '{parent}' is a file, not a folder.")
    except OSError as error:
        raise SurfaceSegError(f"Cannot write '{path}': {error.strerror}.") from None


def save_mesh(paths: Sequence[Path], mesh: QuadMesh) -> None:
    """As `save_surface`, for a mesh that has no image: only the mesh formats."""
    for path in paths:
        check_output(path, tuple(MESH_ENCODERS))
    with replacing_all(paths) as drafts:
        for draft in drafts:
            draft.write_bytes(MESH_ENCODERS[matching_suffix(draft, MESH_ENCODERS)](mesh, None))


def save_surface(
    paths: Sequence[Path],
    mesh: QuadMesh,
    image: Volume,
    structure: Structure,
    uncertainty_mm: np.ndarray | None = None,
    note: str = "",
) -> None:
    """Write meshes, label maps on the image's grid and pictures. If one cannot be written, no earlier file changes.

    The (V,) uncertainty goes into .vtp and .vtk files, and the note into a picture's title.
    """
    for path in paths:
        check_output(path)
    with replacing_all(paths) as drafts:
        for draft in drafts:
            _write(draft, mesh, image, structure, uncertainty_mm, note)


def _write(
    path: Path, mesh: QuadMesh, image: Volume, structure: Structure, uncertainty_mm: np.ndarray | None, note: str
) -> None:
    suffix = matching_suffix(path, OUTPUT_SUFFIXES)
    if suffix in MESH_ENCODERS:
        path.write_bytes(MESH_ENCODERS[suffix](mesh, uncertainty_mm))
        return
    if suffix == ".png":
        from surfaceseg.files.picture import draw_slices

        draw_slices(mesh, image, structure, note).save(path, "PNG", compress_level=3)
        return
    mask = paste(rasterize(mesh, image), image)
    if suffix in NIFTI_SUFFIXES:
        from surfaceseg.files.nifti import write_nifti

        write_nifti(path, mask)
    elif suffix == ".seg.nrrd":
        write_segmentation(path, mask, structure)
    else:
        write_nrrd(path, mask)
