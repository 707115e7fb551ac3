"""A small voxel network on the prompt's box. It finds the first surface."""

from functools import partial

import torch
from torch import Tensor, nn

from surfaceseg.networks import normalised
from surfaceseg.surface.settings import VIEW, Settings
from surfaceseg.surface.unet import UNet


def cell_centres(shape: tuple[int, ...]) -> Tensor:
    """(*shape, 3) centres of the cells of a grid that fills the cube from -1 to 1."""
    return torch.stack(torch.meshgrid([(torch.arange(n) + 0.5) * 2 / n - 1 for n in shape], indexing="ij"), dim=-1)


class VoxelNet(nn.Module):
    cells: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width, stride = settings.voxel_widths[0], settings.view_stride
        kernel = (stride[0] + 2, stride[1] + 2, stride[2] + 2)
        self.stem = normalised(nn.Conv3d(2, width, kernel, stride, padding=1, bias=False), width)
        self.place = nn.Linear(6, 2 * width)
        self.size = nn.Linear(3, width, bias=False)
        self.body = UNet(
            settings.voxel_widths,
            settings.voxel_depths,
            same=partial(nn.Conv3d, kernel_size=3, padding=1, bias=False),
            down=partial(nn.Conv3d, kernel_size=2, stride=2, bias=False),
            up=partial(nn.ConvTranspose3d, kernel_size=2, stride=2, bias=False),
        )
        self.head = nn.Conv3d(width, 1, 1)
        # An untrained network answers with about the ellipsoid in the box, so the shortest run gives something.
        self.ellipsoid_weight = nn.Parameter(torch.tensor(2.0))
        # The head's inputs are never negative. Weights that started at zero could all turn negative, and stay so.
        self.head.weight.data.view(-1).copy_(0.2 - 0.4 * (torch.arange(width) % 2))
        self.register_buffer("cells", cell_centres(settings.view_cells), persistent=False)

    def forward(self, view: Tensor, log_size: Tensor, drawn: Tensor) -> Tensor:
        """(B, *cells) log-odds of being inside, from a (B, 2, *cells x stride) view.

        `log_size` (B, 3) compares the box with the usual organ. `drawn` (B,) says whether a user drew the box: the
        faces of such a box are evidence, and those of a guessed one are not.
        """
        for_drawn, for_guessed = self.place(torch.cat([self.cells, self.cells**2], dim=-1)).chunk(2, dim=-1)
        hint = (
            torch.where(drawn.view(-1, 1, 1, 1, 1), for_drawn, for_guessed) + self.size(log_size)[:, None, None, None]
        )
        x = self.stem(view.contiguous(memory_format=torch.channels_last_3d)) + hint.movedim(-1, 1)
        ellipsoid = (1 - (self.cells * VIEW).square().sum(-1)).clamp(min=-1.5)
        return self.head(self.body(x.relu_()))[:, 0] + self.ellipsoid_weight * ellipsoid
