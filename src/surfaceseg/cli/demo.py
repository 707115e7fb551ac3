"""Segment a made-up prostate with the bundled model. Needs no data and no network."""

from argparse import ArgumentParser, Namespace

from surfaceseg.cli.shared import add_device, open_model, user_path


def describe(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=user_path, default="surfaceseg-demo", metavar="DIR", help="(default: %(default)s)"
    )
    add_device(parser)
    parser.set_defaults(model="prostate")


def run(options: Namespace) -> None:
    from surfaceseg.files.atomic import replacing
    from surfaceseg.files.nrrd import write_nrrd
    from surfaceseg.geometry.labels import label_bounds
    from surfaceseg.geometry.metrics import score
    from surfaceseg.geometry.prompts import Point, format_position
    from surfaceseg.geometry.rasterize import rasterize
    from surfaceseg.phantom import make_phantom

    image, truth = make_phantom()
    click = Point(label_bounds(truth).center.round())
    result = open_model(options).segment(image, click)
    paths = [options.output / f"phantom{end}" for end in (".vtp", ".seg.nrrd", ".png", "-image.nrrd")]
    result.save(*paths[:-1])
    with replacing(paths[-1]) as draft:
        write_nrrd(draft, image)

    scores = score(rasterize(result.mesh, truth), truth)
    print(f"Segmented a prostate-like phantom, not a patient, from one click at {format_position(click.center)}.")
    print(f"Volume {result.volume_ml:.1f} mL; the phantom's is {truth.array.sum() * truth.voxel_ml:.1f} mL.")
    print(f"Dice {scores.dice:.3f}, ASD {scores.asd_mm:.2f} mm, HD {scores.hd_mm:.1f} mm. Real scans are harder.")
    print("Wrote", *paths, sep="\n  ")
