"""The training loop: steps until the budget is spent, and keeps the best model so far on disk."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from surfaceseg.errors import SurfaceSegError
from surfaceseg.training.progress import Progress

_FEWEST_STEPS = 10  # taken even if reading the cases used up the budget
_NOISE = 0.01  # Dice; the last model is the better bet unless an earlier one beat it by more


@dataclass(frozen=True)
class Watch:
    """A run's clock, and its link to whoever started it."""

    seconds: float
    on_progress: Callable[[Progress], None] | None = None
    should_stop: Callable[[], bool] | None = None
    started: float = field(default_factory=time.monotonic)
    spared: float = 0.0  # seconds at the end of the budget that belong to later runs

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def stopped(self) -> bool:
        return self.should_stop is not None and self.should_stop()

    def share(self, runs: int, overhead: float) -> "Watch":
        """For the first of several runs that divide the time left, less the seconds that the others need anyway."""
        return replace(self, spared=overhead + max(0.0, self.seconds - self.elapsed - overhead) * (1 - 1 / runs))

    def report(self, phase: str, step: int = 0, loss: float | None = None, dice: float | None = None) -> None:
        if self.on_progress is not None:
            left = max(0.0, self.seconds - self.elapsed)
            self.on_progress(Progress(phase, 1 - left / self.seconds, left, step, loss, dice))


def run_loop(
    step: Callable[[float], float],
    validate: Callable[[], float | None],
    save: Callable[[int], None],
    watch: Watch,
    steps: int | None = None,
    validation_seconds: float = 0.0,
    checkpoints: int = 10,
) -> None:
    """Train until the time is up or, if sooner, for `steps` steps.

    `step` takes the fraction done and returns the loss. `validate` returns the Dice, or None without cases to score.
    `save` takes the number of steps done. `validation_seconds` is a first guess of how long `validate` takes.
    """
    begun, done, best = watch.elapsed, 0, -math.inf
    reserve = 2 + 1.3 * validation_seconds  # for the last step, its validation and the exit
    due = 1 / checkpoints

    def fraction() -> float:
        by_time = (watch.elapsed - begun) / max(watch.seconds - watch.spared - reserve - begun, 1e-9)
        return min(max(by_time, done / steps if steps else 0), done / _FEWEST_STEPS, 1)

    while True:
        loss = step(fraction())
        done += 1
        if not math.isfinite(loss):
            raise SurfaceSegError(f"Training stopped at step {done} because the loss is no longer a finite number.")
        watch.report("Training", done, loss)
        last = fraction() >= 1 or watch.stopped
        if not last and fraction() < due:
            continue
        before = watch.elapsed
        dice = validate()
        if dice is None or dice > best - _NOISE * last:
            best = best if dice is None else dice
            save(done)
        watch.report("Validating", done, dice=dice)
        if last:
            return
        took = watch.elapsed - before
        reserve = max(reserve, 2 + 1.3 * took)
        due = fraction() + max(1 / checkpoints, 20 * took / watch.seconds)  # at most a twentieth of the time
