"""Running the network over a box of a scan, with one aligned template or several."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.prompts import Box
from surfaceseg.geometry.volume import Volume
from surfaceseg.networks import gpu_gave_up
from surfaceseg.priornet.grids import Grid
from surfaceseg.priornet.guide import Aligned, class_type
from surfaceseg.priornet.inputs import Levels, image_channels, labels_at, on_voxels, smoothly
from surfaceseg.priornet.network import Pair, PriorNet
from surfaceseg.priornet.tiling import Tile, halo, tiles

TILE_NUMBERS = 60_000_000  # about what one tile's pass holds at once
_MOST_CELLS = 200_000_000
_TWICE_CELLS = 600_000  # up to here a second look costs little


class Cells(NamedTuple):
    """The answer on the network's own grid."""

    classes: Volume
    probability: np.ndarray  # float16, of that class
    dissent: np.ndarray  # uint8: how many templates alone gave another class

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.classes.array, self.probability, self.dissent


def label_cells(
    network: PriorNet,
    image: Volume,
    levels: Levels,
    box: Box,
    guides: Sequence[Aligned],
    on_progress: Callable[[float], None],
    known: Cells | None = None,
) -> Cells:
    """With the `known` cells of a smaller box, only what lies beyond them and at their rim is labelled."""
    spacing, multiple = network.settings.spacing_mm, network.settings.multiple
    if known is None:
        shape = np.maximum(np.ceil(box.size[::-1] / spacing / multiple - 1e-3) * multiple, np.maximum(multiple, 2))
        grid = on_voxels(Grid.at(box.center, box.axes[:, ::-1] * spacing, shape), image)
        return _label_grid(network, image, levels, grid, guides, on_progress)
    before, reach = np.array(known.probability.shape), known.classes.to_index(box.corners)
    low, high = (
        np.ceil(np.maximum(beyond - 1, 0) / multiple).astype(int) * multiple
        for beyond in (-reach.min(axis=0), reach.max(axis=0) + 1 - before)
    )
    grid, rim = Grid(known.classes.affine, tuple(before)).part(-low, low + before + high), halo(multiple)
    cells = _blank(grid, network.classes)
    for ours, theirs in zip(cells.arrays, known.arrays, strict=True):
        ours[tuple(map(slice, low, low + before))] = theirs
    for axis, length in enumerate(grid.shape):
        for added, first in ((low[axis], True), (high[axis], False)):
            if added:
                shape, start = np.array(grid.shape), np.zeros(3, int)
                shape[axis], kept = added + 2 * rim[axis], min(added + rim[axis], length)
                start[axis] = 0 if first else length - shape[axis]
                slab = _label_grid(network, image, levels, grid.part(start, shape), guides, lambda _: on_progress(1))
                end = (slice(None),) * axis + (slice(None, kept) if first else slice(-kept, None),)
                for ours, theirs in zip(cells.arrays, slab.arrays, strict=True):
                    ours[end] = theirs[end]
    return cells


def _blank(grid: Grid, classes: int) -> Cells:
    if math.prod(grid.shape) > _MOST_CELLS:
        raise SurfaceSegError(f"The structures span {math.prod(grid.shape):,} cells, too much for this model.")
    kinds = class_type(classes - 1), np.float16, np.uint8
    found, probability, dissent = (np.zeros(grid.shape, kind) for kind in kinds)
    return Cells(Volume(found, grid.affine), probability, dissent)


def _label_grid(
    network: PriorNet,
    image: Volume,
    levels: Levels,
    grid: Grid,
    guides: Sequence[Aligned],
    on_progress: Callable[[float], None],
) -> Cells:
    settings, multiple, cells = network.settings, network.settings.multiple, _blank(grid, network.classes)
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
