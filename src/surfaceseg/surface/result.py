"""What a surface model returns."""

from dataclasses import dataclass
from pathlib import Path

from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.volume import Volume
from surfaceseg.structure import Structure


@dataclass(frozen=True, eq=False)
class SurfaceResult:
    mesh: QuadMesh
    presegmentation: QuadMesh  # the shape that the search started from
    image: Volume
    structure: Structure

    @property
    def volume_ml(self) -> float:
        return self.mesh.volume_ml

    def save(self, path: str | Path, *more: str | Path) -> None:
        """Write a mesh, a label map on the image's grid or a picture, as each suffix says: all of them, or none."""
        from surfaceseg.files.outputs import save_surface  # segmenting arrays needs no file library

        save_surface([Path(each).expanduser() for each in (path, *more)], self.mesh, self.image, self.structure)
