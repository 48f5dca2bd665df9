"""Equal tuning searches the share as well as the cost."""

import pytest
from helpers import small_study

from mtlsim import ConfigError
from mtlsim.config.compose import Request
from mtlsim.study.estimators import resolve
from mtlsim.study.plan import Plan

TUNED = {"learners": ["multitask"], "decomposition": False, "interaction": False, "out": "study"}


@pytest.mark.parametrize("lambda1", [2.0, "N / 32"])
def test_each_cost_is_tried_at_each_share(lambda1):
    tuning = {"folds": 2, "scales": [1, 10], "shares": [0.25, 0.9]}
    point = Plan(Request([("tuning", tuning), ("lambda1", lambda1), ("sweep.n", [64])])).points[0]

    def costs_and_shares(learner):
        for candidate in point.learners[learner].candidates:
            params = resolve(candidate, point.variables(64))
            twice_cost = 1 / params["lambda2"] + 4 / params["lambda1"]
            yield from (twice_cost / 2, 1 / (twice_cost * params["lambda2"]))

    assert list(costs_and_shares("multitask")) == pytest.approx([1.5, 0.25, 1.5, 0.9, 0.15, 0.25, 0.15, 0.9])
    assert list(costs_and_shares("single"))[::2] == pytest.approx([1.5, 0.15])


def test_a_study_that_was_tuned_at_a_fixed_share_goes_on_that_way():
    fixed = {"folds": 2, "scales": [1, 10]}
    small_study(tuning=fixed | {"shares": None}, **TUNED)
    extended = small_study("sweep.replicates=3", tuning=fixed, **TUNED)
    assert set(extended.runs["tuned"]) <= {'{"lambda1": 1.0, "lambda2": 1.0}', '{"lambda1": 10.0, "lambda2": 10.0}'}
    assert extended.header.meta["config"]["tuning"]["shares"] is None
    with pytest.raises(ConfigError, match="a different study"):
        small_study(tuning=fixed | {"shares": [0.5]}, **TUNED)
