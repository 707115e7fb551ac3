"""Kills, full disks, second jobs, sleep and full GPUs lose nothing."""

import errno
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from heads import CPU, TINY, head, head_dataset, head_job
from phantoms import egg, egg_dataset

import surfaceseg as ss
from surfaceseg.files.model_file import read_model_info, template_files
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.training import clock, fitting, loop, shelf
from surfaceseg.training.checkpoint import Checkpoint
from surfaceseg.training.clock import Watch
from surfaceseg.training.priornet.task import PriorTask

BRIEF = {"method": "priornet", "minutes": 0.001}  # ten steps


class Killed(BaseException):
    pass


def until(step):
    def die(progress):
        if progress.step == step:
            raise Killed

    return die


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return head_dataset(tmp_path_factory.mktemp("heads"), 1)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("surfaceseg.training.priornet.planning._patch", lambda *_: (16, 16, 16))


def steps_of(dataset, output, **options):
    reports = []
    ss.train(dataset, output, on_progress=reports.append, **options)
    return [report.step for report in reports if report.phase == "Training"]


@pytest.mark.parametrize("method", ["surface", "priornet"])
def test_a_run_goes_on_where_it_died_and_only_then_replaces_the_earlier_model(tmp_path, dataset, method):
    dataset = dataset if method == "priornet" else egg_dataset(tmp_path / "eggs", 1)
    output, options = tmp_path / "m.safetensors", BRIEF | {"method": method}
    output.write_text("earlier")
    with pytest.raises(Killed):
        ss.train(dataset, output, on_progress=until(7), **options)
    assert output.read_text() == "earlier"
    assert steps_of(dataset, output, **options) == [7, 8, 9, 10]
    assert ss.load_model(output).info.training["steps"] == 10
    assert set(tmp_path.glob("m.*")) <= {output, *template_files(output)}


def test_a_restored_optimiser_takes_the_very_same_next_step():
    job = head_job(1, mirror=False, **TINY)
    first, second = (PriorTask(job, CPU, seed) for seed in (0, 1))
    for _ in range(3):
        first.step(0.5)
    second.optimiser.restore(first.optimiser.state())
    pair, _ = first.pairs.batch(2)
    for task in (first, second):
        task.optimiser.step(task.network(pair).square().mean(), 0.01)
    torch.testing.assert_close(first.network.state_dict(), second.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("change", ["options", "labels", "names", "damage"])
def test_a_checkpoint_that_does_not_fit_is_put_aside_and_not_used(tmp_path, dataset, change):
    dataset, output = shutil.copytree(dataset, tmp_path / "cases"), tmp_path / "m.safetensors"
    with pytest.raises(Killed):
        ss.train(dataset, output, on_progress=until(3), **BRIEF)
    checkpoint = tmp_path / "m.checkpoint"
    if change == "labels":
        write_nrrd(dataset / "labels" / "patient_0.nrrd", head(0, wobble=1.1)[1])
    if change == "names":
        (dataset / "structures.csv").write_text("value,name\n3,Left caudate\n7,Right caudate\n300,Stem\n")
    if change == "damage":
        checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    before = checkpoint.read_bytes()
    assert steps_of(dataset, output, seed=int(change == "options"), **BRIEF)[0] == 1
    assert (tmp_path / "m.checkpoint-earlier").read_bytes() == before


@pytest.mark.parametrize("writes", [0, 4, 11])
def test_a_full_disk_stops_the_run_with_its_cause_and_it_can_go_on(tmp_path, dataset, monkeypatch, writes):
    output, left, fsync = tmp_path / "m.safetensors", [writes], os.fsync

    def filling(handle):
        left[0] -= os.path.isfile(handle)  # noqa: PTH113
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(handle)

    output.write_text("earlier")
    with monkeypatch.context() as patch, pytest.raises(ss.SurfaceSegError, match="disk is full"):
        patch.setattr(os, "fsync", filling)
        ss.train(dataset, output, **BRIEF)
    assert output.read_text() == "earlier"
    assert (steps_of(dataset, output, **BRIEF)[0] > 1) == (writes > 0)
    assert ss.load_model(output).segment(head(3)[0]).volumes_ml[3] > 0


def test_a_killed_command_lets_go_of_its_lock_and_is_resumed(tmp_path, dataset):
    output = tmp_path / "m.safetensors"
    options = ["--method", "priornet", "--minutes", "60", "-o", output]
    job = subprocess.Popen([sys.executable, "-m", "surfaceseg", "train", dataset, *options], stderr=subprocess.DEVNULL)
    try:
        while not (tmp_path / "m.checkpoint").exists():
            assert job.poll() is None
            time.sleep(0.05)
        with pytest.raises(ss.SurfaceSegError, match="Another run is training"):
            ss.train(dataset, output, **BRIEF)
    finally:
        job.kill()
        job.wait()
    kept, reports = Checkpoint.read(tmp_path / "m.checkpoint"), []
    info = ss.train(
        dataset,
        output,
        method="priornet",
        minutes=60,
        on_progress=reports.append,
        should_stop=lambda: reports and reports[-1].step,
    )
    assert info.training["steps"] == kept.place.done + 1
    assert reports[-1].seconds_left <= 3600 - kept.elapsed


def test_cross_validation_goes_on_in_the_fold_where_it_died(tmp_path, monkeypatch):
    dataset, output, fits, fit = head_dataset(tmp_path / "cases", 4), tmp_path / "m.safetensors", [], fitting.fit

    def counted(job, *arguments, resumed, **options):
        fits.append(resumed and resumed.fold)
        return fit(job, *arguments, resumed=resumed, steps=10, **options)

    monkeypatch.setattr("surfaceseg.training.run.fit", counted)
    options = {"method": "priornet", "minutes": 60, "folds": 2}
    with pytest.raises(Killed):
        ss.train(dataset, output, on_progress=lambda at: len(fits) == 3 and until(3)(at), **options)
    info = ss.train(dataset, output, **options)
    assert fits == [None, None, None, 2] and info.training["cases"] == info.training["validation_cases"] == 4


def test_weights_that_are_not_finite_are_never_saved(tmp_path, dataset, monkeypatch):
    def spoil(task, fraction):
        task.network.head.weight.data.fill_(np.nan)
        return 1.0

    monkeypatch.setattr(PriorTask, "step", spoil)
    with pytest.raises(ss.SurfaceSegError, match="finite"):
        ss.train(dataset, tmp_path / "m.safetensors", **BRIEF)
    assert not list(tmp_path.glob("m.*"))


def test_sleep_does_not_use_up_the_budget(monkeypatch):
    hour = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: hour[0])
    with clock.waking_time() as now:
        watch = Watch(60, started=0, now=now)
        for seconds in (1, 2, 3600, 1):
            hour[0] += seconds
            now()
        assert watch.elapsed == 4


def test_a_full_gpu_leads_to_smaller_batches_and_then_to_the_cpu(tmp_path, monkeypatch):
    tried = []

    class OnFullGpu(PriorTask):
        def __init__(self, job, device, seed):
            super().__init__(job, CPU, seed)
            self.kind, self.batch_size = device.type, 2 if device == CPU else 8

        def step(self, fraction):
            tried.append((self.kind, self.batch_size, self.network.trust.item()))
            if self.kind != "cpu" and (self.batch_size > 4 or fraction > 0.25):
                raise RuntimeError("MPS backend out of memory")
            return super().step(fraction)

    monkeypatch.setitem(fitting.TASKS, "priornet", OnFullGpu)
    fitting.fit(head_job(1, **TINY), tmp_path / "m.safetensors", torch.device("mps"), Watch(1e6), steps=10)
    assert list(dict.fromkeys(each[:2] for each in tried)) == [("mps", 8), ("mps", 4), ("mps", 2), ("cpu", 2)]
    moved = next(n for n, each in enumerate(tried) if each[0] == "cpu")
    assert tried[moved][2] == tried[moved - 1][2] != tried[0][2]  # what was learned comes along
    assert read_model_info(tmp_path / "m.safetensors").training["device"] == "cpu"


def test_cases_beyond_the_memory_allowed_come_back_from_disk_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MEMORY_BYTES", 300_000)
    monkeypatch.setattr(shelf, "_FILE_BYTES", 500_000)
    volumes = [part for seed in range(4) for part in egg(seed)]
    with shelf.Shelf(tmp_path) as room:
        kept = [room.keep(volume) for volume in volumes]
        assert kept[0] is volumes[0] and not any(each.array.flags.writeable for each in kept[1:])
        for ours, theirs in zip(kept, volumes, strict=True):
            np.testing.assert_array_equal(ours.array, theirs.array, strict=True)
    del kept, ours, room
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["surface", "priornet"])
def test_both_methods_train_on_cases_kept_on_disk(tmp_path, monkeypatch, method):
    monkeypatch.setattr(shelf, "MEMORY_BYTES", 0)
    monkeypatch.setattr("surfaceseg.training.augmentation._DEVICE_BYTES", 0)
    info = ss.train(egg_dataset(tmp_path / "eggs", 2), tmp_path / "m.safetensors", method=method, minutes=0.001)
    assert all(means["dice"] > 0.7 for means in info.scores.values()) and info.scores
