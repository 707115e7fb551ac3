"""Train the bundled prostate model, and cross-validate its recipe.

    python tools/bundle_prostate.py pack DATASET cases.npz
    python tools/bundle_prostate.py train cases.npz RUNS --fold all     and again for each fold from 0 to 3
    python tools/bundle_prostate.py finish cases.npz RUNS

This is `surfaceseg train --folds 4` in steps, so that the runs can share a GPU machine that has only torch, numpy,
scipy and safetensors. `finish` scores each fold's model on its held-out cases, and writes the bundled model.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from surfaceseg.cli.shared import score_table
from surfaceseg.devices import choose_device
from surfaceseg.files.model_file import BUNDLED, ModelInfo, read_model_info, read_tensors, write_model
from surfaceseg.geometry.volume import Volume
from surfaceseg.models import load_model
from surfaceseg.structure import known_structure
from surfaceseg.training.evaluation import SimulatedUser, mean_scores
from surfaceseg.training.fitting import HeldOut, Job, fit
from surfaceseg.training.held_cases import Case, cross_validation
from surfaceseg.training.loop import Watch
from surfaceseg.training.run import planned, read_cases

FOLDS, DRAWS, STEPS = 4, 5, 4000
CREDIT = (
    "Trained on the 3 T scans of the NCI-ISBI 2013 challenge (Radboud University Nijmegen Medical Centre; Bloch et "
    "al., The Cancer Imaging Archive, doi:10.7937/K9/TCIA.2015.zF0vlOPv), CC BY 3.0."
)
INFO = ModelInfo("surface", known_structure("Prostate"), "T2 MRI", (), {}, credit=CREDIT)
UNHURRIED = Watch(1e6)


def splits(cases: list[Case]) -> dict[str, tuple[list[Case], list[Case]]]:
    return {"all": (cases, [])} | {str(fold): split for fold, split in enumerate(cross_validation(cases, FOLDS))}


def pack(dataset: Path, archive: Path) -> None:
    cases = read_cases(dataset, None, UNHURRIED)
    arrays = {"names": np.array([(case.name, case.person, case.split) for case in cases])}
    for case in cases:
        for part, volume in (("image", case.image), ("mask", case.mask)):
            arrays |= {f"{case.name} {part}": volume.array, f"{case.name} {part} affine": volume.affine}
    for fold, split in splits(cases).items():
        job = planned(INFO, "default", *split, UNHURRIED)
        arrays |= {f"{fold} settings": np.array(json.dumps(job.info.settings)), f"{fold} shape": job.shape}
    np.savez_compressed(archive, **arrays)


def unpack(archive: Path) -> dict[str, Job]:
    with np.load(archive) as arrays:

        def volume(key: str) -> Volume:
            return Volume(arrays[key], arrays[f"{key} affine"])

        names = arrays["names"].tolist()
        cases = [Case(name, *rest, volume(f"{name} image"), volume(f"{name} mask")) for name, *rest in names]
        settings = {fold: json.loads(arrays[f"{fold} settings"].item()) for fold in splits(cases)}
        return {
            fold: Job(replace(INFO, settings=settings[fold]), arrays[f"{fold} shape"], "default", *split)
            for fold, split in splits(cases).items()
        }


def train(archive: Path, runs: Path, fold: str, steps: int) -> None:
    job = replace(unpack(archive)[fold], validation=[])  # the held-out cases must not choose the checkpoint
    fit(job, runs / f"{fold}.safetensors", choose_device("auto", training=True)[0], UNHURRIED, steps=steps)


def finish(archive: Path, runs: Path) -> None:
    held, pinned = HeldOut(), []
    for fold, job in unpack(archive).items():
        model = load_model(runs / f"{fold}.safetensors")
        held += HeldOut.measure(model, job.validation, DRAWS)
        pinned += [row for c in job.validation for row in SimulatedUser(pins=5).scores(model, c.name, c.image, c.mask)]
    info = held.written_into(read_model_info(runs / "all.safetensors"))
    write_model(BUNDLED / "prostate.safetensors", info, read_tensors(runs / "all.safetensors"))
    print(score_table(info.scores), "After five pins:", score_table(mean_scores(pinned)), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["pack", "train", "finish"])
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("--fold", default="all")
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    if options.step == "train":
        train(*options.paths, options.fold, options.steps)
    else:
        {"pack": pack, "finish": finish}[options.step](*options.paths)
