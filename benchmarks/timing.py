"""What every case shares: its options, and a clock."""

import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[str, Any]
MIN_ROUNDS, MAX_ROUNDS = 3, 30
ENOUGH_SECONDS, TOO_LONG_TO_REPEAT = 0.5, 10.0
CPU_PAIRS = 5


@dataclass(frozen=True)
class Options:
    """`draw` seeds every generated problem; `landmine` and `tables` name real tables, if there are any.

    `earlier` is the Python of an environment with an earlier release of mtlsim.
    """

    draw: int
    landmine: Path | None
    tables: tuple[str, ...] = ()
    earlier: Path | None = None


def timed(work: Callable[[], Any]) -> float:
    """Seconds of CPU time, at best."""
    return race(work)[0]


def race(*rivals: Callable[[], Any]) -> list[float]:
    """Each rival's best CPU time in seconds. They take turns, so that a slow spell of the machine meets them all."""
    best, total = [math.inf] * len(rivals), 0.0
    for rounds in range(1, MAX_ROUNDS + 1):
        for index, work in enumerate(rivals):
            start = time.process_time()
            work()
            seconds = time.process_time() - start
            best[index], total = min(best[index], seconds), total + seconds
        if total > (ENOUGH_SECONDS if rounds >= MIN_ROUNDS else TOO_LONG_TO_REPEAT):
            break
    return best


def run_python(*arguments: str, python: str = sys.executable, compiled: bool = True) -> tuple[float, str]:
    """The CPU time of Python and of its processes, start-up included; and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment |= {} if compiled else {"NUMBA_CACHE_DIR": folder}
        printed = subprocess.check_output([python, *arguments], cwd=folder, env=environment, stderr=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed.decode()


def cpu_ratio(case: str, pairs: list[tuple[float, float]], target: float) -> Row:
    """The median ratio, over pairs of our CPU time and the peer's."""
    ours, peer = np.transpose(pairs)
    ratios = ours / peer
    measured = f"{np.median(ratios):.2f}× ({ratios.min():.2f} to {ratios.max():.2f}; ours is {np.median(ours):.2g} s)"
    return verdict(case, measured, f"{target}×", np.median(ratios) <= target)


def verdict(case: str, measured: str, target: str, met: bool) -> Row:
    """A row for a case that has a target of its own."""
    return {"case": case, "measured": measured, "target": target, "met": bool(met)}
