import json
import os
import subprocess
import sys
import time

import pytest

from surfaceseg_slicer.child_process import Task, child_environment, python_command

WORK = """
import os, sys, time
from surfaceseg_slicer.child_process import serve

def work(task):
    sys.stdout.buffer.write(b"gr\\xfcn \\xc3"); sys.stdout.flush(); sys.stdout.buffer.write(b"\\xa9\\r\\n")
    task.write("waiting", {"yes": True})
    while not task.stop_requested:
        time.sleep(0.01)
    return eval(task.read("request")["then"])

serve(work)
"""


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def task(tmp_path, monkeypatch):
    (tmp_path / "work.py").write_text(WORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    made = Task(tmp_path / "My Cases (2)")
    yield made
    if made.folder.exists():
        made.request_stop()


def test_arguments_arrive_whole_and_our_packages_win(tmp_path):
    (tmp_path / "probe.py").write_text("import sys, surfaceseg; print(sys.argv[1:], surfaceseg.__version__ > '')")
    (tmp_path / "surfaceseg.py").write_text("raise ImportError('another copy')")
    (tmp_path / "cwd").mkdir()
    (tmp_path / "cwd" / "probe.py").write_text("raise ImportError('a stray file')")
    before = dict(os.environ)
    environment = child_environment() | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(python_command("probe", 'a "é" $x', "-c"), env=environment, cwd=tmp_path / "cwd")
    assert output.decode().strip() == """['a "é" $x', '-c'] True"""
    assert dict(os.environ) == before


def test_a_task_outlives_its_parent_and_is_found_again(task):
    start = "import sys, pathlib; from surfaceseg_slicer.child_process import Task; "
    start += "Task(pathlib.Path(sys.argv[1])).start('work', {'then': 'dict(answer=42)'})"
    subprocess.run([sys.executable, "-c", start, task.folder], check=True)
    assert task.running
    wait_until(lambda: task.read("waiting"))
    assert task.running
    task.request_stop()
    wait_until(lambda: not task.running)
    assert task.read("outcome") == {"answer": 42}
    assert task.log() == "gr\N{REPLACEMENT CHARACTER}n é"


@pytest.mark.parametrize(
    ("then", "outcome"), [("os._exit(9)", {}), ("{}['x']", {"error": "KeyError: 'x'"})], ids=["killed", "raised"]
)
def test_another_slicer_notices_how_a_task_ended(task, then, outcome):
    task.start("work", {"then": then})
    task.request_stop()
    wait_until(lambda: not Task(task.folder).running)
    assert task.read("outcome") == outcome
    wait_until(lambda: not task.running)


def test_a_task_that_cannot_even_start_is_not_waited_for(task):
    task.start("no_such_module", {})
    wait_until(lambda: not task.running)
    assert "No module named no_such_module" in task.log() and not Task(task.folder).running


def test_any_argument_gets_through_a_launcher_that_takes_only_ascii(tmp_path):
    (tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    arguments = ["C:\\Users\\Jörg 李\\", '100%41 "x"', "torch>=2.2"]
    command = python_command("echo", *arguments)
    assert all(word.isascii() for word in command[1:])
    environment = {**child_environment(), "PYTHONPATH": str(tmp_path)}
    assert json.loads(subprocess.check_output(command, env=environment)) == arguments
