"""Mesh a manual label, with the vertex numbering of a model's results."""

import sys
from argparse import ArgumentParser, Namespace

from surfaceseg.cli.shared import add_outputs, user_path


def describe(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=user_path, metavar="LABELS", help="a label map, a .seg.nrrd or a closed mesh")
    add_outputs(parser, ".vtp .vtk .obj .stl .ply")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--labels", type=int, nargs="+", metavar="N", help="label values to merge (default: all)")
    choice.add_argument("--segment", metavar="NAME", help="one segment, by its name or its value")
    numbering = parser.add_mutually_exclusive_group()
    numbering.add_argument(
        "--numbering", choices=("radial", "conformal"), help="conformal (default) suits any organ, radial compact ones"
    )
    numbering.add_argument("--model", metavar="NAME_OR_FILE", help="number the vertices as this model does")


def run(options: Namespace) -> None:
    from surfaceseg.files.inputs import check_not_input
    from surfaceseg.files.meshes import MESH_ENCODERS
    from surfaceseg.files.model_file import find_model, read_model_info
    from surfaceseg.files.outputs import check_output, save_mesh
    from surfaceseg.shapes import quad_mesh
    from surfaceseg.surface.settings import Settings

    for path in options.output:
        check_output(path, tuple(MESH_ENCODERS))
        check_not_input(path, [options.source])
    numbering = options.numbering or "conformal"
    if options.model is not None:
        numbering = Settings.of(read_model_info(find_model(options.model))).numbering

    mesh = quad_mesh(options.source, labels=options.labels, segment=options.segment, numbering=numbering)
    save_mesh(options.output, mesh)
    if mesh.numbering != numbering:
        print(
            f"The shape is too concave to be numbered {numbering}: do not compare it with such meshes.", file=sys.stderr
        )
    print(f"{mesh.volume_ml:.1f} mL, {mesh.numbering} numbering")
