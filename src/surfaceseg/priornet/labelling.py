"""Running the network over a box of a scan, with one aligned template or several."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.prompts import Box, format_position
from surfaceseg.geometry.volume import Volume
from surfaceseg.networks import gpu_gave_up
from surfaceseg.priornet.grids import Grid
from surfaceseg.priornet.guide import Aligned, class_type
from surfaceseg.priornet.inputs import Levels, image_channels, labels_at, on_voxels, smoothly
from surfaceseg.priornet.network import Pair, PriorNet
from surfaceseg.priornet.tiling import Tile, tiles

TILE_NUMBERS = 60_000_000  # about what one tile's pass holds at once
_MOST_CELLS = 200_000_000
_TWICE_CELLS = 600_000  # up to here a second look costs little


class Cells(NamedTuple):
    """The answer on the network's own grid."""

    classes: Volume
    probability: np.ndarray  # float16, of that class
    dissent: np.ndarray  # uint8: how many templates alone gave another class


def label_cells(
    network: PriorNet,
    image: Volume,
    levels: Levels,
    box: Box,
    guides: Sequence[Aligned],
    on_progress: Callable[[float], None],
) -> Cells:
    settings, multiple = network.settings, network.settings.multiple
    shape = np.maximum(
        np.ceil(box.size[::-1] / settings.spacing_mm / multiple - 1e-3) * multiple, np.maximum(multiple, 2)
    )
    if shape.prod() > _MOST_CELLS:
        raise SurfaceSegError(f"The structures span {format_position(box.size)} mm, too much for this model.")
    grid = on_voxels(Grid.at(box.center, box.axes[:, ::-1] * settings.spacing_mm, shape), image)
    classes = np.zeros(grid.shape, class_type(network.classes - 1))
    cells = Cells(Volume(classes, grid.affine), np.zeros(grid.shape, np.float16), np.zeros(grid.shape, np.uint8))
    twice = bool(not settings.published and np.prod(grid.shape) <= _TWICE_CELLS)
    # Two at a time: with one, torch falls back to a slow convolution at the coarser levels.
    step = 1 if twice else 2
    for numbers in (TILE_NUMBERS, TILE_NUMBERS // 8):
        parts = tiles(grid, multiple, numbers // (4 * settings.widths[0][-1] + network.classes), settings.planar)
        try:
            for start in range(0, len(parts), step):
                _label(network, image, levels, guides, parts[start : start + step], twice, cells)
                on_progress(min(1, (start + step) / len(parts)))
            break
        except RuntimeError as error:
            if numbers < TILE_NUMBERS or not gpu_gave_up(error):
                raise
    return cells


def _label(
    network: PriorNet,
    image: Volume,
    levels: Levels,
    guides: Sequence[Aligned],
    batch: Sequence[Tile],
    twice: bool,
    cells: Cells,
) -> None:
    device, several = network.device, len(guides) > 1
    seen = torch.stack([image_channels(*levels.intensity(image, tile.grid.points(device))) for tile in batch])
    totals: list[torch.Tensor] = []
    answers = []
    for guide, alignment in guides:
        places = [smoothly(alignment.to_template, tile.grid, device) for tile in batch]
        pair = Pair(
            seen,
            torch.stack([guide.levels.intensity(guide.template.image, points)[0] for points in places]),
            torch.stack([labels_at(guide.template.labels, points) for points in places]),
        )
        logits = _seen_twice(network, pair) if twice else network(pair)
        found = [each[tile.core].softmax(-1) for each, tile in zip(logits, batch, strict=True)]
        answers += [[each.argmax(-1).short() for each in found]] if several else []
        totals = [total.add_(each) for total, each in zip(totals, found, strict=True)] if totals else found
    for index, (tile, total) in enumerate(zip(batch, totals, strict=True)):
        best, chosen = total.max(-1)
        cells.classes.array[tile.place] = chosen.cpu().numpy()
        cells.probability[tile.place] = (best / len(guides)).cpu().numpy()
        if several:
            cells.dissent[tile.place] = sum((answer[index] != chosen).cpu().numpy() for answer in answers)


def _seen_twice(network: PriorNet, pair: Pair) -> torch.Tensor:
    """The mean logits of one pair and of the same a cell further on, which pools otherwise; mirrored, if it may be."""
    mirror, partners = network.settings.mirror, pair.classes.new_tensor(network.settings.partners)
    s, a, r = (torch.arange(-1, n - 1, device=network.device).clamp(min=0) for n in pair.classes.shape[1:])
    second = Pair(*(part[:, s[:, None, None], a[:, None], r] for part in pair))
    logits, others = network(Pair.joined([pair, second.mirrored(partners) if mirror else second])).split(1)
    others = others.flip(3)[..., partners] if mirror else others
    logits[:, :-1, :-1, :-1].lerp_(others[:, 1:, 1:, 1:], 0.5)
    return logits
