"""The residual encoder-decoder that the voxel network and the column network both are."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor, nn

from surfaceseg.networks import normalised

Layer = Callable[[int, int], nn.Module]  # from input and output channels


class Residual(nn.Module):
    def __init__(self, convolution: Layer, channels: int) -> None:
        super().__init__()
        self.branch = normalised(convolution(channels, channels), channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(x).relu_()


class UNet(nn.Module):
    """Keeps the shape of its input, which has `widths[0]` channels. Long skips are added, for speed."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int], same: Layer, down: Layer, up: Layer) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(*(Residual(same, width) for _ in range(depth)))
            for width, depth in zip(widths, depths, strict=True)
        )
        self.downs = nn.ModuleList(normalised(down(fine, coarse), coarse) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(normalised(up(coarse, fine), fine) for fine, coarse in pairwise(widths))
        self.decoders = nn.ModuleList(Residual(same, width) for width in widths[:-1])

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.encoders[0](x)]
        for level, down in enumerate(self.downs, 1):
            skips.append(self.encoders[level](down(skips[-1]).relu_()))
        x = skips.pop()
        for level in reversed(range(len(skips))):
            x = self.decoders[level](self.ups[level](x).add_(skips[level]).relu_())
        return x
