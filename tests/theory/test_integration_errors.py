"""Every stated integration error, against a value that was worked out without mtlsim's rules."""

import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE_P, ROOT, setting, small_study

from mtlsim import MultiTaskSVC
from mtlsim.study.sampling import draw_sample
from mtlsim.theory.population import minimise_population
from mtlsim.theory.risks import Integral, Predictor, predictor_risks

COVERAGE = runpy.run_path(str(ROOT / "calibration/integration.py"))
GRID = np.linspace(-1, 1, 400_001)[1::2]


@pytest.mark.parametrize(
    ("learner", "dim", "typical_error"),
    [
        *(("tree of depth 1", dim, share) for dim, share in ((1, 0.01), (2, 0.01), (5, 0.5))),
        *(("tree of depth 5", dim, share) for dim, share in ((1, 0.01), (2, 0.2), (5, 0.5))),
        ("full tree", 1, 0.1),
        ("k-NN", 1, 0.01),
        ("logistic regression", 2, 0.1),
        ("logistic regression", 3, 0.3),
        ("Gaussian SVM", 1, 1e-4),
    ],
)
@pytest.mark.slow
def test_the_stated_error_covers_the_true_one_and_is_not_idle(learner, dim, typical_error):
    rows = pd.DataFrame(COVERAGE["rows"](learner, dim, [256, 2048], replicates=2))
    assert ((rows.value - rows.true).abs() <= rows.error).mean() >= 0.9
    assert (rows.error / rows.true).median() < typical_error


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("offset", [0, 1e-7, 1e-5, 1e-3])
def test_a_sliver_is_measured_or_covered_and_never_zero_plus_or_minus_zero(dim, offset):
    stump = Predictor(lambda X: np.where(X[:, 0] > 0.3 + offset, 1.0, -1.0), "labels")
    found = predictor_risks(COVERAGE["POSTERIORS"]["step"].family(dim), 0, stump)
    assert (np.abs(found.value - [offset / 2, offset]) <= found.error).all()
    assert 1e-9 < found.error[0] < 2e-3


def test_the_worst_task_s_error_allows_for_a_runner_up():
    risks = Integral(np.array([[0.5] * 3, [0.45] * 3, [0.1] * 3]), unseen=np.array([0.01, 0.1, 0.2]))
    assert risks.largest() == pytest.approx((0.5, 0.05))


@pytest.mark.slow
def test_the_worst_task_may_be_one_that_is_never_drawn():
    runs = small_study(
        "family=massart",
        "family.tasks.count=2",
        "frequencies=fixed",
        "frequencies.p=[1,0]",
        "learners=[single]",
        "sweep.n=[64]",
    ).runs
    # Without data it answers +1, which is wrong on [−1, 0.3].
    assert ((runs.worst_task_excess_risk - 0.8 * 0.65).abs() <= runs.worst_task_excess_risk_integration_error).all()
    assert (runs.worst_task_excess_risk_integration_error < 1e-8).all()


@pytest.mark.slow
def test_every_error_column_of_a_study_covers_a_direct_computation():
    study = small_study("learners=[multitask]", "sweep.n=[100]", "sweep.replicates=1", "target=[1,3]")
    replay, row = study.replay("multitask", 100, 0), study.runs.iloc[0]
    risks, hinges = [], []
    for t in range(4):
        f, lean = replay.model.decision_function(GRID[:, None], task=t), np.tanh(2 * (GRID - 0.1 * t))
        (before,) = np.flatnonzero(np.diff(f >= 0))
        zero = np.interp(0, f[before : before + 2], GRID[before : before + 2])
        risks.append(np.log(np.cosh(2 * (zero - 0.1 * t))) / 4)
        hinge = ((1 + lean) * np.maximum(1 - f, 0) + (1 - lean) * np.maximum(1 + f, 0)) / 2
        hinges.append(np.mean(hinge - 1 + np.abs(lean)))
    expected = {
        "excess_risk": (REFERENCE_P @ risks, 1e-11),
        "worst_task_excess_risk": (max(risks), 1e-11),
        "target_excess_risk": ((risks[1] + risks[3]) / 2, 1e-11),
        "excess_hinge": (REFERENCE_P @ hinges, 1e-10),
        "regularization_error": (0.058631, 5e-7),
        "population_excess_risk": (1.67e-4, 5e-7),
        "pooling_floor": (0.00492876, 1e-8),
    }
    for name, (exact, precision) in expected.items():
        stated = row[f"{name}_integration_error"]
        assert abs(row[name] - exact) <= stated + precision, name
        assert 0 < stated < 0.03 * exact, name
    assert ((study.tasks.excess_risk - risks).abs() <= study.tasks.excess_risk_integration_error + 1e-11).all()


@pytest.mark.slow
def test_the_sample_error_is_within_its_error_of_a_direct_computation():
    chosen = setting(family="tsybakov")
    built, sample = chosen.build(), draw_sample(chosen, 100, 0)
    model = MultiTaskSVC().fit(sample.X, sample.y, task=sample.task)
    population = minimise_population(built, REFERENCE_P, 100, MultiTaskSVC())

    def generalisation_gap(fitted):
        hinge = 0
        for t, p in enumerate(REFERENCE_P):
            f, eta = fitted.decision_function(GRID[:, None], task=t), built.tasks[t].posterior(GRID[:, None])
            hinge += p * np.mean(eta * np.maximum(1 - f, 0) + (1 - eta) * np.maximum(1 + f, 0))
        return hinge - np.maximum(1 - sample.y * fitted.decision_function(sample.X, task=sample.task), 0).mean()

    row = small_study("family=tsybakov", "learners=[multitask]", "sweep.n=[100]", "sweep.replicates=1").runs.iloc[0]
    exact = generalisation_gap(model) - generalisation_gap(population.model)
    assert abs(row.sample_error - exact) <= row.sample_error_integration_error + 1e-8 < 1e-6


@pytest.mark.slow
def test_every_measure_of_a_linear_fit_uses_the_same_closed_form():
    spec = {"kind": "linear", "weights": [[1, 0, 0, 0], [1, 1, 0, 0]]}
    request = ["learners=[multitask,single,curriculum]", "kernel.name=linear", "learner.curriculum.all_orders=true"]
    study = small_study(request, "sweep.n=[200]", "sweep.replicates=1", "decomposition=false", family=spec)
    row, orders = study.runs.set_index("learner"), study.orders
    difference = row.excess_risk["multitask"] - row.excess_risk["single"]
    assert row.risk_difference["multitask"] == pytest.approx(difference, abs=1e-12)
    chosen = orders.mean_error[orders.chosen.astype(bool)].item()
    assert chosen == pytest.approx(row.mean_error["curriculum"], abs=1e-12)
