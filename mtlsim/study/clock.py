"""Clocks that stop while Numba compiles, which falls on whichever learner comes first."""

import os
import time
from collections.abc import Callable
from typing import Any

from numba.core import event


class Clock(event.Listener):
    """Calling it gives the seconds of `read`, less those spent in compiling."""

    def __init__(self, read: Callable[[], float]) -> None:
        self._read, self._stopped, self._depth = read, 0.0, 0
        event.register("numba:compiler_lock", self)

    def __call__(self) -> float:
        return self._read() - self._stopped

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._stopped -= self._read()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._stopped += self._read()


def _cpu_with_children() -> float:
    """A method may start a program, such as R."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


wall_clock, cpu_clock = Clock(time.perf_counter), Clock(_cpu_with_children)
