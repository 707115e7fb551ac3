"""The worker's loop. Each byte on standard input announces a request, and the end of that input ends the process."""

import os
import shutil
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.worker.messages import REPLY, REQUEST, Message, take_message, write_message


def serve_requests(operations: dict[str, Callable[..., Message]]) -> None:
    """Answer for ever. A request names its "operation"; its other entries are that function's arguments."""
    folder = Path(sys.argv[1])
    announced = threading.Semaphore(0)
    # On Windows, loading a DLL that inspects standard input hangs while a thread reads it, so read a private copy.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        while os.read(lifeline, 1):
            announced.release()
        # Slicer has cancelled, quit or crashed. It could kill only the launcher, PythonSlicer, and not this process.
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while announced.acquire():
        request = take_message(folder / REQUEST)
        try:
            reply = operations[request.pop("operation")](**request)
        except SurfaceSegError as error:
            reply = {"error": str(error)}
        except Exception as error:
            # A GPU that has failed once may go on failing, so "fatal" has the next request start a new process.
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            reply = {"error": cause, "fatal": traceback.format_exc()}
        write_message(folder / REPLY, reply)
