import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from surfaceseg import SurfaceSegError
from surfaceseg.files.atomic import replacing, replacing_all


@pytest.fixture
def paths(tmp_path):
    """The second is new."""
    for name in "ac":
        (tmp_path / name).write_text("earlier")
    return [tmp_path / name for name in "abc"]


def write(paths):
    with replacing_all(paths) as drafts:
        for draft in drafts:
            draft.write_text("new")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def fail(monkeypatch, owner, name, error, calls):
    original, count = getattr(owner, name), iter(range(99))

    def failing(*arguments):
        if next(count) in calls:
            raise error
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)


def test_every_draft_is_on_the_disk_before_any_file_is_replaced(tmp_path, paths, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda handle: flushed.append((os.fstat(handle).st_ino, paths[0].read_text())))
    write(paths)
    assert flushed[:3] == [(path.stat().st_ino, "earlier") for path in paths]
    assert os.name == "nt" or flushed[3:] == [(tmp_path.stat().st_ino, "new")]
    assert contents(tmp_path) == dict.fromkeys("abc", "new")


def test_a_full_disk_that_shows_only_on_flushing_loses_nothing(tmp_path, paths, monkeypatch):
    fail(monkeypatch, os, "fsync", OSError(errno.ENOSPC, "No space left on device"), {2})
    with pytest.raises(SurfaceSegError, match="c': the disk is full"):
        write(paths)
    assert contents(tmp_path) == dict.fromkeys("ac", "earlier")


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "Open in another program"), KeyboardInterrupt()])
def test_a_last_file_that_cannot_be_replaced_brings_back_the_others(tmp_path, paths, monkeypatch, error, links):
    fail(monkeypatch, Path, "replace", error, {2})
    fail(monkeypatch, os, "link", OSError(errno.EPERM, "No links here"), () if links else range(9))
    with pytest.raises(SurfaceSegError if isinstance(error, OSError) else KeyboardInterrupt):
        write(paths)
    assert contents(tmp_path) == dict.fromkeys("ac", "earlier")


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))


def test_an_earlier_file_that_cannot_go_back_is_named_and_kept(tmp_path, paths, monkeypatch):
    fail(monkeypatch, Path, "replace", OSError(errno.EIO, "Input/output error"), {2, 3})
    with pytest.raises(SurfaceSegError, match="could not be undone") as caught:
        write(paths)
    age(tmp_path)
    write(paths)
    assert Path(str(caught.value).split("'")[3]).read_text() == "earlier"


def test_a_killed_write_changes_nothing_and_a_later_one_clears_its_draft(tmp_path, paths):
    script = (
        "import os, sys, pathlib, surfaceseg.files.atomic as atomic\n"
        "with atomic.replacing(pathlib.Path(sys.argv[1])) as draft:\n"
        "    draft.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, paths[0]]).returncode == 9
    assert paths[0].read_text() == "earlier"
    (abandoned,) = tmp_path.glob(".*")
    (tmp_path / ".surfaceseg-settings").mkdir()
    age(tmp_path)
    with replacing(paths[1]) as draft:  # another job's, which is still at work
        draft.write_text("other")
        write(paths[:1])
    assert paths[1].read_text() == "other"
    assert not abandoned.exists() and (tmp_path / ".surfaceseg-settings").exists()
