"""One case of a batch: keep what is there, or segment it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from secrets import token_hex

import numpy as np

from surfaceseg.batch.cases import Case
from surfaceseg.batch.store import Record, Store, file_digest
from surfaceseg.batch.table import CORRECTED, DONE, FAILED, KEPT, Outcome
from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.conventions import matching_suffix, reading
from surfaceseg.files.images import IMAGE_SUFFIXES, read_label_layers, read_volume
from surfaceseg.files.label_choice import labels_in
from surfaceseg.files.outputs import check_output
from surfaceseg.files.surfaces import SURFACE_SUFFIXES, read_surface
from surfaceseg.geometry.mesh import cone_volumes
from surfaceseg.geometry.prompts import Box, Point
from surfaceseg.geometry.volume import Volume
from surfaceseg.segmenter import Segmenter, volumes_of, warnings_of
from surfaceseg.surface.result import CUT, SurfaceResult

_REDO = "move it away to segment the case anew"


@dataclass
class Worker:
    segmenter: Segmenter
    store: Store
    suffixes: Sequence[str]

    @cached_property
    def method(self) -> str:
        templates = [_volume_digest(part) for each in self.segmenter.templates for part in (each.image, each.labels)]
        return _digest([*map(file_digest, self.segmenter.paths), templates, self.segmenter.labels])

    def do(self, case: Case) -> Outcome:
        try:
            if case.problem or case.scan is None:
                raise SurfaceSegError(case.problem)
            with self.store.drafting(case.name) as drafts:
                outcome = self._do(case, case.scan, drafts)
        except Exception as error:  # whatever one scan provokes, the others are still wanted
            cause = str(error) if isinstance(error, SurfaceSegError) else f"{type(error).__name__}: {error}"
            outcome = Outcome(case.name, FAILED, warnings=[" ".join(cause.splitlines())])
        # With its suffix or slash, a spreadsheet does not take a name such as 007 or 3-1 for a number or a date.
        return replace(outcome, scan=case.scan.name + "/" * case.scan.is_dir()) if case.scan else outcome

    def _do(self, case: Case, scan: Path, drafts: Path) -> Outcome:
        if case.prompt is None and not self.segmenter.priornet:
            raise SurfaceSegError("It has no prompt in the table.")
        if not isinstance(case.prompt, Point | Box | None):
            raise SurfaceSegError(f"Its prompt must be a Point or a Box, not {type(case.prompt).__name__}.")
        prompt = _digest(case.prompt and [(part.round(4) + 0).tolist() for part in vars(case.prompt).values()])
        stamp, earlier, volume = _stamp(case, scan), self.store.record(case.name), None
        asked = {case.name + suffix for suffix in self.suffixes}
        present = self.store.digests(asked | set(earlier.files if earlier else ()))
        if strangers := [name for name in present if not earlier or name not in earlier.files]:
            raise SurfaceSegError(f"'{strangers[0]}' is in the output folder, but no batch made it; {_REDO}.")
        if present and earlier:
            if earlier.stamp != stamp:
                volume = read_volume(scan, series=case.series, channel=case.channel)
                if _volume_digest(volume) != earlier.voxels:
                    raise SurfaceSegError(f"'{min(present)}' was made from another scan of this name; {_REDO}.")
            if edited := [name for name, digest in present.items() if not earlier.wrote(name, digest)]:
                if earlier.prompt != prompt:
                    raise SurfaceSegError(f"'{edited[0]}' came from another prompt, and was corrected since; {_REDO}.")
                return self._corrected(case.name, edited, asked)
            if earlier.prompt == prompt and asked <= present.keys() and present.items() <= earlier.files.items():
                return _outcome(case.name, KEPT, earlier)

        volume = volume or read_volume(scan, series=case.series, channel=case.channel)
        self.segmenter.check(volume, case.prompt)
        paths = [drafts / name for name in sorted(asked | present.keys())]  # no format stays behind from an old prompt
        for path in paths:
            check_output(path, image=volume)
        result = self.segmenter.run(volume, case.prompt)
        result.save(*paths)
        if isinstance(result, SurfaceResult):
            uncertainty, notes = float(result.uncertainty_mm.mean()), [f"The organ is {CUT}."] * result.cut
        else:
            uncertainty, notes = 1 - float(result.certainty), []
        origin = (self.method, prompt, _volume_digest(volume), stamp)
        record = Record(*origin, volumes_of(result), uncertainty, bool(result.warnings), warnings_of(result) + notes)
        self.store.commit(case.name, record, paths, present)
        return _outcome(case.name, DONE, record)

    def _corrected(self, case: str, edited: list[str], asked: set[str]) -> Outcome:
        """With the volumes of the newest correction. Reading it also tells a damaged file from a corrected one."""
        paths = sorted((self.store.folder / name for name in edited), key=lambda path: -path.stat().st_mtime_ns)
        volumes = next(filter(None, [self._measure(path) for path in paths]), {})
        notes = [f"'{paths[0].name}' was changed by hand."]
        notes += [f"'{name}' was not brought up to date with it." for name in sorted(asked - set(edited))]
        return Outcome(case, CORRECTED, volumes_ml=volumes, warnings=notes)

    def _measure(self, path: Path) -> dict[str, float]:
        names, volumes = self.segmenter.names, {}
        if matching_suffix(path, IMAGE_SUFFIXES):
            volumes = dict.fromkeys(names.values(), 0.0)
            for label in labels_in(read_label_layers(path)):
                name = label.name or names.get(label.value, f"Label {label.value}")
                count = int(np.count_nonzero(label.layer.array == label.value))
                volumes[name] = volumes.get(name, 0.0) + count * label.layer.voxel_ml
        elif matching_suffix(path, SURFACE_SUFFIXES):
            enclosed = abs(float(cone_volumes(*read_surface(path)).sum())) / 1000
            volumes = {names[1]: enclosed} if self.segmenter.gives_surface else {}
        return volumes


def _outcome(case: str, status: str, record: Record) -> Outcome:
    return Outcome(case, status, "", record.volumes_ml, record.uncertainty, record.doubted, record.warnings)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _volume_digest(volume: Volume) -> str:
    digest = hashlib.sha256((volume.affine.round(4) + 0).tobytes())
    for plane in volume.array.T:
        digest.update(plane.tobytes())
    return digest.hexdigest()


def _stamp(case: Case, scan: Path) -> str:
    with reading(scan):
        files = sorted(filter(Path.is_file, scan.rglob("*"))) if scan.is_dir() else [scan]
        times = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    # A detached header can stay the same while its voxels change, so such a scan is always read.
    unique = token_hex() if matching_suffix(scan, (".nhdr", ".mhd")) else ""
    return _digest([str(scan.resolve()), times, case.series, case.channel, unique])
