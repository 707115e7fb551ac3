"""Run a script as Slicer's Python console would, on real MRML but without the application.

Usage: python Testing/slicer_console.py SCRIPT.py [ARGUMENT ...]
"""

import argparse
import runpy
import sys
from tempfile import TemporaryDirectory


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    import slicer
    import vtk
    from slicer_bench.application import REPOSITORY, running
    from slicer_bench.qt_modules import ctk, qt

    with TemporaryDirectory() as folder, running(folder) as bench:
        for path in sorted(REPOSITORY.glob("*/*.py")):
            if path.stem == path.parent.name:
                bench.load_module(path)
        # Slicer's console starts with these names, and with everything in slicer.util.
        names = {name: value for name, value in vars(slicer.util).items() if not name.startswith("_")}
        sys.excepthook = sys.__excepthook__  # the console prints errors in slots and in VTK, and goes on
        sys.argv = [options.script, *options.arguments]
        runpy.run_path(options.script, names | {"slicer": slicer, "vtk": vtk, "qt": qt, "ctk": ctk}, "__main__")
        bench.errors.clear()


if __name__ == "__main__":
    main()
