"""Families with a continuous outcome: their samples, their integrals and their errors."""

import pickle

import numpy as np
import pytest
from family_specs import assert_refused_at, checked
from scipy import stats

from mtlsim.families.integration import value
from mtlsim.outcomes import BINARY, CONTINUOUS, MULTICLASS
from mtlsim.validation import ConfigError

SINE = {
    "kind": "regression",
    "marginal": {"kind": "uniform", "low": -1, "high": 1},
    "mean": "sin(3 * (x1 - shift))",
    "noise": 0.5,
    "tasks": [{"shift": 0}, {"shift": 0.3}],
}
LINEAR = {"kind": "linear", "dim": 4, "link": "identity", "weights": [[1, -2, 0, 0.5], [0, 1, 0, 0]]}


class Parabola:
    dim, noise_df = 1, 5

    def transform(self, U):
        return 2 * U - 1

    def mean(self, X):
        return 10 * X[:, 0] ** 2

    def noise(self, X):
        return np.abs(X[:, 0])


def python_family(**changes):
    task = type("Changed", (Parabola,), changes)
    family = type("Parabolas", (), {"tasks": lambda self, rng: [task(), task()]})
    return {"config": {"kind": "python", "class": "mine.Parabolas"}, "find": lambda path: family}


EVERY_KIND = {
    "formulas": {"config": SINE | {"noise": "1 + x1", "support": "x1 < 0.5", "noise_df": 5}},
    "linear": {"config": LINEAR | {"noise": "1 + t + abs(u)", "intercept": [1, -3], "noise_df": 5}},
    "transform": python_family(),
    "sample": python_family(transform=None, sample=lambda self, size, rng: rng.uniform(-1, 1, size)),
}


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_samples_are_nested_and_have_the_stated_mean_and_noise(kind):
    family = checked(**EVERY_KIND[kind])
    assert family.outcome is CONTINUOUS
    task = family.tasks[1]
    X, y = task.sample(20_000, np.random.default_rng(0))
    fewer = task.sample(77, np.random.default_rng(0))
    assert (fewer[0] == X[:77]).all()
    assert (fewer[1] == y[:77]).all()
    residuals = y - task.mean(X)
    student = stats.t(5, scale=np.sqrt(3 / 5))
    assert stats.kstest(residuals / np.sqrt(task.noise_variance(X)), student.cdf).pvalue > 1e-3
    assert family.bayes_risks[1] == pytest.approx(np.mean(residuals**2), abs=4 * stats.sem(residuals**2))
    with pytest.raises(ValueError, match="no posterior"):
        task.posterior(X)


def test_integrals_have_their_closed_forms_across_jumps():
    spec = SINE | {"mean": "where(x1 > shift, 7, -2)", "noise": "where(x1 > -0.123, 2, 1)"}
    family = checked(spec)
    assert family.bayes_risks == pytest.approx((4 * 1.123 + 0.877) / 2, abs=1e-9)
    rule = family.rules[1]
    means = rule.integrate(lambda mean, f: [mean], rule.points.T, levels=[0.5])  # cut segments keep values beyond 1
    assert value(means)[0] == pytest.approx((7 * 0.7 - 2 * 1.3) / 2, abs=1e-9)


def test_constant_noise_needs_no_rule_and_may_differ_by_task():
    family = checked(SINE | {"noise": "sd", "params": {"sd": 2}, "tasks": [{"shift": 0}, {"shift": 0, "noise": 0}]})
    assert family.bayes_risks.tolist() == [4, 0]
    assert "rules" not in vars(family)


def test_the_bayes_risks_of_linear_tasks_have_their_closed_forms():
    assert checked(LINEAR | {"noise": "1 + t"}).bayes_risks.tolist() == [1, 4]
    family = checked(LINEAR | {"noise": "where(u > 0.7, 3, 0)", "intercept": 0.2})
    assert family.bayes_risks == pytest.approx(9 * stats.norm.sf(0.5 / np.sqrt([5.25, 1])), abs=1e-8)
    assert checked(LINEAR | {"noise": "abs(x3)", "cov": "i"}).bayes_risks == pytest.approx(3, rel=2e-3)


def test_exact_risks_under_a_covariance_for_each_task_match_a_sample():
    family = checked(LINEAR | {"cov": "(0.8 * t)^abs(i - j)", "intercept": "2 - t", "noise": 0})
    weights, intercepts = np.array([[1, 1, 1, 0.0], [0, 0, -1, 2]]), np.array([0.5, 3])
    exact = family.linear.squared_errors(weights, intercepts)
    for t, task in enumerate(family.tasks):
        X, y = task.sample(100_000, np.random.default_rng(t))
        covariance = (0.8 * t) ** np.abs(np.subtract.outer(range(4), range(4)))
        np.testing.assert_allclose(np.cov(X.T), covariance, atol=0.02)
        losses = (X @ weights[t] + intercepts[t] - y) ** 2
        assert exact[t] == pytest.approx(losses.mean(), abs=4 * stats.sem(losses))
        assert task.linear_risks(weights[t], intercepts[t])[0] == pytest.approx(exact[t])


@pytest.mark.parametrize(
    ("key", "words", "spec"),
    [
        ("mean", "finite number, but is NaN", SINE | {"mean": "sqrt(x1 - shift)"}),
        ("noise", "0 or more", SINE | {"noise": "x1"}),
        ("tasks.1.noise", "0 or more", SINE | {"tasks": [{"shift": 0}, {"shift": 0, "noise": -1}]}),
        ("noise_df", "greater than 2", SINE | {"noise_df": 2}),
        ("label_noise", "unknown key", SINE | {"label_noise": 0.1}),
        ("label_noise", "is for labels", LINEAR | {"label_noise": 0.1}),
        ("noise", "link: identity", LINEAR | {"link": "sign", "noise": 1}),
        ("noise", "greater than or equal to 0", LINEAR | {"noise": "t - 0.5"}),
        ("noise", "0 or more", LINEAR | {"noise": "u"}),
        ("noise", "x1 to x4", LINEAR | {"noise": "abs(x5)"}),
        ("intercept", "has 2 tasks", LINEAR | {"intercept": [1, 2, 3]}),
        ("cov", "not symmetric", LINEAR | {"cov": "0.5^(i - j)"}),
        ("cov", "positive definite", LINEAR | {"cov": "1^abs(i - j)"}),
        ("cov", "not finite at i = 1, j = 1", LINEAR | {"cov": "1 / abs(i - j)"}),
    ],
)
def test_bad_regression_families_are_refused_at_their_key(key, words, spec):
    assert_refused_at(key, words, spec)


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("needs `noise`", {"noise": None}),
        ("0 or more", {"noise": -1}),
        ("noise_df must be greater than 2", {"noise_df": 1}),
        ("mean must be a finite number", {"mean": lambda self, X: np.full(len(X), np.inf)}),
        ("two values at one point", {"noise": lambda self, X: np.random.default_rng().random(len(X))}),
    ],
)
def test_bad_python_tasks_are_named(words, changes):
    with pytest.raises(ConfigError, match=f"task 0 of mine.Parabolas: .*{words}"):
        checked(**python_family(**changes))


def test_outcomes_decide_score_and_choose_losses():
    assert BINARY.errors(np.array([1, -1, -1]), np.array([0, 0, -0.1])).tolist() == [0, 1, 0]
    assert MULTICLASS.errors(np.array([2, 1]), np.array([[0, 1, 2], [3, 1, 2]])).tolist() == [0, 1]
    assert CONTINUOUS.errors(np.array([1.0]), np.array([-2.0])).tolist() == [9]
    assert (BINARY.checked_loss(None), CONTINUOUS.checked_loss(None)) == ("hinge", "squared")
    with pytest.raises(ConfigError, match="loss=squared"):
        CONTINUOUS.checked_loss("hinge")
    assert pickle.loads(pickle.dumps(CONTINUOUS)) is CONTINUOUS
