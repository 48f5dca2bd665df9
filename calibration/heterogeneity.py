"""How often the hierarchical model says that tasks differ in a term that they share."""

import numpy as np
from scipy.stats import binom

from mtlsim import HierarchicalClassifier, HierarchicalRegressor

KINDS = ("normal", "skewed", "unequal", "shifted", "classes", "levels differ", "classes, levels differ")
LAYOUTS = ((4, 60), (20, 8), (60, 4))  # tasks, and the rows of each
LEVEL = 0.05


def falsely_different(kind: str, tasks: int, rows: int, tables: int, seed: int = 0) -> float:
    """The share of tables with a false finding. The true function is curved, and the same in every task."""
    rng, false = np.random.default_rng(seed), 0
    task = np.arange(tasks * rows) % tasks
    for _ in range(tables):
        X = rng.normal(size=(len(task), 2))
        if kind == "shifted":
            X += 1.5 * rng.normal(size=(tasks, 2))[task]
        y: np.ndarray = np.sin(X[:, 0]) + X[:, 1]
        if "levels differ" in kind:
            y += 2 * rng.normal(size=tasks)[task]
        if "classes" in kind:
            model, y = HierarchicalClassifier, y + rng.logistic(size=len(y)) > 0
        else:
            model, y = HierarchicalRegressor, y + _noise(kind, X, task, rng)
        found = model(shared_features=32, own_features=4).fit(X, y, task).heterogeneity()
        false += (found["differs"] & ((found["kind"] == "slope") | ("levels differ" not in kind))).any()
    return false / tables


def _noise(kind: str, X: np.ndarray, task: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if kind == "normal":
        return rng.normal(size=len(task))
    skewed = rng.lognormal(size=len(task)) - np.exp(0.5)
    if kind == "unequal":  # between the tasks, and along a feature
        return skewed * np.exp(rng.normal(size=task.max() + 1)[task] + X[:, 1] / 2)
    return skewed


def main(tables: int = 200, seed: int = 0) -> int:
    """Print the shares as a Markdown table. Returns 1 if any is higher than chance could make a true 5%."""
    limit, missed = binom.ppf(1 - LEVEL / (len(KINDS) * len(LAYOUTS)), tables, LEVEL) / tables, False
    print(f"False differences between tasks, on {tables} tables of each kind (above {limit:.1%} is a miss)\n")
    print(
        f"| kind | {' | '.join(f'{tasks} tasks of {rows}' for tasks, rows in LAYOUTS)} |\n|---{'|---' * len(LAYOUTS)}|"
    )
    for kind in KINDS:
        shares = [falsely_different(kind, *layout, tables, seed) for layout in LAYOUTS]
        print(f"| {kind} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
        missed |= max(shares) > limit
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
