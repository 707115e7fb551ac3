"""Outline the structures in a scan, or in each scan of a folder."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surfaceseg.cli.shared import add_model, add_outputs, user_path
from surfaceseg.errors import SurfaceSegError

if TYPE_CHECKING:
    from surfaceseg.geometry.volume import Volume
    from surfaceseg.priornet.result import LabelResult
    from surfaceseg.priornet.template import Template
    from surfaceseg.segmenter import Segmenter

_SURFACE_ONLY = ("point", "presegmentation", "refit")
_PRIORNET_ONLY = ("region", "template", "disagreement", "refine")
_ONE_SCAN_ONLY = (*_SURFACE_ONLY, "pin", "disagreement")


def describe(parser: ArgumentParser) -> None:
    corners: dict[str, Any] = {"type": float, "nargs": 6, "metavar": tuple("RASRAS")}
    parser.add_argument(
        "image",
        type=user_path,
        metavar="IMAGE",
        help="a NIfTI, NRRD or MetaImage file, a DICOM folder or one of its files, or a folder of such scans",
    )
    add_model(parser)
    add_outputs(
        parser,
        "mesh: .vtp .vtk .obj .stl .ply; label map: .nii .nii.gz .nrrd .seg.nrrd; DICOM: .seg.dcm .rtstruct.dcm; "
        "picture: .png; volumes: .csv. For a folder of scans, one folder",
    )
    parser.add_argument("--series", help="among several DICOM series: its number, description or UID")
    parser.add_argument("--channel", type=int, metavar="N", help="among several channels or time points, from 0")

    prompts = parser.add_argument_group("prompts, in RAS mm (a surface model needs one)")
    prompt = prompts.add_mutually_exclusive_group()
    prompt.add_argument("--point", type=float, nargs=3, metavar=tuple("RAS"), help="near the organ's centre")
    prompt.add_argument("--box", **corners, help="two opposite corners; for Prior-Net, the same as --region")
    prompt.add_argument("--region", **corners, help="where Prior-Net searches: two opposite corners")
    prompt.add_argument("--markups", type=user_path, metavar="FILE.mrk.json", help="a point or an ROI saved by Slicer")
    prompt.add_argument("--presegmentation", type=user_path, metavar="FILE", help="a rough mask or mesh to refine")
    prompt.add_argument(
        "--refit", type=user_path, metavar="FILE", help="a mask or mesh whose shape is kept, but for pins"
    )
    prompts.add_argument(
        "--labels", nargs="+", metavar="LABEL", help="what to merge of that mask, or for --refine (default: all)"
    )
    prompts.add_argument("--segment", metavar="NAME", help="or the name of one segment")
    prompts.add_argument(
        "--pin", type=float, nargs="+", action="extend", metavar="R A S", help="points on the boundary, oldest first"
    )

    priornet = parser.add_argument_group("Prior-Net")
    priornet.add_argument(
        "--template",
        type=user_path,
        nargs=2,
        action="append",
        metavar=("IMAGE", "LABELS"),
        help="a labelled scan in place of the model's own; may be repeated",
    )
    priornet.add_argument(
        "--disagreement", type=user_path, metavar="FILE", help="an image of how many templates gave another label"
    )
    priornet.add_argument("--refine", metavar="SURFACE_MODEL", help="hand the structure to this model, for a quad mesh")

    batch = parser.add_argument_group("a folder of scans")
    batch.add_argument("--prompts", type=user_path, metavar="TABLE.csv", help="columns: case, r, a, s [, r2, a2, s2]")
    batch.add_argument(
        "--format", nargs="+", action="extend", metavar="SUFFIX", help="default: .seg.nrrd, and .vtp for a quad mesh"
    )


def run(options: Namespace) -> None:
    from surfaceseg.files.model_file import find_model, read_model_info

    # All input is checked before torch loads, so that a mistake shows at once.
    if read_model_info(find_model(options.model)).method == "surface":
        _refuse(options, _PRIORNET_ONLY, f"is for Prior-Net models, and '{options.model}' is a surface model")
        if not (options.presegmentation or options.refit):
            _refuse(options, ("labels", "segment"), "chooses a part of --presegmentation or --refit, and needs one")
    else:
        _refuse(options, _SURFACE_ONLY, f"is for surface models; '{options.model}' needs no prompt, or a --region")
        if not options.refine:
            _refuse(options, ("labels", "segment", "pin"), "needs --refine SURFACE_MODEL with a Prior-Net model")
    if options.labels and options.segment:
        raise SurfaceSegError("Choose by --labels or by --segment, not both.")
    (_run_folder if _is_batch(options) else _run_one)(options)


def _refuse(options: Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise SurfaceSegError(f"--{name} {reason}.")


def _is_batch(options: Namespace) -> bool:
    """A folder may be one DICOM series or many scans, so the output decides: files for one, a folder for many."""
    from surfaceseg.files.conventions import matching_suffix
    from surfaceseg.files.images import IMAGE_SUFFIXES
    from surfaceseg.files.outputs import OUTPUT_SUFFIXES

    output, *more = options.output
    named = matching_suffix(output, (*OUTPUT_SUFFIXES, *IMAGE_SUFFIXES, ".dcm"))
    if options.image.is_dir() and not more and (output.is_dir() or not named):
        return True
    if options.image.exists():
        _refuse(options, ("prompts", "format"), "needs a folder of scans, and one folder after -o")
    return False


def _run_folder(options: Namespace) -> None:
    from surfaceseg.batch.run import segment_folder

    _refuse(options, _ONE_SCAN_ONLY, "is for one scan, with a file's name after -o; a folder of scans takes --prompts")
    batch = segment_folder(
        options.image,
        options.model,
        options.output[0],
        formats=options.format,
        prompts=options.prompts,
        region=_prompt(options),
        templates=_templates(options),
        refine=options.refine,
        labels=options.labels or options.segment,
        series=options.series,
        channel=options.channel,
        device=options.device,
        on_progress=lambda line: print(line, file=sys.stderr, flush=True),
    )
    if batch.rank == 0:  # torchrun ends all processes once one fails, so only this one may
        counts = Counter(outcome.status for outcome in batch.outcomes)
        print(", ".join(f"{count} {status}" for status, count in counts.items()) + f": see '{batch.table}'.")
        if batch.failed:
            raise SurfaceSegError(f"{len(batch.failed)} of {len(batch.outcomes)} cases failed.")


def _run_one(options: Namespace) -> None:
    from surfaceseg.files.atomic import replacing
    from surfaceseg.files.outputs import check_output
    from surfaceseg.geometry.prompts import Point
    from surfaceseg.segmenter import Segmenter, volumes_of, warnings_of
    from surfaceseg.surface.result import CUT

    pins = [Point(options.pin[n : n + 3]).center for n in range(0, len(options.pin or ()), 3)]
    labels = (options.labels or options.segment) if options.refine else None
    prompt = _prompt(options)
    segmenter = Segmenter(options.model, _templates(options), options.refine, labels, options.device)
    if prompt is None and not segmenter.priornet:
        raise SurfaceSegError("A surface model needs --point, --box, --markups, --presegmentation or --refit.")
    if options.disagreement:
        check_output(options.disagreement, (".nii", ".nii.gz", ".nrrd"))
        if len(segmenter.templates) < 2:
            raise SurfaceSegError("--disagreement compares templates, so it needs --template at least twice.")
    volume = _read(options)
    segmenter.check(volume, prompt)
    for path in options.output:
        check_output(path, image=volume)
    inputs = _kept_inputs(options, segmenter)

    if segmenter.device_note:
        print(segmenter.device_note, file=sys.stderr)
    result: Any
    with ExitStack() as drafts:
        if segmenter.priornet:
            found = result = replace(segmenter.label(volume, prompt), inputs=inputs)
            if options.disagreement:
                _write_disagreement(drafts.enter_context(replacing(options.disagreement)), found)
            if options.refine:
                result = segmenter.refined(found)
        else:
            result = segmenter.models[0].refit(volume, prompt) if options.refit else segmenter.run(volume, prompt)
        if pins:
            result = result.with_pins(pins)
        result.save(*options.output)
    for name, ml in volumes_of(result).items():
        print(f"{name}: {ml:.{1 if ml >= 10 else 2}f} mL" + f" ({CUT})" * (segmenter.gives_surface and result.cut))
    for warning in warnings_of(result):
        print(f"Warning: {warning}", file=sys.stderr)


def _read(options: Namespace) -> "Volume":
    from surfaceseg.files.images import read_volume

    try:
        return read_volume(options.image, series=options.series, channel=options.channel)
    except SurfaceSegError as error:
        from surfaceseg.batch.cases import find_scans

        count = 0
        with suppress(SurfaceSegError):
            count = len(find_scans(options.image, options.output[0])[0])
        hint = f" To segment each of its {count} scans, give a folder after -o." * (count > 1)
        raise SurfaceSegError(f"{error}{hint}") from None


def _write_disagreement(path: Path, found: "LabelResult") -> None:
    from surfaceseg.files.nifti import write_nifti
    from surfaceseg.files.nrrd import write_nrrd

    assert found.disagreement is not None
    (write_nrrd if path.suffix.lower() == ".nrrd" else write_nifti)(path, found.disagreement)


def _kept_inputs(options: Namespace, segmenter: "Segmenter") -> tuple[Path, ...]:
    """Every input, once it is sure that no output would replace one, or another output."""
    from surfaceseg.files.inputs import check_not_input
    from surfaceseg.files.outputs import EACH

    templates = [path for pair in options.template or () for path in pair]
    given = (options.image, options.markups, options.presegmentation, options.refit, *templates, *segmenter.files)
    inputs, extra = tuple(filter(None, given)), options.disagreement
    for path in (*options.output, *[extra] * bool(extra)):
        check_not_input(path, inputs)
        if EACH in path.name and (segmenter.gives_surface or path is extra):
            raise SurfaceSegError(f"'{path}' would be one file only, so leave {EACH} out of its name.")
    if extra and str(extra.resolve()).casefold() in (str(path.resolve()).casefold() for path in options.output):
        raise SurfaceSegError(f"'{extra}' is named both for the result and for the disagreement.")
    return inputs


def _templates(options: Namespace) -> "list[Template]":
    from surfaceseg.priornet.template import Template

    return [Template.read(image, labels) for image, labels in options.template or ()]


def _prompt(options: Namespace) -> Any:
    """A Point, a Box, a QuadMesh or None."""
    from surfaceseg.geometry.prompts import Box, Point

    if shape := options.presegmentation or options.refit:
        from surfaceseg.files.label_choice import label_choice
        from surfaceseg.shapes import quad_mesh

        labels: Any = label_choice(options.labels) or None
        if labels and len(labels) == 1 and isinstance(labels[0], str):
            return quad_mesh(shape, segment=labels[0])
        return quad_mesh(shape, labels=labels, segment=options.segment)
    if options.markups:
        from surfaceseg.files.markups import read_prompt

        return read_prompt(options.markups)
    if corners := options.box or options.region:
        return Box.from_corners(corners[:3], corners[3:])
    return Point(options.point) if options.point else None
