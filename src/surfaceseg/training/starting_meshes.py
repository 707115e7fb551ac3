"""A mesh for each training case, for models whose presegmentation is too slow to make at every step."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.cube_sphere import cube_sphere
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.surface.network import SurfaceNet
from surfaceseg.training.evaluation import BOX_ERROR_MM, draw_prompt
from surfaceseg.training.held_cases import Case


class StartingMeshes:
    """One more case is meshed at each draw, so that a large data set does not use up a short budget."""

    def __init__(self, network: SurfaceNet, cases: Sequence[Case], rng: np.random.Generator) -> None:
        self.network, self.rng = network, rng
        self.waiting = [cases[index] for index in rng.permutation(len(cases))]
        self.meshes: dict[Case, Tensor] = {}
        self.mirror = torch.from_numpy(cube_sphere(network.settings.column_level).mirror).to(network.device)

    def draw(self, count: int) -> list[Case]:
        while self.waiting:
            case = self.waiting.pop()
            try:
                points = torch.tensor(self._mesh(case).points, dtype=torch.float32, device=self.network.device)
                self.meshes[case] = points[self.network.column_vertices]
                break
            except SurfaceSegError as error:
                if not self.waiting and not self.meshes:
                    raise SurfaceSegError(f"No label is one solid piece, as a surface model needs. {error}") from None
        ready = list(self.meshes)
        return [ready[index] for index in self.rng.choice(len(ready), count, replace=count > len(ready))]

    def points(self, case: Case, mirrored: bool) -> Tensor:
        """(V, 3) RAS mm at the columns, in the order that faces outward once the case is mirrored or not."""
        return self.meshes[case][self.mirror] if mirrored else self.meshes[case]

    def _mesh(self, case: Case) -> QuadMesh:
        """The active contour, or the label's own mesh, which training moves on to the voxel network's boundary."""
        from surfaceseg.geometry.meshing import quad_mesh_of
        from surfaceseg.surface.active_contour import active_contour

        settings = self.network.settings
        if settings.presegmentation == "mask":
            return quad_mesh_of(case.mask)
        prompt = draw_prompt(self.rng.choice(settings.prompts), case.bounds, BOX_ERROR_MM, self.rng)
        return active_contour(case.image, prompt, np.array(settings.organ_mm))
