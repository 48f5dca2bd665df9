"""Continuous outcomes whose squares have heavy tails, or whose units are extreme, against closed forms."""

import numpy as np
import pytest
from family_specs import checked
from scipy.special import factorial2, ndtr

from mtlsim import MultiTaskRidge, PooledRidge
from mtlsim.kernels import Linear
from mtlsim.losses import SQUARED
from mtlsim.theory.floors import own_space_floor, pooling_floor
from mtlsim.theory.population_curve import PopulationProblem
from mtlsim.theory.risks import Predictor, predictor_risks
from mtlsim.validation import ConfigError

HALVES = np.array([0.5, 0.5])


def regression(dim, marginal=None, tasks=({},), **keys):
    marginal = {"dim": dim} | (marginal or {"kind": "normal"})
    return checked({"kind": "regression", "marginal": marginal, "mean": "x1", "tasks": list(tasks)} | keys)


def risk(family, f):
    found = predictor_risks(family, 0, Predictor(f, "scores"), SQUARED)
    return found.value[0], found.error[0]


@pytest.mark.parametrize("dim", [1, 2, 4])
@pytest.mark.parametrize("rate", [0.3, 1, 1.5, 2, 2.5, 3, 5])
def test_an_exponential_mean_and_noise_are_covered_or_refused(dim, rate):
    family, exact = regression(dim, mean=f"exp({rate} * x1)", noise=f"exp({rate} * x1)"), np.exp(2 * rate**2)
    value, error = risk(family, lambda X: np.zeros(len(X)))
    assert abs(value - exact) <= error
    assert abs(family.bayes_risks[0] - exact) <= family.bayes_errors[0]
    if rate <= 1:
        family.check_integrable()
        assert error < 0.3 * exact
    if rate >= 3:
        with pytest.raises(ConfigError, match="cannot be integrated"):
            family.check_integrable()


@pytest.mark.parametrize("dim", [1, 2, 4])
@pytest.mark.parametrize("power", [0.1, 0.25, 0.4, 0.5, 1])
def test_a_pole_in_the_noise_is_covered_or_refused(dim, power):
    family = regression(dim, {"kind": "uniform", "low": -1, "high": 1}, noise=f"abs(x1)^(-{power})")
    if power < 0.5:
        assert abs(family.bayes_risks[0] - 1 / (1 - 2 * power)) <= family.bayes_errors[0]
    else:
        with pytest.raises(ConfigError, match="the square of the noise"):
            family.check_integrable()


@pytest.mark.parametrize("dim", [3, 30])
@pytest.mark.parametrize("mean", ["where(x1 > 4, 100, 0) + x2", "where(x1 > 4.5, 1000, 0)", "1e3 * (x1 + x2 + x3 > 8)"])
def test_a_step_beyond_the_last_node_is_refused(dim, mean):
    with pytest.raises(ConfigError, match="the square of the mean"):
        regression(dim, mean=mean).check_integrable()


@pytest.mark.parametrize("dim", [3, 10, 100])
@pytest.mark.parametrize("mean", ["x1", "x1 * x2 + x3^2", "x1^3", "exp(x1 / 2)", "sin(x1) + (x2 > 1)", "abs(x1 + x2)"])
def test_ordinary_means_and_noises_are_not_refused(dim, mean):
    for keys in ({}, {"support": "x2 > 0"}, {"marginal": {"kind": "uniform", "low": -2, "high": 2}}):
        regression(dim, mean=mean, noise=f"abs({mean})", **keys).check_integrable()


@pytest.mark.parametrize("noise", ["exp(3 * u)", "1 / abs(u)"])
def test_the_noise_of_a_linear_task_is_refused_likewise(noise):
    with pytest.raises(ConfigError):
        checked({"kind": "linear", "link": "identity", "noise": noise, "weights": [[1, 0, 0]]}).check_integrable()


@pytest.mark.parametrize("dim", [1, 2, 4])
@pytest.mark.parametrize("degree", [2, 4, 6, 9, 15])
def test_the_risk_of_a_polynomial_that_grows_in_the_tails_is_covered(dim, degree):
    value, error = risk(regression(dim), lambda X: X[:, 0] + X[:, 0] ** degree)
    assert abs(value - factorial2(2 * degree - 1)) <= error


@pytest.mark.parametrize("dim", [1, 2, 4])
@pytest.mark.parametrize("miss", [1e-6, 1e-4, 1e-2])
def test_a_step_that_is_narrowly_missed_is_covered(dim, miss):
    value, error = risk(regression(dim, mean="x1 > 0.3"), lambda X: 1.0 * (X[:, 0] > 0.3 + miss))
    assert abs(value - (ndtr(0.3 + miss) - ndtr(0.3))) <= error


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_risks_errors_and_floors_follow_the_units_of_the_outcome(unit):
    def measured(unit):
        family = regression(1, tasks=[{"at": 0}, {"at": 0.5}], mean=f"{unit} * (x1 + (x1 > at))", noise=unit)
        floor, curve = pooling_floor(family, HALVES), PopulationProblem(family, HALVES, 1000, MultiTaskRidge()).risk()
        limit = PopulationProblem(family, HALVES, 1000, PooledRidge(kernel="linear")).limit()
        found = [*risk(family, lambda X: unit * X[:, 0]), floor.value, floor.error, curve.value, limit.value]
        return np.array(found) / unit**2

    np.testing.assert_allclose(measured(unit), measured(1), rtol=1e-3, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize(
    "spec",
    [
        {"kind": "linear", "link": "identity", "cov": [1, 1e-12], "weights": [[1, 1e6], [1, 2e6]]},
        {
            "kind": "regression",
            "marginal": {"kind": "normal", "sd": 1e-6},
            "mean": "w * x1",
            "tasks": [{"w": 1e6}, {"w": 2e6}],
        },
    ],
)
def test_a_feature_of_tiny_variance_makes_no_floor_and_hides_none(spec):
    family = checked(spec)
    assert not PopulationProblem(family, HALVES, 100, MultiTaskRidge(kernel="linear")).limit().value > 1e-6
    assert PopulationProblem(family, HALVES, 100, PooledRidge(kernel="linear")).limit().value == pytest.approx(
        0.25, 1e-3
    )
    assert own_space_floor(family, HALVES, Linear(1.0), SQUARED, HALVES).value == 0
