#!/usr/bin/env python3
"""Run the demo or the tests in a fresh clone, with only Python installed. Both make and reuse `.venv`.

python tools/run.py demo [-o DIR]       or any other surfaceseg command
python tools/run.py test [PYTEST OPTIONS]
python tools/run.py lint
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "tools" / "constraints.txt"


def install(extra: str) -> None:
    """Install the project with one of its extras, unless that was done since its requirements last changed."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra or 'base'}-{wanted[:12]}"
    if stamp.exists():
        return
    print("Installing into .venv; the first time takes a few minutes.", flush=True)
    if not any(ENVIRONMENT.glob("*/pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    target = f".[{extra}]" if extra else "."
    subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-c", CONSTRAINTS, "-e", target], cwd=ROOT, check=True)
    stamp.touch()


def main(command: str = "--help", *rest: str) -> None:
    if not (3, 10) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"SurfaceSeg needs Python 3.10 to 3.13, but this is {sys.version.split()[0]}.")
    # The whole suite is divided among two processes; chosen tests run in one.
    tests = ["pytest", *(rest or ("-n", "2", "--dist", "loadfile"))]
    modules = {"test": [tests], "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]}
    install(command if command in modules else "")
    for module in modules.get(command, [["surfaceseg", command, *rest]]):
        subprocess.run([PYTHON, "-m", *module], cwd=ROOT if command in modules else None, check=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
