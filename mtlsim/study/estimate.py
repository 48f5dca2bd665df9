"""How long a study's cells would take, from a few small ones that are timed."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from mtlsim.study.cell import Cell, run_cell
from mtlsim.study.plan import Plan
from mtlsim.study.processes import Death, Pool
from mtlsim.study.resources import most_demanding
from mtlsim.study.rows import OUTLOOK

PILOT_SECONDS = 6.0  # for all the pilot cells together
FIRST_N, GROWTH = 256, 4


@dataclass(frozen=True)
class Timing:
    """The CPU seconds of a first replicate at one n, which also solves the population problems, and of a later one."""

    n: int
    first: float
    later: float


def estimate_seconds(plan: Plan, cells: Sequence[Cell]) -> float | None:
    """Seconds on one worker, good to a small factor. None if not even a small cell ends in `PILOT_SECONDS`."""
    sampled = [cell for cell in cells if cell.replicate != OUTLOOK] or cells
    if not sampled:
        return 0.0
    point = most_demanding(plan)[0].key
    pilot = next((cell for cell in sampled if cell.point == point), sampled[0])
    sizes = sorted({cell.n for cell in sampled})
    timings = _time_pilots(replace(pilot, pictured=False), _ladder(sizes), plan.config.backend.fork)
    if not timings:
        return None
    once = max(float(np.median([each.first - each.later for each in timings[1:] or timings])), 0)
    later = sum(count * seconds_at(n, timings) for n, count in Counter(cell.n for cell in sampled).items())
    return later + once * len({(cell.point, cell.n) for cell in cells})


def in_words(seconds: float | None, workers: int) -> str:
    """An estimate as `--dry-run` gives it."""
    if seconds is None:
        return f"unknown, since two small cells crashed or took over {PILOT_SECONDS:g} s (a first run also compiles)"
    seconds /= workers
    unit, length = ("s", 1) if seconds < 120 else ("min", 60) if seconds < 7200 else ("h", 3600)
    return f"about {seconds / length:,.0f} {unit} on {workers} worker(s), plus start-up and figures"


def seconds_at(n: int, timings: Sequence[Timing]) -> float:
    """Between the pilots, by interpolation. Beyond them, the cost above the first grows as a power from 1 to 2."""
    sizes, seconds = np.array([(each.n, each.later) for each in timings]).T
    if n <= sizes[-1]:
        return float(np.interp(n, sizes, seconds))
    if len(sizes) == 1:
        return float(seconds[0] * n / sizes[0])
    growing, power = np.maximum(seconds - seconds[0], 1e-3), 1.0
    if len(sizes) > 2:
        power = np.clip(np.log(growing[-1] / growing[-2]) / np.log(sizes[-1] / sizes[-2]), 1, 2)
    return float(seconds[0] + growing[-1] * (n / sizes[-1]) ** power)


def _ladder(sizes: list[int]) -> list[int]:
    rungs = [min(sizes[0], FIRST_N)]
    while rungs[-1] < sizes[-1]:
        rungs.append(min(max(GROWTH * rungs[-1], FIRST_N), sizes[-1]))
    return rungs


def _time_pilots(pilot: Cell, sizes: list[int], fork: bool) -> list[Timing]:
    """They run in a worker, which is killed when the time is up, whatever the learners do."""
    timings: list[Timing] = []
    deadline = time.monotonic() + PILOT_SECONDS
    with closing(Pool(_timed, 1, fork)) as pool:
        for n in sizes:
            seconds = []
            for replicate in (0, 1):
                pool.submit(0, replace(pilot, n=n, replicate=replicate))
                outcome = pool.collect(until=deadline)[1]
                if isinstance(outcome, Death):
                    return timings
                seconds.append(outcome)
            timings.append(Timing(n, *seconds))
    return timings


def _timed(cell: Cell) -> float:
    start = time.process_time()
    run_cell(cell)
    return time.process_time() - start
