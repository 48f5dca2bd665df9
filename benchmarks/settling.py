"""The time to a settled answer."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.timing import Options, Row
from mtlsim.analysis.precision import doubled
from mtlsim.analysis.results import Results
from mtlsim.arrays import Array
from mtlsim.config.compose import request_from_python
from mtlsim.simulation import compute, prepare
from mtlsim.store.database import Store, memory_store
from mtlsim.study.plan import Plan

FIRST, CAP = 10, 1000
STUDIES = 5  # the unluckiest of twelve curves sets the cost of doubling, so one study says little


def _generate(rng: np.random.Generator, n: int, p: int) -> dict[str, Any]:
    X = rng.normal(size=(n, p))
    return {"X": X, "y": X.sum(axis=1) + rng.normal(size=n), "truth": {"w": np.ones(p)}}


def _ridge(X: Array, y: Array, alpha: float) -> dict[str, Array]:
    padded = np.vstack([X, np.sqrt(alpha) * np.eye(X.shape[1])])
    return {"coef": np.linalg.lstsq(padded, np.append(y, np.zeros(X.shape[1])), rcond=None)[0]}


def _plan(seed: int, **sweep: Any) -> Plan:
    settings = {f"p{p}": {"vars.p": p} for p in (4, 6, 8, 12, 16, 24)}
    config = {
        "family": {"kind": "function", "generate": _generate},
        "vars": {"p": 6},
        "learner": {f"ridge{k}": {"estimator": _ridge, "params": {"alpha": 10.0**-k}} for k in range(4)},
        "sweep": {"n": [2**k for k in range(7, 13)], "settings": settings, "max_replicates": CAP, **sweep},
        # The error falls as n^(−1/2), so the first claim is true and the second is false by 0.25.
        "claims": {
            "true": {"quantity": "parameter_error", "rate": "n^(-1/2)", "learners": "ridge1"},
            "false": {"quantity": "parameter_error", "rate": "n^(-3/4)", "learners": "ridge2"},
        },
    }
    return Plan(request_from_python([config, {"seed": seed, "n_jobs": 1}], [], None))


def _run(plan: Plan, store: Store) -> Results:
    return compute(plan, store, prepare(plan, store), False, lambda: Results(store.header(), store.rows()))


def _verdicts(results: Results) -> list[str]:
    return list(results.claims.query("asked")["verdict"])


def _both_ways(seed: int) -> Row:
    start = time.process_time()
    ours = _run(_plan(seed, replicates=FIRST, until_settled=True), memory_store())
    found, middle = _verdicts(ours), time.process_time()
    store, replicates = memory_store(), FIRST
    while "inconclusive" in _verdicts(whole := _run(_plan(seed, replicates=replicates), store)):
        if replicates == CAP:
            break
        replicates = doubled(replicates, CAP)
    seconds = middle - start, time.process_time() - middle
    return {
        "until_settled": seconds[0],
        "doubling": seconds[1],
        "ratio": seconds[0] / seconds[1],
        "ratio of rows": len(ours.runs) / len(whole.runs),
        "same verdicts": found == _verdicts(whole),
    }


def settling(options: Options) -> Iterator[Row]:
    """CPU seconds to settle two close claims, for four learners in six settings, against doubling every cell."""
    for study in range(STUDIES):
        yield _both_ways(STUDIES * options.draw + study)
