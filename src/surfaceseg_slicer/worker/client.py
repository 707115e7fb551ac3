"""Slicer's side of the worker. No call here waits: whoever submits a job calls `poll` until it is done."""

import json
import logging
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from surfaceseg.errors import SurfaceSegError
from surfaceseg_slicer.child_process import child_environment, python_command, take_lock
from surfaceseg_slicer.worker.messages import (
    LIFELINE,
    PROGRESS,
    REPLY,
    REQUEST,
    UNWANTED,
    Message,
    take_message,
    write_message,
)

# PythonSlicer does not pass on the signal that ended its interpreter. It says this, and exits with 1.
_LAUNCHER_ON_CRASH = "exit abnormally - Report the problem."


@dataclass(eq=False)
class Job:
    request: Message
    on_reply: Callable[[Message], None] | None = None  # may raise SurfaceSegError to fail the job
    done: bool = False
    cancelled: bool = False  # by the user, or by a newer job
    error: str = ""
    progress: tuple[str, float] | None = None  # the phase, and the fraction done

    def end(self, error: str = "", cancelled: bool = False) -> None:
        if not self.done:
            self.done, self.error, self.cancelled = True, error, cancelled
            self.request, self.on_reply = {}, None  # they keep a whole image alive


class Worker:
    """Runs one job at a time in a process that starts on demand, and again after it has died."""

    def __init__(self) -> None:
        self.ready = False  # whether the process has answered yet, and so has loaded torch
        self.device = self.device_note = ""  # empty until it has loaded a model
        self._process: subprocess.Popen[bytes] | None = None
        self._killed: list[subprocess.Popen[bytes]] = []
        self._folder = Path()
        self._lifeline: IO[bytes] | None = None
        self._running: Job | None = None
        self._jobs: dict[Hashable, Job] = {}  # those not done, oldest first

    @property
    def busy(self) -> bool:
        return self._running is not None or bool(self._jobs)

    def submit(self, subject: Hashable, job: Job) -> None:
        """Queue a job. It supersedes an unfinished one for the same subject."""
        self.withdraw(subject)
        self._jobs[subject] = job
        self._send_next()

    def withdraw(self, subject: Hashable) -> None:
        """Drop a subject's job, and its reply if it is under way. The process lives on."""
        if subject in self._jobs:
            job = self._jobs.pop(subject)
            job.end(cancelled=True)
            if job is self._running:
                with suppress(OSError):  # this only saves time
                    (self._folder / UNWANTED).touch()

    def stop(self, jobs: Collection[Job] | None = None) -> None:
        """Cancel these jobs, or all, and end the process unless it is at work on another."""
        for subject, job in list(self._jobs.items()):
            if jobs is None or job in jobs:
                self.withdraw(subject)
        if self._running is None or self._running.done:
            self._end_process()

    def poll(self) -> None:
        """Deliver the reply if there is one, notice a dead process, and send the next job."""
        job, process = self._running, self._process
        if job is None or process is None:
            self._send_next()
        elif (self._folder / REPLY).exists():
            self._running, self.ready = None, True
            self._unqueue(job)  # first, because its on_reply may submit another
            self._deliver(job)
            self._send_next()
        elif process.poll() is not None:
            output = (self._folder / "log.txt").read_text(encoding="utf-8", errors="replace").strip()
            logging.error("The SurfaceSeg worker stopped. Its output:\n%s", output)
            self._end_process()
            self._finish(job, _cause_of_death(process.returncode, output))
            self._send_next()
        else:
            with suppress(OSError, ValueError):  # there is none, or it is half written
                phase, fraction = json.loads((self._folder / PROGRESS).read_bytes())
                job.progress = phase, fraction

    def _deliver(self, job: Job) -> None:
        try:
            reply = take_message(self._folder / REPLY)
        except OSError as failure:  # the file must not be taken for the next job's reply
            reply = {"error": f"The worker's reply could not be read: {failure}.", "fatal": str(failure)}
        if "fatal" in reply:
            logging.error("The SurfaceSeg worker failed:\n%s", reply["fatal"])
            self._end_process()
        if "device" in reply:
            self.device, self.device_note = reply["device"], reply["device_note"]
        error = reply.get("error", "")
        try:
            if job.on_reply and not error:
                job.on_reply(reply)
        except SurfaceSegError as refusal:
            error = str(refusal)
        except Exception as fault:
            error = f"{type(fault).__name__}: {fault}"
            raise
        finally:
            job.end(error)

    def _finish(self, job: Job, error: str) -> None:
        job.end(error)
        self._unqueue(job)

    def _unqueue(self, job: Job) -> None:
        self._jobs = {subject: other for subject, other in self._jobs.items() if other is not job}

    def _send_next(self) -> None:
        if self._running or not self._jobs:
            return
        job = next(iter(self._jobs.values()))
        try:
            if self._process is None or self._process.poll() is not None:
                self._start_process()
            for name in (UNWANTED, PROGRESS):
                (self._folder / name).unlink(missing_ok=True)
            write_message(self._folder / REQUEST, job.request)
            self._running = job
        except OSError as error:
            self._end_process()
            self._finish(job, f"The request could not be sent to the worker process: {error}.")

    def _start_process(self) -> None:
        self._end_process()
        self._folder = Path(tempfile.mkdtemp(prefix="surfaceseg-"))  # only this user can open it
        self._lifeline = (self._folder / LIFELINE).open("ab")
        if not take_lock(self._lifeline, wait=False):
            raise OSError(f"files cannot be locked in '{self._folder.parent}'")
        with (self._folder / "log.txt").open("wb") as log:
            self._process = subprocess.Popen(
                python_command("surfaceseg_slicer.worker.operations", self._folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=child_environment(),
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
            self._killed = [each for each in (*self._killed, self._process) if each.poll() is None]  # reaped later
        if self._lifeline:
            self._lifeline.close()
            shutil.rmtree(self._folder, ignore_errors=True)
        self._process, self._lifeline, self._running, self.ready = None, None, None, False


def _cause_of_death(code: int, output: str) -> str:
    if output.endswith(_LAUNCHER_ON_CRASH):
        cause = "crashed or was killed, perhaps because memory ran out"
        output = "\n".join(output.splitlines()[:-1])
    elif code == -9:
        cause = "was killed, most likely because memory ran out"
    elif code < 0:
        cause = f"crashed ({signal.strsignal(-code)})"
    else:
        cause = f"stopped with exit code {code}"
    last_words = f" Its last output was: {output.splitlines()[-1][-300:]}" if output else ""
    return f"The worker process {cause}.{last_words}"
