"""Score a model on labelled scans; a surface model gets seeded, imprecise prompts."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from surfaceseg.cli.shared import add_dataset, add_model, open_model, score_table, user_path
from surfaceseg.errors import SurfaceSegError

_TABLES = ("cases.csv", "structures.csv")


def describe(parser: ArgumentParser) -> None:
    add_dataset(parser, "those that the model was trained on")
    add_model(parser)
    parser.add_argument(
        "-o", "--output", type=user_path, metavar="SCORES.csv", help="one row for each case and prompt or structure"
    )
    parser.add_argument(
        "--template",
        type=user_path,
        nargs=2,
        action="append",
        default=[],
        metavar=("IMAGE", "LABELS"),
        help="for Prior-Net, in place of its own; may be repeated",
    )
    prompts = parser.add_argument_group("cases and prompts", argument_default=SUPPRESS)
    prompts.add_argument("--split", help="only the cases with this split in cases.csv, such as val")
    prompts.add_argument("--draws", type=int, metavar="N", help="prompts of each kind for each case (default: 1)")
    prompts.add_argument("--pins", type=int, metavar="N", help="corrections, each at the worst place (default: 0)")
    prompts.add_argument("--seed", type=int, help="(default: 0)")
    prompts.add_argument("--box-error", dest="box_error_mm", type=float, metavar="MM", help="on each face (default: 2)")
    prompts.add_argument(
        "--point-error", dest="point_error_mm", type=float, metavar="MM", help="on each axis (default: 3)"
    )


def run(options: Namespace) -> None:
    from surfaceseg.files.atomic import check_writable
    from surfaceseg.files.score_table import write_scores
    from surfaceseg.priornet.template import Template
    from surfaceseg.training.evaluation import evaluate, mean_scores

    output = options.output
    if output:
        place = output.resolve()
        if output.suffix.lower() != ".csv" or (
            place.name.lower() in _TABLES and place.parent == options.dataset.resolve()
        ):
            tables = " or ".join(_TABLES)
            raise SurfaceSegError(
                f"The scores must go to a .csv file other than the data set's {tables}, not '{output}'."
            )
        check_writable(output)
    given = {
        name: getattr(options, name)
        for name in ("split", "draws", "pins", "seed", "box_error_mm", "point_error_mm")
        if name in options
    }
    model, templates = open_model(options), [Template.read(*pair) for pair in options.template]
    rows = evaluate(options.dataset, model, labels=options.labels, templates=templates, **given)
    if output:
        write_scores(output, rows, "prompt" if model.info.method == "surface" else "structure")
    print(f"Mean scores on {len({row.case for row in rows})} cases:\n{score_table(mean_scores(rows))}")
