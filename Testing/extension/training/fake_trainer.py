"""A job process whose `surfaceseg.train` follows the script that the organ's name picks."""

import math
import os
import time
from dataclasses import replace

import numpy as np

import surfaceseg
from surfaceseg.files.model_file import ModelInfo, template_files, write_model
from surfaceseg.structure import Structure
from surfaceseg.training.progress import Progress
from surfaceseg_slicer.child_process import serve
from surfaceseg_slicer.training import job_process


def train(dataset, output, *, method, name, sequence, labels, minutes, recipe, device, folds, on_progress, should_stop):
    if name == "Refused":
        raise surfaceseg.SurfaceSegError("The loss is no longer a <b>finite</b> number.")
    facts = {"dataset": dataset, "minutes": minutes, "recipe": recipe, "device": device}
    means = {"dice": 0.875} | ({"dice_margin": 0.1 / folds, "asd_mm": 1.5, "asd_mm_margin": 0.25} if folds else {})
    info = ModelInfo(method, Structure(name), sequence, tuple(labels or ()), {}, {"box": means}, facts)
    checkpoint = output.with_suffix(".checkpoint")
    resumed = checkpoint.exists()
    if method == "priornet":
        scores = {"Left <half>": {"dice": 0.9}, "Label 2": {"dice": 0.7}, "mean": {"dice": 0.8}}
        info = replace(info, labels=(1, 2), structures=(Structure("Left <half>"), Structure("Label 2")))
        info = replace(info, scores=scores, training=facts | {"labels": labels, "resumed": resumed})
        for file in template_files(output):
            file.write_text("a patient")
    write_model(output, info, {"weight": np.zeros(1)})
    for step in range(3, 7) if resumed else range(1, 5):
        on_progress(Progress("Training", step / 10, 200, step, loss=math.exp(-step)))
        on_progress(Progress("Training", step / 10, 200, step, validation_dice=min(0.5 + step / 10, 1)))
    if name == "Interrupted":
        checkpoint.touch()
    if name in ("Killed", "Interrupted") and not resumed:
        os._exit(9)
    deadline = time.monotonic() + 60
    while name == "Slow" and not should_stop() and time.monotonic() < deadline:
        time.sleep(0.02)
    return info


surfaceseg.train = train
serve(job_process.train)
