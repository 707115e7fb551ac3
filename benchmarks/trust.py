"""Measure what a surface model promises besides accuracy: valid meshes, uncertainty, correspondence and warnings.

    python benchmarks/trust.py DATASET --model FILE [--split val] [--wrong OTHER_DATASET LABEL ...]

The model must not have been trained on the cases. Meshes are checked by the tests' independent, slow method.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import surfaceseg as ss
from surfaceseg.geometry.labels import label_bounds
from surfaceseg.geometry.metrics import vertex_errors, worst_place
from surfaceseg.surface.model import SurfaceModel
from surfaceseg.training.dataset import read_case
from surfaceseg.training.evaluation import BOX_ERROR_MM, POINT_ERROR_MM, SimulatedUser, care, cases_of, draw_prompt

sys.path.append(str(Path(__file__).parents[1] / "Testing"))
from crossings import crossing_triangles

Tally = dict[str, list[float]]


def timed(tally: Tally, name: str, function, *arguments):
    start = time.perf_counter()
    value = function(*arguments)
    tally[f"Seconds: {name}"].append(time.perf_counter() - start)
    return value


def check(tally: Tally, mesh: ss.QuadMesh) -> None:
    tally["Invalid meshes"].append(mesh.volume_ml <= 0 or crossing_triangles(mesh).any())


def measure_wrong(tally: Tally, name: str, model: SurfaceModel, image: ss.Volume, box: ss.Box) -> None:
    for prompt in (box, ss.Point(box.center)):
        try:
            result = model.segment(image, prompt)
        except ss.SurfaceSegError:
            continue  # refused outright, so there is no result to warn about
        tally[f"Missed warnings: {name}"].append(not result.warnings)
        check(tally, result.mesh)


def measure_case(tally: Tally, model: SurfaceModel, name: str, image: ss.Volume, mask: ss.Volume) -> None:
    scale, bounds = care(model.network.settings.organ_mm), label_bounds(mask)
    user = SimulatedUser(draws=2, seed=1, box_error_mm=scale * BOX_ERROR_MM, point_error_mm=scale * POINT_ERROR_MM)
    results = [result for _, result in user.results(model, name, image, mask)]
    for result in results:
        tally["False warnings"].append(bool(result.warnings))
        covered = vertex_errors(result.mesh.points, mask) <= 2 * result.uncertainty_mm
        tally["Share of vertices within twice the uncertainty"].append(covered.mean())
    apart = np.linalg.norm(results[0].mesh.points - results[1].mesh.points, axis=1)
    tally["Vertex i between two boxes, mm"].append(apart.mean())
    timed(tally, "mask to mesh", ss.quad_mesh, mask)
    pinned = timed(tally, "segment", model.segment, image, bounds)
    for _ in range(5):
        pinned = timed(tally, "pin", pinned.pin, worst_place(pinned.mesh, mask))
    tally["Pins not met"] += list(~pinned.pins_met)
    for result in (results[0], results[-1], pinned):
        check(tally, result.mesh)
    turn = np.random.default_rng(len(tally["Pins not met"])).uniform(0, 2 * np.pi)
    beside = bounds.center + 0.75 * bounds.size * (np.cos(turn), np.sin(turn), 0)
    measure_wrong(tally, "prompt beside the organ", model, image, ss.Box(beside, bounds.size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--model", required=True)
    parser.add_argument("--split")
    parser.add_argument("--most", type=int, default=10, help="cases of each data set")
    parser.add_argument("--wrong", nargs=2, action="append", default=[], metavar=("DATASET", "LABEL"))
    options = parser.parse_args()
    model, tally, rng = ss.load_model(options.model), defaultdict(list), np.random.default_rng(0)
    for files in cases_of(options.dataset, options.split)[: options.most]:
        measure_case(tally, model, files.name, *read_case(files, model.info.labels or None))
    for dataset, label in options.wrong:
        for files in cases_of(dataset, options.split)[: options.most]:
            image, mask = read_case(files, [int(label)])
            box = draw_prompt("box", label_bounds(mask), BOX_ERROR_MM, rng)
            measure_wrong(tally, f"{Path(dataset).name} {label}", model, image, box)
    for name, values in sorted(tally.items()):
        if isinstance(values[0], bool | np.bool_):
            print(f"{name}: {sum(values)} of {len(values)}")
        else:
            print(f"{name}: {(statistics.median if name.startswith('Seconds') else statistics.mean)(values):.3f}")


if __name__ == "__main__":
    main()
