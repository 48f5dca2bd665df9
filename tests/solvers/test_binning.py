from dataclasses import replace

import numpy as np
import pytest
from helpers import task_data
from scipy.spatial.distance import cdist

from mtlsim.kernels import make_kernel
from mtlsim.learners.penalties import multitask_coupling
from mtlsim.solvers import Problem, binning, solve


def weighted_problem(n, d):
    X, y, task = task_data(n, d)
    rng = np.random.default_rng(1)
    X[0] = 3  # an outlier, which needs a pivot of its own
    c = rng.uniform(0, 2, n) * (rng.random(n) > 0.1)
    coupling = multitask_coupling("eq5", np.bincount(task) / n, 1.0, 1.0)
    return Problem(X, y.astype(float), task, c, rng.normal(1, 0.01, n), make_kernel("rbf", 2 / d**2, 0.5), coupling)


@pytest.mark.slow
@pytest.mark.parametrize("d", [1, 2])
def test_a_binned_fit_is_certified_on_the_original_points(d):
    problem = weighted_problem(2500, d)
    solution = binning.solve_binned(problem, 1e-6)
    K = np.exp(-problem.kernel.gamma * cdist(problem.X, problem.X, "sqeuclidean")) + 0.5
    signed, M = solution.alpha * problem.y, problem.coupling.M[np.ix_(problem.task, problem.task)]
    dual = solution.alpha @ problem.b - 0.25 * signed @ (M * K) @ signed
    assert ((solution.alpha >= 0) & (solution.alpha <= problem.c * (1 + 1e-15))).all()
    assert solution.lower_bound <= dual <= solution.objective <= solution.lower_bound * (1 + 1e-6)
    assert solution.objective == pytest.approx(solve(problem, "dual", 1e-9).objective, rel=1e-6)


def test_a_rank_too_high_for_bins_takes_another_path(monkeypatch):
    monkeypatch.setitem(binning.MIN_POINTS, 1, 100)
    monkeypatch.setattr(binning, "MAX_RANK", 20)
    problem = replace(weighted_problem(400, 1), kernel=make_kernel("rbf", 200.0))
    assert binning.solve_binned(problem, 1e-6) is None
    assert solve(problem).gap <= 1e-6
