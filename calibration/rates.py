"""How often verdicts on claimed rates are right, wrong or open, for statistics whose rates are known in closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.claims import ClaimTables
from mtlsim.analysis.curves import slope_weights
from mtlsim.analysis.precision import doubled
from mtlsim.analysis.verdicts import FAILURES
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim, Grid
from mtlsim.config.schema import Analysis
from mtlsim.tables.differences import shared_variance

LONG, SHORT = 2 ** np.arange(5, 17), 2 ** np.arange(6, 12)
TASKS = [2, 4, 8, 16, 32, 64]
MAX_REPLICATES = 500  # the default of sweep.max_replicates
OUTCOMES = ("right", "wrong", "open")
Statistic = Callable[[np.random.Generator, int, Array], Array]  # this many replicates at these sizes, one to a row


def mean(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
    """The mean of n standard normals, in nested samples. Its absolute value has the mean √(2/πn)."""
    return (rng.normal(size=(replicates, len(sizes))) * np.sqrt(np.diff(sizes, prepend=0))).cumsum(axis=1) / sizes


def squared_mean(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
    """Its mean is 1/n."""
    return mean(rng, replicates, sizes) ** 2


def maximum(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
    """One less the largest of n uniforms, in nested samples. Its mean is 1/(n + 1)."""
    return np.minimum.accumulate(rng.beta(1, np.diff(sizes, prepend=0), (replicates, len(sizes))), axis=1)


def smallest_spacing(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
    """The smallest gap that n uniforms leave in [0, 1]. Its mean is 1/(n + 1)²."""
    return rng.beta(1, sizes, (replicates, len(sizes))) / (sizes + 1)


def largest_spacing(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
    """The largest of n exponential gaps of mean 1/n. Its mean is (1 + 1/2 + … + 1/n)/n, or about (log n)/n."""
    return -np.log(maximum(rng, replicates, sizes)) / sizes


def histogram(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
    """The integrated squared error of a histogram with n^(1/3) bins, for the density 2x. It is of order n^(−2/3)."""
    errors = []
    for n in sizes:
        bins = round(n ** (1 / 3))
        mass = np.diff(np.linspace(0, 1, bins + 1) ** 2)
        errors.append(bins * np.square(rng.multinomial(n, mass, replicates) / n - mass).sum(axis=1) + 1 / (3 * bins**2))
    return np.column_stack(errors)


def with_means(means: Callable[[Array], Array], terms: int = 4) -> Statistic:
    """A curve with these means. Its noise is that of the mean of several squared errors, as a risk's is."""
    return lambda rng, replicates, sizes: (
        means(sizes) * sizes * sum(squared_mean(rng, replicates, sizes) for _ in range(terms)) / terms
    )


def in_n_and_tasks(means: Callable[[Array, int], Array]) -> Statistic:
    """The same for each number of tasks in turn, with a term of noise for each task."""

    def draw(rng: np.random.Generator, replicates: int, sizes: Array) -> Array:
        return np.hstack([means(sizes, T) * rng.chisquare(T, (replicates, len(sizes))) / T for T in TASKS])

    return draw


@dataclass(frozen=True)
class Known:
    """A claim whose truth is known."""

    statistic: Statistic
    rate: str | None
    true: bool
    sizes: Array
    keys: tuple[tuple[str, object], ...] = ()  # further keys of the claim
    tasks: bool = False  # whether T is swept

    def judge(self, values: Array) -> tuple[str, str]:
        """The verdict, and what would settle it. With several rows in claims.csv, those of the gravest."""
        claim = Claim.model_validate({"quantity": "value", "rate": self.rate, **dict(self.keys)})
        n = np.tile(self.sizes, values.size // len(self.sizes))
        runs = {"learner": "a", "n": n, "replicate": np.arange(len(values)).repeat(values.shape[1])}
        runs["value"] = values.ravel()
        if not self.tasks:
            test = ClaimSet(Analysis(), quantities={}).prepare(claim, pd.DataFrame(runs))
            assert test is not None
            return test.judgement.verdict, test.judgement.remedy
        runs["T"] = np.tile(np.repeat(TASKS, len(self.sizes)), len(values))
        grid = Grid(["T"], {(T, int(n)): {"n": n, "T": T} for T in TASKS for n in self.sizes})
        claim_set = ClaimSet(Analysis(), {"known": claim}, {}, variables=grid, asked=["known"])
        rows = ClaimTables(pd.DataFrame(runs), claim_set).claims
        gravest = min(rows["verdict"], key=[*FAILURES, "inconclusive", "compatible"].index)
        return gravest, "replicates" if (rows["remedy"] == "replicates").any() else ""

    def outcomes(self, rng: np.random.Generator, replicates: int = 30) -> tuple[str, str, int]:
        """One study: right, wrong or open, at first and under sweep.until_settled, and the replicates that it used."""
        values = self.statistic(rng, replicates, self.sizes)
        first, remedy = self.judge(values)
        last = first
        while remedy == "replicates" and len(values) < MAX_REPLICATES:
            more = doubled(len(values), MAX_REPLICATES) - len(values)
            values = np.vstack([values, self.statistic(rng, more, self.sizes)])
            last, remedy = self.judge(values)
        return self._outcome(first), self._outcome(last), len(values)

    def _outcome(self, verdict: str) -> str:
        if verdict == "inconclusive":
            return "open"
        return "right" if (verdict in FAILURES) != self.true else "wrong"


POWERS = [(mean, 1 / 2), (squared_mean, 1), (maximum, 1), (smallest_spacing, 2), (histogram, 2 / 3)]


def pure_powers(sizes: Array, error: float, **keys: object) -> list[Known]:
    """Each statistic, claimed to have an exponent that is this much more than the truth."""
    return [Known(each, f"n^(-{power + error})", error == 0, sizes, tuple(keys.items())) for each, power in POWERS]


SHARED_AND_OWN = in_n_and_tasks(lambda n, T: 10 / (n * T) + 1 / n)
OWN_ONLY = in_n_and_tasks(lambda n, T: 1 / n)
# For these, at least 85% must be decided under sweep.until_settled, and at most 5% wrongly.
WITH_TARGETS = {
    "true powers, n = 32 to 65,536": pure_powers(LONG, 0),
    "powers false by 0.25, n = 32 to 65,536": pure_powers(LONG, 0.25),
    "true powers, n = 64 to 2,048": pure_powers(SHORT, 0),
    "powers false by 0.25, n = 64 to 2,048": pure_powers(SHORT, 0.25),
    "true powers, claimed as exact": pure_powers(LONG, 0, bound="exact"),
    "lower bounds false by 0.25": pure_powers(LONG, -0.25, bound="lower"),
}
OTHERS = {
    "true powers, for the 0.9 quantile": pure_powers(LONG, 0, quantile=0.9),
    "powers false by 0.25, for the 0.9 quantile": pure_powers(LONG, 0.25, quantile=0.9),
    "1/n tends to zero, n = 32 to 65,536": [Known(squared_mean, None, True, LONG)],
    "1/n tends to zero, n = 64 to 2,048": [Known(squared_mean, None, True, SHORT)],
    "the largest spacing is at most (log n)/n": [Known(largest_spacing, "log(n) / n", True, LONG)],
    "the largest spacing is at most n^(−5/4), false": [Known(largest_spacing, "n^(-5/4)", False, LONG)],
    "a slow start: (n + 300)^(−1/2) is at most n^(−1/2)": [
        Known(with_means(lambda n: (n + 300) ** -0.5), "n^(-1/2)", True, LONG)
    ],
    "a transient: (n + 3,000)^(−1/2), n = 64 to 2,048, with the noise of 100 terms": [
        Known(with_means(lambda n: (n + 3000) ** -0.5, terms=100), "n^(-1/2)", True, SHORT)
    ],
    "the same, with the noise of 4 terms": [Known(with_means(lambda n: (n + 3000) ** -0.5), "n^(-1/2)", True, SHORT)],
    "a fast start: 20/n + 1/√n is at most n^(−3/4), false": [
        Known(with_means(lambda n: 20 / n + n**-0.5), "n^(-3/4)", False, LONG)
    ],
    "10/(nT) + 1/n is at most 1/(nT) + 1/n": [Known(SHARED_AND_OWN, "1/(n*T) + 1/n", True, SHORT, tasks=True)],
    "10/(nT) + 1/n is at most 1/(nT), false": [Known(SHARED_AND_OWN, "1/(n*T)", False, SHORT, tasks=True)],
    "1/n is at most 1/(nT) + 1/n², false only on the diagonal": [
        Known(OWN_ONLY, "1/(n*T) + 1/n^2", False, SHORT, tasks=True)
    ],
}


def shares(claims: list[Known], studies: int, seed: int = 0) -> tuple[dict[str, float], dict[str, float], float]:
    """The share of each outcome with 30 replicates and under sweep.until_settled, and its mean replicates."""
    rng = np.random.default_rng(seed)
    first, last, used = zip(*(claims[k % len(claims)].outcomes(rng) for k in range(studies)), strict=True)
    fixed, settled = ({outcome: found.count(outcome) / studies for outcome in OUTCOMES} for found in (first, last))
    return fixed, settled, float(np.mean(used))


def split_risks(rng: np.random.Generator, learner: str, splits: int, sizes: Array, rows: int = 400) -> Array:
    """Held-out risks over random splits of one new table with ten features. A quarter of its rows are held out."""
    X, y = rng.normal(size=(rows, 10)), rng.normal(size=rows)
    if learner != "least squares":
        y = np.sign(y + X[:, 0] * (0 if learner == "centroids, on noise" else 1))
    order = rng.permuted(np.tile(np.arange(rows), (splits, 1)), axis=1)
    held, risks = order[:, -rows // 4 :], []
    for n in sizes:
        features = X[order[:, :n]]
        weights = features.transpose(0, 2, 1) @ y[order[:, :n], None]
        if learner == "least squares":
            weights = np.linalg.solve(features.transpose(0, 2, 1) @ features, weights)
        values = (X[held] @ weights)[..., 0]
        losses = np.square(values - y[held]) if learner == "least squares" else np.sign(values) != y[held]
        risks.append(losses.mean(axis=1))
    return np.column_stack(risks)


def table_coverage(learner: str, splits: int, tables: int, seed: int = 0) -> float:
    """How often a slope's interval on one table covers the slope of the mean risk over all tables."""
    rng, sizes = np.random.default_rng(seed), np.array([20, 40, 75, 150, 300])
    found = [split_risks(rng, learner, splits, sizes) for _ in range(tables)]
    truth, covered = np.log(np.mean(found, axis=(0, 1))), []
    claim_set = ClaimSet(Analysis(), quantities={}, shared_variance=float(shared_variance(1 / 3)))
    for risks in found:
        runs = {"n": np.tile(sizes, splits), "replicate": np.arange(splits).repeat(len(sizes)), "risk": risks.ravel()}
        test = claim_set.prepare(Claim(quantity="risk", rate=1), pd.DataFrame(runs))
        assert test is not None
        slope = test.evidence.curve.slope(test.window)
        covered.append(slope.low <= slope_weights(np.log(sizes[test.window])) @ truth[test.window] <= slope.high)
    return float(np.mean(covered))


def main(studies: int = 400, seed: int = 0) -> bool:
    """Print the tables, and return whether every target was met."""
    met = True
    print("\n| Claim | 30 replicates: right | wrong | open | Until settled: right | wrong | open | replicates |")
    print("|---" * 8 + "|")
    for name, claims in (WITH_TARGETS | OTHERS).items():
        fixed, settled, used = shares(claims, studies // 4 if claims[0].tasks else studies, seed)
        missed = name in WITH_TARGETS and (settled["open"] > 0.15 or settled["wrong"] > 0.05)
        cells = [f"{share:.0%}" for share in (*fixed.values(), *settled.values())]
        print(f"| {name}{' (missed)' if missed else ''} | {' | '.join(cells)} | {used:.0f} |", flush=True)
        met &= not missed
    print("\n| A slope on a table is covered | 5 splits | 10 | 30 | 100 |\n|---|---|---|---|---|")
    for learner in ("least squares", "centroids", "centroids, on noise"):
        coverages = [table_coverage(learner, splits, studies, seed) for splits in (5, 10, 30, 100)]
        print(f"| {learner} | {' | '.join(f'{each:.0%}' for each in coverages)} |", flush=True)
        met &= min(coverages) >= 0.9
    return met
