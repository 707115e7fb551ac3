"""Room for a training set that does not fit in memory."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from surfaceseg.errors import SurfaceSegError
from surfaceseg.geometry.volume import Volume

MEMORY_BYTES = 2**30
_FILE_BYTES = 2**30  # each file costs handles, so one holds many volumes


class Shelf(ExitStack):
    """Keeps volumes in memory while there is room, and then in files that are mapped back.

    The files lie in `folder`, but the system deletes them when the process ends, however it ends.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.room, self.free = folder, MEMORY_BYTES, np.empty(0, np.uint8)

    def keep(self, volume: Volume) -> Volume:
        array = volume.array
        self.room -= array.nbytes
        if self.room >= 0:
            return volume
        size = -(-array.nbytes // 64) * 64
        try:
            if size > len(self.free):
                self.file = self.enter_context(TemporaryFile(dir=self.folder))  # noqa: SIM115
                self.file.truncate(max(size, _FILE_BYTES))
                self.free = np.memmap(self.file, np.uint8, "r")
                self.file.seek(0)
            # Written and not assigned, so that a full disk is an error and not a crash.
            self.file.write(array.tobytes("F") + bytes(size - array.nbytes))
            self.file.flush()
        except OSError as error:
            raise SurfaceSegError(f"Cannot keep the training set in '{self.folder}': {error.strerror}.") from None
        kept, self.free = self.free[: array.nbytes], self.free[size:]
        return Volume(kept.view(array.dtype).reshape(array.shape, order="F"), volume.affine)
