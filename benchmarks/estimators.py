"""The online learner's repeated passes."""

from collections.abc import Iterator

import numpy as np

from benchmarks.problems import wavy
from benchmarks.timing import Options, Row, race, verdict
from mtlsim import OnlineMultiTaskSVC

ROWS = 1000


def online(options: Options) -> Iterator[Row]:
    """`OnlineMultiTaskSVC.fit`, against the same passes through `partial_fit`, which finds the features each time."""
    X, y, task = wavy(ROWS, 10, 10, options.draw)
    model = OnlineMultiTaskSVC(gamma="scale")
    OnlineMultiTaskSVC(passes=2).fit(X[:20], y[:20])  # compiles

    def pass_by_pass() -> None:
        streamed, rng = OnlineMultiTaskSVC(gamma="scale", horizon=ROWS), np.random.default_rng(0)
        for _ in range(model.passes):
            rows = rng.permutation(ROWS)
            streamed.partial_fit(X[rows], y[rows], task[rows])

    ours, peer = race(lambda: model.fit(X, y, task), pass_by_pass)
    measured = f"{ours:.2f} s, {peer / ours:.1f} times as fast"
    yield verdict(f"{model.passes} passes over {ROWS:,} rows in 10 dimensions", measured, "5 times", peer > 5 * ours)
