"""The time that `compare` takes on a large table, and how that grows with the rows."""

import tempfile
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.timing import Options, Row, verdict
from mtlsim import compare_table

TASKS, FEATURES, ROWS = 29, 9, 14_820  # as in the landmine data


def rare_positives(rows: int, draw: int) -> pd.DataFrame:
    """Correlated features, about 7% of positives, and tasks that differ in level and in slope."""
    rng = np.random.default_rng(draw)
    levels, slopes = rng.normal(0, 0.4, TASKS), rng.normal(0, 0.2, (TASKS, FEATURES))
    task, X = rng.integers(TASKS, size=rows), rng.normal(size=(rows, FEATURES)) + rng.normal(size=(rows, 1))
    log_odds = -3.3 + levels[task] + 0.5 * X[:, 0] + np.sin(X[:, 1]) + (slopes[task] * X).sum(axis=1)
    return pd.DataFrame(X).add_prefix("x").assign(task=task, label=rng.random(rows) < expit(log_odds))


def one_split_seconds(table: pd.DataFrame) -> float:
    """The CPU time of reading, one split at every size, and the fits to all rows."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        compare_table(table, "task", "label", out=folder, splits=1, n_jobs=1, report=False, progress=False)
        return time.process_time() - start


def compare_growth(options: Options) -> Iterator[Row]:
    """`compare` with one split, on a table shaped like the landmine data and on ten times its rows."""
    one_split_seconds(rare_positives(2500, options.draw))  # compiles
    small, large = (one_split_seconds(rare_positives(rows, options.draw)) for rows in (ROWS, 10 * ROWS))
    measured = f"{small:.1f} s and {large:.0f} s: {large / small:.1f}×"
    yield verdict("ten times the rows", measured, "at most 12×", large <= 12 * small)


def compare_landmine(options: Options) -> Iterator[Row]:
    """The whole of `compare` on two cores, with its report: on the landmine data, or else on a table of that shape."""
    table = options.landmine or rare_positives(ROWS, options.draw)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        found = compare_table(table, "task", "label", out=folder, n_jobs=2, progress=False)
        seconds = time.perf_counter() - start
    yield verdict("landmine" if options.landmine else "simulated", f"{seconds:.0f} s", "at most 120 s", seconds <= 120)
    if options.landmine:
        yield verdict("its best AUC", f"{found.advice.score:.3f}", "at least 0.72", found.advice.score >= 0.72)
