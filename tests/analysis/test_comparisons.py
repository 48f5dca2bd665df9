"""Differences, ratios and matching sizes, against values worked out another way."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import small_study
from scipy import stats

from calibration import intervals as calibrate
from calibration.curves import SIZES, as_runs
from mtlsim.analysis.comparisons import crossovers, paired_differences
from mtlsim.analysis.tables import summarise
from mtlsim.study.quantities import Quantity
from mtlsim.tables.differences import shared_variance, split_differences

RISK = Quantity("risk", best="low")
RNG = np.random.default_rng(0)
BASE = (1 + RNG.random((12, len(SIZES)))) / SIZES
OTHER = BASE * RNG.uniform(0.4, 1, BASE.shape)


def compared(other, base=BASE, best="low"):
    return paired_differences(
        pd.concat([as_runs(base, "b"), as_runs(other, "z")]), [], ["n"], "b", Quantity("risk", best=best)
    )


def test_intervals_are_paired_t_intervals_at_bonferronis_level():
    other = OTHER.copy()
    other[0, 0] = np.nan
    row, test = compared(other).set_index("n").loc[32], stats.ttest_rel(other[1:, 0], BASE[1:, 0])
    assert row[["pointwise_low", "pointwise_high"]].tolist() == pytest.approx([*test.confidence_interval()])
    low, high = test.confidence_interval(1 - 0.05 / 12)
    assert stats.skew(other[1:, 0] - BASE[1:, 0]) < 0  # so only the lower limit moves
    assert (row["low"] < low, row["high"]) == (True, pytest.approx(high))
    assert row[["replicates", "effect", "quantity"]].tolist() == [11, "helps", "risk"]
    first = summarise(as_runs(other), []).iloc[0]
    assert (first["se"], first["replicates"]) == pytest.approx((stats.sem(other[1:, 0]), 11))


def test_each_combination_of_the_axes_is_corrected_on_its_own():
    runs = pd.concat([as_runs(BASE, "b"), as_runs(OTHER, "z")])
    table = paired_differences(
        pd.concat([runs.assign(q=1), runs.query("n == 32").assign(q=2)]), ["q"], ["n"], "b", RISK
    )
    pd.testing.assert_frame_equal(table.query("q == 1").drop(columns="q"), compared(OTHER))
    assert table["high"].iloc[-1] == table["pointwise_high"].iloc[-1]


def test_the_ratios_limits_are_where_a_t_test_begins_to_reject():
    row = compared(OTHER).iloc[3]
    assert row["ratio"] == pytest.approx(OTHER[:, 3].mean() / BASE[:, 3].mean())
    for side in ("low", "high"):
        statistic = stats.ttest_rel(OTHER[:, 3], row[f"ratio_{side}"] * BASE[:, 3]).statistic
        assert statistic == pytest.approx((row["difference"] - row[side]) / row["se"])


def test_a_baseline_that_may_be_zero_leaves_the_ratio_open():
    rarely = BASE * (np.arange(12) == 0)[:, None]
    assert np.isinf(compared(OTHER, rarely)["ratio_high"]).all()
    assert compared(OTHER, 0 * BASE)[["ratio", "ratio_low", "ratio_high"]].isna().all(axis=None)


def test_the_baseline_needs_nine_times_the_points_for_a_third_of_a_square_root():
    base = np.outer(np.arange(1, 7), SIZES**-0.5)
    table = compared(base / 3, base)
    within = SIZES[-1] / SIZES >= 9
    for column in ("matching_n", "matching_n_low", "matching_n_high"):
        assert table[column].tolist() == pytest.approx(np.where(within, 9 * SIZES, np.nan), nan_ok=True)
    assert compared(base * 3, base)["matching_n"].tolist() == pytest.approx(
        [np.nan] * 4 + [*SIZES[4:] / 9], nan_ok=True
    )


def test_a_higher_score_helps_and_is_matched_from_below():
    base = np.outer(np.linspace(0.9, 1, 6), SIZES**0.1) / 4
    table = compared(base * 2**0.1, base, best="high")
    assert set(table["effect"]) == {"helps"}
    assert table["matching_n"][:-2].tolist() == pytest.approx(2 * SIZES[:-2])


@pytest.mark.parametrize(
    ("means", "best", "effect"),
    [
        ((0.1, 1), None, "lower"),
        ((1, 0.1), None, "higher"),
        ((0.1, 1), 0.95, "hurts"),
        ((0.94, 1.2), 0.95, "helps"),
        ((-0.21, -0.008), 0, "hurts"),
        ((-0.2, 0.2), 0, "unclear"),
    ],
)
def test_better_and_worse_need_a_best(means, best, effect):
    noise = np.random.default_rng(1).normal(0, 0.01, (2, *BASE.shape))
    assert set(compared(means[0] + noise[0], means[1] + noise[1], best)["effect"]) == {effect}


def test_an_infinite_mean_stays_infinite():
    other = np.where(np.arange(12)[:, None] < 4, np.inf, BASE)
    assert set(summarise(as_runs(other), [])["mean"]) == {np.inf}
    table = compared(other)
    assert (set(table["effect"]), set(table["ratio"]), set(table["low"])) == ({"hurts"}, {np.inf}, {np.inf})
    assert set(compared(other, other)["effect"]) == {"unclear"}


def test_a_few_outcomes_of_0_or_1_that_agree_prove_little():
    assert set(compared(np.zeros((4, 12)), np.ones((4, 12)))["effect"]) == {"unclear"}
    assert set(compared(np.zeros((40, 12)), np.ones((40, 12)))["effect"]) == {"helps"}


def compared_splits(risks, rows=1000, by_task=False):
    """One task at one size, with each learner's risk in each split."""
    runs = pd.DataFrame(risks).rename_axis("replicate").reset_index()
    runs = runs.melt("replicate", var_name="learner", value_name="risk").assign(n=rows, split_overlap=1 / 3)
    tasks = runs.assign(task=0, task_name="north", rows=rows, held_out=rows // 4)
    return split_differences(runs, tasks, [], "b", RISK, by_task)


def test_splits_get_intervals_that_hold_for_every_pair():
    risks = {name: RNG.uniform(0.2, 0.4, 10) for name in "abc"}
    row, gaps = compared_splits(risks, 10**9).iloc[0], risks["a"] - risks["c"]
    assert row["se"] == pytest.approx(np.sqrt((1 / 10 + 0.375 / 0.625) * gaps.var(ddof=1)))
    assert row["high"] == pytest.approx(gaps.mean() + stats.t.ppf(1 - 0.025 / 3, 9) * row["se"])


@pytest.mark.slow
@pytest.mark.parametrize("by_task", [False, True])
def test_splits_that_agree_by_chance_prove_no_more_than_their_rows_can(by_task):
    risks = {"a": [0.0] * 20, "b": [0.5] * 20}
    few, many = (compared_splits(risks, rows, by_task).iloc[0] for rows in (8, 200))
    assert few["se"] == pytest.approx(np.sqrt(4) / 8)  # McNemar's, for four rows on which the learners disagree
    assert (few["effect"], many["effect"]) == ("unclear", "helps")
    assert few.get("task_name") == ("north" if by_task else None)


def test_the_correlation_of_splits_is_that_of_a_vote_among_four_rows():
    labels = np.array(list(itertools.product([-1, 1], repeat=4)))
    right = labels * np.sign(labels.sum(axis=1, keepdims=True) - labels)  # with each row held out in turn
    correlation = np.corrcoef(right.T).mean()  # of two random splits, which may be the same
    assert shared_variance(1 / 3, 4) == pytest.approx(correlation / (1 - correlation))


def test_learners_without_a_common_cell_are_not_compared():
    runs = pd.concat([as_runs(BASE, "b").query("n == 32"), as_runs(OTHER, "z").query("n == 64")])
    assert paired_differences(runs, [], ["n"], "b", RISK).empty


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        # helps_until, no_help_from, hurts_from, helps_first, hurts_first, hurts_until, sizes, helps, hurts
        ("+ + ? -", [2, 3, 4, 1, 4, 4, 4, 2, 1]),
        ("- - - - - - ?", [None, 1, None, None, 1, 6, 7, 0, 6]),
        ("- + - ? - -", [2, 3, 5, 2, 1, 6, 6, 1, 4]),
        ("- -", [None, 1, 1, None, 1, 2, 2, 0, 2]),
        ("? +", [2, None, None, 2, None, None, 2, 1, 0]),
        ("?", [None, 1, None, None, None, None, 1, 0, 0]),
    ],
)
def test_crossovers(effects, expected):
    named = [{"+": "helps", "-": "hurts", "?": "unclear"}[sign] for sign in effects.split()]
    differences = pd.DataFrame({"learner": "z", "baseline": "b", "n": range(1, len(named) + 1), "effect": named})
    row = crossovers(differences[::-1], []).iloc[0]
    assert [None if pd.isna(entry) else entry for entry in row] == ["z", "b", *expected, named[-1]]


@pytest.mark.slow
def test_equal_learners_are_seldom_told_apart_and_intervals_cover():
    told_apart, pointwise, _, skewed, ratio, matching = calibrate.comparison_rates(studies=100).values()
    assert max(told_apart, skewed) <= 0.11 < 0.2 < pointwise  # more than 11 of 100 would refute 5%
    assert min(ratio, matching) >= 0.9


@pytest.mark.slow
def test_learners_are_ranked_along_an_axis_called_loss():
    study = small_study(
        "sweep.axes.loss=[squared,logistic]", learners=["single", "pooled"], population=False, out=False
    )
    table = study.standings("excess_risk")
    lowest = table.groupby(["loss", "n"])["mean"].transform("min")
    assert table["best"].tolist() == (table["mean"] == lowest).tolist()
