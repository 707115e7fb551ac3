"""Options and output that several commands have in common."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

_COLUMNS = {"dice": ("Dice", 3), "asd_mm": ("ASD, mm", 2), "hd_mm": ("HD, mm", 1), "hd95_mm": ("HD95, mm", 1)}


def user_path(text: str) -> Path:
    from surfaceseg.files.conventions import as_path

    return as_path(text)


def add_outputs(parser: ArgumentParser, formats: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        action="append",
        required=True,
        metavar="FILE",
        help=f"may be repeated; {formats}",
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (default: a GPU if one works), cpu, cuda or mps")


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, metavar="NAME_OR_FILE", help="a bundled model's name, or a model file"
    )
    add_device(parser)


def add_dataset(parser: ArgumentParser, default_labels: str) -> None:
    parser.add_argument("dataset", type=user_path, metavar="DATASET", help="a folder with images/ and labels/")
    parser.add_argument(
        "--labels",
        nargs="+",
        metavar="LABEL",
        help=f"values or names, which a surface model merges and Prior-Net keeps apart (default: {default_labels})",
    )


def open_model(options: Namespace) -> Any:
    from surfaceseg.models import load_model
    from surfaceseg.segmenter import why_on_cpu

    model = load_model(options.model, options.device)
    if note := why_on_cpu(model):
        print(note, file=sys.stderr)
    return model


def score_table(scores: dict[str, dict[str, float]]) -> str:
    """Mean scores by kind of prompt or by structure, with their 95 % confidence intervals."""

    def cell(means: dict[str, float], key: str, digits: int) -> str:
        return " +- ".join(f"{means[name]:.{digits}f}" for name in (key, f"{key}_margin") if name in means)

    subject = "prompt" if scores.keys() <= {"box", "point"} else "structure"
    width = max(map(len, [subject, *scores]))
    columns = {key: column for key, column in _COLUMNS.items() if any(key in means for means in scores.values())}
    lines = [subject.ljust(width) + "".join(f"{title:>17}" for title, _ in columns.values())]
    for name, means in scores.items():
        lines.append(
            name.ljust(width) + "".join(f"{cell(means, key, digits):>17}" for key, (_, digits) in columns.items())
        )
    return "\n".join(lines)
