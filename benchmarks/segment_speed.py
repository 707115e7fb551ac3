"""Time a warm `model.segment`, and the whole `segment` command, on a real scan and on a very large one.

python benchmarks/segment_speed.py IMAGE LABEL [--device cpu]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import surfaceseg as ss
from surfaceseg.files.nifti import write_nifti
from surfaceseg.geometry.labels import label_bounds, window

# A child's peak memory starts from its parent's, so the command is started by a small process of its own.
_MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def enlarged(image: ss.Volume) -> ss.Volume:
    """The scan in the middle of 512 x 512 x 800 voxels."""
    low = (np.array(image.array.shape) - (512, 512, 800)) // 2
    return window(image, low, low + (512, 512, 800))  # noqa: RUF005


def time_command(*arguments: object, repeats: int = 5) -> str:
    """The median seconds and the peak memory of a `surfaceseg` command. Not on Windows."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "surfaceseg", *map(str, arguments)]
    runs = [subprocess.check_output(command).split() for _ in range(repeats)]
    peak = max(int(run[1]) for run in runs) * (1 if sys.platform == "darwin" else 1024)
    return f"{statistics.median(float(run[0]) for run in runs):.1f} s, {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("label", type=Path)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    model, image = ss.load_model("prostate", options.device), ss.read_volume(options.image)
    box = label_bounds(ss.read_volume(options.label))
    print(f"{model.device_name}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for volume in (image, enlarged(image)):
            print(" x ".join(map(str, volume.array.shape)))
            for prompt in (box, ss.Point(box.center)):
                seconds = []
                for _ in range(33):
                    start = time.perf_counter()
                    model.segment(volume, prompt)
                    seconds.append(time.perf_counter() - start)
                print(f"  warm segment, {type(prompt).__name__.lower()}: {statistics.median(seconds[3:]):.4f} s")
            write_nifti(folder / "scan.nii.gz", volume)
            command = ["segment", folder / "scan.nii.gz", "--model", "prostate", "--device", options.device]
            outputs = [f"--output={folder / name}" for name in ("a.vtp", "a.seg.nrrd", "a.png")]
            print("  whole command:", time_command(*command, "--box", *box.corners[[0, -1]].ravel(), *outputs))


if __name__ == "__main__":
    main()
