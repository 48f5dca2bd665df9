"""A study's own claims, from its config to claims.csv."""

import numpy as np
import pandas as pd
import pytest
from helpers import small_study, write

from mtlsim import ConfigError, load_study

FIXED = ["claim", "learner", "quantity", "along", "claimed_slope", "slope", "low", "high", "verdict", "reason"]
# With a margin, D is a constant times λ/N when both λ are equal.
MARGIN = ["sweep=population", "family=margin", "sweep.n=[1e6,1e7,1e8]", "lambda2=${lambda1}"]


def of_d(rate, **more):
    return {"quantity": "regularization_error", "rate": rate, **more}


def test_claims_along_n_and_along_an_axis():
    claims = {
        "in_n": of_d("lambda1 * d / (T * N)", bound="exact"),
        "too_fast": of_d("n^(-2)"),
        "too_slow": of_d("log(n) / sqrt(n)", bound="lower"),
        "in_lambda": of_d("lambda1 / n", bound="exact", along="lambda1"),
        "falls_in_lambda": of_d(None, along="lambda1"),
        "lemma5": None,
    }
    study = small_study(MARGIN, "sweep.axes.lambda1=[0.5,1,2]", claims=claims)
    table = pd.read_csv(study.folder / "claims.csv")
    assert list(table)[:11] == ["lambda1", *FIXED]
    assert table.groupby("claim", sort=False)["verdict"].agg(list).to_dict() == {
        "in_n": ["compatible"] * 3,
        "too_fast": ["slower"] * 3,
        "too_slow": ["faster"] * 3,
        "in_lambda": ["compatible"] * 3,
        "falls_in_lambda": ["slower"] * 3,
        "lemma4": ["compatible"] * 3,
    }
    along = table.query("claim == 'in_lambda'")
    assert along["n"].tolist() == [1e6, 1e7, 1e8]
    assert along["lambda1"].isna().all()
    assert along[["claimed_slope", "slope", "from", "to"]].iloc[0].tolist() == pytest.approx([1, 1, 0.5, 2], abs=0.01)

    rows = study.claims.set_index("claim", drop=False)
    curve = study.claimed_curve(rows.loc["in_lambda"].iloc[0])
    assert curve.to_numpy() == pytest.approx(np.outer([0.5, 1, 2], [1, 3.974e-6]), rel=0.01)
    assert study.claimed_curve(rows.loc["too_fast"].iloc[1])["rate"].tolist() == pytest.approx(
        [3.974e-5, 3.974e-7, 3.974e-9], rel=0.01
    )
    assert study.claimed_curve(rows.loc["lemma4"].iloc[0]).empty


def test_who_a_claim_is_made_for_and_that_editing_it_computes_nothing():
    learners = ["learners=[multitask_eq7,single,pooled]", "decomposition=false", "interaction=false"]
    before = small_study(learners, out="study")
    claims = {
        "everyone": {"quantity": "excess_hinge", "rate": "1 / log(n)"},
        "listed": {"quantity": "excess_risk", "learners": "single"},
        "lacking": {"quantity": "sample_error", "learners": ["pooled"]},
    }
    small_study(learners, out="study", claims=claims)
    study = load_study("study")
    pd.testing.assert_frame_equal(before.timings, study.timings)
    made = study.claims.groupby("claim")["learner"].agg(set)
    assert made["everyone"] == {"multitask_eq7", "single", "pooled"}
    assert (made["listed"], made["lacking"], made["theorem4"]) == ({"single"}, {"pooled"}, {"multitask_eq7"})
    assert study.claims.query("claim == 'lacking'")["reason"].item().startswith("has no value")

    rates = study.rates.set_index(["quantity", "learner"])["claim"]
    assert rates["excess_risk"].to_dict() == {
        "multitask_eq7": "Theorem 4: (log N)^(-s)",
        "single": "Consistency: vanishes",
        "pooled": "Consistency: vanishes",
    }
    assert rates["excess_hinge", "pooled"] == "everyone: 1 / log(n)"


def test_a_new_claim_reaches_rows_that_the_request_no_longer_lists():
    small_study(MARGIN, "sweep.axes.family.tasks.count=[1,2]", "sweep.n=[1,1e6]", out="study")
    claims = {"tasks": of_d("log(n) * T^2", along="count")}
    study = small_study(MARGIN, "sweep.axes.family.tasks.count=[3]", "sweep.n=[1e6]", out="study", claims=claims)
    row = study.claims.query("claim == 'tasks'")
    assert row[["along", "n", "points", "claimed_slope"]].iloc[0].tolist() == ["family.tasks.count", 10**6, 3, 2]


@pytest.mark.parametrize(
    ("claim", "key", "cause"),
    [
        ("{quantity: excess_rsk}", "quantity", "did you mean 'excess_risk'"),
        ("{rate: 1 / n}", "quantity", "required"),
        ("{quantity: excess_risk, rate: n^(-q)}", "rate", "unknown name 'q'"),
        ("{quantity: excess_risk, rate: n^(}", "rate", "cannot read"),
        ("{quantity: excess_risk, rate: -0.5}", "rate", "must be positive"),
        ("{quantity: excess_risk, rate: log(n / 16)}", "rate", "is 0 at n = 16"),
        ("{quantity: excess_risk, rate: 1 / (lambda1 - 1)}", "rate", "is inf at lambda1 = 1"),
        ("{quantity: excess_risk, bound: lower}", "rate", "needs a rate"),
        ("{quantity: excess_risk, rate: 1 / n, bound: tight}", "bound", "'upper', 'lower' or 'exact'"),
        ("{quantity: excess_risk, learners: [singel]}", "learners", "did you mean 'single'"),
        ("{quantity: excess_risk, along: lambda2}", "along", "did you mean 'lambda1'"),
        ("{quantity: excess_risk, along: coupling}", "along", "needs numbers"),
    ],
)
def test_a_bad_claim_is_refused_with_its_key_and_place(claim, key, cause, tmp_path):
    write("study.yaml", f"sweep.axes: {{lambda1: [1, 2], coupling: [eq5]}}\nclaims:\n  mine: {claim}\n")
    with pytest.raises(ConfigError, match=cause) as caught:
        small_study(config_name="study.yaml", out="out")
    assert caught.value.key == f"claims.mine.{key}"
    assert "study.yaml" in caught.value.file
    assert not (tmp_path / "out").exists()
