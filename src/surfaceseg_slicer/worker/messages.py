"""What Slicer and the worker say to each other: plain values and arrays, in a file that holds no pickle.

Files carry them, not pipes: Slicer cannot read or fill a pipe without either blocking or a thread, its Python threads
stall while the window is idle, and a launcher stands between the two processes.
"""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from surfaceseg.geometry.mesh import QuadMesh, TriangleMesh
from surfaceseg.geometry.prompts import Box, Point
from surfaceseg.geometry.volume import Volume
from surfaceseg.provenance import Provenance
from surfaceseg.structure import Structure

Message = dict[str, Any]  # values: what JSON holds, arrays, and the classes below
Steps = Generator[Message, Message, str]  # yields requests, is sent their replies, and returns a note for the user

# The files in the folder that both share.
REQUEST, REPLY, LIFELINE, UNWANTED, PROGRESS = "request.npz", "reply.npz", "lock", "unwanted", "progress.json"
_CLASSES: dict[str, type] = {
    kind.__name__: kind for kind in (Box, Point, Provenance, QuadMesh, Structure, TriangleMesh, Volume)
}


def write_message(path: Path, message: Message) -> None:
    """The file appears only when it is complete."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Message:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value if value.flags.forc else value.copy(order="K")  # numpy writes strided views slowly
            return {"$array": name}
        return {"$class": _CLASSES[type(value).__name__].__name__, **vars(value)}

    header = json.dumps(message, default=encode)
    draft = path.with_name("draft-" + path.name)
    np.savez(draft, header=header, **arrays)
    draft.replace(path)


def take_message(path: Path) -> Message:
    """Read the file and delete it, so that a patient's voxels do not stay on disk."""
    with np.load(path, allow_pickle=False) as file:

        def decode(value: Message) -> Any:
            if "$array" in value:
                return file[value["$array"]]
            if "$class" not in value:
                return value
            kind = _CLASSES[value.pop("$class")]
            return kind(**{name: tuple(each) if isinstance(each, list) else each for name, each in value.items()})

        message = json.loads(str(file["header"]), object_hook=decode)
    path.unlink()
    return message
