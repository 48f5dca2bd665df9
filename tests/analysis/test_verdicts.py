"""The rule that turns a curve into a verdict, on curves whose truth is known."""

import re

import numpy as np
import pytest

from calibration.curves import SIZES, as_runs, risk_noise, walks
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.population_share import takeover_table
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis
from mtlsim.study.quantities import Quantity

RISK = Quantity("risk", population="population", floor="floor")


def runs_with(means, replicates=30, noise=0.05, **columns):
    """Rows whose means are exact, so that only the intervals are random."""
    scatter = np.exp(noise * walks(np.random.default_rng(0), replicates)[0])
    runs = as_runs(means * scatter / scatter.mean(axis=0))
    return runs.assign(**{name: np.tile(value * np.ones(len(SIZES)), replicates) for name, value in columns.items()})


def judged(runs, quantity=RISK, **claim):
    claim_set = ClaimSet(Analysis(), quantities={"risk": quantity})
    test = claim_set.prepare(Claim(quantity="risk", **claim), runs)
    return test.row() | claim_set.verdict_columns(test.judgement, [test])


def test_noisy_data_never_rule_out_every_floor():
    steepening = runs_with(np.exp(-0.1 * np.log(SIZES) ** 2), replicates=10, noise=0.5)
    assert judged(steepening)["largest_floor"] > 0.1 * np.exp(-0.1 * np.log(SIZES[-1]) ** 2)


def test_a_verdict_that_it_vanishes_states_the_largest_floor():
    row = judged(runs_with(2e-6 + 1 / SIZES, noise=0))
    assert row["verdict"] == "compatible"
    assert 2e-6 < row["largest_floor"] < 3e-6
    assert f"{1e6 * row['largest_floor']:.1f}×10⁻⁶" in row["reason"]


@pytest.mark.parametrize(
    ("rate", "bound", "verdict"),
    [
        ("n^(-1/2)", "upper", "compatible"),
        ("n^(-1/2)", "lower", "compatible"),
        ("7 * N^(-1/2)", "exact", "compatible"),
        ("n^(-1/4)", "upper", "compatible"),
        ("n^(-1/4)", "lower", "faster"),
        ("n^(-1/4)", "exact", "faster"),
        ("1 / n", "upper", "slower"),
        ("1 / n", "lower", "compatible"),
        ("1 / n", "exact", "slower"),
        ("n^(-0.6)", "upper", "inconclusive"),
        ("n^(-0.4)", "lower", "inconclusive"),
        (1, "upper", "compatible"),
        (1, "lower", "faster"),
    ],
)
def test_bounds_on_a_known_power(rate, bound, verdict):
    assert judged(runs_with(SIZES**-0.5), rate=rate, bound=bound)["verdict"] == verdict


@pytest.mark.parametrize(
    ("means", "rate", "verdict"),
    [
        (1 / np.log(SIZES), "1 / log(n)", "compatible"),
        (1 / np.log(SIZES), "log(n)^(-5/2)", "slower"),
        (np.log(SIZES) ** -0.4, "1 / log(n)", "slower"),  # within ε = 0.1 of it, as a constant would be
        (0.05 + 1 / SIZES, "1 / log(n)", "slower"),
        (0.05 + 1 / SIZES, "0.05 + 1 / n", "compatible"),
        (SIZES**0.5, "sqrt(n)", "compatible"),
        (SIZES**0.8, "sqrt(n)", "slower"),
    ],
)
def test_rates_that_are_no_falling_power(means, rate, verdict):
    assert judged(runs_with(means, noise=0.01), rate=rate)["verdict"] == verdict


def test_a_fast_start_that_ends_at_the_last_sizes_is_no_agreement():
    means = SIZES**-0.5 * (1 + 4 * np.exp(-5 * SIZES / SIZES[-1]))  # the last steps are as steep as the claim
    judgement = judged(runs_with(means, noise=0.01), rate="n^(-0.75)")
    assert judgement["verdict"] == "inconclusive"
    assert "turns over the last three sizes" in judgement["reason"]


def test_the_claimed_slope_is_that_of_the_rate_over_the_window():
    fitted = np.polyfit(np.log(SIZES[6:]), np.log(np.log(SIZES[6:]) / SIZES[6:]), 1)[0]
    assert judged(runs_with(1 / SIZES), rate="log(n) / n", window=[2048, 65536])["claimed_slope"] == pytest.approx(
        fitted
    )


def test_what_is_not_random_needs_few_replicates():
    assert judged(runs_with(1 / SIZES, replicates=2, noise=0), rate="n^(-2)")["verdict"] == "slower"
    once = runs_with(1 / SIZES, replicates=1)
    assert judged(once, Quantity("risk", random=False))["verdict"] == "compatible"
    assert judged(once)["verdict"] == "inconclusive"
    # Replicates that differ, as under redrawn tasks, overrule the declaration.
    assert judged(runs_with(1 / SIZES, replicates=3), Quantity("risk", random=False))["verdict"] == "inconclusive"


def test_the_replicates_that_would_settle_a_claim_do_so():
    few = judged(runs_with(SIZES**-0.5, replicates=12, noise=0.5), rate="n^(-0.56)")
    needed = int(
        re.search(r"more replicates \(about (\d+) in all, if the estimates stay\) would settle it", few["reason"])[1]
    )
    assert few["verdict"] == "inconclusive"
    assert 12 < needed < 200
    assert judged(runs_with(SIZES**-0.5, replicates=2 * needed, noise=0.5), rate="n^(-0.56)")["verdict"] == "compatible"


def test_a_sure_floor_needs_a_larger_n_and_not_more_replicates():
    row = judged(runs_with(9 / SIZES[-1] + 1 / SIZES))
    assert row["verdict"] == "inconclusive"
    assert row["reason"].endswith("; a larger N would settle it")


@pytest.mark.parametrize(("error", "verdict"), [(0, "zero"), (1e-10, "zero"), (1e-5, "inconclusive")])
def test_zero_needs_an_exact_integral(error, verdict):
    assert judged(runs_with(1.0 * (SIZES < 1000), risk_integration_error=error))["verdict"] == verdict


def test_zero_is_below_any_lower_bound():
    assert judged(runs_with(1.0 * (SIZES < 1000)), rate="1 / n", bound="lower")["verdict"] == "faster"


def test_a_curve_that_sinks_into_its_integration_error_gets_no_verdict():
    row = judged(runs_with(1 / SIZES, risk_integration_error=2e-5))
    assert row["verdict"] == "inconclusive"
    assert row["remedy"] == "resolution"
    assert "2×10⁻⁵ at N = 32,768" in row["reason"]


def test_a_computed_floor_decides_ahead_of_statistics():
    runs = runs_with(1e-7 + 1 / SIZES, replicates=2, floor=1e-7)
    assert [judged(runs)[key] for key in ("verdict", "computed_floor")] == ["plateau", pytest.approx(1e-7)]
    assert judged(runs, rate="n^(-1/4)")["verdict"] == "slower"


@pytest.mark.parametrize(
    "columns", [{"floor": 0}, {"floor": 1e-7, "floor_integration_error": 2e-7}, {"floor": 0.1 / SIZES}]
)
def test_a_floor_that_is_zero_unresolved_or_falling_decides_nothing(columns):
    assert judged(runs_with(1 / SIZES, **columns))["verdict"] == "compatible"


def test_a_slope_is_no_asymptote_once_the_population_curve_has_taken_over():
    runs = runs_with(SIZES**-0.5, population=0.6 / 256 * (SIZES > 1000))
    row = judged(runs, rate="n^(-1/4)")
    assert judged(runs.drop(columns="population"), rate="n^(-1/4)")["verdict"] == "compatible"
    assert row["verdict"] == "inconclusive"
    assert (row["population_from"], row["population_share"]) == pytest.approx((65536, 0.6))
    assert "not the asymptote" in row["reason"]
    assert "not the asymptote" in judged(runs)["reason"]


def test_a_takeover_beyond_the_grid_is_extrapolated():
    runs = runs_with(1e-6 + 1 / SIZES, population=1e-6)
    level = takeover_table(runs, runs[:0], [], [RISK]).iloc[0]
    assert level[["share", "takes_over_from", "extrapolated"]].tolist() == pytest.approx([1 / 16.2588, 1e6, True], 1e-4)
    outlook = runs[:2].assign(n=[10**6, 10**10], risk=np.nan, population=1e-7)
    assert takeover_table(runs, outlook, [], [RISK])["takes_over_from"].item() == 1e7


def test_every_inconclusive_verdict_says_what_would_settle_it():
    rng, reasons = np.random.default_rng(0), set()
    for _ in range(60):
        values = SIZES ** rng.uniform(-0.6, 0.1) * risk_noise(rng, rng.integers(3, 9), SIZES)
        runs = as_runs(values * (rng.random(values.shape) < rng.choice([0.3, 1]))).query(f"n < {rng.choice([99, 1e5])}")
        row = judged(runs, rate=rng.choice([None, "n^(-1/4)"]))
        if row["verdict"] == "inconclusive":
            assert re.search(r"; .*(replicates|larger N|more values of N).* would settle it$", row["reason"])
            reasons.add(re.sub(r"[-\d.,e]+", "", row["reason"]))
    assert len(reasons) >= 5
