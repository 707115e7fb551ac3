"""The worker process and its client, without Slicer."""

import re
import sys
import time

import numpy as np
import pytest
from slicer_scenes import LEFT, RIGHT, balls

from surfaceseg import Box, Point, Volume
from surfaceseg_slicer.worker.client import Job, Worker
from surfaceseg_slicer.worker.messages import take_message, write_message


@pytest.fixture
def worker(mishap):
    made = Worker()
    yield made
    made.stop()


def ask(worker, center, replies, subject="organ"):
    image = balls()
    request = {"operation": "segment", "model": __file__, "volume": image, "prompt": Point(center), "grid": None}
    request |= {"extent": (image.array.shape, image.affine), "keep_shape": False, "key": "", "pins": []}
    job = Job(request, lambda reply: replies.append(reply["presegmentation"].points.mean(axis=0).round(3).tolist()))
    worker.submit(subject, job)
    return job


def run(worker, until=None):
    deadline = time.monotonic() + 60
    while not until() if until else worker.busy:
        assert time.monotonic() < deadline
        worker.poll()
        time.sleep(0.002)


def test_messages_keep_their_values_and_hold_no_pickle(tmp_path):
    image, path = balls(), tmp_path / "message.npz"
    crop = Volume(np.asfortranarray(image.array)[3:50:2, 5:, ::-1], image.affine)
    write_message(path, {"volume": crop, "prompts": [Box(LEFT, (1, 2, 3))], "name": "Nière", "none": None})
    read = take_message(path)
    np.testing.assert_array_equal(read["volume"].array, crop.array)
    assert (read["prompts"][0].size.tolist(), read["name"], read["none"]) == ([1, 2, 3], "Nière", None)
    assert not list(tmp_path.iterdir())
    write_message(path, {"objects": np.array([print], object)})
    with pytest.raises(ValueError, match="allow_pickle"):
        take_message(path)


def test_a_newer_prompt_supersedes_older_ones_of_its_subject(worker, mishap, tmp_path):
    mishap.write_text(f"open({str(tmp_path / 'runs')!r}, 'a').write('x')")
    replies = []
    older = [ask(worker, LEFT + step, replies) for step in range(4)]
    ask(worker, RIGHT, replies, subject="another organ")
    newest = ask(worker, LEFT - 1, replies)
    run(worker)
    assert replies == [RIGHT.tolist(), (LEFT - 1).tolist()]
    assert all(job.cancelled for job in older) and newest.done and not newest.cancelled
    assert (tmp_path / "runs").read_text() == "xxx"  # the first was under way already


def test_a_superseded_request_is_broken_off_between_layers(worker, mishap, tmp_path):
    began = tmp_path / "began"
    mishap.write_text(f"open({str(began)!r}, 'w').close()\nwhile True: hooks[0]()")
    replies = []
    ask(worker, LEFT, replies)
    run(worker, until=began.exists)
    mishap.write_text("hooks[0]()")
    ask(worker, RIGHT, replies)
    run(worker)
    assert replies == [RIGHT.tolist()]


@pytest.mark.parametrize(
    ("death", "cause"),
    [
        ("import os; os.write(2, b'f\\xfcr \\xc3'); os.write(2, b'\\xa4'); os._exit(3)", "code 3. .* f\ufffdr ä$"),
        (
            "import os; print('Loading\\nerror: [python-real] exit abnormally - Report the problem.'); os._exit(1)",
            "memory ran out. Its last output was: Loading$",
        ),
        ("raise RuntimeError('CUDA error: out of memory\\nmore')", "^RuntimeError: CUDA error: out of memory$"),
        pytest.param(
            "import os; os.kill(os.getpid(), 9)",
            "memory ran out",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals"),
        ),
    ],
)
def test_a_death_is_explained_and_the_next_request_starts_another(worker, mishap, death, cause):
    mishap.write_text(death)
    replies = []
    job = ask(worker, LEFT, replies)
    run(worker)
    assert re.search(cause, job.error) and not replies and not worker.ready
    mishap.write_text("import os; os.write(1, b'\\xfc' * 200_000)")  # more than a pipe would hold
    ask(worker, RIGHT, replies)
    run(worker)
    assert replies == [RIGHT.tolist()]


def test_stopping_ends_a_silent_worker_behind_a_launcher(worker, mishap, monkeypatch, tmp_path):
    """PythonSlicer is a launcher: killing it leaves the interpreter, which must then end by itself."""
    from surfaceseg_slicer.worker import client

    direct, beat = client.python_command, tmp_path / "beat"
    launcher = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    monkeypatch.setattr(client, "python_command", lambda *arguments: [*launcher, *direct(*arguments)])
    mishap.write_text(f"import time\nfor _ in range(3000): open({str(beat)!r}, 'a').write('x'); time.sleep(0.01)")
    job = ask(worker, LEFT, [])
    run(worker, until=beat.exists)
    folder = worker._folder
    assert sorted(path.name for path in folder.iterdir()) == ["lock", "log.txt"]  # the voxels have left the disk
    worker.stop()
    assert job.cancelled and not worker.busy
    time.sleep(1)
    beats = beat.read_text()
    time.sleep(0.2)
    assert beat.read_text() == beats and not folder.exists()


def test_the_worker_ends_and_cleans_up_when_slicer_vanishes(worker):
    ask(worker, LEFT, [])
    run(worker)
    worker._lifeline.close()  # all that the system does for a process that has crashed
    assert worker._process.wait(60) == 0 and not worker._folder.exists()
    replies = []
    ask(worker, RIGHT, replies)
    run(worker)
    assert replies == [RIGHT.tolist()]
