"""How often the stated integration error of an excess risk covers its true error.

    python -m calibration.integration [--replicates 5]

X is uniform on a cube and η depends on x1 alone, so the excess risk along any line in that direction has a
closed form. The true risks are built from it, and use none of mtlsim's integration rules.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy.stats import qmc
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from mtlsim import PooledSVC
from mtlsim.arrays import Array
from mtlsim.families import Family, FamilySpec
from mtlsim.theory.risks import Predictor, predictor_risks

THRESHOLD = 0.3


@dataclass(frozen=True)
class Posterior:
    """η as a formula, and the integral of |2η − 1| / 2 from the threshold to a distance d from it."""

    formula: str
    loss_within: Callable[[Array], Array]

    def family(self, dim: int) -> Family:
        marginal = {"kind": "uniform", "low": -1, "high": 1, "dim": dim}
        spec = {"kind": "posterior", "marginal": marginal, "eta": self.formula, "tasks": [{}]}
        return Family(TypeAdapter(FamilySpec).validate_python(spec))

    def loss(self, low: Array, high: Array, positive: Array) -> Array:
        """The excess risk of one label on each interval of x1."""
        start, end = (np.maximum(np.where(positive, THRESHOLD - x, x - THRESHOLD), 0) for x in (low, high))
        return np.abs(self.loss_within(end) - self.loss_within(start))


POSTERIORS = {
    "step": Posterior("x1 > 0.3", lambda d: d / 2),
    "noisy step": Posterior("0.1 + 0.8 * (x1 > 0.3)", lambda d: 0.4 * d),
    "logistic": Posterior("sigmoid(4 * (x1 - 0.3))", lambda d: np.log1p(2 * np.sinh(d) ** 2) / 4),
}


def tree_risk(model: Any, X: Array, posterior: Posterior) -> float:
    """Exact: a sum over the leaves, which are boxes."""
    tree, total = model.tree_, 0.0
    boxes = [(0, -np.ones(X.shape[1]), np.ones(X.shape[1]))]
    while boxes:
        node, low, high = boxes.pop()
        if tree.children_left[node] < 0:
            positive = model.classes_[tree.value[node, 0].argmax()] > 0
            total += posterior.loss(low[0], high[0], positive) * np.prod((high - low)[1:] / 2)
            continue
        split = np.arange(len(low)) == tree.feature[node]
        boxes.append((tree.children_left[node], low, np.where(split, tree.threshold[node], high)))
        boxes.append((tree.children_right[node], np.where(split, tree.threshold[node], low), high))
    return float(total)


def neighbours_risk(model: Any, X: Array, posterior: Posterior) -> float:
    """Exact in one dimension, where the neighbours change only midway between the i-th point and the (i + k)-th.

    Above, it is the mean over 2¹⁶ Sobol points that crowd towards the threshold.
    """
    if X.shape[1] == 1:
        x, k = np.sort(X[:, 0]), model.n_neighbors
        edges = np.concatenate([[-1], (x[k:] + x[:-k]) / 2, [1]])
        positive = model.predict((edges[:-1] + edges[1:])[:, None] / 2) > 0
        return float(posterior.loss(edges[:-1], edges[1:], positive).sum())
    edges, points = _crowded(2**16), 2 * qmc.Sobol(X.shape[1], rng=1).random_base2(16) - 1
    points = points[np.argsort(points[:, 0])]
    points[:, 0] = (edges[:-1] + edges[1:]) / 2
    return float(posterior.loss(edges[:-1], edges[1:], model.predict(points) > 0).sum())


def smooth_risk(model: Any, X: Array, posterior: Posterior) -> float:
    """The mean over many lines along x1, on each of which the zeros of the function are found."""
    dim = X.shape[1]
    lines, steps = {1: (1, 2**17), 2: (2**10, 2**8)}.get(dim, (2**12, 2**6))
    edges = _crowded(steps)
    points = np.repeat(2 * qmc.Sobol(dim, rng=1).random(lines) - 1, len(edges), axis=0)
    points[:, 0] = np.tile(edges, lines)
    f = model.decision_function(points).reshape(lines, -1)
    before, after = f[:, :-1], f[:, 1:]
    share = np.divide(before, before - after, out=np.ones_like(before), where=(before >= 0) != (after >= 0))
    zero = edges[:-1] + np.diff(edges) * share
    return float(
        (posterior.loss(edges[:-1], zero, before >= 0) + posterior.loss(zero, edges[1:], after >= 0)).sum() / lines
    )


def _crowded(steps: int) -> Array:
    """Edges from −1 to 1 that are closest together at the threshold."""
    u = np.linspace(-1, 1, steps + 1)
    return THRESHOLD + u * np.abs(u) * np.where(u < 0, 1 + THRESHOLD, 1 - THRESHOLD)


# Each learner's estimator for n points in d dimensions, what may be assumed of it, and its true risk.
LEARNERS: dict[str, tuple[Callable[[int, int], Any], Any, Callable[[Any, Array, Posterior], float]]] = {
    "tree of depth 1": (lambda n, d: DecisionTreeClassifier(max_depth=1, random_state=0), "labels", tree_risk),
    "tree of depth 5": (lambda n, d: DecisionTreeClassifier(max_depth=5, random_state=0), "labels", tree_risk),
    "full tree": (lambda n, d: DecisionTreeClassifier(random_state=0), "labels", tree_risk),
    "k-NN": (lambda n, d: KNeighborsClassifier(int(n**0.5) | 1), "labels", neighbours_risk),
    "logistic regression": (lambda n, d: LogisticRegression(), "scores", smooth_risk),
    "Gaussian SVM": (lambda n, d: PooledSVC(gamma=2 / d), "smooth", smooth_risk),
}


def rows(learner: str, dim: int, sizes: list[int], replicates: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    """The true risk, and the stated one with its error, for fits to samples from each posterior."""
    estimator, shape, true_risk = LEARNERS[learner]
    for name, posterior in POSTERIORS.items():
        family = posterior.family(dim)
        for n, replicate in product(sizes, range(replicates)):
            X, y = family.tasks[0].sample(n, np.random.default_rng((seed, n, replicate)))
            model = estimator(n, dim).fit(X, y)
            f = model.predict if shape == "labels" else model.decision_function
            stated = predictor_risks(family, 0, Predictor(f, shape, (X, y)))
            yield {
                "learner": learner,
                "dim": dim,
                "posterior": name,
                "n": n,
                "true": true_risk(model, X, posterior),
                "value": stated.value[0],
                "error": stated.error[0],
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replicates", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    cases = product(LEARNERS, (1, 2, 5))
    table = pd.DataFrame(
        row for learner, dim in cases for row in rows(learner, dim, [128, 1024, 8192], options.replicates, options.seed)
    )
    table["covered"] = (table["value"] - table["true"]).abs() <= table["error"]
    table["relative"] = table["error"] / table["true"]
    groups = table.groupby(["learner", "dim"], sort=False)
    print(f"Share of rows covered, of {groups.size().min()} in each dimension")
    print(groups["covered"].mean().unstack().to_string(float_format="{:.0%}".format))
    print("\nMedian stated error, as a share of the true risk")
    print(groups["relative"].median().unstack().to_string(float_format="{:.1g}".format))


if __name__ == "__main__":
    main()
