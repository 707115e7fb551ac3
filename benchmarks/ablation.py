"""Score a model with its later parts switched off, to see what each adds.

    python benchmarks/ablation.py DATASET MODEL_OR_RECIPE [...] [--minutes N] [--split val]

A recipe is trained first. Zhou et al.'s ablation is that of zhou-ellipsoid and zhou-mean-shape.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import surfaceseg as ss
from surfaceseg.cli.shared import score_table
from surfaceseg.surface.model import SurfaceModel
from surfaceseg.surface.settings import RECIPES
from surfaceseg.training.dataset import read_case
from surfaceseg.training.evaluation import CaseScores, SimulatedUser, cases_of, mean_scores, mesh_scores


def model_of(name: str, dataset: str, minutes: float) -> SurfaceModel:
    if name not in RECIPES:
        return ss.load_model(name)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.safetensors"
        ss.train(dataset, path, recipe=name, minutes=minutes)
        return ss.load_model(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--minutes", type=float, default=6, help="for each recipe")
    parser.add_argument("--split", default="val")
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    user = SimulatedUser(options.draws)
    for name in options.models:
        model = model_of(name, options.dataset, options.minutes)
        iterations = model.network.crf.iterations
        rows: dict[str, list[CaseScores]] = {"presegmentation": [], "without the CRF": [], "whole": []}
        for files in cases_of(options.dataset, options.split):
            image, mask = read_case(files, model.info.labels or None)
            for variant, model.network.crf.iterations in (("without the CRF", 0), ("whole", iterations)):
                results = list(user.results(model, files.name, image, mask))
                rows[variant] += [mesh_scores(files.name, kind, result, mask) for kind, result in results]
            starts = [(kind, replace(result, mesh=result.presegmentation)) for kind, result in results]
            rows["presegmentation"] += [mesh_scores(files.name, kind, result, mask) for kind, result in starts]
        for variant, scores in rows.items():
            print(f"{model.info.training['recipe']}, {variant}\n{score_table(mean_scores(scores))}")


if __name__ == "__main__":
    main()
