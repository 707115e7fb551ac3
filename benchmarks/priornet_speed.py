"""Time a Prior-Net model on one scan, alignment included: in Python, and as the whole `segment` command.

    python benchmarks/priornet_speed.py IMAGE MODEL [--large] [--device cpu]

`--large` also times the scan in the middle of 512 x 512 x 800 voxels.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from segment_speed import enlarged, time_command

import surfaceseg as ss
from surfaceseg.files.nifti import write_nifti


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", type=Path)
    parser.add_argument("model")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    model, image = ss.load_model(options.model, options.device), ss.read_volume(options.image)
    with tempfile.TemporaryDirectory() as name:
        scan, output = Path(name) / "scan.nii.gz", Path(name) / "a.seg.nrrd"
        for volume in (image, enlarged(image)) if options.large else (image,):
            seconds = []
            for _ in range(4):
                start = time.perf_counter()
                result = model.segment(volume)
                seconds.append(time.perf_counter() - start)
            print(
                " x ".join(map(str, volume.array.shape)),
                f"on {model.device_name}, {sum(result.volumes_ml.values()):.1f} mL",
            )
            print(f"  warm segment: {statistics.median(seconds[1:]):.2f} s")
            write_nifti(scan, volume)
            command = ["segment", scan, "--model", options.model, "--device", options.device, "-o", output]
            print("  whole command:", time_command(*command, repeats=3), flush=True)


if __name__ == "__main__":
    main()
