"""Running a module of ours in another process of Slicer's Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# The folder that holds both packages: src/ in a clone, qt-scripted-modules/ in an installed extension.
_PACKAGES = Path(__file__).resolve().parents[1]

# Slicer's launcher puts its own folders ahead of PYTHONPATH, so the child sets its path itself. It also drops the
# working folder (""), where a user's stray `random.py` would hide the real one.
_BOOTSTRAP = (
    "import sys; sys.path[:] = [sys.argv.pop(1), *filter(None, sys.path)]; import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def python_command(module: str, *args: str | Path) -> list[str]:
    """The argument list of `python -m module args`, with our packages importable in any install layout."""
    python = shutil.which("PythonSlicer", path=Path(sys.executable).parent) or sys.executable
    return [python, "-c", _BOOTSTRAP, str(_PACKAGES), module, *map(str, args)]


def child_environment() -> dict[str, str]:
    """A copy of Slicer's current environment, in which the child's output is unbuffered UTF-8."""
    return {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:replace"}


def start_detached(command: list[str], log: Path) -> "subprocess.Popen[bytes]":
    """Start a process that outlives Slicer and appends its output to `log`. A pipe would end it when Slicer quits."""
    flags = 0
    if sys.platform == "win32":  # not DETACHED_PROCESS: the launcher's own child would then open a console window
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=child_environment(),
            start_new_session=True,
            creationflags=flags,
        )
