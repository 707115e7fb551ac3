"""Real processes: killed, side by side, and as `torchrun` starts them."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import surfaceseg as ss
from surfaceseg.batch.store import Store

# With a file's name as its first argument, the job stops just before it puts that file in place.
JOB = """
import pathlib, sys
from fake_labeller import FAKE_MODELS
from surfaceseg.cli import main
from surfaceseg.segmenter import Segmenter

Segmenter.models, replace = FAKE_MODELS, pathlib.Path.replace
def stopping(self, target):
    if pathlib.Path(target).name == sys.argv[1] and "drafts" not in pathlib.Path(target).parts:
        print("stopped", flush=True)
        sys.stdin.read()
    return replace(self, target)
pathlib.Path.replace = stopping
sys.exit(main(["segment", *sys.argv[2:]]))
"""
FORMATS, REGION = (".nii", ".nrrd"), (0, 0, 0, 25, 25, 25)


@pytest.fixture
def start(scans, model, out):
    jobs = []

    def job(stop_at="", *more, **variables):
        words = [sys.executable, "-c", JOB, stop_at, scans, "--model", model, "-o", out, "--format", *FORMATS, *more]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        jobs.append(subprocess.Popen(list(map(str, words)), text=True, env=environment, **pipes))
        assert not stop_at or jobs[-1].stdout.readline() == "stopped\n", jobs[-1].stderr.read()
        return jobs[-1]

    yield job
    for each in jobs:
        each.kill()
        each.communicate()


def voxels(out):
    return {path.name: np.count_nonzero(ss.read_volume(path).array) for path in out.glob("*.n*")}


@pytest.mark.parametrize("stop_at", ["ben.json", "ben.nrrd", "results.csv"])
def test_a_killed_job_loses_nothing_and_the_next_finishes_it(start, segment, out, stop_at):
    segment(formats=FORMATS)
    before, table = voxels(out), (out / "results.csv").read_bytes()
    job = start(stop_at, "--region", *REGION)
    job.kill()
    job.wait()
    assert all(count in (64, before[name]) for name, count in voxels(out).items()) and len(voxels(out)) == 6
    assert (out / "results.csv").read_bytes() == table
    lines = []
    segment(formats=FORMATS, region=ss.Box.from_corners(REGION[:3], REGION[3:]), on_progress=lines.append)
    # The case that the job died in goes last.
    rest = ["ben: kept.", "cy: kept."] if stop_at == "results.csv" else ["cy: done.", "ben: done."]
    assert [line.partition("] ")[2] for line in lines if line.startswith("[")] == ["anna: kept.", *rest]
    assert ("was killed during 'ben'" in lines[-2]) == (stop_at != "results.csv")
    assert voxels(out) == dict.fromkeys(before, 64) and not Store(out).interrupted()


def test_a_second_job_waits_for_the_first(start, segment):
    first, waiting, outcomes = start("ben.nrrd"), threading.Event(), {}

    def note(line):
        if "Waiting for another job" in line:
            waiting.set()

    second = threading.Thread(target=lambda: outcomes.update(segment(formats=FORMATS, on_progress=note)), daemon=True)
    second.start()
    assert waiting.wait(60) and not outcomes
    assert first.communicate(timeout=60)[0].startswith("3 done")
    second.join(60)
    assert [outcome.status for outcome in outcomes.values()] == ["kept"] * 3


def test_two_processes_divide_the_cases_and_write_one_table(start, scans, out):
    (scans / "bad.nrrd").write_text("no image")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    group |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    jobs = [start(RANK=str(rank), **group) for rank in (0, 1)]
    (summary, first), (silence, second) = (job.communicate(timeout=120) for job in jobs)
    assert [job.returncode for job in jobs] == [1, 0] and summary.startswith("1 failed, 3 done") and not silence
    assert "anna: done" in first and "ben: done" in first and "bad: failed" in second and "cy: done" in second
    lines = (out / "results.csv").read_text("utf-8-sig").splitlines()
    assert [line.partition(",")[0] for line in lines] == ["case", "bad", "ben", "cy", "anna"]
