"""Time from releasing the mouse in a slice view to an updated model node and segment, against the library's own time.

Usage: python benchmarks/slicer_latency.py [--repeats N]
The prostate scan comes from $SURFACESEG_DATA; without it a phantom stands in. Slicer's views take the mouse and follow
the scene, but drawing them is not timed. Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.ndimage import affine_transform

import surfaceseg
from surfaceseg import Volume
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.phantom import make_phantom

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))

from slicer_bench.application import running
from slicer_bench.views import open_views

LONGEST_STALL = 0.1


def scans() -> Iterator[tuple[str, Volume, surfaceseg.Box]]:
    if "SURFACESEG_DATA" in os.environ:
        folder = Path(os.environ["SURFACESEG_DATA"], "prostate")
        name, (image, label) = (
            "prostate scan",
            [surfaceseg.read_volume(folder / kind / "prostate_04.nii.gz") for kind in ("images", "labels")],
        )
    else:
        name, (image, label) = "phantom", make_phantom()
    box = label_bounds(label)
    yield name, image, box

    affine = np.diag([-0.7, -0.7, 0.7, 1])  # the same anatomy, amid the voxels of a whole-body CT
    affine[:3, 3] = box.center - affine[:3, :3] @ (256, 256, 400)
    large = Volume(np.zeros((512, 512, 800), np.int16, order="F"), affine)
    middle = large.crop(surfaceseg.Box(box.center, [150] * 3))
    middle.array[:] = affine_transform(
        image.array, np.linalg.inv(image.affine) @ middle.affine, output_shape=middle.array.shape, order=1
    )
    yield "512 x 512 x 800", large, box


class Clock:
    """Runs the event loop, and keeps the longest time for which it was held up."""

    def __init__(self, bench: Any) -> None:
        self.bench, self.stall = bench, 0.0

    def run(self, action: Callable[[], Any], until: Callable[[], bool]) -> float:
        start = time.perf_counter()
        self._step(action)
        while not until():
            if time.perf_counter() - start > 120:
                raise TimeoutError("No result came.")
            self._step(self.bench.process_events)
            time.sleep(0.0005)
        return time.perf_counter() - start

    def _step(self, action: Callable[[], Any]) -> None:
        start = time.perf_counter()
        action()
        self.stall = max(self.stall, time.perf_counter() - start)


def measure(bench: Any, model: Any, image: Volume, box: surfaceseg.Box, kind: str, repeats: int) -> list[float]:
    """Seconds: the medians in the library and in Slicer, Slicer's slowest, and its longest stall, start included."""
    from surfaceseg_slicer.nodes.prompts import prompt_from_node
    from surfaceseg_slicer.nodes.volumes import add_volume_node

    def up_to_date() -> bool:
        return not panel.logic.worker.busy and Inputs.of(current).same(Inputs.read(current.made_from))

    bench.scene.Clear(0)
    view, panel, clock = open_views()["Red"], bench.open_module("SurfaceSegCRF"), Clock(bench)
    from SurfaceSegCRFLib.inputs import Inputs  # on the path once the module is open

    panel.logic.cancel()  # so that torch loads again, with the clock on
    add_volume_node(image, "Scan")
    bench.wait_until(lambda: panel.ui.pointButton.enabled)
    current, half = panel.segment_tab.selection.current, box.size * (0.5, 0.5, 0)
    bench.click(panel.ui.pointButton if kind == "point" else panel.ui.boxButton)
    view.node.SetOrientation("Axial")
    if kind != "point":
        view.press(box.center - half)
        view.move(box.center + half)
    else:
        view.press(box.center)
    clock.run(view.release, lambda: bool(current.made_from))

    if kind == "pin":
        unpinned = model.segment(image, prompt_from_node(current.prompt))
        bench.click(panel.ui.addPinsButton)
        view.click(box.center + half * (0.75, 0.75, 0))  # clear of the box's handles
        bench.click(panel.ui.addPinsButton)
        bench.wait_until(lambda: current.pins_met)

    moved, library, slicer_times = current.pins or current.prompt, [], []
    for repeat in range(repeats):
        start, step = prompt_from_node(moved).center, np.array([3 * (-1) ** repeat, 0, 0])
        view.press(start)
        view.move(start + step / 2)
        bench.process_events()  # the worst case: the worker has just begun on a position that is not the last
        view.move(start + step)
        slicer_times.append(clock.run(view.release, up_to_date))
        bench.wait_until(lambda: not panel.logic.worker.busy)
        prompt, began = prompt_from_node(moved), time.perf_counter()
        assert np.linalg.norm(prompt.center - start) > 1, "the drag missed"
        if kind == "pin":
            unpinned.pin(prompt.center)
        else:
            model.segment(image, prompt)
        library.append(time.perf_counter() - began)
        time.sleep(0.2)  # this process's torch threads spin for a while, and would compete with the worker's
    return [float(np.median(library)), float(np.median(slicer_times)), max(slicer_times), clock.stall]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=9)
    repeats, model, missed = parser.parse_args().repeats, surfaceseg.load_model("prostate"), False
    print(f"On {model.device_name}; seconds, medians of {repeats}. Target: twice the library's time plus 0.1 s.\n")
    print("| Volume | Dragged | Library | Slicer | Target | Slowest | Longest stall |\n|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder, running(folder) as bench:
        os.environ["SURFACESEG_HOME"] = folder
        for name, image, box in scans():
            for kind in ("point", "box", "pin"):
                library, taken, slowest, stall = measure(bench, model, image, box, kind, repeats)
                target = 2 * library + 0.1
                missed |= taken > target or stall > LONGEST_STALL
                print(f"| {name} | {kind} | {library:.3f} | {taken:.3f} | {target:.3f} | {slowest:.3f} | {stall:.3f} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
