"""Claims as theorems state them: sums of terms, several variables, transients, logarithms, worst cases and tails."""

import itertools

import numpy as np
import pandas as pd
import pytest

from calibration import intervals
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.claims import ClaimTables
from mtlsim.config.claims import Claim, Grid
from mtlsim.config.schema import Analysis

SIZES = [2**k for k in range(6, 13)]
TASKS = [2, 4, 8, 16, 32]
GRAVITY = {"slower": 0, "faster": 0, "plateau": 0, "inconclusive": 1, "compatible": 2}


def runs_of(law, sizes=SIZES, replicates=30, noise=0.02, seed=0, **axes):
    cells = itertools.product(*axes.values(), sizes, range(replicates))
    runs = pd.DataFrame(cells, columns=[*axes, "n", "replicate"]).assign(learner="a")
    scatter = np.exp(noise * np.random.default_rng(seed).normal(size=len(runs)))
    return runs.assign(value=law(*(runs[key].to_numpy(float) for key in ("n", *axes))) * scatter)


def judged(runs, rate, **keys):
    """The axis `count` sweeps T, and d is 3."""
    axes = list(runs.columns[: runs.columns.get_loc("n")])
    cells = runs[[*axes, "n"]].drop_duplicates().to_dict("records")
    grid = Grid(axes, {tuple(cell.values()): {"T": cell.get("count", 4), "d": 3, **cell} for cell in cells})
    claim = Claim(quantity="value", rate=rate, **keys)
    return ClaimTables(runs, ClaimSet(Analysis(), {"mine": claim}, {}, variables=grid, asked=["mine"]))


def verdicts(runs, rate, **keys):
    return set(judged(runs, rate, **keys).claims["verdict"])


def test_each_term_has_its_own_constant():
    runs = runs_of(lambda n, T: 10 / (n * T) + 1 / n, count=TASKS)
    assert verdicts(runs, "d^2/(n*T) + 1/n", along="T") == {"compatible"}
    tables = judged(runs, "(d^2/T + 1) / n", bound="exact")
    assert set(tables.claims["verdict"]) == {"compatible"}
    assert tables.constants["constant"].tolist() == pytest.approx([10 / 9, 1], rel=0.02)
    assert len(tables.collapse) == len(SIZES) * len(TASKS)
    assert tables.collapse["fitted"].tolist() == pytest.approx(tables.collapse["measured"].tolist(), rel=0.02)
    assert set(tables.claims["untested"]) == {"d"}
    assert tables.claims["reason"].str.contains("d was held fixed").all()


def test_a_sum_is_refuted_only_beyond_all_its_terms():
    runs = runs_of(lambda n: n**-0.75)
    assert verdicts(runs, "1/sqrt(n) + 1/n", bound="exact") == {"compatible"}
    assert verdicts(runs, "max(1/n, 1/n^2)") == {"slower"}
    assert verdicts(runs, "sqrt(1/n + 1/sqrt(n))", bound="lower") == {"faster"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_weakening_a_bound_never_turns_its_verdict_against_it(seed):
    rng = np.random.default_rng(seed)
    a, b, start, floor = rng.uniform(0, 1), rng.uniform(-0.5, 1), rng.choice([0, 2000]), rng.choice([0, 0.003])
    noise, axes = rng.choice([0.05, 0.5]), {"count": TASKS[:3]} if seed % 3 == 0 else {}
    runs = runs_of(lambda n, T=1: (n + start) ** -a * T**-b + floor, replicates=12, noise=noise, seed=seed, **axes)
    rate, found = f"n^({-a - rng.uniform(0, 0.4):.2f}) * T^({-b:.2f})", []
    for weakened in rng.permutation(["{} + (1000/n)^2", "({}) * log(n)", "max({}, 1/log(n))", "({}) * n^0.15"]):
        found.append(judged(runs, rate).claims["verdict"].map(GRAVITY))
        rate = weakened.format(rate)
    found.append(judged(runs, f"{rate} + 1").claims["verdict"].map(GRAVITY))
    assert (np.diff(found, axis=0) >= 0).all()


def test_a_claim_must_hold_along_every_swept_variable():
    runs = runs_of(lambda n, T: n**-0.5, count=TASKS)
    tables = judged(runs, "sqrt(d/n) / T^5")
    assert tables.claims[["count", "along", "verdict", "decided_along"]].to_numpy().tolist() == [
        [T, "n", "slower", "count"] for T in TASKS
    ]
    assert tables.claims["reason"].str.contains("along T").all()
    assert set(tables.directions.query("along == 'n'")["verdict"]) == {"compatible"}
    assert tables.curve(tables.deciding_row(tables.claims.iloc[0]))["x"].tolist() == TASKS
    assert verdicts(runs, "sqrt(d/n) / T^5", along="n") == {"compatible"}
    assert verdicts(runs.query("count < 8"), "sqrt(d/n) / T^5") == {"inconclusive"}


def test_of_several_open_directions_the_one_that_may_refute_speaks():
    runs = runs_of(lambda n, T: n**-0.5, sizes=[8, 32, 128], replicates=10, noise=0.5, count=TASKS)
    row = judged(runs, "1 / sqrt(n * T)").claims.iloc[0]
    assert row[["verdict", "decided_along", "remedy"]].tolist() == ["inconclusive", "count", "replicates"]


def test_a_claim_can_fail_on_the_diagonal_alone():
    tables = judged(runs_of(lambda n, T: 1 / n, count=TASKS), "d/(n*T) + 1/n^2")
    failing = tables.directions.query("verdict != 'compatible'")
    assert failing[["along", "verdict", "claimed_slope"]].to_numpy().tolist() == [["n+count", "slower", -2]]
    assert set(tables.claims["verdict"]) == {"slower"}
    assert tables.claims["reason"].str.contains("diagonal").all()


def test_a_term_may_be_zero_in_some_settings():
    runs = runs_of(lambda n, h: h + 1 / n, h=[0, 0.01, 0.02, 0.04])
    tables = judged(runs, "h + 1 / n")
    assert set(tables.claims["verdict"]) == {"compatible"}
    assert tables.claims["claimed_slope"].tolist() == [-1, 0, 0, 0]


def test_a_variable_in_an_exponent_gives_separate_claims():
    tables = judged(runs_of(lambda n, alpha: 100**alpha * n**-alpha, alpha=[0.5, 1, 2]), "n^(-alpha)", bound="exact")
    assert tables.claims["verdict"].tolist() == ["compatible"] * 3
    assert tables.directions.empty


@pytest.mark.parametrize(("noise", "rate"), [(0, "T^(-1/2)"), (0.02, "T^(-1/2)"), (0.02, None)])
def test_a_transient_refutes_nothing(noise, rate):
    runs = runs_of(lambda n, T: (1 + T / 3000) ** -0.5, sizes=[5], noise=noise, count=[50, 100, 200, 400, 800])
    row = judged(runs, rate, along="T").claims.iloc[0]
    assert row["verdict"] == "inconclusive"
    assert ("slow start" if rate else "levelling off") in row["reason"]


@pytest.mark.parametrize("law", [lambda n: n**-0.55, lambda n: np.log(n) ** 2 / n, lambda n: 1 + 0 * n])
def test_a_slope_that_stays_put_is_slower(law):
    assert verdicts(runs_of(law, sizes=[2**k for k in range(6, 17)]), "n^(-3/2)") == {"slower"}


def test_a_logarithm_that_epsilon_hides_is_named():
    runs = runs_of(lambda n: np.log(n) / n, sizes=[2**k for k in range(8, 17)])
    row = judged(runs, "sqrt(log(n)) / n").claims.iloc[0]
    assert row["verdict"] == "compatible"
    assert 0.4 < row["log_factor_low"] < 0.5 < row["log_factor_high"] < 0.6
    assert "excludes the claimed slope" in row["reason"]
    assert f"k = {0.5 + row['log_factor']:.2f} (95% interval" in row["reason"]
    assert "logarithm" not in judged(runs, "1 / sqrt(n)").claims["reason"].item()


def test_the_worst_case_is_slower_than_any_one_case():
    # A margin h costs h until n = 1/h², and then 1/(n h). The worst h is about n^(−1/2).
    runs = runs_of(lambda n, h: np.minimum(h, 1 / (n * h)), h=list(2 ** -np.arange(0, 7.5, 0.5)))
    assert judged(runs, "1 / n").claims["verdict"].iloc[0] == "compatible"
    assert verdicts(runs, "1 / n", worst_over="h") == {"slower"}
    row = judged(runs, "n^(-1/2)", worst_over="h", bound="exact").claims.iloc[0]
    assert (row["verdict"], row["slope"]) == ("compatible", pytest.approx(-0.5, abs=0.01))
    assert "h = 0.015625" in row["reason"]


def test_a_quantile_is_judged_in_place_of_the_mean():
    runs = runs_of(lambda n: 1 / n, replicates=100)
    runs["value"] *= np.where(runs["replicate"] < 3, runs["n"], 1)  # three replicates in a hundred never learn
    assert verdicts(runs, "1 / n") == {"slower"}
    tables = judged(runs, "1 / n", quantile=0.8)
    assert tables.claims["verdict"].item() == "compatible"
    quantiles = runs.groupby("n")["value"].agg(np.quantile, 0.8, method="inverted_cdf")
    assert tables.collapse["measured"].tolist() == quantiles.tolist()
    assert judged(runs, "1 / n", quantile=0.99).claims["remedy"].item() == "replicates"


@pytest.mark.slow
def test_a_slope_on_a_table_is_covered_however_many_splits():
    assert intervals.table_coverage("centroids", splits=100, tables=50) >= 0.9
