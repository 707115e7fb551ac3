"""Choosing where torch computes."""

from copy import deepcopy

import torch
from torch import Tensor

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.sampling import Sampler
from surfaceseg.geometry.volume import Volume
from surfaceseg.surface.network import SurfaceNet
from surfaceseg.surface.presegmentation import Frames, ellipsoid
from surfaceseg.surface.settings import Settings

NO_GPU = "PyTorch finds no GPU"
_TINY = Settings(
    voxel_widths=(8, 8),
    voxel_depths=(1, 1),
    column_widths=(8, 8),
    column_level=2,
    column_samples=8,
    column_step_mm=0.5,
    organ_mm=(8.0, 8.0, 8.0),
    view_cells=(8, 8, 8),
)


def _run(network: SurfaceNet, volume: Volume, gradients: bool) -> list[Tensor]:
    with torch.set_grad_enabled(gradients):
        frames = Frames.of(Box((6, 6, 6), _TINY.organ_mm), (1, -1), True, network.device)
        view = network.look(Sampler(volume, network.device), frames)
        shape = frames.center[:, None] + network.presegmentation(frames.size)[:, network.column_vertices]
        columns = network.columns(shape, frames.size)
        logits = network.crf(network.column_logits(view.samples(columns.points), columns.directions))
        assert view.inside is not None
        results = [logits, view.inside, columns.at(network.first_positions(view.inside_at(columns.points)))]
        if gradients:
            loss = logits.square().mean() + view.inside.square().mean()
            results.append(torch.cat([part.ravel() for part in torch.autograd.grad(loss, list(network.parameters()))]))
    return [result.detach().cpu() for result in results]


def _try_operations(device: torch.device, training: bool) -> None:
    """A GPU can be listed and still lack kernels, or have wrong ones, so compare a tiny model on it with the CPU."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        volume = Volume(torch.rand(12, 12, 12).numpy(), torch.eye(4).numpy())
        network = SurfaceNet(_TINY, ellipsoid(_TINY.organ_mm), (0.05, 1, 2, 0.5, 2, 3)).eval()
        for weights in network.parameters():
            weights.data += 0.2 * torch.randn(weights.shape)  # some start at zero, which would hide the rest
    moved = deepcopy(network).to(device)
    for expected, found in zip(_run(network, volume, training), _run(moved, volume, training), strict=True):
        if not (found - expected).norm() < 0.05 * expected.norm():
            raise RuntimeError("its results differ from the CPU's")
    if training and not all(result.isfinite().all() for result in _run(moved.train(), volume, True)):
        raise RuntimeError("its results are not finite")


def choose_device(name: str | torch.device, training: bool = False) -> tuple[torch.device, str]:
    """The device for "auto", "cpu", "cuda", "cuda:N" or "mps", and why "auto" found no GPU to use."""
    name, cpu = str(name), torch.device("cpu")
    if name == "cpu":
        return cpu, ""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    wanted = next((kind for kind in found if found[kind]), "cuda") if name == "auto" else name
    kind = wanted.partition(":")[0]
    if kind not in found:
        raise SurfaceSegError(f"The device must be auto, cpu, cuda or mps, not '{name}'.")
    reason = NO_GPU
    if found[kind]:
        try:
            _try_operations(torch.device(wanted), training)
            return torch.device(wanted), ""
        except (RuntimeError, AssertionError) as error:  # torch asserts where it was built without CUDA
            reason = "the GPU failed a trial: " + str(error).strip().partition("\n")[0].rstrip(".")
    if name == "auto":
        return cpu, reason
    raise SurfaceSegError(f"The device '{name}' cannot be used, because {reason}.")
