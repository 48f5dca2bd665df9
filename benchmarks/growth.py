"""How a fit's time and memory grow, and how well `auto` chooses its path."""

import math
import multiprocessing
import resource
import signal
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import GAMMA
from benchmarks.problems import wavy
from benchmarks.timing import Options, Row, timed, verdict
from mtlsim import MultiTaskSVC
from mtlsim.arrays import Array


def scaling(options: Options) -> Iterator[Row]:
    """Time and peak memory, each in a process of its own."""
    shapes = [(10**5, 2, 1), (10**6, 2, 1), (10**5, 2, 20), (10**5, 2, 200), (10**7, 1, 4)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        small, large, few, many, huge = (pool.submit(_fit_alone, *shape, options.draw).result() for shape in shapes)
    growth = large[0] / small[0]
    measured = f"{growth:.1f}× ({small[0]:.2f} s to {large[0]:.1f} s); {large[1]:.1f} GB"
    yield verdict("d = 2, N from 10⁵ to 10⁶", measured, "15×; 4 GB", growth <= 15 and large[1] < 4)
    growth = many[0] / few[0]
    measured = f"{growth:.1f}× ({few[0]:.2f} s to {many[0]:.1f} s)"
    yield verdict("d = 2, N = 10⁵, T from 20 to 200", measured, "10×", growth <= 10)
    yield verdict("d = 1, N = 10⁷, T = 4", f"{huge[0]:.1f} s; {huge[1]:.1f} GB", "2.15 GB", huge[1] <= 2.15)


def _fit_alone(n: int, d: int, tasks: int, seed: int) -> tuple[float, float]:
    """Seconds, and the process's peak gigabytes."""
    with threadpool_limits(1), warnings.catch_warnings(action="error"):
        MultiTaskSVC().fit(*wavy(300_000, 1))  # loads the compiled loops
        data = wavy(n, d, tasks, seed)
        # The first touch of fresh memory can cost a virtual machine seconds, so long fits are repeated like short ones.
        seconds = min(timed(lambda: MultiTaskSVC(gamma=GAMMA[d]).fit(*data)) for _ in range(2))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def automatic(options: Options) -> Iterator[Row]:
    """`auto` against the better of the two paths."""
    ratios = {}
    for d, n, C in product((1, 2, 3, 10), (100, 1000, 3000, 10_000), (1, 100)):
        data, model = wavy(n, d, 1, options.draw), MultiTaskSVC(1 / C, 1 / C, gamma=GAMMA[d])
        auto = _time_within(60, model, data)
        paths = [_time_within(0.05 + auto, model.set_params(solver=path), data) for path in ("lowrank", "dual")]
        ratios[d, n, C] = auto / min(auto, *paths)
    (d, n, C), worst = max(ratios.items(), key=lambda item: item[1])
    measured = f"at worst {worst:.2f}× (d = {d}, N = {n:,}, C = {C}); median {np.median(list(ratios.values())):.2f}×"
    yield verdict(f"`auto` in {len(ratios)} cases", measured, "2× the better path", worst <= 2)


def _time_within(limit: float, model: MultiTaskSVC, data: tuple[Array, ...]) -> float:
    """A path that takes longer than `limit`, or does not converge, counts as infinitely slow."""

    def expire(*_: Any) -> None:
        raise TimeoutError

    def fit() -> None:
        signal.setitimer(signal.ITIMER_REAL, limit)
        model.fit(*data)

    signal.signal(signal.SIGALRM, expire)
    try:
        seconds = timed(fit)
    except TimeoutError:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds if model.gap_ <= model.tol else math.inf
