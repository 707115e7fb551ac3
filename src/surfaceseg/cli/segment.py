"""Outline an organ from a point, a box or a rough shape."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, cast

from surfaceseg.cli.shared import add_model, add_outputs, open_model, user_path
from surfaceseg.errors import SurfaceSegError

if TYPE_CHECKING:
    from surfaceseg.geometry.mesh import QuadMesh
    from surfaceseg.geometry.prompts import Prompt


def describe(parser: ArgumentParser) -> None:
    parser.add_argument(
        "image", type=user_path, metavar="IMAGE", help="a NIfTI, NRRD or MetaImage file, or a DICOM folder"
    )
    add_model(parser)
    prompt = parser.add_mutually_exclusive_group(required=True)
    prompt.add_argument("--point", type=float, nargs=3, metavar=tuple("RAS"), help="near the organ's centre, in mm")
    prompt.add_argument("--box", type=float, nargs=6, metavar=tuple("RASRAS"), help="two opposite corners, in mm")
    prompt.add_argument("--markups", type=user_path, metavar="FILE.mrk.json", help="a point or an ROI saved by Slicer")
    prompt.add_argument("--presegmentation", type=user_path, metavar="FILE", help="a rough mask or mesh to refine")
    prompt.add_argument(
        "--refit", type=user_path, metavar="FILE", help="a mask or mesh whose shape is kept, but for pins"
    )
    parser.add_argument("--labels", type=int, nargs="+", metavar="N", help="the values of that mask to merge")
    parser.add_argument("--segment", metavar="NAME", help="or the name of its segment")
    parser.add_argument(
        "--pin",
        type=float,
        nargs="+",
        action="extend",
        default=[],
        metavar="R A S",
        help="points on the boundary, oldest first",
    )
    add_outputs(parser, "mesh: .vtp .vtk .obj .stl .ply; label map: .nii .nii.gz .nrrd .seg.nrrd; picture: .png")


def run(options: Namespace) -> None:
    from surfaceseg.files.images import read_volume
    from surfaceseg.files.model_file import find_model, read_model_info
    from surfaceseg.files.outputs import check_output
    from surfaceseg.geometry.prompts import Point, format_position
    from surfaceseg.surface.result import CUT
    from surfaceseg.surface.settings import needed_voxels

    # All input is checked before torch loads, so that a mistake shows at once.
    prompt, pins = _prompt(options), [Point(options.pin[n : n + 3]).center for n in range(0, len(options.pin), 3)]
    info = read_model_info(find_model(options.model))
    volume = read_volume(options.image)
    needed_voxels(info, volume, prompt)
    inputs = {"image": options.image, "presegmentation": options.presegmentation, "shape to refit": options.refit}
    for path in options.output:
        check_output(path)
        for role, source in inputs.items():
            if source and path.exists() and path.samefile(source):
                raise SurfaceSegError(f"The output '{path}' is the {role} itself; choose another name.")

    model = open_model(options)
    result = model.refit(volume, cast("QuadMesh", prompt)) if options.refit else model.segment(volume, prompt)
    if pins:
        result = result.with_pins(pins)
    result.save(*options.output)
    print(f"{info.structure.name}: {result.volume_ml:.1f} mL" + f" ({CUT})" * result.cut)
    missed = [f"The pin at {format_position(pin)} could not be met." for pin in result.pins[~result.pins_met]]
    for warning in (*result.warnings, *missed):
        print(f"Warning: {warning}", file=sys.stderr)


def _prompt(options: Namespace) -> "Prompt | QuadMesh":
    from surfaceseg.geometry.prompts import Box, Point

    if shape := options.presegmentation or options.refit:
        from surfaceseg.shapes import quad_mesh

        return quad_mesh(shape, labels=options.labels, segment=options.segment)
    if options.labels or options.segment:
        raise SurfaceSegError("--labels and --segment choose a part of --presegmentation or --refit, and need one.")
    if options.markups:
        from surfaceseg.files.markups import read_prompt

        return read_prompt(options.markups)
    return Point(options.point) if options.point else Box.from_corners(options.box[:3], options.box[3:])
