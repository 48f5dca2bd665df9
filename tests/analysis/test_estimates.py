"""The performance of estimates, and claims on their bias and coverage, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibration import levels
from mtlsim import ConfigError, run_study
from mtlsim.analysis.curves import mean_interval
from mtlsim.analysis.performance import performance_table
from mtlsim.config.claims import Claim
from mtlsim.estimates import Estimate
from mtlsim.report.verdicts import claim_summaries, verdict_methods
from mtlsim.validation import parse


def test_each_measure_and_its_error_match_the_normal_model():
    # 400 studies of 200 replicates. The estimates are N(0.7, 0.3²), the truth is 0.5, and se² is 0.04 χ²₅₀/50.
    rng, shape = np.random.default_rng(0), (400, 200)
    estimate, se = rng.normal(0.7, 0.3, shape).ravel(), 0.2 * np.sqrt(rng.chisquare(50, shape) / 50).ravel()
    rows = {
        "n": np.arange(400).repeat(200),
        "estimate": estimate,
        "se": se,
        "low": estimate - 0.4,
        "high": estimate + 0.4,
    }
    table = performance_table(pd.DataFrame(rows).assign(learner="a", estimand="b", component="", truth=0.5), [])
    normal, found = stats.norm(0.7, 0.3), table.groupby("measure")
    truth = {"bias": 0.2, "empirical_se": 0.3, "model_se": 0.2, "mse": 0.13, "rmse": 0.13**0.5, "width": 0.8}
    truth |= {"coverage": normal.cdf(0.9) - normal.cdf(0.1), "power": normal.sf(0.4) + normal.cdf(-0.4)}
    assert found["value"].mean().to_dict() == pytest.approx(truth, rel=0.02)
    assert found["se"].mean().to_dict() == pytest.approx(found["value"].std().to_dict(), rel=0.1, abs=1e-9)


def test_an_interval_of_a_share_is_clopper_and_pearson_s():
    for hits in (0, 17, 20):
        found = mean_interval(np.arange(20) < hits)
        assert [found.low, found.high] == pytest.approx([*stats.binomtest(hits, 20).proportion_ci()])


def test_an_interval_of_a_skewed_mean_covers_from_both_sides():
    found = [mean_interval(values) for values in np.random.default_rng(0).exponential(size=(2000, 30))]
    assert np.mean([each.high < 1 for each in found]) < 0.045  # Student's alone misses in 6%
    assert np.mean([each.low > 1 for each in found]) < 0.025


@pytest.mark.parametrize("name", list(levels.CASES)[:3])
def test_levels_are_seldom_judged_wrongly(name):
    assert (levels.outcomes(name, 100) == "wrong").sum(axis=0).max() <= stats.binom.ppf(0.95, 100, 0.05)


def generate(rng, n, replicate):
    mean = rng.normal(1, n**-0.5, 2)
    return {
        "X": [[0.0]],
        "y": [0.0],
        "task": [0],
        "mean": mean,
        "size": n,
        "count": replicate,
        "truth": {"effect": np.ones(2)},
    }


def honest(mean, size):
    return {"effect": Estimate(mean, se=np.full(2, size**-0.5))}


def biased(mean, size):  # the two components' biases cancel in their mean
    return {"effect": Estimate(mean + np.array([2, -2]) * size**-0.25, se=np.full(2, size**-0.5))}


@pytest.fixture(scope="module")
def study():
    claims = {
        "covers": {"quantity": "effect_covered", "level": 0.95, "bound": "lower", "tolerance": 0.1},
        "half": {"quantity": "effect_covered", "level": 0.5, "window": [1, 1e9]},
        "root_n": {"quantity": "effect_error", "bias": True, "rate": "n^(-1/2)"},
        "one_over_n": {"quantity": "effect_error", "bias": True, "rate": "1 / n"},
    }
    design = {"family": {"kind": "function", "generate": generate}, "learner": {"honest": honest, "biased": biased}}
    sweep = {"n": [10**k for k in range(1, 6)], "replicates": 120}
    return run_study(design, sweep=sweep, claims=claims, n_jobs=1, progress=False, out=False)


def test_claims_of_a_level_and_of_a_bias(study):
    claims = study.claims.query("asked").set_index(["claim", "learner"])
    assert claims["verdict"].unstack()[["honest", "biased"]].T.to_dict("list") == {
        "covers": ["compatible", "below"],
        "half": ["above", "below"],
        "root_n": ["compatible", "slower"],
        "one_over_n": ["inconclusive", "slower"],  # a bias of zero is lost in the noise, which falls as n^(−1/2)
    }
    assert claims.loc[("root_n", "biased"), "slope"] == pytest.approx(-0.25, abs=0.01)
    last = study.performance.query("learner == 'honest' and n == 1e5 and measure == 'coverage'")
    assert claims.loc[("covers", "honest"), "mean"] == pytest.approx(last["value"].mean())


def sometimes(mean, count):
    return {"effect": Estimate(mean if count < 4 else mean * np.nan, se=np.ones(2))}


def test_every_measure_rests_on_the_same_replicates_and_marks_survivors():
    design = {"family": {"kind": "function", "generate": generate}, "learner": {"a": honest, "b": sometimes}}
    found = run_study(design, sweep={"n": [10], "replicates": 10}, n_jobs=1, progress=False, out=False).performance
    rows = found[["learner", "replicates", "survivors"]].drop_duplicates()
    assert rows.to_numpy().tolist() == [["a", 10, False], ["b", 4, True]]


def test_the_sentences_on_a_level(study):
    summary = claim_summaries(study)[0]
    assert "has a mean of at least 0.95 (to within 0.1) at the largest" in summary.statement
    assert summary.answer == "It fails for biased; it agrees with the data for honest."
    assert any("Clopper" in sentence for sentence in verdict_methods(study))


@pytest.mark.parametrize(
    ("keys", "key"),
    [({"level": 0.9, "rate": "1/n"}, "rate"), ({"level": 0}, "tolerance"), ({"tolerance": 0.1}, "tolerance")],
)
def test_a_muddled_claim_is_refused(keys, key):
    with pytest.raises(ConfigError) as caught:
        parse(Claim, {"quantity": "x", **keys})
    assert caught.value.key == key
