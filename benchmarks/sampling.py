"""What drawing a study's data costs, and a whole cell at the largest N."""

import resource
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from benchmarks.timing import Options, Row, race, verdict
from mtlsim.config.compose import request_from_python
from mtlsim.study.cell import run_cell
from mtlsim.study.plan import Plan
from mtlsim.study.sampling import draw_sample

SHAPES = [(30, 200, 50), (21, 100, 500), (6400, 5, 100), (6400, 25, 100)]  # tasks, points for each, dimensions


def _plan(config: dict) -> Plan:
    return Plan(request_from_python([config], [], None))


def _plain_numpy(W: np.ndarray, n: int) -> None:
    """The loop that a paper's script has."""
    rng, data = np.random.default_rng(0), []
    for w in W:
        X = rng.standard_normal((n, len(w)))
        data.append((X, X @ w + rng.standard_normal(n)))
    np.concatenate([X for X, _ in data]), np.concatenate([y for _, y in data])


def sampling(options: Options) -> Iterator[Row]:
    """The time to draw linear regression tasks' points, over that of a plain NumPy loop."""
    for tasks, n, dim in SHAPES:
        weights = {"rule": "independent", "count": tasks}
        family = {"kind": "linear", "link": "identity", "dim": dim, "weights": weights}
        setting = _plan({"family": family, "sizes": "n", "sweep.n": [n], "seed": options.draw}).points[0].setting
        ours, plain = race(partial(draw_sample, setting, n, 0), partial(_plain_numpy, np.ones((tasks, dim)), n))
        yield {"tasks": tasks, "n": n, "d": dim, "seconds": ours, "ratio": ours / plain}


def _largest_cell(seed: int) -> tuple[float, float, bool]:
    start = time.process_time()
    rows = run_cell(next(_plan({"sweep.n": [10**8], "sweep.replicates": 1, "seed": seed}).pending({}))).rows
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.process_time() - start, gigabytes, all(row.run["status"] == "ok" for row in rows)


def largest_cell(options: Options) -> Iterator[Row]:
    """One cell of the default study at N = 10⁸, in a process of its own."""
    with ProcessPoolExecutor(1) as pool:
        seconds, gigabytes, ok = pool.submit(_largest_cell, options.draw).result()
    yield verdict("time", f"{seconds:.0f} s", "60 s", ok and seconds <= 60)
    yield verdict("memory", f"{gigabytes:.1f} GB", "5 GB", ok and gigabytes <= 5)
