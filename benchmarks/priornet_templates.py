"""Score a Prior-Net model with its own template, with training scans, and with a wrong and a blank template.

    python benchmarks/priornet_templates.py DATASET MODEL [--most N]

The product refuses a blank template, so the last two are made inside the network, after a true alignment: the wrong
one is turned upside down and back to front.
"""

import argparse

import numpy as np
import torch

import surfaceseg as ss
from surfaceseg.priornet.network import Pair
from surfaceseg.training.dataset import read_label_case
from surfaceseg.training.evaluation import cases_of
from surfaceseg.training.held_cases import at_most
from surfaceseg.training.priornet.scoring import label_scores
from surfaceseg.training.scores import MEAN

SPOILT = {
    "wrong": lambda pair: Pair(pair.image, pair.template.flip(1, 2), pair.classes.flip(1, 2)),
    "blank": lambda pair: Pair(pair.image, torch.zeros_like(pair.template), torch.zeros_like(pair.classes)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("model")
    parser.add_argument("--most", type=int, default=50, help="of the val cases")
    options = parser.parse_args()
    model = ss.load_model(options.model)
    cases, scans = (
        [read_label_case(files, model.info.by_label) for files in at_most(cases_of(options.dataset, split), count)]
        for split, count in (("val", options.most), ("train", 3))
    )

    def report(name: str, templates: list[ss.Template]) -> None:
        rows = [label_scores("", model.segment(image, templates=templates), labels, False) for image, labels in cases]
        print(
            f"{name:22} {np.mean([row.scores.dice for case in rows for row in case if row.prompt == MEAN]):.3f}",
            flush=True,
        )

    report("its own", [])
    report("one training scan", [ss.Template(*scans[0])])
    report("three training scans", [ss.Template(*scan) for scan in scans])
    for name, spoil in SPOILT.items():
        with model.network.register_forward_pre_hook(lambda _, given, spoil=spoil: (spoil(given[0]),)):
            report(name, [])


if __name__ == "__main__":
    main()
