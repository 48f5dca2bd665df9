"""Speed and memory, as ratios to a peer in the same run. Run it alone: `make bench`, or name some cases."""

import argparse
import math
import multiprocessing
import os
import platform
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import psutil
import sklearn
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from threadpoolctl import threadpool_info, threadpool_limits

from mtlsim import MultiTaskSVC
from mtlsim.arrays import Array

Line = tuple[str, str, str, bool]  # case, measurement, target, whether it is met
GAMMA = {1: 2.0, 2: 2.0, 3: 2.0, 5: 0.5, 10: 0.1, 20: 0.05}
TEST_POINTS = 10_000
SWEEP_PAIRS = 5  # one pair of runs varies by more than the margin to its target


def dataset(n: int, d: int, tasks: int = 1, seed: int = 0) -> tuple[Array, Array, Array]:
    """Uniform on the cube up to d = 3 and standard normal above, with a wavy boundary and 15% Bayes error."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d)) if d <= 3 else rng.standard_normal((n, d))
    task = rng.integers(tasks, size=n)
    score = X.sum(axis=1) / math.sqrt(d / 3 if d <= 3 else d) + 0.3 * np.sin(3 * X[:, 0]) - 0.3 * task / tasks
    steepness = brentq(lambda k: expit(-k * np.abs(score[:20_000])).mean() - 0.15, 0.1, 20)
    return X, np.where(rng.random(n) < expit(steepness * score), 1, -1), task


def timed(work: Callable[[], Any], repeats: int = 1) -> float:
    """The best of a few runs. Anything slow is run once."""
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
        if best > 2:
            break
    return best


def model(d: int, solver: str = "auto") -> MultiTaskSVC:
    """With one task, λ1 = λ2 = 1 is the penalty ½‖f‖² of `SVC` at C = 1."""
    return MultiTaskSVC(lambda1=1, lambda2=1, kernel="rbf", gamma=GAMMA[d], solver=solver)


def against_svc() -> Iterator[Line]:
    for d, n, tasks, target in (
        (1, 50_000, 1, 200),
        (2, 50_000, 1, 20),
        (5, 20_000, 1, 4),
        (20, 20_000, 1, 4),
        (2, 16_000, 4, 10),
    ):
        yield _against_svc(d, n, tasks, target)


def _against_svc(d: int, n: int, tasks: int, target: int) -> Line:
    (X, y, task), (X_test, y_test, task_test) = dataset(n, d, tasks), dataset(TEST_POINTS, d, tasks, seed=1)
    ours, peer = model(d), SVC(C=1, kernel="rbf" if tasks == 1 else "precomputed", gamma=GAMMA[d])
    half_M = (1 + np.diag(n / np.bincount(task))) / 2

    def for_peer(points: Array, labels: Array) -> Array:
        if tasks == 1:
            return points
        K = rbf_kernel(points, X, gamma=GAMMA[d])
        for row, t in zip(K, labels, strict=True):
            row *= by_task[t]
        return K

    by_task = half_M[:, task]
    own, other = timed(lambda: ours.fit(X, y, task=task), 3), timed(lambda: peer.fit(for_peer(X, task), y))
    errors = 1 - ours.score(X_test, y_test, task_test), 1 - peer.score(for_peer(X_test, task_test), y_test)
    measured = (
        f"{other / own:.1f}× ({own:.3g} s by `{ours.solver_}`, gap {ours.gap_:.0e}; `SVC` {other:.3g} s); "
        f"test error {errors[0]:.3f} and {errors[1]:.3f}"
    )
    case = f"d = {d}, N = {n:,}" + (f", {tasks} tasks" if tasks > 1 else "")
    return case, measured, f"{target}× `SVC`", other / own >= target and ours.gap_ <= ours.tol


def _fit_alone(n: int, tasks: int) -> tuple[float, float]:
    """Seconds and peak gigabytes, in a process of its own."""
    with threadpool_limits(1), warnings.catch_warnings(action="error"):
        model(2).fit(*dataset(5000, 2, 2))
        X, y, task = dataset(n, 2, tasks)
        return min(timed(lambda: model(2).fit(X, y, task=task)) for _ in range(3)), _peak(resource.RUSAGE_SELF)


def _peak(who: int) -> float:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def scaling() -> Iterator[Line]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        small, large, few, many = pool.map(_fit_alone, (10**5, 10**6, 10**5, 10**5), (1, 1, 20, 200))
    growth = large[0] / small[0]
    measured = f"{growth:.1f}× ({small[0]:.2f} s to {large[0]:.1f} s); {large[1]:.1f} GB"
    yield "d = 2, N from 10⁵ to 10⁶", measured, "15×; 4 GB", growth <= 15 and large[1] < 4
    growth = many[0] / few[0]
    yield (
        "d = 2, N = 10⁵, T from 20 to 200",
        f"{growth:.1f}× ({few[0]:.2f} s to {many[0]:.1f} s)",
        "10×",
        growth <= 10,
    )


def _time_within(limit: float, estimator: MultiTaskSVC, data: tuple[Array, ...]) -> float:
    """A path that is far slower, or does not converge, counts as infinitely slow."""

    def expire(*_: Any) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        seconds = timed(lambda: estimator.fit(*data), 5 if limit < 1 else 1)
    except TimeoutError:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds if estimator.gap_ <= estimator.tol else math.inf


def automatic() -> Iterator[Line]:
    ratios = {}
    for d in GAMMA:
        for n in (100, 300, 1000, 3000, 10_000, 50_000):
            data = dataset(n, d)
            auto = timed(lambda: model(d).fit(*data), 5)  # noqa: B023
            limit = 0.5 + auto * (1.2 if auto > 0.25 else 2)
            ratios[d, n] = auto / min(
                auto, *(_time_within(limit, model(d, path), data) for path in ("lowrank", "dual"))
            )
    (d, n), worst = max(ratios.items(), key=lambda item: item[1])
    measured = f"at worst {worst:.2f}× (d = {d}, N = {n:,}); median {np.median(list(ratios.values())):.2f}×"
    yield (
        f"`auto`, {len(ratios)} cases: d = 1 to 20, N = 100 to 50,000",
        measured,
        "2× the better path",
        worst <= 2,
    )


def _command(*words: str, environment: dict[str, str] | None = None) -> tuple[float, float, float]:
    """Seconds, and peak gigabytes of the parent and of all processes, for one study in a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        start, parent, total = time.perf_counter(), 0, 0
        command = [sys.executable, "-m", "mtlsim.run", *words, f"out={folder}"]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
        while process.poll() is None:
            try:
                sizes = [member.memory_info().rss for member in (process, *process.children(recursive=True))]
                parent, total = max(parent, sizes[0]), max(total, sum(sizes))
            except psutil.Error:  # one of them has just ended
                pass
            time.sleep(0.2)
        if process.returncode:
            raise RuntimeError(f"failed: {' '.join(command)}")
        return time.perf_counter() - start, parent / 1e9, total / 1e9


def sweep() -> Iterator[Line]:
    runs = np.array([[_command("sweep=n_grid", f"n_jobs={workers}") for workers in (1, 2)] for _ in range(SWEEP_PAIRS)])
    one, two, memory = runs[:, 0, 0], runs[:, 1, 0], runs[:, 1, 2].max()
    measured = f"{np.median(two):.0f} s ({two.min():.0f} to {two.max():.0f}), {memory:.2f} GB"
    yield "default sweep, two workers", measured, "120 s; 2 GB", two.max() <= 120 and memory < 2
    gains = one / two
    measured = f"{np.median(gains):.2f}× ({gains.min():.2f} to {gains.max():.2f}; one takes {np.median(one):.0f} s)"
    yield f"the same against one worker, median of {SWEEP_PAIRS} pairs", measured, "1.7×", np.median(gains) >= 1.7
    seconds = _command("sweep=population", "n_jobs=2")[0]
    yield "`sweep=population`, N to 10¹⁰", f"{seconds:.0f} s", "60 s", seconds < 60


def cells() -> Iterator[Line]:
    small = ("sweep.n=[8]", "learners=[pooled]", "n_jobs=2", "report=false")
    few, many = (_command(*small, f"sweep.replicates={count}") for count in (10**4, 10**5))
    measured = (
        f"time {many[0] / few[0]:.1f}× ({few[0]:.0f} s to {many[0]:.0f} s); "
        f"parent's memory {many[1] / few[1]:.1f}× ({few[1]:.2f} to {many[1]:.2f} GB)"
    )
    yield "10⁴ to 10⁵ small cells", measured, "10×", many[0] <= 10 * few[0] and many[1] <= 10 * few[1]


def compilation() -> Iterator[Line]:
    tiny = ("sweep.n=[64,512]", "sweep.replicates=1", "n_jobs=1", "report=false")
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (_command(*tiny, environment=os.environ | {"NUMBA_CACHE_DIR": cache})[0] for _ in range(2))
    yield "compiling, once for each installation", f"{cold - warm:.1f} s", "none", True


CASES = {case.__name__: case for case in (compilation, against_svc, scaling, automatic, sweep, cells)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    names = parser.parse_args().cases or list(CASES)
    blas = {
        f"{pool['internal_api']} ({pool.get('architecture')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    print(f"{platform.machine()}, {os.cpu_count()} cores, {', '.join(blas)}, scikit-learn {sklearn.__version__}\n")
    print("| Case | Measured | Target | Met |\n|---|---|---|---|")
    with threadpool_limits(1):
        for solver in ("lowrank", "dual"):  # compiling is reported apart
            model(2, solver).fit(*dataset(5000, 2))
        for name in names:
            for case, measured, target, met in CASES[name]():
                print(f"| {case} | {measured} | {target} | {'yes' if met else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
