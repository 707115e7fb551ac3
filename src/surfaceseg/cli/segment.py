"""Outline an organ from a point or a box."""

from argparse import ArgumentParser, Namespace

from surfaceseg.cli.shared import add_model, open_model, user_path
from surfaceseg.errors import SurfaceSegError


def describe(parser: ArgumentParser) -> None:
    parser.add_argument(
        "image", type=user_path, metavar="IMAGE", help="a NIfTI, NRRD or MetaImage file, or a DICOM folder"
    )
    add_model(parser)
    prompt = parser.add_mutually_exclusive_group(required=True)
    prompt.add_argument("--point", type=float, nargs=3, metavar=tuple("RAS"), help="near the organ's centre, in mm")
    prompt.add_argument("--box", type=float, nargs=6, metavar=tuple("RASRAS"), help="two opposite corners, in mm")
    prompt.add_argument("--markups", type=user_path, metavar="FILE.mrk.json", help="a point or an ROI saved by Slicer")
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        action="append",
        required=True,
        metavar="FILE",
        help="may be repeated; mesh: .vtp .vtk .obj .stl .ply; label map: .nii .nii.gz .nrrd .seg.nrrd; picture: .png",
    )


def run(options: Namespace) -> None:
    from surfaceseg.files.images import read_volume
    from surfaceseg.files.markups import read_prompt
    from surfaceseg.files.model_file import find_model, read_model_info
    from surfaceseg.files.outputs import check_output
    from surfaceseg.geometry.prompts import Box, Point, Prompt
    from surfaceseg.surface.settings import needed_voxels

    # All input is checked before torch loads, so that a mistake shows at once.
    prompt: Prompt
    if options.markups:
        prompt = read_prompt(options.markups)
    else:
        prompt = Point(options.point) if options.point else Box.from_corners(options.box[:3], options.box[3:])
    info = read_model_info(find_model(options.model))
    volume = read_volume(options.image)
    needed_voxels(info, volume, prompt)
    for path in options.output:
        check_output(path)
        if path.exists() and path.samefile(options.image):
            raise SurfaceSegError(f"The output '{path}' is the image itself; choose another name.")

    result = open_model(options).segment(volume, prompt)
    result.save(*options.output)
    print(f"{info.structure.name}: {result.volume_ml:.1f} mL")
