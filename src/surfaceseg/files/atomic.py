"""Writing a file so that a failure leaves the earlier one as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from surfaceseg.errors import SurfaceSegError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft path of the same name, which replaces `path` if the block succeeds. Missing folders are made."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".surfaceseg-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            yield draft
            draft.replace(path)
    except OSError as error:
        raise SurfaceSegError(f"Cannot write '{path}': {error.strerror or error}.") from None
