"""How long a study's cells would take, from a few small ones that are timed."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from mtlsim.execution.isolation import Child, ChildDied, announce, compiling_is_free, seconds_left
from mtlsim.study.cell import Cell, Step, Steps, run_cell
from mtlsim.study.plan import Plan
from mtlsim.study.preflight.resources import most_demanding
from mtlsim.study.sources import source_of

PILOT_SECONDS = 6.0  # for all the pilot cells together
FIRST_N, GROWTH = 256, 8


def estimated_time(plan: Plan, cells: Sequence[Cell], workers: int) -> str:
    """The time that these cells would take, in words. It is good to a small factor."""
    if not cells:
        return "none"
    point = most_demanding(plan)[0].key
    pilot = next((cell for cell in cells if cell.point == point), cells[0])
    counts = Counter(cell.n for cell in cells)
    timings = _time_pilots(replace(pilot, pictured=False), sorted(counts), plan.config.backend.fork)
    if not timings:
        return f"unknown, since two small cells crashed or took over {PILOT_SECONDS:g} s"
    is_bound = len(timings) < 3 and max(timings) < max(counts)  # the pilots showed too little of the growth
    cost = {n: _seconds_at(min(n, max(timings)) if is_bound else n, timings) for n in counts}
    seconds = sum(count * cost[n] for n, count in counts.items()) / workers
    unit, length = ("s", 1) if seconds < 120 else ("min", 60) if seconds < 7200 else ("h", 3600)
    words = f"{seconds / length:,.0f} {unit} on {workers} worker(s)"
    if is_bound:
        return f"at least {words}; larger cells could not be timed in {PILOT_SECONDS:g} s"
    return f"about {words}, plus start-up and figures"


def _seconds_at(n: int, timings: dict[int, float]) -> float:
    """Between the pilots, by interpolation. Beyond them, the cost above the first grows as a power from 1 to 2."""
    sizes, seconds = np.array(list(timings.items())).T
    if n <= sizes[-1]:
        return float(np.interp(n, sizes, seconds))
    growing = np.maximum(seconds - seconds[0], 1e-3)
    power = np.clip(np.log(growing[-1] / growing[-2]) / np.log(sizes[-1] / sizes[-2]), 1, 2)
    return float(seconds[0] + growing[-1] * (n / sizes[-1]) ** power)


def _time_pilots(pilot: Cell, sizes: list[int], fork: bool) -> dict[int, float]:
    """A cell's CPU seconds at growing n. They run in a child, which is killed when the time is up."""
    timings: dict[int, float] = {}
    # Only the built-in families are sure to work at a size that the study does not have.
    n, left = min(sizes[0], FIRST_N) if source_of(pilot.setting).scoring == "integration" else sizes[0], PILOT_SECONDS
    with closing(Child(fork)) as child, suppress(ChildDied):
        while n not in timings:
            for replicate in (0, 1):  # the first also loads compiled code and solves the population problems
                seconds, left = child.call(_timed, replace(pilot, n=n, replicate=replicate), left)
            timings[n] = seconds
            n = min(max(GROWTH * n, FIRST_N), sizes[-1])
    return timings


def _timed(cell: Cell, left: float) -> tuple[float, float]:
    """The cell's CPU seconds, and the seconds by the clock that remain for other pilots."""
    start = time.process_time()
    announce("pilot", left)
    with compiling_is_free():
        run_cell(cell, _OneStep())
    return time.process_time() - start, seconds_left()


class _OneStep(Steps):
    """One clock runs through the whole cell."""

    def begin(self, step: Step, limited: bool = True) -> None:
        pass
