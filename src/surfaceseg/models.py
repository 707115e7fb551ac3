"""Opening a model by name or path."""

from pathlib import Path

import torch

from surfaceseg.devices import choose_device
from surfaceseg.files.model_file import find_model, read_model_info
from surfaceseg.surface.model import SurfaceModel, read_network


def load_model(name_or_path: str | Path, device: str | torch.device = "auto") -> SurfaceModel:
    """A bundled model, such as "prostate", or a model file, on "auto", "cpu", "cuda" or "mps"."""
    path = find_model(name_or_path)
    info = read_model_info(path)
    chosen, note = choose_device(device)
    return SurfaceModel(info, read_network(path, info).to(chosen), note)
