"""The processes that `torchrun` starts, or this one alone."""

import atexit
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

_PATIENCE = timedelta(days=7)  # the others wait for the slowest; a dead one is noticed at once


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    group: Any = None

    def exchange(self, value: Any) -> list[Any]:
        """Every process's value, by rank. They travel as JSON: torch's own calls for objects would unpickle them."""
        if self.size == 1:
            return [value]
        import torch
        from torch import distributed

        values = []
        own = torch.frombuffer(bytearray(json.dumps(value), "ascii"), dtype=torch.uint8)
        for rank in range(self.size):
            length = torch.tensor([len(own)])
            distributed.broadcast(length, rank, self.group)
            text = own if rank == self.rank else torch.empty(int(length), dtype=torch.uint8)
            distributed.broadcast(text, rank, self.group)
            values.append(json.loads(text.numpy().tobytes()))
        return values


@contextmanager
def joined() -> Iterator[Team]:
    """Under `torchrun`, "cuda" then means this process's own GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
        yield Team()
        return
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", os.environ["RANK"])) % torch.cuda.device_count())
    # The default group stays for the next call: a second start on the same address would race with this one's end.
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size(), group)
    finally:
        distributed.destroy_process_group(group)
