"""Score a model on labelled scans, with seeded, imprecise prompts."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from surfaceseg.cli.shared import add_dataset, add_model, open_model, score_table, user_path
from surfaceseg.errors import SurfaceSegError


def describe(parser: ArgumentParser) -> None:
    add_dataset(parser, "those that the model was trained on")
    add_model(parser)
    parser.add_argument("-o", "--output", type=user_path, metavar="SCORES.csv", help="one row for each case and prompt")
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
    from surfaceseg.training.evaluation import evaluate, mean_scores

    output = options.output
    if output and (output.suffix.lower() != ".csv" or output.resolve() == (options.dataset / "cases.csv").resolve()):
        raise SurfaceSegError(f"The scores must go to a .csv file other than the data set's cases.csv, not '{output}'.")
    if output:
        check_writable(output)
    given = {
        name: getattr(options, name)
        for name in ("split", "draws", "pins", "seed", "box_error_mm", "point_error_mm")
        if name in options
    }
    rows = evaluate(options.dataset, open_model(options), labels=options.labels, **given)
    if output:
        write_scores(output, rows)
    print(f"Mean scores on {len({row.case for row in rows})} cases:\n{score_table(mean_scores(rows))}")
