"""Measure how often verdicts and intervals are right, where the truth is known, for docs/verdicts.md."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibration import rates as calibrate_rates
from calibration import tables as calibrate_tables
from mtlsim import run_study
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.comparisons import paired_differences
from mtlsim.analysis.curves import Curve
from mtlsim.analysis.precision import next_replicates
from mtlsim.arrays import Array
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis
from mtlsim.study.quantities import Quantity

RUNS = Path(__file__).parent.parent / "results" / "calibration"
SIZES = 2 ** np.arange(5, 17)  # the default study's grid, replicates and tasks
REPLICATES = 30
TASKS = 4
VANISHES = Claim(quantity="risk")
SLOW_RATE = Claim(quantity="risk", rate="N^(-1/4)")  # a slope alone would pass a curve with a floor

Draw = Callable[[np.random.Generator, int], Array]  # this many replicates of a curve, one to a row


@dataclass(frozen=True)
class Case:
    """A curve whose truth is known, and the range in which one verdict's share of studies should lie."""

    name: str
    draw: Draw
    verdict: str
    at_least: float = 0
    at_most: float = 1
    claim: Claim = VANISHES


def walks(rng: np.random.Generator, replicates: int) -> Array:
    """Standardised means of nested samples, by task, replicate and size."""
    steps = rng.normal(size=(TASKS, replicates, len(SIZES))) * np.sqrt(np.diff(SIZES, prepend=0))
    return steps.cumsum(axis=-1) / np.sqrt(SIZES)


def with_floor(share: float, power: float = 1, ceiling: float = np.inf) -> Draw:
    """The tasks' mean of (b + Z/N^(power/2))², where b² is this share of the last mean. A ceiling slows its start."""
    bias, spread = np.sqrt(share / (1 - share)), (SIZES / SIZES[-1]) ** (-power / 2)
    return lambda rng, replicates: 1 / (1 / np.square(bias + spread * walks(rng, replicates)).mean(0) + 1 / ceiling)


def vanishing(means: Array) -> Draw:
    """These means, times the tasks' mean of Z²: all noise and no bias, which is the hardest case."""
    return lambda rng, replicates: means * np.square(walks(rng, replicates)).mean(axis=0)


SIMULATED = [
    Case("floor + a/N, the floor 90% of the last mean", with_floor(0.9), "compatible", at_most=0.05),
    Case("the same, 75%", with_floor(0.75), "compatible", at_most=0.1),
    Case("1/N", vanishing(1 / SIZES), "compatible", at_least=0.9),
    Case("N^(−1/2)", vanishing(SIZES**-0.5), "compatible", at_least=0.9),
    Case("1/log N", vanishing(1 / np.log(SIZES)), "plateau", at_most=0.05),
    Case("floor 90%, claimed to be N^(−1/4)", with_floor(0.9), "compatible", at_most=0.05, claim=SLOW_RATE),
    Case("floor 75%, claimed to be N^(−1/4)", with_floor(0.75), "compatible", at_most=0.1, claim=SLOW_RATE),
    Case("N^(−1/2), claimed to be N^(−1/4)", vanishing(SIZES**-0.5), "compatible", at_least=0.9, claim=SLOW_RATE),
]
# No target is set for these. They show what happens when a curve strays from the laws that are fitted.
HARDER = [
    Case("floor 75% + a/√N", with_floor(0.75, power=0.5), "compatible"),
    Case("floor 75% + a/N, flat up to about N = 300", with_floor(0.75, ceiling=200), "compatible"),
    Case(
        "floor 75% + a/N, half as steep below N = 2,048",
        lambda rng, replicates: with_floor(0.75)(rng, replicates) * np.minimum(SIZES / 2048, 1) ** 0.5,
        "compatible",
    ),
    Case("N^(−1/3)", vanishing(SIZES ** (-1 / 3)), "compatible"),
]


def as_runs(values: Array, learner: str = "learner") -> pd.DataFrame:
    """Replicates of a curve as rows of runs.csv, in the column `risk`."""
    replicate, n = np.meshgrid(np.arange(len(values)), SIZES, indexing="ij")
    return pd.DataFrame({"learner": learner, "n": n.ravel(), "replicate": replicate.ravel(), "risk": values.ravel()})


def verdict_shares(case: Case, studies: int, seed: int = 0) -> dict[str, float]:
    """The share of studies that get each verdict."""
    rng, claim_set, counts = np.random.default_rng(seed), ClaimSet(Analysis()), Counter[str]()
    for _ in range(studies):
        test = claim_set.prepare(case.claim, as_runs(case.draw(rng, REPLICATES)))
        assert test is not None
        counts[test.judgement.verdict] += 1
    return {verdict: count / studies for verdict, count in counts.most_common()}


def floor_of_pooling(last_shift: float) -> float:
    """On the default family: the Bayes risk of the tasks' mixture, less theirs."""
    x, p = np.linspace(-1, 1, 200_001)[:, None], np.array([0.4, 0.3, 0.2, 0.1])
    margins = np.tanh(2 * (x - np.linspace(0, last_shift, TASKS)))  # 2η − 1
    return float(np.mean(np.abs(margins) @ p - np.abs(margins @ p)) / 2)


def real_cases(pool: int, workers: int) -> Iterator[Case]:
    """Learners whose limit is known. A study is 30 replicates drawn from a pool, and is not told of any floor."""

    def run_pool(name: str, *overrides: str) -> pd.DataFrame:
        common = [f"sweep.replicates={pool}", "decomposition=false", "interaction=false", "report=false"]
        common.append("sweep.outlook=null")
        return run_study(common, overrides, out=RUNS / name, n_jobs=workers).runs.query("replicate < @pool")

    def curves(runs: pd.DataFrame, quantity: str = "excess_risk") -> Array:
        return runs.pivot(index="replicate", columns="n", values=quantity).to_numpy()

    def resampled(values: Array) -> Draw:
        return lambda rng, replicates: rng.choice(values, replicates)

    # The shifts put the floor of pooling near 90% and 75% of the last mean. The names give the share that results.
    for shift, at_most in ((0.05, 0.05), (0.024, 0.1)):
        values = curves(run_pool(f"pooled-{shift}", "learners=[pooled]", f"family.tasks.last.shift={shift}"))
        share = floor_of_pooling(shift) / values[:, -1].mean()
        yield Case(f"pooled SVM, shifts up to {shift}: floor {share:.0%}", resampled(values), "compatible", 0, at_most)
    runs = run_pool("single", "learners=[single]")
    yield Case("single-task SVM: about 1/N", resampled(curves(runs)), "compatible", at_least=0.9)
    yield Case("its excess hinge risk: logarithmic", resampled(curves(runs, "excess_hinge")), "plateau", at_most=0.05)
    neighbours = ["learners=[knn]", "learner.knn.fit=per_task", "learner.knn.params.n_neighbors='ceil(sqrt(N) / 4)'"]
    runs = run_pool("neighbours", *neighbours, "frequencies=uniform")
    yield Case("√N/4 nearest neighbours: N^(−1/2)", resampled(curves(runs)), "compatible", at_least=0.9)


def comparison_rates(studies: int, seed: int = 0) -> dict[str, float]:
    """How often comparisons are right. Two learners' errors have correlation 0.8, as learners on one sample do."""
    rng, rows = np.random.default_rng(seed), []
    for study in range(studies):
        shared = walks(rng, REPLICATES)
        first, second = (np.square(0.8**0.5 * shared + 0.2**0.5 * walks(rng, REPLICATES)).mean(0) for _ in range(2))
        risks = {"equal": first / SIZES, "half": first / SIZES / 2, "base": second / SIZES}
        risks["biased"] = np.square(0.7**0.5 * shared + 0.3**0.5).mean(0) / SIZES  # the same mean, with less scatter
        rows += [as_runs(values, name).assign(study=study) for name, values in risks.items()]
    table = paired_differences(pd.concat(rows), ["study"], ["n"], "base", Quantity("risk", best="low")).query(
        "baseline == 'base'"
    )
    equal, biased, half = (table[table["learner"] == name] for name in ("equal", "biased", "half"))
    inner = half[half["n"] < SIZES[-2]]  # the baseline needs 2n points, which must be well within the grid

    def ever(rows: pd.DataFrame, happens: pd.Series) -> float:
        return float(happens.groupby(rows["study"]).any().mean())

    return {
        "one of two equal learners is called better at some size": ever(equal, equal["effect"] != "unclear"),
        "the same, by the pointwise intervals": ever(
            equal, (equal["pointwise_low"] > 0) | (equal["pointwise_high"] < 0)
        ),
        "the same, if only their means are equal": ever(biased, biased["effect"] != "unclear"),
        "a ratio of ½ is covered at every size": 1 - ever(half, (half["ratio_low"] > 0.5) | (half["ratio_high"] < 0.5)),
        "the matching size is covered, at one size": float(
            1 - ((inner["matching_n_low"] > 2 * inner["n"]) | (inner["matching_n_high"] < 2 * inner["n"])).mean()
        ),
    }


def stopped_coverage(precision: float, studies: int, seed: int = 0, first: int = 5) -> tuple[float, float]:
    """Under `sweep.precision`: how often a slope's last interval covers, and the mean number of replicates."""
    rng, draw, covered, used = np.random.default_rng(seed), vanishing(SIZES**-0.7), [], []
    for _ in range(studies):
        values, wanted = np.empty((0, len(SIZES))), first
        while wanted > len(values):
            values = np.vstack([values, draw(rng, wanted - len(values))])
            slope = Curve(SIZES, values).slope(slice(len(SIZES) // 2, None))
            wanted = next_replicates(len(values), slope.high - slope.low, precision, cap=500)
        covered.append(slope.low <= -0.7 <= slope.high)
        used.append(len(values))
    return float(np.mean(covered)), float(np.mean(used))


def print_verdicts(title: str, cases: list[Case], studies: int, seed: int) -> bool:
    """Print a table, and return whether every target was met."""
    print(f"\n| {title} | Verdict | Target | Measured | Otherwise |\n|---|---|---|---|---|")
    met = True
    for case in cases:
        shares = verdict_shares(case, studies, seed)
        share = shares.pop(case.verdict, 0)
        target = f"≥ {case.at_least:.0%}" if case.at_least else f"≤ {case.at_most:.0%}" if case.at_most < 1 else ""
        on_target = case.at_least <= share <= case.at_most
        others = ", ".join(f"`{verdict}` {other:.0%}" for verdict, other in shares.items() if other >= 0.005)
        print(
            f"| {case.name} | `{case.verdict}` | {target} | {share:.1%}{'' if on_target else ' (missed)'} | {others} |"
        )
        met &= on_target
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400, help="for each row; half as many for claimed rates")
    parser.add_argument("--pool", type=int, default=150, help="replicates of each real learner; 0 leaves them out")
    parser.add_argument("--tables", type=int, default=400, help="noise tables of each kind; 0 leaves them out")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated curves, and of the draws from each pool")
    parser.add_argument("--workers", type=int, default=-1, help="for the real learners")
    options = parser.parse_args()
    studies, seed = options.studies, options.seed

    met = calibrate_rates.main(studies // 2, seed)
    met &= print_verdicts("Simulated curve", SIMULATED + HARDER, studies, seed)
    if options.pool:
        met &= print_verdicts("Real learner", list(real_cases(options.pool, options.workers)), studies, seed)
    print("\n| Intervals | Measured |\n|---|---|")
    for event, share in comparison_rates(studies, seed).items():
        print(f"| {event} | {share:.1%} |")
    for precision in (0.4, 0.25, 0.1):
        coverage, replicates = stopped_coverage(precision, studies, seed)
        print(
            f"| a slope is covered under `sweep.precision={precision}` ({replicates:.0f} replicates) | {coverage:.1%} |"
        )
    if options.tables:
        print()
        met &= calibrate_tables.main(options.tables, seed) == 0
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
