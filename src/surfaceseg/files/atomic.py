"""Writing files so that a failure leaves the earlier ones as they were."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from secrets import token_hex
from shutil import rmtree
from tempfile import TemporaryFile

from surfaceseg.errors import SurfaceSegError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft path of the same name, which replaces `path` if the block succeeds. Missing folders are made."""
    with replacing_all([path]) as (draft,):
        yield draft


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The same for several files: none is replaced until the block has written all the drafts."""
    concerned = paths
    try:
        with ExitStack() as stack:
            drafts = []
            for path in paths:
                concerned = [path]
                # Not a tempfile folder: on Windows its owner-only permissions would stay with the finished file.
                folder = path.parent / f".surfaceseg-{token_hex(4)}"
                folder.mkdir(parents=True)
                stack.callback(rmtree, folder, ignore_errors=True)
                drafts.append(folder / path.name)
            concerned = paths
            yield drafts
            for draft, path in zip(drafts, paths, strict=True):
                concerned = [path]
                draft.replace(path)
    except OSError as error:
        names = " and ".join(f"'{path}'" for path in concerned)
        raise SurfaceSegError(f"Cannot write {names}: {error.strerror or error}.") from None


def check_writable(path: Path) -> None:
    """Fail now, and not after minutes of work, if no file can be made there. Missing folders are made."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise SurfaceSegError(f"Cannot write '{path}': {error.strerror or error}.") from None
