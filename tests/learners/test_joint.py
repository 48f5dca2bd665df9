import numpy as np
import pandas as pd
import pytest
from helpers import coupled_optimum, task_data

from mtlsim import MultiTaskSVC, PooledSVC, SingleTaskSVC, UnseenTaskWarning

CHAIN = np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0.0]])


@pytest.mark.parametrize("solver", ["lowrank", "dual", "cvxopt"])
@pytest.mark.parametrize(("coupling", "f", "objective"), [("eq5", 1 / 2, 3 / 2), ("eq7", 1 / 3, 5 / 3)])
def test_printed_eq7_differs_from_eq5_on_two_points(solver, coupling, f, objective):
    X, task = [[0.0], [0.0]], [0, 1]
    model = MultiTaskSVC(2, 2, solver=solver, coupling=coupling, tol=1e-9).fit(X, [1, -1], task=task)
    assert model.objective_ == pytest.approx(objective, rel=1e-8)
    assert model.decision_function(X, task=task) == pytest.approx([f, -f], abs=1e-5)


@pytest.mark.parametrize("n", [1000, 100_000])
def test_interaction_need_not_vanish_as_functions(n):
    X = np.repeat([[1.0], [0.1], [-0.1]], [n // 2, n // 4, n // 4], axis=0)
    y, task = np.where(X[:, 0] > 0, 1, -1), (X[:, 0] != 1).astype(int)
    fits = [kind(gamma=0.5, tol=1e-9).fit(X, y, task=task) for kind in (MultiTaskSVC, SingleTaskSVC)]
    assert [fit.decision_function([[1.0]], task=0)[0] for fit in fits] == pytest.approx([2.035, 1.0], abs=1e-3)


@pytest.mark.parametrize("solver", ["lowrank", "dual"])
@pytest.mark.parametrize("name", ["eq5", "eq7", "graph", "single", "pooled"])
def test_each_learner_solves_its_own_problem(name, solver):
    X, y, task = task_data()
    q, (l1, l2) = np.bincount(task) / len(y), (3.0, 0.5)
    rho1, rho2, B = l1 * l2 / (l1 + l2), l1**2 / (l1 + l2), np.eye(3) - np.outer(np.ones(3), q)
    kind, options, M = {
        "eq5": (MultiTaskSVC, {}, 1 / l2 + np.diag(1 / (l1 * q))),
        "eq7": (MultiTaskSVC, {"coupling": "eq7"}, np.linalg.inv(rho1 * np.diag(q) + rho2 * B.T @ B)),
        "graph": (
            MultiTaskSVC,
            {"graph": CHAIN},
            np.linalg.inv(np.diag(rho1 * q + rho2 * CHAIN.sum(1)) - rho2 * CHAIN),
        ),
        "single": (SingleTaskSVC, {}, np.diag(1 / l2 + 1 / (l1 * q))),
        "pooled": (PooledSVC, {}, np.full((3, 3), 1 / l2)),
    }[name]
    value, f = coupled_optimum(M, X, y, task)
    model = kind(l1, l2, solver=solver, tol=1e-9, **options).fit(X, y, task=task)
    assert model.objective_ == pytest.approx(value, rel=1e-8)
    np.testing.assert_allclose(model.decision_function(X, task=task), f, atol=1e-3)


def test_pooling_is_the_limit_of_strong_coupling():
    X, y, task = task_data()
    tight = MultiTaskSVC(lambda1=1e7).fit(X, y, task=task)
    assert tight.objective_ == pytest.approx(PooledSVC().fit(X, y).objective_, rel=1e-5)


def test_an_unseen_task_gets_the_shared_function_with_a_warning():
    X, y, task = task_data()
    model = MultiTaskSVC(3, 1).fit(X, y, task=task)
    mean = sum(q * model.decision_function(X, task=t) for t, q in enumerate(np.bincount(task) / len(y)))
    with pytest.warns(UnseenTaskWarning, match="'new'.*f_0"):
        unseen = model.decision_function(X, task="new")
    np.testing.assert_allclose(unseen, 0.75 * mean, atol=1e-9)
    np.testing.assert_allclose(unseen, model.shared_function(X))
    with pytest.warns(UnseenTaskWarning):
        assert (SingleTaskSVC().fit(X, y, task=task).predict(X, task=9) == 1).all()


@pytest.mark.parametrize("solver", ["lowrank", "dual"])
def test_the_constant_is_a_penalised_intercept(solver):
    X, y, _ = task_data()
    with_constant = PooledSVC(kernel="linear", constant=4.0, solver=solver, tol=1e-10).fit(X + 3, y)
    padded = np.column_stack([X + 3, np.full(len(y), 2.0)])
    with_column = PooledSVC(kernel="linear", solver="cvxopt", tol=1e-10).fit(padded, y)
    np.testing.assert_allclose(with_constant.decision_function(X + 3), with_column.decision_function(padded), atol=1e-4)


def test_a_graph_is_read_by_label_and_loses_tasks_without_data():
    X, y, task = task_data()
    names, kept = np.array(["c", "a", "b"]), task < 2
    labelled = MultiTaskSVC(graph=pd.DataFrame(CHAIN, names, names)).fit(X[kept], y[kept], task=names[task[kept]])
    for graph in (CHAIN, CHAIN[:2, :2]):
        numbered = MultiTaskSVC(graph=graph).fit(X[kept], y[kept], task=task[kept])
        assert numbered.objective_ == pytest.approx(labelled.objective_, rel=2e-6)
    with pytest.raises(ValueError, match="symmetric"):
        MultiTaskSVC(graph=np.triu(CHAIN)).fit(X, y, task=task)
