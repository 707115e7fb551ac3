"""The process that installs packages.

Its request holds "packages" (name -> versions, such as ">=2.2"), and either "wheels" (a folder) or "pytorch_utils".
Before pip runs, the record "unfinished" notes what was installed already. While that record exists, the packages
count as missing. It goes only when whatever pip left in pieces has been cleared away.
"""

import importlib
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.child_process import Task, private_packages, python_command, serve
from surfaceseg_slicer.setup import PRIVATE_NUMPY, SLICERS_OWN, installed_version
from surfaceseg_slicer.setup.pytorch_extension import install_torch


def install(task: Task) -> dict[str, Any]:
    request = task.read("request")
    _forget_broken_packages(task)
    task.write("unfinished", {"packages": request["packages"], "before": [record.name for record in _records()]})
    try:
        _run_steps(task, request)
    finally:
        _forget_broken_packages(task)
        (task.folder / "unfinished.json").unlink()
    return {"installed": request["packages"]}


def _run_steps(task: Task, request: dict[str, Any]) -> None:
    source = ["--only-binary=:all:"]  # users have no compiler
    if request.get("wheels"):
        source += ["--no-index", "--find-links", request["wheels"]]
    if PRIVATE_NUMPY in request["packages"]:
        draft = task.folder / "packages"
        shutil.rmtree(draft, ignore_errors=True)
        _run(task, "pip", ["install", *source, "--no-deps", "--target", str(draft), PRIVATE_NUMPY])
        draft.rename(private_packages())
        importlib.invalidate_caches()

    # A package with no record is pinned to "0", so that pip gives up sooner than install over it.
    constraints = task.folder / "constraints.txt"
    constraints.write_text("".join(f"{name}=={installed_version(name)}\n" for name in SLICERS_OWN if find_spec(name)))

    def run_pinned(module: str, arguments: list[str]) -> None:
        _run(task, module, [*arguments, "--constraint", str(constraints)])

    if request.get("pytorch_utils"):
        install_torch(Path(request["pytorch_utils"]), request["packages"]["torch"], run_pinned)
    wanted = [name + versions for name, versions in request["packages"].items() if name != PRIVATE_NUMPY]
    if wanted:
        run_pinned("pip", ["install", *source, *wanted])


def _run(task: Task, module: str, arguments: list[str]) -> None:
    """Run pip, or a module that wraps it."""
    print(">", module, *arguments)
    quiet = ["--no-input", "--disable-pip-version-check", "--no-warn-script-location"]
    command = python_command("surfaceseg_slicer.setup.stoppable", task.folder, module, *arguments, *quiet)
    failed = subprocess.run(command, stdout=sys.stdout, stderr=subprocess.STDOUT, check=False).returncode
    importlib.invalidate_caches()
    if task.stop_requested:
        raise SurfaceSegError("The installation was cancelled.")
    output = task.log().rpartition(f"> {module} ")[2]
    if failed or ("ERROR: " in output and "Successfully installed" not in output):  # a wrapper may drop pip's status
        raise SurfaceSegError(_cause(output))


def _cause(output: str) -> str:
    """One sentence for the output of a failed pip."""
    if "Retrying (" in output and ("No matching distribution" in output or "Max retries" in output):
        return "The download failed: check the network and proxy, or install from a folder of wheels."
    if "ResolutionImpossible" in output:
        return "No version on offer works with Slicer's own packages, which were left as they are; see the details."
    errors = [line.removeprefix("ERROR: ") for line in output.splitlines() if line.startswith("ERROR: ")]
    return f"pip failed: {errors[-1]}" if errors else "pip failed; see the details."


def _records() -> list[Path]:
    return list(Path(sysconfig.get_path("purelib")).glob("*.dist-info"))


def _forget_broken_packages(task: Task) -> None:
    """Remove the records of packages that our pip began and did not finish, so that the next one installs them."""
    before = task.read("unfinished").get("before")
    if before is None:
        return
    for record in _records():
        # pip writes INSTALLER when every file is in place, and then lists it in RECORD as its last act.
        listing = record / "RECORD"
        complete = listing.exists() and f"{record.name}/INSTALLER".encode() in listing.read_bytes()
        if record.name not in before and not complete:
            print(f"{record.stem} was only partly installed.")
            shutil.rmtree(record)


if __name__ == "__main__":
    serve(install)
