"""Equal tuning searches the share as well as the cost."""

import warnings

import numpy as np
import pytest
from helpers import small_study
from sklearn.linear_model import Ridge

from mtlsim import MultiTaskSVC, PooledSVC, SingleTaskSVC, UnseenTaskWarning
from mtlsim.config.compose import Request
from mtlsim.outcomes import CONTINUOUS
from mtlsim.store.design import Learner
from mtlsim.study.learners.estimators import resolve
from mtlsim.study.learners.fitting import Fitter
from mtlsim.study.plan import Plan
from mtlsim.study.sampling import Sample, draw_sample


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


def test_with_a_target_only_its_rows_choose():
    """A source ten times the target's size, and unrelated to it, should get no weight."""

    def weighted(X, y, task, weight):
        root = np.sqrt(np.where(task == 0, 1, weight))
        return {"coef": np.linalg.lstsq(X * root[:, None], y * root)[0]}

    family = {"kind": "linear", "link": "identity", "dim": 2, "weights": [[2, 0], [0, 2]]}
    learner = {"mine": {"estimator": weighted, "tune": {"weight": [1, 0]}}}
    values = {"family": family, "sizes": [50, "n"], "learner": learner, "learners": ["mine"], "out": False}
    for target, chosen in (([0], 0), (None, 1)):
        runs = small_study("sweep.n=[500]", "sweep.replicates=5", target=target, **values).runs
        assert set(runs["tuned"]) == {f'{{"weight": {chosen}}}'}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [MultiTaskSVC, SingleTaskSVC, PooledSVC])
@pytest.mark.parametrize("solver", ["dual", "lowrank"])
def test_a_path_of_penalties_predicts_as_separate_fits_do(kind, solver):
    sample = draw_sample(Plan(Request([("family", "circles")])).points[0].setting, 150, replicate=0)
    held = (np.arange(150) % 3 == 0) | (sample.task == 1)  # so that one task is unseen
    options = [{"lambda1": a, "lambda2": b, "solver": solver, "tol": 1e-10} for a, b in ((9, 9), (1, 3), (2, 0.1))]
    along = Fitter(sample, 0, {})._held_out_values(
        kind, "with_task", options, np.flatnonzero(~held), np.flatnonzero(held)
    )
    for values, params in zip(along, options, strict=True):
        model = kind(**params | {"solver": "cvxopt", "tol": 1e-8}).fit(
            sample.X[~held], sample.y[~held], sample.task[~held]
        )
        with warnings.catch_warnings(action="ignore", category=UnseenTaskWarning):
            assert values == pytest.approx(model.decision_function(sample.X[held], sample.task[held]), abs=2e-3)


def test_only_tuning_at_a_fixed_share_solves_its_folds_to_the_full_tolerance():
    def search_tol(shares):
        return Plan(Request([("tuning", {"folds": 2, "shares": shares})])).points[0].learners["single"].search_tol

    assert (search_tol("auto"), search_tol(None)) == (1e-4, None)


class Majority:
    """Predicts each task's commoner training label, or with `contrary` the other one."""

    def __init__(self, contrary):
        self.contrary = contrary

    def fit(self, X, y, task):
        self.totals = np.bincount(task, y)

    def predict(self, X, task):
        return np.where((self.totals[task] >= 0) != self.contrary, 1, -1)


def test_the_folds_find_no_signal_in_coin_flips():
    y = np.sort(np.random.default_rng(0).choice([-1, 1], (300, 10))).ravel()
    sample = Sample(np.zeros((3000, 1)), y, np.repeat(np.arange(300), 10), np.full(300, 1 / 300))
    spec = Learner(estimator="x", fit="with_task", params={}, folds=5)
    errors = Fitter(sample, 0, {})._held_out_errors(Majority, spec, [{"contrary": False}, {"contrary": True}])
    assert 0.46 < errors[0] / 3000 < 0.54


class RidgeByRows(Ridge):
    def fit(self, X, y):
        return Ridge(alpha=3 - len(y)).fit(X, y)


@pytest.mark.parametrize(
    ("path", "kind", "params"), [("sklearn.linear_model.Ridge", Ridge, {"alpha": -1}), ("mine.Ridge", RidgeByRows, {})]
)
def test_bad_parameters_are_refused_when_the_first_task_does_not_show_them(path, kind, params):
    task = np.repeat([1, 2], [2, 4])
    sample = Sample(np.arange(6.0)[:, None], np.arange(6.0), task, np.full(3, 1 / 3), CONTINUOUS)
    with pytest.raises(ValueError, match="'alpha' parameter"):
        Fitter(sample, 0, {}, {path: b""}).fit(kind, "per_task", params)
