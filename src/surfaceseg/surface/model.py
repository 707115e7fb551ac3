"""A trained surface model: prompt in, mesh out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.model_file import ModelInfo, read_tensors
from surfaceseg.geometry.cube_sphere import MESH_LEVEL, cube_sphere, split_faces
from surfaceseg.geometry.mesh import QuadMesh
from surfaceseg.geometry.prompts import Box, Prompt
from surfaceseg.geometry.sampling import Sampler
from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.network import SurfaceNet
from surfaceseg.surface.presegmentation import Frames, ellipsoid
from surfaceseg.surface.result import SurfaceResult
from surfaceseg.surface.settings import Settings, needed_voxels


def stored_tensors(network: SurfaceNet) -> dict[str, np.ndarray]:
    """What a model file keeps. Convolution weights go to half precision, which halves the file."""
    state = network.state_dict().items()
    return {name: (t.half() if t.ndim == 5 else t).cpu().contiguous().numpy().copy() for name, t in state}


def read_network(path: Path, info: ModelInfo) -> SurfaceNet:
    tensors = {name: torch.from_numpy(array) for name, array in read_tensors(path).items()}
    try:
        network = SurfaceNet(Settings.of(info), ellipsoid((1, 1, 1)))
        network.load_state_dict(tensors)
    except (TypeError, RuntimeError):
        raise SurfaceSegError(f"The model '{path}' is damaged: its weights do not fit its settings.") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise SurfaceSegError(f"The model '{path}' is damaged: it holds numbers that are not finite.")
    return network.eval()


@dataclass(frozen=True)
class SurfaceModel:
    info: ModelInfo
    network: SurfaceNet  # in evaluation mode
    device_note: str = ""  # why no GPU is in use

    @property
    def device(self) -> torch.device:
        return self.network.view_positions.device

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type.upper()

    @torch.inference_mode()
    def segment(self, volume: Volume, prompt: Prompt) -> SurfaceResult:
        """The organ at a point near its centre, or in a box that touches it on all sides."""
        image = Sampler(needed_voxels(self.info, volume, prompt), self.device)
        if image.voxels.min() == image.voxels.max():
            raise SurfaceSegError("The image is blank around the prompt: every voxel there has the same value.")
        if isinstance(prompt, Box):
            box = prompt
        else:
            box = Box(prompt.center, np.array(self.network.settings.point_box_mm))
            if self.network.voxel_net is not None:  # a click says nothing of the size, so take a wide look first
                box = Box.around(self._surfaces(image, box, drawn=False, refine=False)[1].points)
        presegmentation, mesh = self._surfaces(image, box, drawn=isinstance(prompt, Box), refine=True)
        return SurfaceResult(mesh, presegmentation, volume, self.info.structure)

    def _surfaces(self, image: Sampler, box: Box, drawn: bool, refine: bool) -> tuple[QuadMesh, QuadMesh]:
        """The presegmentation in a box, and the surface found from it."""
        settings = self.network.settings
        frames = Frames.of(box, (1, -1) if settings.mirror else (1,), drawn, self.device)
        stretches = self.network(image, frames, refine).cpu().numpy().astype(np.float64)
        if not np.isfinite(stretches).all():
            raise SurfaceSegError("The image's values or the box are too large to compute with.")
        coarse, fine = cube_sphere(settings.column_level), cube_sphere(MESH_LEVEL)
        grid = ((stretches[0] + stretches[1, coarse.mirror]) / 2 if settings.mirror else stretches[0])[coarse.faces]
        for _ in range(MESH_LEVEL - settings.column_level):
            grid = split_faces(grid)
        stretch = np.empty((len(fine.points), 1))
        stretch[fine.faces, 0] = grid
        offsets = self.network.presegmentation(frames.size[:1])[0].cpu().numpy() @ box.axes.T
        return QuadMesh(box.center + offsets, fine.quads.copy()), QuadMesh(
            box.center + offsets * stretch, fine.quads.copy()
        )
