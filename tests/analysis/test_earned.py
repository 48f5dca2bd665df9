"""Verdicts and rankings must be earned: by curves that show it, by complete rows, and in any units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibration import curves, rates
from calibration.curves import as_runs, risk_noise
from mtlsim import Quantity, measure, run_study
from mtlsim.analysis.claim_tests import ClaimSet
from mtlsim.analysis.results import Results
from mtlsim.config.claims import Claim
from mtlsim.config.schema import Analysis
from mtlsim.report.verdicts import claim_summaries
from mtlsim.store.database import open_store

SIZES = np.array([2**k for k in range(6, 13)])
ROOT_N = {"root_n": {"quantity": "error", "rate": "n^(-1/2)"}}


def judged(runs, rate="n^(-1/2)", **keys):
    claim_set = ClaimSet(Analysis())
    test = claim_set.prepare(Claim(quantity="risk", rate=rate, **keys), runs)
    return claim_set.verdict_columns(test.judgement, [test])


def runs_of(means, sizes=SIZES, replicates=40, terms=100):
    return as_runs(means * risk_noise(np.random.default_rng(0), replicates, sizes, terms), sizes=sizes)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*list(curves.TUNING_KINDS)[:5], *list(curves.POWER_KINDS)[2:4]])
def test_error_rates(name):
    found = rates.outcomes((curves.TUNING_KINDS | curves.POWER_KINDS)[name], studies=12)["settled"]
    # A rule that just meets its targets passes each check 99 times in 100.
    assert (found == "wrong").sum() <= stats.binom.ppf(0.99, 12, 0.05)
    assert name not in curves.POWER_KINDS or (found == "open").sum() <= stats.binom.ppf(0.99, 12, 0.15)


@pytest.mark.parametrize(
    ("means", "rate"),
    [
        ((SIZES + 3000) ** -0.5, "n^(-1/2)"),
        (1 / (1 + np.sqrt(SIZES / 500)), "n^(-1/2)"),
        (-np.expm1(-2000 / SIZES), "1/n"),
    ],
)
def test_a_slow_start_refutes_nothing_even_without_noise(means, rate):
    found = judged(as_runs(np.tile(means, (2, 1)), sizes=SIZES), rate)
    assert (found["verdict"], found["remedy"]) == ("inconclusive", "larger")


def test_a_slope_that_wanders_far_from_the_claim_refutes_it():
    means = 10 ** np.cumsum([0, -0.75, -1.07, -0.90, -0.63, 0.08, -0.89, -0.45])
    assert judged(runs_of(means, 10 ** np.arange(3, 11), 100, terms=4), "n^(-3/2)")["verdict"] == "slower"


@pytest.mark.parametrize("lost", [40, 1])
def test_missing_values_in_the_window_leave_a_claim_open(lost):
    runs = runs_of(SIZES**-0.5)
    found = judged(runs.assign(risk=runs["risk"].mask((runs["n"] >= 1024) & (runs["replicate"] < lost))))
    assert (found["verdict"], found["remedy"]) == ("inconclusive", "measure")
    assert f"no value in {lost} of 40 replicates at N = 1,024" in found["reason"]
    found = judged(runs.assign(risk=runs["risk"].mask((runs["n"] == 64) & (runs["replicate"] < lost))))
    assert found["verdict"] == "compatible"
    assert "at N = 64, so the verdict rests on larger sizes" in found["reason"]


def test_large_sizes_with_few_replicates_are_not_passed_over():
    sizes = np.array([16, 32, 64, 128, 256, 10**4, 10**5, 10**6])
    found = judged(runs_of(np.minimum(sizes, 256) ** -0.5, sizes, 100).query("n <= 256 or replicate < 4"))
    assert (found["verdict"], found["remedy"]) == ("inconclusive", "replicates")


def test_an_infinite_mean_is_no_missing_value():
    runs = runs_of(SIZES**-0.5, terms=1000)
    runs.loc[runs["replicate"] < 14, "risk"] = np.inf
    assert judged(runs)["verdict"] == "slower"
    assert judged(runs, "n^(-1/4)", quantile=0.1)["verdict"] == "compatible"
    assert judged(runs_of(SIZES**-0.5).assign(risk_integration_error=np.inf))["remedy"] == "resolution"


def test_what_is_left_after_a_cliff_is_zero():
    assert judged(runs_of(np.where(SIZES < 300, 1, 1e-29)))["verdict"] == "zero"
    assert judged(runs_of(np.full(len(SIZES), 1e-29)))["verdict"] == "slower"


def test_a_rare_event_that_stays_away_by_luck_is_not_zero():
    events = np.zeros((40, len(SIZES)))
    events[[3, 17, 20, 31], [0, 1, 3, 4]] = 1
    assert judged(as_runs(events, sizes=SIZES))["remedy"] == "replicates"
    events[:30, :2] = 1
    assert judged(as_runs(events, sizes=SIZES))["verdict"] == "zero"


def test_unconverged_rows_are_named():
    found = judged(runs_of(SIZES**-0.5).assign(status="unconverged"))
    assert (found["verdict"], found["unconverged"]) == ("compatible", 280)
    assert "did not converge in 280 of the 280 rows" in found["reason"]


def generate(rng, n):
    return {
        "X": [[0.0]],
        "y": [0.0],
        "task": [0],
        "error": rng.chisquare(500, 20)[int(n).bit_length()] / 500 / np.sqrt(n),
        "size": n,
    }


def good(error):
    return {"error": error}


def twin(error, rng):
    return {"error": error * rng.uniform(0.9, 1.1)}


def poor(error):
    return {"error": 2 * error}


def lucky(error, size):
    if size >= 1024 and error * np.sqrt(size) > 1:
        raise ValueError("too hard")
    return {"error": error}


@measure(Quantity("loss", best="low"))
def loss(cell):
    return cell.row.run["error"]


def test_survivors_settle_no_claim_and_win_no_ranking():
    learners = {each.__name__: each for each in (good, twin, poor, lucky)}
    study = run_study(
        family={"kind": "function", "generate": generate},
        learner=learners,
        sweep={"n": SIZES.tolist(), "replicates": 20},
        measures={"loss": loss},
        claims=ROOT_N,
        n_jobs=1,
        progress=False,
        out=False,
    )
    claims = study.claims.query("asked").set_index("learner")
    assert claims["verdict"].to_dict() == dict.fromkeys(learners, "compatible") | {"lucky": "inconclusive"}
    assert "since the fit failed" in claims.loc["lucky", "reason"]
    last = study.standings("loss").query("n == 4096").set_index("learner")
    assert last["mean"].idxmin() == "lucky"
    assert set(last.index[last["tied"]]) == {"good", "twin"}
    assert last["best"].sum() == 1
    assert not study.standings("error")[["best", "tied"]].any(axis=None)  # it does not say what is best
    pairs = study.compare("loss").query("n >= 1024 and (learner == 'lucky' or baseline == 'lucky')")
    assert set(pairs["effect"]) == {"incomplete"}


def test_a_size_that_was_asked_for_and_never_computed_leaves_a_claim_open():
    design = {"family": {"kind": "function", "generate": generate}, "learner": {"good": good}, "claims": ROOT_N}
    study = run_study(design, sweep={"n": SIZES.tolist(), "replicates": 20}, n_jobs=1, report=False, out="study")
    assert study.claims.query("asked")["verdict"].item() == "compatible"
    with open_store(study.folder) as store:
        unfinished = Results(store.header(), [row for row in store.rows() if row.n < 4096])
    assert unfinished.claims.query("asked")["reason"].item().startswith("has not been computed at")


def regression(outcome, feature):
    weights = outcome * np.array([[1, 0.5], [0.9, 0.6]]) / [feature, 1]
    return run_study(
        family={
            "kind": "linear",
            "link": "identity",
            "weights": weights.tolist(),
            "noise": outcome,
            "cov": [[feature**2, 0], [0, 1]],
        },
        learner={
            name: {"estimator": "sklearn.linear_model.LinearRegression", "fit": fit}
            for name, fit in (("pooling", "pooled"), ("per_task", "per_task"))
        },
        learners=["pooling", "per_task"],
        sweep={"n": [64, 256, 1024, 4096], "replicates": 10, "outlook": None},
        claims={"false": {"quantity": "excess_risk", "rate": "n^(-3)"}, "true": {"quantity": "excess_risk", "rate": 1}},
        n_jobs=1,
        progress=False,
        out=False,
    )


@pytest.mark.slow
def test_units_change_no_verdict_and_no_effect():
    plain, rng = regression(1, 1), np.random.default_rng(0)
    assert {"slower", "compatible"} <= set(plain.claims["verdict"])
    assert plain.differences["effect"].nunique() > 1
    for outcome, feature in [(1e-9, 1), (1e7, 1), (1, 1e-5), 10 ** rng.uniform(-5, 5, 2)]:
        scaled = regression(float(outcome), float(feature))
        pd.testing.assert_frame_equal(
            scaled.claims[["verdict", "slope"]], plain.claims[["verdict", "slope"]], atol=1e-4
        )
        assert scaled.differences["effect"].tolist() == plain.differences["effect"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("redraw", [False, True])
def test_a_conclusion_says_when_it_is_for_one_draw_of_the_tasks(redraw):
    design = ["family=regression_centre", "kernel.name=linear", "learners=[single]", "sweep.n=[32,64,128]"]
    study = run_study(
        design, f"family.redraw={redraw}", "sweep.replicates=5", "sweep.outlook=null", n_jobs=1, out=False
    )
    assert set(study.claims["reason"].str.contains("one draw")) == {not redraw}
    assert ("one draw" in claim_summaries(study)[0].answer) != redraw
