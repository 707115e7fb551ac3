"""List the bundled models, or describe one model."""

from argparse import ArgumentParser, Namespace

from surfaceseg.cli.shared import score_table


def describe(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="NAME_OR_FILE", help="show this model's card or scores")


def run(options: Namespace) -> None:
    from surfaceseg.files.model_file import bundled_models, find_model, read_model_info
    from surfaceseg.surface.settings import Settings

    bundled = bundled_models()
    if options.model in bundled:
        print(bundled[options.model].with_suffix(".md").read_text(encoding="utf-8"))
        return
    for name in [options.model] if options.model else bundled:
        info = read_model_info(find_model(name))
        subject = " on ".join(filter(None, (info.structure.name, info.sequence)))
        if info.method == "priornet":
            structures = ", ".join(f"{value} {structure.name}" for value, structure in info.by_label.items())
            print(f"{name}: {subject}, by Prior-Net: {structures}")
        else:
            print(f"{name}: {subject}, from a {' or a '.join(Settings.of(info).prompts)}")
        if info.scores:
            print(score_table(info.scores))
    if not options.model:
        print("Scores are on cases that were not trained on. `surfaceseg models NAME` shows a model's card.")
