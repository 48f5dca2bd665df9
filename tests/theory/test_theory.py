from dataclasses import replace

import numpy as np
import pytest
from helpers import REFERENCE_P, family, setting, small_study
from scipy.stats import norm
from sklearn.metrics.pairwise import rbf_kernel

from mtlsim import MultiTaskSVC
from mtlsim.families.integration import error, value
from mtlsim.kernels import Linear
from mtlsim.losses import HINGE
from mtlsim.study.sampling import draw_sample
from mtlsim.theory.decomposition import FitTerms
from mtlsim.theory.population import minimise_population
from mtlsim.theory.risks import Integral, Predictor, differences, gibbs_risk, predictor_risks

REFERENCE_D = {
    "logistic": {10**2: 0.058631, 10**4: 0.024735, 10**6: 0.017871, 10**8: 0.014094},
    "massart": {10**2: 0.142113, 10**4: 0.081507, 10**6: 0.064401, 10**8: 0.054549},
    "margin": {10**2: 0.03325, 10**6: 3.974e-6, 10**8: 3.974e-8},
}


def fit_terms(model, sample):
    return FitTerms(model, sample.X, sample.y, sample.task, sample.counts)


def smooth_risks(spec, f):
    return predictor_risks(family(spec), 0, Predictor(f, "smooth")).parts


@pytest.mark.parametrize("name", REFERENCE_D)
@pytest.mark.slow
def test_reference_regularization_errors(name):
    for n, expected in REFERENCE_D[name].items():
        population = minimise_population(family(name), REFERENCE_P, n, MultiTaskSVC())
        assert population.converged
        assert abs(population.D / expected - 1) < 2e-4
        if n == 10**4:
            assert population.penalty(REFERENCE_P) == pytest.approx(
                {"logistic": 22.94, "massart": 52.29}[name], rel=3e-3
            )


@pytest.mark.parametrize("offset", [1e-5, 1e-3, 0.3])
def test_a_tiny_excess_risk_is_exact_in_one_dimension(offset):
    risk = smooth_risks("logistic", lambda X: np.sinh(X[:, 0] - offset))[0]
    assert value(risk) == pytest.approx(np.log1p(2 * np.sinh(offset) ** 2) / 4, rel=1e-4)


def test_hinge_risk_distances_and_gibbs_risk_by_hand():
    rule = family("massart").rules[0]
    x = rule.points[:, 0]
    # With f = 2x: E(1 − |f|)₊ = ¼ and E(1 + |f|) = 2.
    assert value(smooth_risks("massart", lambda X: 2 * X[:, 0])) == pytest.approx(
        [0, 0.9 / 4 + 0.1 * 2 - 0.2], abs=1e-10
    )
    assert value(differences(rule, 2 * x, 0 * x)) == pytest.approx([0.5, 4 / 3, 2 / 3], abs=1e-10)
    assert value(gibbs_risk(rule, 2 * x, Linear())) == pytest.approx(0.1 + 0.8 * norm.sf(2))


@pytest.mark.parametrize("degrees", [0, 21, 45, 90])
def test_a_thin_wedge_is_measured_in_two_dimensions_at_any_angle(degrees):
    eta = f"x1 * cos({degrees} * pi / 180) + x2 * sin({degrees} * pi / 180) > 0"
    spec = {"kind": "posterior", "marginal": {"kind": "normal", "dim": 2}, "eta": eta, "tasks": [{}]}
    angle = np.radians(degrees + 0.05)
    risk = smooth_risks(spec, lambda X: X @ [np.cos(angle), np.sin(angle)])[0]
    assert value(risk) == pytest.approx(0.05 / 180, rel=0.02)
    assert error(risk) < 0.1 * value(risk)


def test_the_printed_frequency_error_is_no_bound():
    # Scalars f = (1, 0), with ρ1 = ρ2 = 1. The ρ1 term is −0.1; the ρ2 sum changes by 0.14, but 0.10 is printed.
    found = minimise_population(family("logistic"), REFERENCE_P, 1, MultiTaskSVC(2, 2, coupling="eq7"))
    found.penalty.gram = np.diag([1.0, 0])
    terms = replace(found, p=np.array([0.2, 0.8])).terms(np.array([0.1, 0.9]))
    assert (terms["frequency_error"], terms["frequency_error_printed"]) == pytest.approx((0.04, 0), abs=1e-12)


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["coupling=eq7", "solver=dual"],
        ["graph=[[0,1,0,0],[1,0,1,0],[0,1,0,1],[0,0,1,0]]", "kernel.constant=1"],
        ["frequencies=dirichlet", "frequencies.alpha=0.05", "solver=cvxopt"],
        ["family=mixture", "kernel.name=linear"],
        ["family=twonorm", "kernel.gamma=0.025", "integration.resolution=0.25"],
    ],
)
@pytest.mark.slow
def test_the_identity_and_the_checks_hold(overrides):
    runs = small_study(overrides, "learners=[multitask]", "sweep.n=[3,200]").runs
    total = runs.sample_error + runs.regularization_error + runs.frequency_error
    np.testing.assert_allclose(runs.excess_hinge, total - runs.optimization_gain - runs.fit_penalty, atol=1e-12)
    assert (runs.status == "ok").all()
    assert (runs.violations == "").all()
    assert (runs.optimization_gain > 0).all()


@pytest.mark.slow
def test_terms_match_a_direct_computation():
    study = small_study("learners=[multitask]", "sweep.n=[100]")
    replay, row = study.replay("multitask", 100, 0), study.runs.iloc[0]
    X, y, task, q = replay.sample.X, replay.sample.y, replay.sample.task, replay.sample.counts / 100
    grid, hinge = np.linspace(-1, 1, 200_001)[1::2, None], 0
    for t, p in enumerate(REFERENCE_P):
        f, eta = replay.model.decision_function(grid, task=t), 1 / (1 + np.exp(-4 * (grid[:, 0] - 0.1 * t)))
        hinge += p * np.mean(eta * np.maximum(1 - f, 0) + (1 - eta) * np.maximum(1 + f, 0))
    loss = np.maximum(1 - y * replay.model.decision_function(X, task=task), 0).mean()
    assert row.sample_error_fit == pytest.approx(hinge - loss, abs=1e-8)
    assert row.fit_penalty == pytest.approx(row.objective / 100 - loss, abs=1e-8)

    # ‖f_t − g_t‖² from both dual solutions, with the exact kernel.
    single = small_study("learners=[single]", "sweep.n=[100]").replay("single", 100, 0).model
    M, K = 1 + np.diag(1 / q), rbf_kernel(X, gamma=2)
    coef = 0.5 * y * (M[:, task] * replay.model.alpha_ - np.diag(M.diagonal())[:, task] * single.alpha_)
    assert row.rkhs_distance == pytest.approx(np.sqrt(REFERENCE_P @ np.diag(coef @ K @ coef.T)), rel=1e-2)


def test_each_check_fails_on_a_wrong_fit():
    sample = draw_sample(setting(), 200, 0)
    model = MultiTaskSVC().fit(sample.X, sample.y, task=sample.task)

    def violations():
        return fit_terms(model, sample).failed_lemmas()

    assert violations() == []
    assert [fit_terms(model, sample).gain_holds(gain) for gain in (0, -1e-4)] == [True, False]
    model.functions_ = model.functions_.mix(1.02 * np.eye(5))
    assert violations() == ["lemma1"]
    model.functions_ = model.functions_.mix(100 * np.eye(5))
    assert "lemma6" in violations()


def test_theorem_3_fails_if_the_hinge_loss_is_understated(monkeypatch):
    monkeypatch.setattr(type(HINGE), "excess", lambda self, eta, f: 0 * f)
    assert (small_study("learners=[single]", "sweep.n=[16]").runs.violations == "theorem3").all()


@pytest.mark.parametrize(("excess", "fails"), [(0.99, False), (1.01, True)])
def test_lemma_6_fails_as_soon_as_a_task_s_loss_or_norm_passes_n(excess, fails):
    sample = draw_sample(setting(), 200, 0)
    model = MultiTaskSVC().fit(sample.X, sample.y, task=sample.task)
    lossy, large = (fit_terms(model, sample) for _ in range(2))
    lossy.losses = np.array([0, excess * 200, 0, 0])
    large.penalty.gram = np.diag([0, excess * 200 / (0.5 * sample.counts[1] / 200), 0, 0])  # ρ1 is ½
    assert ["lemma6" in terms.failed_lemmas() for terms in (lossy, large)] == [fails, fails]


def test_integration_errors_that_the_two_risks_share_cancel_in_s():
    built, sample = family("logistic"), draw_sample(setting(), 50, 0)
    terms = fit_terms(MultiTaskSVC().fit(sample.X, sample.y, task=sample.task), sample)
    population = minimise_population(built, REFERENCE_P, 50, MultiTaskSVC())
    coarse = np.arange(len(population.excess_loss.parts)) > 0
    population = replace(population, excess_loss=Integral(0.2 + 0.01 * coarse, 0))
    found = terms.decompose(population, 0.0, Integral(0.3 + 0.013 * coarse, 0), 0.0)
    assert found["sample_error_integration_error"] == pytest.approx(0.003)


def test_a_function_that_is_zero_predicts_the_positive_label():
    spec = {"kind": "posterior", "marginal": {"kind": "discrete", "points": [[0.5]]}, "eta": "0.2", "tasks": [{}]}
    assert value(smooth_risks(spec, lambda X: np.zeros(len(X))))[0] == pytest.approx(0.8 - 0.2)
