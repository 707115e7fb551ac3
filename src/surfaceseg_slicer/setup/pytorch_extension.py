"""Installing torch through the PyTorch extension, which knows the right build for this computer.

Its `installTorch` waits for pip and then imports torch, so it runs in the installer's process instead of Slicer's.
There it is given a small `slicer` whose pip calls are ours: they can be cancelled and keep Slicer's packages.
"""

import runpy
import shlex
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from surfaceseg.errors import SurfaceSegError


def install_torch(pytorch_utils: Path, versions: str, run: Callable[[str, list[str]], None]) -> None:
    """`pytorch_utils` is the extension's PyTorchUtils.py; `run(module, arguments)` runs pip or its wrapper."""

    def pip_install(requirements: str | list[str]) -> None:
        run("pip", ["install", *(shlex.split(requirements) if isinstance(requirements, str) else requirements)])

    bases = {f"ScriptedLoadableModule{role}": object for role in ("", "Widget", "Logic", "Test")}
    util = SimpleNamespace(pip_install=pip_install, executePythonModule=run, _executePythonModule=run)
    stand_ins: dict[str, Any] = {
        "qt": SimpleNamespace(),
        "slicer": SimpleNamespace(util=util),
        "slicer.ScriptedLoadableModule": SimpleNamespace(**bases),
        "slicer.i18n": SimpleNamespace(tr=str, translate=lambda context, text: text),
    }
    sys.modules.update(stand_ins)
    try:
        logic = runpy.run_path(str(pytorch_utils))["PyTorchUtilsLogic"]()
        logic.installTorch(askConfirmation=False, torchVersionRequirement=versions)
    except SurfaceSegError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise SurfaceSegError(
            f"The PyTorch extension failed ({error}): install torch in its PyTorch Utils module, then try again."
        ) from None
