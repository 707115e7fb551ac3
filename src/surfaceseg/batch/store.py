"""The output folder of a batch: results, and a record of what made each, by which a later run knows what to keep."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from shutil import rmtree

from filelock import FileLock, Timeout

from surfaceseg.errors import SurfaceSegError
from surfaceseg.files.atomic import replacing


@dataclass(frozen=True)
class Record:
    method: str  # digest of the models, templates and labels
    prompt: str  # digest
    voxels: str  # digest of the scan
    stamp: str  # digest of its files' sizes and times, which spares reading it again
    volumes_ml: dict[str, float]
    uncertainty: float
    doubted: bool
    warnings: list[str]
    files: dict[str, str] = field(default_factory=dict)  # each one's digest as written, by name
    superseded: dict[str, str] = field(default_factory=dict)  # the same of those that a kill may have left in place

    def wrote(self, name: str, digest: str) -> bool:
        return digest in (self.files.get(name), self.superseded.get(name))


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own = folder / ".surfaceseg"
        self._records, self._drafts, self._tables = (self._own / name for name in ("cases", "drafts", "tables"))

    @contextmanager
    def locked(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """One job at a time. The system lets go of the lock when a job is killed."""
        with self._writing():
            for folder in (self._records, self._drafts, self._tables):
                folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._own / "lock")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                on_wait()
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def check_method(self, method: str) -> None:
        for path in self._records.glob("*.json"):
            record = self.record(path.stem)
            if record and record.method != method and any((self.folder / name).exists() for name in record.files):
                raise SurfaceSegError(
                    f"'{self.folder}' holds results of another model, template or choice of labels; "
                    "choose another output folder."
                )

    def record(self, case: str) -> Record | None:
        try:
            return Record(**json.loads((self._records / f"{case}.json").read_bytes()))
        except (OSError, ValueError, TypeError):  # without one, the case's files are kept as somebody else's
            return None

    def digests(self, names: set[str]) -> dict[str, str]:
        """Of those among the files that exist."""
        return {name: file_digest(self.folder / name) for name in sorted(names) if (self.folder / name).exists()}

    def interrupted(self) -> set[str]:
        """The cases that an earlier job died in."""
        return {path.name for path in self._drafts.iterdir()}

    @contextmanager
    def drafting(self, name: str) -> Iterator[Path]:
        """An empty folder on the same disk. Only a kill leaves it behind."""
        folder = self._drafts / name
        rmtree(folder, ignore_errors=True)
        try:
            with self._writing():
                folder.mkdir()
                yield folder
        except SurfaceSegError as error:  # name the result, not its draft
            raise SurfaceSegError(str(error).replace(str(folder), str(self.folder))) from None
        finally:
            rmtree(folder, ignore_errors=True)

    def commit(self, case: str, record: Record, drafts: list[Path], before: dict[str, str]) -> None:
        """Put the drafts in place of the files whose digests were `before`.

        The record goes first and knows both, so that after a kill at any step no file of ours looks corrected.
        """
        record = replace(record, files={draft.name: file_digest(draft) for draft in drafts}, superseded=before)
        if self.digests(set(record.files)) != before:
            raise SurfaceSegError("Its result was changed during this run, and was left as it is.")
        with replacing(self._records / f"{case}.json") as note:
            note.write_text(json.dumps(asdict(record)), "ascii")
        for draft in drafts:
            draft.replace(self.folder / draft.name)

    def put_table(self, write: Callable[[Path], None]) -> Path:
        """As results.csv, or under the next free number if somebody has edited that file or put it there."""
        with self.drafting(".table") as folder:
            with replacing(folder / "results.csv") as draft:  # which also flushes it to the disk
                write(draft)
            (self._tables / file_digest(folder / "results.csv")).touch()
            path, number = self.folder / "results.csv", 1
            while path.exists() and not (path.is_file() and (self._tables / file_digest(path)).exists()):
                number += 1
                path = self.folder / f"results-{number}.csv"
            (folder / "results.csv").replace(path)
        for left in self._drafts.iterdir():
            rmtree(left, ignore_errors=True)
        return path

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SurfaceSegError(f"Cannot write '{error.filename2 or self.folder}': {error.strerror}.") from None
