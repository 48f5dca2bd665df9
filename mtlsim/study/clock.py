"""Clocks that stop while Numba compiles, which falls on whichever learner comes first."""

import os
import time
from functools import cache
from typing import Any

_compiling = {"wall": 0.0, "cpu": 0.0}  # seconds so far


def wall_clock() -> float:
    _listen()
    return time.perf_counter() - _compiling["wall"]


def cpu_clock() -> float:
    """With the time of finished child processes, since a method may start a program such as R."""
    _listen()
    times = os.times()
    return time.process_time() + times.children_user + times.children_system - _compiling["cpu"]


@cache
def _listen() -> None:
    from numba.core import event

    started: list[tuple[float, float]] = []  # compilations nest

    class Compiling(event.Listener):
        def on_start(self, _: Any) -> None:
            started.append((time.perf_counter(), time.process_time()))

        def on_end(self, _: Any) -> None:
            wall, cpu = started.pop()
            if not started:
                _compiling["wall"] += time.perf_counter() - wall
                _compiling["cpu"] += time.process_time() - cpu

    event.register("numba:compiler_lock", Compiling())
