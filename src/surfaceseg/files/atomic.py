"""Writing files so that a failure or a power cut leaves the earlier ones as they were."""

import errno
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from shutil import copy2, rmtree
from tempfile import TemporaryFile

from surfaceseg.errors import SurfaceSegError

_DRAFTS = ".surfaceseg-"
_EARLIER = "earlier version"  # beside a draft: the file that it is about to replace
_ABANDONED_S = 3600  # no write that is still going on leaves its drafts untouched for so long


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft path of the same name, which replaces `path` if the block succeeds. Missing folders are made."""
    with replacing_all([path]) as (draft,):
        yield draft


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The same for several files: none is replaced until all are on the disk, and if one cannot be, none stays so."""
    concerned, folders = paths, []
    try:
        for parent in {path.parent for path in paths}:
            _remove_abandoned_drafts(parent)
        for path in paths:
            concerned = [path]
            # Not a tempfile folder: on Windows its owner-only permissions would stay with the finished file.
            folder = path.parent / f"{_DRAFTS}{token_hex(4)}"
            folder.mkdir(parents=True)
            folders.append(folder)
        drafts, concerned = [folder / path.name for folder, path in zip(folders, paths, strict=True)], paths
        yield drafts
        for draft, path in zip(drafts, paths, strict=True):
            concerned = [path]
            with draft.open("rb+") as file:  # Windows flushes only what is open for writing
                os.fsync(file.fileno())
            if len(paths) > 1 and path.is_file():
                _keep(path, draft.with_name(_EARLIER))
        try:
            for draft, path in zip(drafts, paths, strict=True):
                concerned = [path]
                draft.replace(path)
        except BaseException:
            if drafts[-1].exists():
                _put_back(drafts, paths, folders)
            raise
        for parent in {path.parent for path in paths}:
            _flush_folder(parent)
    except OSError as error:
        raise _failure(concerned, error) from None
    finally:
        for folder in folders:
            rmtree(folder, ignore_errors=True)


def check_writable(path: Path) -> None:
    """Fail now, and not after minutes of work, if no file can be made there. Missing folders are made."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _failure([path], error) from None


def _failure(paths: Sequence[Path], error: OSError) -> SurfaceSegError:
    names, cause = " and ".join(f"'{path}'" for path in paths), error.strerror or error
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause = f"the disk is full ({cause}), and no earlier file was changed"
    return SurfaceSegError(f"Cannot write {names}: {cause}.")


def _keep(path: Path, copy: Path) -> None:
    try:
        os.link(path, copy)
    except OSError:  # memory sticks and some network drives have no links
        copy2(path, copy)


def _put_back(drafts: Sequence[Path], paths: Sequence[Path], folders: list[Path]) -> None:
    """Undo the replacements made so far. A folder whose earlier file cannot go back is taken out of `folders`."""
    stranded = []
    for draft, path in zip(drafts, paths, strict=True):
        if draft.exists():
            continue
        if not (earlier := draft.with_name(_EARLIER)).exists():
            with suppress(OSError):
                path.unlink()
            continue
        try:
            earlier.replace(path)
        except OSError:
            folders.remove(draft.parent)
            stranded.append(f"the earlier '{path}' is now '{earlier}'")
    if stranded:
        raise SurfaceSegError(f"Writing failed and could not be undone: {', '.join(stranded)}; copy it back now.")


def _flush_folder(folder: Path) -> None:
    """Makes the new names last. Windows cannot open a folder, and leaves that to its file system's journal."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _remove_abandoned_drafts(parent: Path) -> None:
    """What a killed process has left, but never the only copy of an earlier file."""
    for folder in parent.glob(_DRAFTS + "[0-9a-f]" * 8):
        with suppress(OSError):
            files = list(folder.iterdir())
            idle_s = time.time() - max(each.stat().st_mtime for each in (folder, *files))
            if idle_s > _ABANDONED_S and files != [folder / _EARLIER]:
                rmtree(folder)
