"""Train the bundled prostate model on every case, and a twin that leaves out the data set's `val` cases to score it.

    python tools/bundle_prostate.py pack DATASET cases.npz
    python tools/bundle_prostate.py all cases.npz RUNS
    python tools/bundle_prostate.py train cases.npz RUNS
    python tools/bundle_prostate.py finish cases.npz RUNS

`all` and `train` need only torch, numpy, scipy and safetensors, so they also run on a bare GPU machine. `finish` gives
both models the twin's scores and calibration, and writes the first into the package.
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
from surfaceseg.training.clock import Watch
from surfaceseg.training.evaluation import mean_scores
from surfaceseg.training.fitting import fit
from surfaceseg.training.held_cases import Case, set_aside
from surfaceseg.training.jobs import Job
from surfaceseg.training.reading import read_cases
from surfaceseg.training.run import planned
from surfaceseg.training.surface_task import measured

DRAWS, STEPS = 5, 2500
CREDIT = (
    "Trained on the 3 T scans of the NCI-ISBI 2013 challenge (Radboud University Nijmegen Medical Centre; Bloch et "
    "al., The Cancer Imaging Archive, doi:10.7937/K9/TCIA.2015.zF0vlOPv), CC BY 3.0."
)
INFO = ModelInfo("surface", known_structure("Prostate"), "T2 MRI", (), {}, credit=CREDIT)
UNHURRIED = Watch(1e6)


def splits(cases: list[Case]) -> dict[str, tuple[list[Case], list[Case]]]:
    return {"all": (cases, []), "train": set_aside(cases)}


def pack(dataset: Path, archive: Path) -> None:
    cases = read_cases(dataset, INFO, UNHURRIED)[1]
    arrays = {"names": np.array([(case.name, case.person, case.split) for case in cases])}
    for case in cases:
        for part, volume in (("image", case.image), ("mask", case.mask)):
            arrays |= {f"{case.name} {part}": volume.array, f"{case.name} {part} affine": volume.affine}
    for part, split in splits(cases).items():
        job = planned(INFO, "default", *split, UNHURRIED, choose_device("cpu")[0])
        arrays |= {f"{part} settings": np.array(json.dumps(job.info.settings)), f"{part} shape": job.prior["shape"]}
    np.savez_compressed(archive, **arrays)


def unpack(archive: Path) -> dict[str, Job]:
    with np.load(archive) as arrays:

        def volume(key: str) -> Volume:
            return Volume(arrays[key], arrays[f"{key} affine"])

        names = arrays["names"].tolist()
        cases = [Case(name, *rest, volume(f"{name} image"), volume(f"{name} mask")) for name, *rest in names]
        settings = {part: json.loads(arrays[f"{part} settings"].item()) for part in splits(cases)}
        return {
            part: Job(replace(INFO, settings=settings[part]), {"shape": arrays[f"{part} shape"]}, "default", *split)
            for part, split in splits(cases).items()
        }


def train(archive: Path, runs: Path, part: str, steps: int) -> None:
    job = replace(unpack(archive)[part], validation=[])  # the held-out cases must not choose the checkpoint
    fit(job, runs / f"{part}.safetensors", choose_device("auto", training=True)[0], UNHURRIED, steps=steps)


def finish(archive: Path, runs: Path) -> None:
    whole, twin = runs / "all.safetensors", runs / "train.safetensors"
    model = load_model(twin)
    uncalibrated = replace(model, info=replace(model.info, calibration={}))
    held = measured(uncalibrated, unpack(archive)["train"].validation, DRAWS)
    for source, target in ((twin, twin), (whole, BUNDLED / "prostate.safetensors")):
        write_model(target, held.written_into(read_model_info(source)), read_tensors(source))
    print(score_table(mean_scores(held.rows)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["pack", "all", "train", "finish"])
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    if options.step in ("all", "train"):
        train(*options.paths, options.step, options.steps)
    else:
        {"pack": pack, "finish": finish}[options.step](*options.paths)
