"""How often comparisons and the intervals of slopes are right."""

from functools import partial

import numpy as np
import pandas as pd

from calibration.curves import SIZES, as_runs, risk_noise, walks
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.comparisons import among_all, paired_differences, standings
from mtlsim.analysis.curves import Curve, slope_weights
from mtlsim.analysis.precision import next_replicates
from mtlsim.analysis.tables import summarise
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis
from mtlsim.study.quantities import Quantity
from mtlsim.tables.differences import shared_variance

REPLICATES = 30
RISK = Quantity("risk", best="low")
TABLE_LEARNERS = ("least squares", "centroids", "centroids, on noise")


def comparison_rates(studies: int, seed: int = 0) -> dict[str, float]:
    """How often comparisons are right. Two learners' errors have correlation 0.8, as learners on one sample do."""
    rng, rows = np.random.default_rng(seed), []
    for study in range(studies):
        shared = walks(rng, REPLICATES)
        first, second = (np.square(0.8**0.5 * shared + 0.2**0.5 * walks(rng, REPLICATES)).mean(0) for _ in range(2))
        risks = {"equal": first / SIZES, "half": first / SIZES / 2, "base": second / SIZES}
        risks["biased"] = np.square(0.7**0.5 * shared + 0.3**0.5).mean(0) / SIZES  # the same mean, with less scatter
        risks["skewed"] = risks["base"] + (rng.exponential(size=second.shape) - 1) / SIZES / 2
        rows += [as_runs(values, name).assign(study=study) for name, values in risks.items()]
    table = paired_differences(pd.concat(rows), ["study"], ["n"], "base", RISK).query("baseline == 'base'")
    equal, biased, half, skewed = (table[table["learner"] == name] for name in ("equal", "biased", "half", "skewed"))
    inner = half[half["n"] < SIZES[-2]]  # the baseline needs 2n points, which must be well within the grid

    def ever(rows: pd.DataFrame, happens: pd.Series) -> float:
        return float(happens.groupby(rows["study"]).any().mean())

    return {
        "one of two equal learners is called better at some size": ever(equal, equal["effect"] != "unclear"),
        "the same, by the pointwise intervals": ever(
            equal, (equal["pointwise_low"] > 0) | (equal["pointwise_high"] < 0)
        ),
        "the same, if only their means are equal": ever(biased, biased["effect"] != "unclear"),
        "the same, if their difference is exponential": ever(skewed, skewed["effect"] != "unclear"),
        "a ratio of ½ is covered at every size": 1 - ever(half, (half["ratio_low"] > 0.5) | (half["ratio_high"] < 0.5)),
        "the matching size is covered, at one size": float(
            1 - ((inner["matching_n_low"] > 2 * inner["n"]) | (inner["matching_n_high"] < 2 * inner["n"])).mean()
        ),
    }


def false_losers(studies: int, seed: int = 0) -> float:
    """How often one of five learners with equal means, and skewed noise of unequal size, is not tied with the best."""
    rng, spreads = np.random.default_rng(seed), np.array([0.3, 0.4, 0.5, 0.6, 0.7])
    risks = np.exp(spreads * rng.normal(size=(studies, REPLICATES, len(spreads))) - spreads**2 / 2)
    cells = pd.MultiIndex.from_product(
        [range(studies), range(REPLICATES), [*"abcde"]], names=["n", "replicate", "learner"]
    )
    runs = cells.to_frame(index=False).assign(risk=risks.ravel())  # each n stands for a study
    table = standings(summarise(runs, []).assign(survivors=False), among_all(runs, [], RISK), [], RISK, [])
    return float(1 - table.groupby("n")["tied"].all().mean())


def stopped_coverage(precision: float, studies: int, seed: int = 0, first: int = 5) -> tuple[float, float]:
    """Under `sweep.precision`: how often a slope's last interval covers, and the mean number of replicates."""
    rng, covered, used = np.random.default_rng(seed), [], []
    for _ in range(studies):
        values, wanted = np.empty((0, len(SIZES))), first
        while wanted > len(values):
            values = np.vstack([values, SIZES**-0.7 * risk_noise(rng, wanted - len(values), SIZES)])
            slope = Curve(SIZES, values).slope(slice(len(SIZES) // 2, None))
            wanted = next_replicates(len(values), slope.high - slope.low, precision, cap=500)
        covered.append(slope.low <= -0.7 <= slope.high)
        used.append(len(values))
    return float(np.mean(covered)), float(np.mean(used))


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


def main(studies: int, seed: int) -> bool:
    """Print the table, and return whether every target was met."""
    rows = comparison_rates(studies, seed)
    rows["one of five equal learners is not tied with the best"] = false_losers(5 * studies, seed)
    for precision in (0.4, 0.1):
        rows[f"a slope is covered under `sweep.precision={precision}`"] = stopped_coverage(precision, studies, seed)[0]
    on_tables = partial(table_coverage, tables=studies // 2, seed=seed)
    least = min(on_tables(learner, splits) for learner in TABLE_LEARNERS for splits in (5, 30, 100))
    rows["a slope on a table is covered, at worst"] = least
    print("\n| Event | Measured |\n|---|---|")
    for event, share in rows.items():
        print(f"| {event} | {share:.1%} |")
    return least >= 0.9
