"""Kill training and batch work at random moments, fill their disk and damage their files; check that nothing is lost.

    python benchmarks/mishaps.py [--mishaps 8] [--seed 0]

It runs the real commands on phantoms. A limit on the size of files stands in for a full disk. Not on Windows.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

import surfaceseg as ss
from surfaceseg.files.model_file import find_model
from surfaceseg.files.nrrd import write_nrrd
from surfaceseg.phantom import make_phantom
from surfaceseg.training.checkpoint import Checkpoint
from surfaceseg.training.dataset import add_case


def run(arguments: list[object], seconds: float | None = None, most_bytes: int | None = None) -> str:
    """How the command ended: "done", "killed", "full disk" or "refused"."""

    def limit() -> None:
        if most_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    command = [sys.executable, "-m", "surfaceseg", *map(str, arguments)]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=seconds, preexec_fn=limit, check=False)
    except subprocess.TimeoutExpired:
        return "killed"
    assert "Traceback" not in ended.stderr, ended.stderr
    return "done" if not ended.returncode else "full disk" if "too large" in ended.stderr else "refused"


def harry(
    arguments: list[object], check: Callable[[], None], count: int, rng: np.random.Generator, most_bytes: int
) -> Counter:
    endings: Counter = Counter()
    for number in range(count):
        full = number % 3 == 2
        ending = run(
            arguments, 30 if full else rng.uniform(2, 9), int(rng.uniform(0.1, 1) * most_bytes) if full else None
        )
        endings[ending] += 1
        if ending == "done":
            break
        check()
    return endings


def training(folder: Path, method: str, count: int, rng: np.random.Generator) -> None:
    output, earlier, steps = folder / f"{method}.safetensors", find_model("prostate").read_bytes(), [0]
    output.write_bytes(earlier)
    command = ["train", folder / "cases", "--method", method, "--minutes", 0.4, "-o", output]

    def check() -> None:
        assert output.read_bytes() == earlier, "the earlier model was changed"
        for draft in folder.glob(f"{method}.partial*.safetensors"):
            ss.load_model(draft).segment(make_phantom(9)[0], *[ss.Point((0, 0, 0))] * (method == "surface"))
        checkpoint = output.with_suffix(".checkpoint")
        steps.append(Checkpoint.read(checkpoint).place.done if checkpoint.exists() else 0)
        assert steps[-1] >= steps[-2], "steps were lost"

    endings = harry(command, check, count, rng, 2_000_000)
    assert endings["done"] or run(command) == "done"
    info = ss.load_model(output).info
    assert info.method == method and info.training["steps"] > steps[-1] and not list(folder.glob(f"{method}.partial*"))
    print(f"train, {method}: {dict(endings)}; checkpoints at steps {steps[1:]}; finished at {info.training['steps']}")


def batch(folder: Path, count: int, rng: np.random.Generator) -> None:
    scans, results, seen = folder / "scans", folder / "results", {}
    scans.mkdir()
    for seed in range(40):
        write_nrrd(scans / f"{seed:02}.nrrd", make_phantom(seed)[0])
    damaged = [scans / "03.nrrd", scans / "17.nrrd"]
    for path, size in zip(damaged, (0, 5000), strict=True):
        path.write_bytes(path.read_bytes()[:size])
    command = ["segment", scans, "--model", "prostate-zones", "-o", results]

    def check() -> None:
        for path in sorted(results.glob("*.seg.nrrd")):
            if not seen:  # a user corrects the first result
                write_nrrd(path, make_phantom(0)[1])
            assert ss.read_volume(path).array.any() and seen.setdefault(path, path.read_bytes()) == path.read_bytes()
        assert all(path.exists() for path in seen), "a result was lost"

    endings = harry(command, check, count, rng, 4000)
    assert run(command) == "refused"  # for the damaged scans
    check()
    assert len(seen) == 40 - len(damaged)
    print(f"batch: {dict(endings)}; {len(seen)} results whole and unchanged, one of them corrected; 2 damaged scans")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mishaps", type=int, default=8, help="for each command")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as name:
        for seed in range(3):
            add_case(Path(name) / "cases", str(seed), *make_phantom(seed))
        for method in ("surface", "priornet"):
            training(Path(name), method, options.mishaps, rng)
        batch(Path(name), options.mishaps, rng)


if __name__ == "__main__":
    main()
