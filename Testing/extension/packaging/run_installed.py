"""`run_installed.py MODULE_FILE SCRATCH open|test` starts a module as Slicer would, and perhaps runs its self-test."""

import sys
from pathlib import Path

# Only the copy under test may be found, not the one that pip installed for development.
sys.path[:] = [str(Path(__file__).parents[2]), *(p for p in sys.path if not (Path(p) / "surfaceseg").exists())]

import slicer  # noqa: E402
from slicer_bench.application import running  # noqa: E402

module = Path(sys.argv[1])
with running(sys.argv[2]) as bench:
    before = set(sys.modules)
    bench.load_module(module)
    heavy = {"torch", "scipy", "safetensors", "nibabel", "pyacvd", "pyvista", "SimpleITK"} & (set(sys.modules) - before)
    assert not heavy, f"Imported at start-up: {heavy}"
    bench.open_module(module.stem)
    nodes = set(bench.scene.GetNodes())
    if sys.argv[3] == "test":
        slicer.selfTests[module.stem]()
    bench.wait(0.02)
    left = [node.GetName() for node in set(bench.scene.GetNodes()) - nodes if not node.GetSingletonTag()]
    assert not left, f"The self-test left nodes in the scene: {left}"
    assert "torch" not in sys.modules
    for name in ("surfaceseg", "surfaceseg_slicer"):
        print(Path(sys.modules[name].__file__).parents[1])
