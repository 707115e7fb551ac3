"""Show how time and memory grow with ten times the cases, in training and in a batch. Linux only.

    python benchmarks/scaling.py DATASET [--copies 10] [--batch 3]

The larger set links to each case several times. Training takes 40 steps. Memory is the peak that the process holds for
itself: pages of mapped files, which the system takes back when it needs them, are left out.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from surfaceseg.training.dataset import find_cases

_TRAIN = """import sys, time, surfaceseg as ss
start, steps = time.monotonic(), {}
ss.train(*sys.argv[1:3], method=sys.argv[3], minutes=10, should_stop=lambda: 40 in steps,
         on_progress=lambda at: steps.setdefault(at.step, time.monotonic()))
print(f"first step after {steps[1] - start:.0f} s, then {(steps[40] - steps[10]) / 30:.2f} s each")"""


def watched(*arguments: object) -> str:
    start, peak = time.monotonic(), 0
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        held = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(held[1]) if held else 0)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"It failed: {arguments[:2]}")
    said = process.communicate()[0].strip() if arguments[0] == "-c" else ""
    return f"{time.monotonic() - start:.0f} s, {peak * 1024 / 1e9:.2f} GB. {said}"


def linked(folder: Path, paths: list[Path], copies: int) -> Path:
    folder.mkdir(parents=True)
    for copy in range(copies):
        for path in paths:
            (folder / f"{copy}_{path.name}").symlink_to(path.absolute())
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--methods", nargs="*", default=["surface", "priornet"])
    parser.add_argument(
        "--batch", type=int, default=3, help="scans in the smaller batch, for prostate-zones; 0 for none"
    )
    options = parser.parse_args()
    cases = find_cases(options.dataset)
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            linked(folder / "images", [case.image for case in cases], copies)
            linked(folder / "labels", [case.label for case in cases], copies)
            for method in options.methods:
                cost = watched("-c", _TRAIN, folder, folder / f"{method}.safetensors", method)
                print(f"{method}, {copies * len(cases)} cases: {cost}", flush=True)
            if options.batch:
                scans = linked(folder / "scans", [case.image for case in cases[: options.batch]], copies)
                cost = watched("-m", "surfaceseg", "segment", scans, "--model", "prostate-zones", "-o", folder / "out")
                print(f"batch, {copies * options.batch} scans: {cost}", flush=True)


if __name__ == "__main__":
    main()
