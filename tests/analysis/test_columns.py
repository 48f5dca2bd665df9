"""The intervals, held-out misses and windows of the analysis tables, each worked out a second way."""

import numpy as np
import pytest
from scipy import stats

from calibration.curves import SIZES, as_runs, walks
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.claims import ClaimTables
from mtlsim.analysis.rates import rate_tables
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis
from mtlsim.study.quantities import Quantity

LOG_N = np.log(SIZES)
RISK = {"risk": Quantity("risk", population="population", floor="floor")}


def book(window=None, **claim):
    return ClaimSet(Analysis(window=window), {"mine": Claim(quantity="risk", **claim)}, RISK)


def claims_table(runs, claim_set):
    return ClaimTables(runs, claim_set).claims


def slope_tables(runs, claim_set):
    return rate_tables(runs, claim_set, claims_table(runs, claim_set))


def scattered(means, replicates=5):
    """Replicates with exactly these means."""
    scatter = np.exp(0.02 * walks(np.random.default_rng(0), replicates)[0])
    return means * scatter / scatter.mean(axis=0)


def delta_method_half_width(values, x):
    """With little noise, the slope of the mean is the mean of a term for each replicate."""
    terms = np.polyfit(x, (values / values.mean(axis=0)).T, 1)[0]
    return stats.t.ppf(0.975, len(terms) - 1) * stats.sem(terms)


def test_the_intervals_of_every_table_of_slopes_are_student_s():
    values = scattered(SIZES**-0.5)
    runs, upper_half = as_runs(values), book(window=[int(SIZES[6]), int(SIZES[-1])])
    tables = slope_tables(runs, upper_half) | {"claims": claims_table(runs, upper_half)}
    spans = {"rates": (0, 6, 12), "claims": (0, 6, 12), "windows": (2, 2, 12), "local_slopes": (3, 3, 5)}
    for name, (position, start, stop) in spans.items():
        row, half = tables[name].iloc[position], delta_method_half_width(values[:, start:stop], LOG_N[start:stop])
        assert [-0.5 - row.low, row.high + 0.5] == pytest.approx([half, half], rel=0.05), name
        assert row[["from", "to"] if name == "claims" else ["n_from", "n_to"]].tolist() == [*SIZES[[start, stop - 1]]]
    rate, half = tables["rates"].iloc[0], delta_method_half_width(values[:, 6:], np.log(LOG_N[6:]))
    found = [rate.log_power - rate.log_power_low, rate.log_power_high - rate.log_power]
    assert found == pytest.approx([half, half], rel=0.05)


def test_each_law_s_miss_at_the_held_out_size():
    means = (0.01 + SIZES**-0.6) * np.append(np.ones(11), 1.2)
    rate = slope_tables(as_runs(scattered(means)), book())["rates"].iloc[0]
    line = stats.linregress(np.log(LOG_N[6:11]), np.log(means[6:11]))
    assert rate.holdout_log == pytest.approx(abs(line.intercept + line.slope * np.log(LOG_N[11]) - np.log(means[11])))
    assert rate.holdout_floor == pytest.approx(np.log(1.2), abs=0.005)


def test_a_window_includes_both_its_ends():
    row = claims_table(as_runs(scattered(1 / SIZES)), book(window=[64, 512])).iloc[0]
    assert row[["from", "to", "points", "replicates"]].tolist() == [64, 512, 4, 5]


@pytest.mark.parametrize(("replicates", "verdict"), [(4, "inconclusive"), (5, "compatible")])
def test_a_verdict_needs_five_replicates(replicates, verdict):
    assert claims_table(as_runs(scattered(1 / SIZES, replicates)), book())["verdict"].item() == verdict


@pytest.mark.parametrize(("exponent", "verdict"), [(-0.39, "inconclusive"), (-0.41, "inconclusive"), (-0.3, "slower")])
def test_a_slope_is_slower_only_if_its_whole_interval_is(exponent, verdict):
    values = SIZES**exponent * scattered(np.ones(12)) ** 4
    row = claims_table(as_runs(values), book(rate="n^(-1/2)")).iloc[0]
    assert (row.verdict, row.low < -0.4 < row.high) == (verdict, verdict == "inconclusive")


def test_a_claimed_curve_is_scaled_to_the_window_alone():
    runs, claims = as_runs(scattered(np.where(SIZES < 2048, 50, 3) / SIZES)), book(rate="1 / n")
    tables = ClaimTables(runs, claims)
    np.testing.assert_allclose(tables.curve(tables.claims.iloc[0])["fitted"], 3 / SIZES)
