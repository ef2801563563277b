"""Progress events. The library emits them and prints nothing."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Progress:
    phase: str
    """What is being done, in words for a person."""
    fraction: float
    """How much of the phase is done, from 0 to 1."""
    seconds_left: float | None
    """An estimate for the rest of the phase, once there is one."""


OnProgress = Callable[[Progress], None]


class Pace:
    """Estimates the time left from the work done so far, not counting pauses."""

    def __init__(self, phase: str) -> None:
        self._phase = phase
        self._seconds = 0.0
        self._work = 0.0

    def after(self, work: float, seconds: float, left: float, total: float) -> Progress:
        self._work += work
        self._seconds += seconds
        estimate = left * self._seconds / self._work if self._work else None
        return Progress(self._phase, 1 - left / total, estimate)


def tracked(
    items: Iterable[Item], total: int, phase: str, on_progress: OnProgress | None
) -> Iterator[Item]:
    """The items, with an event after each has been dealt with."""
    pace, started = Pace(phase), time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if on_progress:
            on_progress(pace.after(1, time.monotonic() - started, total - done, total))
        started = time.monotonic()
