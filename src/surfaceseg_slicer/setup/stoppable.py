"""`stoppable TASK_FOLDER MODULE ARGUMENTS...` runs a module until it ends or the task is stopped.

Killing the process from outside would reach only Slicer's launcher, and leave pip running.
"""

import runpy
import sys
from pathlib import Path

from surfaceseg_slicer.child_process import Task

if __name__ == "__main__":
    Task(Path(sys.argv.pop(1))).exit_on_stop()
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
