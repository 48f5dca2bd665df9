"""How often a search finds a loss between two learners whose means are equal everywhere."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binom

from mtlsim import run_search
from mtlsim.arrays import Array

Loss = Callable[[float], float]  # of a standard normal draw; each has the mean 1
LOSSES: dict[str, tuple[Loss, Loss]] = {
    "both skewed": (np.square, np.square),
    "only the rival's skewed": (lambda z: 1 + 0.1 * z, lambda z: np.exp(z / 2 - 1 / 8)),
}


def generate(rng: np.random.Generator, a: float, b: float) -> dict[str, Any]:
    """Two independent normal draws, which turn with the point so that some points look bad by chance."""
    angles = np.array([9 * a, 9 * b])
    noise = np.cos(angles) * rng.standard_normal(2) + np.sin(angles) * rng.standard_normal(2)
    return {"X": np.zeros((2, 1)), "y": noise, "task": [0, 0]}


def finds_a_loss(case: str, seed: int) -> bool:
    def mine(y: Array) -> dict[str, float]:
        return {"loss": LOSSES[case][0](y[0])}

    def rival(y: Array) -> dict[str, float]:
        return {"loss": LOSSES[case][1](y[1])}

    over = {"vars.a": [0, 1], "vars.b": [0, 1]}
    found = run_search(
        vars={"a": 0, "b": 0},
        family={"kind": "function", "generate": generate},
        learner={"mine": mine, "rival": rival},
        search={"over": over, "quantity": "loss", "worst": "high", "relative_to": "rival", "budget": 100},
        seed=2 * seed,  # the next one measures the answer
        n_jobs=1,
        out=False,
        progress=False,
    )
    return found.worst["finding"].item() == "worse"


def main(searches: int, seed: int, workers: int) -> bool:
    """Print the counts, and return whether they are within chance of 5%."""
    met = True
    for name in LOSSES:
        losses = sum(Parallel(workers)(delayed(finds_a_loss)(name, seed + k) for k in range(searches)))
        print(f"\nEqual learners, {name}: a loss in {losses} of {searches} searches", flush=True)
        met &= losses <= binom.ppf(0.95, searches, 0.05)
    return met
