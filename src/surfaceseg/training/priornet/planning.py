"""Filling in a Prior-Net recipe's settings from the training data."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from surfaceseg.geometry.labels import surface_voxels, trim
from surfaceseg.priornet.guide import Guide
from surfaceseg.priornet.inputs import frame
from surfaceseg.priornet.pieces import cavities, without_specks, without_strays
from surfaceseg.priornet.settings import Settings, Triple
from surfaceseg.training.clock import Watch
from surfaceseg.training.held_cases import Case, at_most
from surfaceseg.training.jobs import Job
from surfaceseg.training.planning import ct_window, resolution
from surfaceseg.training.priornet.average import average_template, typical_scan
from surfaceseg.training.priornet.scans import mirror_partners, scans_of

_SMALLEST_CELLS = 3500  # that the smallest structure should fill
_MOST_CELLS = 20_000_000  # for all the structures together
_PUBLISHED_WINDOW = (-200.0, 250.0)
# By how many levels lie within thick slices. Those cost little, so they come on top, and the patch may be larger.
_WIDTHS = (
    ((16,), (32,), (48, 48)),
    ((8,), (24,), (40,), (56, 56)),
    ((8,), (16,), (32,), (48,), (64, 64)),
)
_PATCH_CELLS = 35_000  # on the CPU, many small steps get further than few large ones


def plan_job(job: Job, settings: Settings, watch: Watch, device: torch.device) -> Job:
    """The job with its settings and, if it has enough people, their average template."""
    watch.report("Planning")
    settings = plan(settings, job.training, 1 + len(job.info.labels), job.info.sequence, device)
    varied = _with_every_class(job)
    average = average_template(scans_of(job.training, settings), settings, watch, device) if settings.aligned else None
    if settings.aligned and len(job.training) > 1:
        guide = Guide(average or typical_scan(job.training), settings, device)
        beyond = max(_beyond(guide, case) for case in {*varied, *at_most(job.training, 2)})
        settings = replace(settings, margin_mm=min(max(settings.margin_mm, beyond + 2 * settings.cell_mm), 1000.0))
    return replace(job, info=replace(job.info, settings=asdict(settings)), prior=average.tensors() if average else {})


def _with_every_class(job: Job) -> list[Case]:
    """A few cases that have all the structures between them."""
    missing, cases = set(range(1, len(job.info.labels) + 1)), []
    for case in job.training:
        if missing and (new := missing & set(case.classes)):
            missing -= new
            cases.append(case)
    if missing:
        names = ", ".join(job.info.structures[index - 1].name for index in sorted(missing))
        logging.getLogger(__name__).warning("Only cases set aside have these, so they cannot be learned: %s.", names)
    return cases


def _beyond(guide: Guide, case: Case) -> float:
    """How many mm a case's labels reach past the aligned template's, as a rare structure may by far."""
    matrix = guide.align(case.image).matrix
    box = guide.expected(case.image, matrix, frame(case.image, matrix))
    return float((np.abs((surface_voxels(case.mask) - box.center) @ box.axes) - box.size / 2).max())


def plan(settings: Settings, cases: Sequence[Case], classes: int, sequence: str, device: torch.device) -> Settings:
    some = at_most(cases, 8)
    extents = [trim(case.mask) for case in some]
    sizes = np.array([extent.bounds.size[::-1] for extent in extents])
    counts = np.array([np.bincount(extent.array.ravel(), minlength=classes)[1:] for extent in extents])
    volumes = counts * np.array([1000 * extent.voxel_ml for extent in extents])[:, None]
    native = np.median([resolution(case.image)[::-1] for case in cases], axis=0)
    size = np.median(sizes, axis=0)
    # As coarse as the smallest structure allows, but at most twice the finest voxels, unless that is too many.
    spacing = _spacing(native, volumes.mean(axis=0)[counts.any(axis=0)].min() / _SMALLEST_CELLS)
    spacing = np.maximum(
        np.minimum(spacing, np.maximum(native, 2 * native.min())), _spacing(native, size.prod() / _MOST_CELLS)
    )
    spacing = np.array(settings.spacing_mm) if settings.spacing_mm else spacing
    window, widths = ct_window(some, sequence), settings.widths or _WIDTHS[_flat_levels(spacing)]
    settings = replace(
        settings,
        spacing_mm=tuple(spacing.tolist()),
        widths=widths,
        strides=settings.strides or _strides(spacing, len(widths) - 1),
        window=window and (_PUBLISHED_WINDOW if settings.published else window),
        tidy=not settings.published and all(_is_tidy(extent.array) for extent in extents),
        solid=not settings.published and all(_is_solid(extent.array) for extent in extents),
    )
    # An organ varies more in size than a whole head does, and a margin around it costs less.
    cells = np.clip(0.25 * size.mean() / settings.cell_mm, 8, 16) if size.prod() / spacing.prod() < 1e6 else 8
    margin = cells * settings.cell_mm
    span = size + 2 * margin if settings.aligned else np.median([case.image.bounds.size[::-1] for case in some], axis=0)
    settings = replace(settings, margin_mm=float(margin), patch=settings.patch or _patch(settings, span, device))
    if settings.mirror is False:
        return settings
    partners = mirror_partners(cases, classes, settings.cell_mm, device)
    if settings.mirror and not partners:
        partners = tuple(range(classes))
    return replace(settings, mirror=bool(partners), partners=partners)


def _spacing(native: np.ndarray, cell_mm3: float) -> np.ndarray:
    """(3,) mm: the finest axes made coarser until a cell has that volume. A small gain is not worth interpolating."""
    spacing = native
    while spacing.prod() < cell_mm3:
        spacing = np.maximum(native, 1.02 * spacing.min())
    return np.where(spacing < 1.2 * native, native, spacing)


def _strides(spacing: np.ndarray, count: int) -> tuple[Triple, ...]:
    """An axis is halved only once it is about as fine as the others."""
    strides = []
    for _ in range(count):
        stride = np.where(spacing < 1.7 * spacing.min(), 2, 1)
        strides.append(tuple(stride.tolist()))
        spacing = spacing * stride
    return tuple(strides)


def _flat_levels(spacing: np.ndarray) -> int:
    return sum(1 in stride for stride in _strides(spacing, len(_WIDTHS) - 1))


def _patch(settings: Settings, span_mm: np.ndarray, device: torch.device) -> tuple[int, ...]:
    """All that is searched or, if that is too much for one step, about a cube of it."""
    spacing, multiple = np.array(settings.spacing_mm), settings.multiple
    most = _PATCH_CELLS * (1 if settings.published else 1 + _flat_levels(spacing))
    if device.type != "cpu":
        most = 160 * 160 * 128 if settings.published else 6 * most
    patch = np.rint(span_mm / spacing / multiple).clip(2, 512 // multiple).astype(int) * multiple
    if settings.planar:
        patch[0], most = 1, most // 4
    while patch.prod() > most and (patch > 2 * multiple).any():
        longest = (patch * spacing * (patch > 2 * multiple)).argmax()
        patch[longest] -= multiple[longest]
    return tuple(patch.tolist())


def _is_tidy(classes: np.ndarray) -> bool:
    """Whether each structure is in one piece, but for specks."""
    before, after = (
        np.bincount(each.ravel(), minlength=classes.max() + 1)[1:]
        for each in (classes, without_specks(without_strays(classes, 1)))
    )
    return bool((after >= 0.98 * before).all())


def _is_solid(classes: np.ndarray) -> bool:
    """Whether the true labels enclose no background, but for a few voxels left out by mistake."""
    return bool(np.count_nonzero(cavities(classes)) <= 5e-4 * np.count_nonzero(classes))
