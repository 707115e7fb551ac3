"""What a training run tells whoever watches it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    phase: str  # for people, such as "Reading cases"
    fraction: float  # of the time budget, 0 to 1
    seconds_left: float
    step: int = 0
    loss: float | None = None  # None outside the training steps
    validation_dice: float | None = None  # only in the report that follows a validation
