"""This installation's CPU time over that of an earlier release, whose Python `--earlier` names."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.timing import CPU_PAIRS, Options, Row, cpu_ratio, run_python, verdict

TINY_STUDY = ("sweep.n=[32,64,128,256]", "sweep.replicates=3", "sweep.outlook=null", "n_jobs=1")
# The command itself, with a clock around its report. Every release has imported matplotlib by then.
REPORT = """
import runpy, time
from mtlsim import api
from mtlsim.report import output
def timed(*arguments, write_report=output.write_report, **options):
    start = time.process_time()
    write_report(*arguments, **options)
    print(time.process_time() - start)
api.write_report = output.write_report = timed
runpy.run_module("mtlsim.run", run_name="__main__")
"""
FITS = """
import time, numpy as np
from mtlsim import MultiTaskSVC
rng, total = np.random.default_rng({draw}), 0
for sample in range({samples}):
    X, task = rng.standard_normal(({rows}, {dim})), rng.integers(4, size={rows})
    y, times = X[:, 0] > rng.standard_normal({rows}), []
    while sum(times[1:]) < {seconds} or not times:
        start = time.process_time()
        MultiTaskSVC({settings}).fit(X, y, task=task)
        times.append(time.process_time() - start)
    total += min(times)
print(total / {samples})
"""
SAMPLES = 8  # rounding can change the solver's course, and so its time on one sample by a factor of two


def first_minute(options: Options) -> Iterator[Row]:
    """The first fit after installation, by each of the hinge loss's solvers, and a tiny study's report."""

    def first_fit(script: str, python: str) -> float:
        return float(run_python("-c", script, python=python, compiled=False)[1])

    def report(python: str) -> float:
        return float(run_python("-c", REPORT, *TINY_STUDY, python=python)[1].split()[0])

    for rows, dim, settings in ((1000, 10, ""), (5000, 1, ""), (1000, 10, "kernel='linear'")):
        script = FITS.format(draw=options.draw, rows=rows, dim=dim, settings=settings, samples=1, seconds=0)
        yield _compare(f"the first fit: {rows} × {dim} {settings}", partial(first_fit, script), options, 0.5)
    yield _compare("a tiny study's report", report, options, 0.5)


def hinge_speeds(options: Options) -> Iterator[Row]:
    """Compiled fits, which must be no slower than they were, within the noise of a timing."""

    def best_fit(script: str, python: str) -> float:
        return float(run_python("-c", script, python=python)[1])

    for rows, dim, penalty, kernel in (
        (300, 5, 1, "rbf"),
        (1000, 10, 1, "rbf"),
        (1000, 3, 0.001, "rbf"),
        (8000, 20, 1, "rbf"),
        (4000, 5, 0.01, "rbf"),
        (100_000, 1, 1, "rbf"),
        (20_000, 2, 1, "rbf"),
        (20_000, 20, 1, "linear"),
        (1000, 500, 1, "linear"),
    ):
        settings = f"{penalty}, {penalty}, {kernel!r}, gamma={1 / dim:.3g}"
        script = FITS.format(draw=options.draw, rows=rows, dim=dim, settings=settings, samples=SAMPLES, seconds=0.1)
        yield _compare(f"{rows} × {dim}, λ = {penalty}, {kernel}", partial(best_fit, script), options, 1.1)


def _compare(case: str, seconds: Callable[[str], float], options: Options, target: float) -> Row:
    if not options.earlier:
        return verdict(case, f"{seconds(sys.executable):.2g} s", "none", True)
    return cpu_ratio(case, [(seconds(sys.executable), seconds(str(options.earlier))) for _ in range(CPU_PAIRS)], target)
