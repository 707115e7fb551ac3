"""Choosing where torch computes."""

import torch
from torch.nn import functional

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.sampling import interpolate

NO_GPU = "PyTorch finds no GPU"


def _try_operations(device: torch.device, training: bool) -> None:
    """A GPU can be listed and still lack kernels for it, so run the operations that the networks are made of."""
    voxels = torch.ones(2, 4, 4, 4, 4, device=device, requires_grad=training)
    weights = torch.ones(4, 4, 3, 3, 3, device=device)
    features = functional.conv_transpose3d(functional.conv3d(voxels, weights), weights, stride=2)
    total = interpolate(features, torch.zeros(2, 5, 3, device=device)).cumsum(-1).softmax(-1).sum()
    if training:
        total.backward()
    total.item()


def choose_device(name: str, training: bool = False) -> tuple[torch.device, str]:
    """The device for "auto", "cpu", "cuda", "cuda:N" or "mps", and why "auto" found no GPU to use."""
    cpu = torch.device("cpu")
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
