import numpy as np
import pandas as pd
import pytest
from helpers import small_study

from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.claims import ClaimTables
from mtlsim.analysis.curves import Curve
from mtlsim.analysis.floors import fit_floor
from mtlsim.analysis.rates import rate_tables
from mtlsim.config.schema import Analysis

SIZES = 2 ** np.arange(5, 17)
UPPER = slice(6, 12)


def walks(rng, replicates):
    """Standardised means of nested samples: correlated along N as a real replicate is."""
    steps = rng.normal(size=(replicates, len(SIZES))) * np.sqrt(np.diff(SIZES, prepend=0))
    return steps.cumsum(axis=1) / np.sqrt(SIZES)


def runs_of(values, quantity, sizes=SIZES, learner="a"):
    table = pd.DataFrame(values, columns=sizes).rename_axis("replicate").reset_index()
    return table.melt("replicate", var_name="n", value_name=quantity).astype({"n": int}).assign(learner=learner)


def tables_of(runs, **options):
    claim_set = ClaimSet(Analysis(**options))
    return rate_tables(runs, claim_set, ClaimTables(runs, claim_set).claims)


def rate_of(means, quantity="excess_risk", replicates=30, noise=0.1, **options):
    scatter = np.exp(noise * walks(np.random.default_rng(0), replicates))[:, : len(means)]
    values = means * scatter / scatter.mean(axis=0)  # the means are exact, and only the intervals are random
    return tables_of(runs_of(values, quantity, SIZES[: len(means)]), **options)["rates"].iloc[0]


@pytest.mark.slow
@pytest.mark.parametrize("replicates", [5, 8, 30])
@pytest.mark.parametrize("noise", [np.exp, np.square, np.negative], ids=["lognormal", "chi-square", "signed"])
def test_intervals_cover_a_known_exponent(replicates, noise):
    rng = np.random.default_rng(replicates)
    slopes = [Curve(SIZES, SIZES**-0.7 * noise(walks(rng, replicates))).slope(UPPER) for _ in range(600)]
    assert 0.9 <= np.mean([slope.low <= -0.7 <= slope.high for slope in slopes]) <= 0.99


def test_whole_replicates_are_resampled():
    # Paths that differ only by a factor have one slope, however much they scatter.
    slope = Curve(SIZES, np.outer([1, 10, 100, 3, 7], SIZES**-0.5)).slope(UPPER)
    assert (slope.low, slope.high) == pytest.approx((-0.5, -0.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("means", "quantity", "verdict"),
    [
        (SIZES**-1.0, "excess_risk", "compatible"),
        (np.log(SIZES) ** -1.5, "excess_risk", "inconclusive"),
        (0.05 + 1 / SIZES, "excess_risk", "plateau"),
        (SIZES**0.3, "excess_risk", "slower"),
        (SIZES**-2.0, "frequency_error", "compatible"),
        (-(SIZES**-1.45), "frequency_error", "compatible"),
        (0.05 + 1 / SIZES, "frequency_error", "slower"),
        (SIZES**-1.3, "frequency_error", "slower"),
        (SIZES**-1.4, "frequency_error", "inconclusive"),
        (0.0 * SIZES, "frequency_error", "zero"),
        (1.0 * (SIZES < 1000), "excess_risk", "zero"),
        (SIZES[:2] ** -1.0, "excess_risk", "inconclusive"),
    ],
)
def test_verdicts_on_known_curves(means, quantity, verdict):
    assert rate_of(means, quantity)["verdict"] == verdict


def test_little_or_noisy_data_is_inconclusive():
    assert rate_of(SIZES**-1.0, replicates=4)["verdict"] == "inconclusive"
    assert rate_of(1 / np.log(SIZES), replicates=6, noise=1)["verdict"] == "inconclusive"
    assert rate_of(SIZES**-1.0, window=[10**6, 10**7])["verdict"] == "inconclusive"


def test_the_window_is_stated_and_its_effect_shown():
    bent = np.where(SIZES < 2048, SIZES**-1.0, (2048 * SIZES) ** -0.5)
    upper, lower = rate_of(bent, noise=0), rate_of(bent, noise=0, window=[32, 1024])
    assert (upper["n_from"], upper["n_to"], upper["slope"], lower["slope"]) == pytest.approx((2048, 65536, -0.5, -1))
    assert upper["slope_min"] < upper["slope_max"] - 0.03


@pytest.mark.parametrize(
    ("means", "model"), [(SIZES**-0.6, "power"), (np.log(SIZES) ** -2.0, "log"), (0.01 + SIZES**-0.6, "floor")]
)
def test_the_true_model_predicts_the_held_out_size_best(means, model):
    assert rate_of(means, noise=0)["best_model"] == model


def test_a_floor_is_recovered():
    assert fit_floor(SIZES, 0.02 + 0.3 * (SIZES / 32) ** -0.8) == pytest.approx((0.02, 0.3, 0.8), rel=0.03)


def test_the_columns_of_rates_match_separate_fits():
    means = 0.01 + SIZES**-0.6
    rate, x, y = rate_of(means, replicates=7), np.log(SIZES), np.log(means)
    slopes = [np.polyfit(x[start:], y[start:], 1)[0] for start in (5, 6, 7)]
    assert rate[["slope_min", "slope", "slope_max"]].tolist() == pytest.approx(slopes)
    assert rate[["n_from", "n_to", "points", "replicates"]].tolist() == [2048, 65536, 6, 7]
    assert rate["log_power"] == pytest.approx(-np.polyfit(np.log(x[UPPER]), y[UPPER], 1)[0])
    assert rate["holdout_power"] == pytest.approx(abs(np.polyval(np.polyfit(x[6:11], y[6:11], 1), x[11]) - y[11]))
    assert rate[["floor", "floor_slope"]].tolist() == pytest.approx([0.01, -0.6], rel=0.02)


def test_local_slopes_and_windows_follow_a_bend():
    bent = np.where(SIZES < 2048, SIZES**-2.0, 2048.0**-1.5 * SIZES**-0.5)
    tables = tables_of(runs_of(np.tile(bent, (5, 1)), "frequency_error"), window=[1024, 8192])
    assert tables["local_slopes"]["slope"].tolist() == pytest.approx([-2] * 6 + [-0.5] * 5)
    windows = tables["windows"].set_index("n_from")
    assert windows.loc[[32, 2048], "verdict"].tolist() == ["inconclusive", "slower"]  # from 32, the bend may be a floor
    assert windows.loc[2048, ["n_to", "slope"]].tolist() == pytest.approx([8192, -0.5])


def verdicts(study, quantity):
    return study.rates[study.rates["quantity"] == quantity]


@pytest.mark.slow
def test_lemma_5_fails_with_noise_and_holds_with_a_margin():
    sweep = {"n": [1e4, 1e5, 1e6, 1e7, 1e8], "replicates": 60, "axes": {"family": ["logistic", "margin", "massart"]}}
    study = small_study("sweep=population", "learners=[multitask]", "analysis.window=[1e4,1e8]", sweep=sweep)
    frequency = verdicts(study, "frequency_error")
    assert frequency["verdict"].tolist() == ["slower", "compatible", "slower"]
    assert frequency["slope"].tolist() == pytest.approx([-0.59, -1.5, -0.55], abs=0.05)
    assert set(verdicts(study, "regularization_error")["verdict"]) <= {"compatible", "inconclusive"}


@pytest.mark.slow
def test_one_task_has_no_frequency_error():
    study = small_study(
        "sweep=population",
        "learners=[multitask]",
        "family.tasks.count=1",
        "sweep.n=[10,100,1e10]",
        "sweep.replicates=5",
    )
    assert verdicts(study, "frequency_error")["verdict"].item() == "zero"


@pytest.mark.slow
def test_a_linear_kernel_levels_off_on_a_curved_boundary():
    grid = ["sweep.n=[128,256,512,1024,2048,4096]", "sweep.replicates=10", "learners=[multitask]", "interaction=false"]
    study = small_study(grid, "sweep.outlook=null", "family=circles", "kernel.name=linear", "decomposition=false")
    assert verdicts(study, "excess_risk")["verdict"].item() == "plateau"
