import pickle

import numpy as np
import pytest
from helpers import task_data
from sklearn.base import clone

from mtlsim import MultiTaskSVC, OnlineMultiTaskSVC, UnseenTaskWarning

both_kernels = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def eq5(model, X, y, task):
    """The objective from predictions and inner products alone, with Eq. (5)'s M inverted."""
    q, f = np.bincount(task) / len(y), model.decision_function(X, task)
    A = np.linalg.inv(1 / model.lambda2 + np.diag(1 / (model.lambda1 * q)))
    return np.maximum(1 - y * f, 0).sum() + (A * model.functions_.gram()[:-1, :-1]).sum()


@both_kernels
def test_repeated_passes_come_within_a_percent_of_the_batch_objective(kernel):
    X, y, task = task_data(n=200)
    options = {"lambda1": 2.0, "lambda2": 0.5, "kernel": kernel, "constant": 1.0}
    best = MultiTaskSVC(**options).fit(X, y, task).objective_ * (1 - 1e-6)
    fitted, streamed = OnlineMultiTaskSVC(**options).fit(X, y, task), OnlineMultiTaskSVC(horizon=200, **options)
    for _ in range(100):
        streamed.partial_fit(X, y, task)
    assert best <= eq5(fitted, X, y, task) <= fitted.objective_ * (1 + 1e-9) <= 1.01 * best
    assert best <= eq5(streamed, X, y, task) <= 1.01 * best


@pytest.mark.parametrize(("eta0", "horizon"), [(0.05, 60), (5.0, 2)])  # the second shrinks by many orders of magnitude
def test_the_steps_are_those_of_the_plain_recursion(eta0, horizon):
    X, y, task = task_data(n=60)
    f, total = np.zeros((2, 4, 2))
    for k, (x, label, t) in enumerate(zip(X, y, task, strict=True), 1):
        eta, gain = eta0 / k**0.5, np.full(4, 1 / 0.5)
        gain[t] += 1 / (3.0 * np.mean(task[:k] == t))
        shrink = 1 / (1 + 2 * eta / horizon)
        f *= shrink
        f += np.clip((1 - label * f[t] @ x) / (gain[t] * x @ x), 0, eta * shrink) * label * np.outer(gain, x)
        total += k * f
    model = OnlineMultiTaskSVC(3.0, 0.5, eta0=eta0, horizon=horizon, kernel="linear").partial_fit(X, y, task)
    np.testing.assert_allclose(model.coef_, total[:3] / sum(range(61)), rtol=1e-8)


@both_kernels
def test_batches_and_late_tasks_do_not_change_the_result(kernel):
    X, y, codes = task_data()
    task = np.array(["west", "a long name", "m"])[np.sort(codes)]
    whole = OnlineMultiTaskSVC(kernel=kernel, budget=30).partial_fit(X, y, task)
    model = clone(whole)
    for rows in np.split(np.arange(len(y)), [1, 5, 50, 51]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], task[rows].tolist())))
    assert model.tasks_.tolist() == ["a long name", "m", "west"]
    np.testing.assert_allclose(model.decision_function(X, task), whole.decision_function(X, task), atol=1e-6)
    with pytest.warns(UnseenTaskWarning):
        np.testing.assert_allclose(model.decision_function(X, "new"), model.shared_function(X))


@both_kernels
def test_memory_stops_growing(kernel):
    model, sizes = OnlineMultiTaskSVC(kernel=kernel, gamma=0.5, constant=1.0, budget=40), []
    for seed in range(12):
        X, y, task = task_data(n=500, d=4, seed=seed)
        sizes.append(len(pickle.dumps(model.partial_fit(X, y, task))))
    assert max(sizes) < 1.3 * sizes[0] < 30_000
    assert model.score(*task_data(n=500, d=4, seed=99)) > 0.8


def test_a_late_task_in_a_new_region_is_learned():
    X, y, _ = task_data(n=1500)
    model = OnlineMultiTaskSVC(budget=60).partial_fit(X, y, task="early")
    late = np.where(X[:, 1] > 0, 1, -1)
    assert model.partial_fit(X + 10, late, task="late").score(X + 10, late, task="late") > 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": ["no", "maybe"]}, "maybe"),
        ({"task": None}, "every batch"),
        ({"task": ["a", None]}, "missing value"),
        ({"X": [[0.0, 1.0], [1.0, 0.0]]}, "2 features"),
        ({"classes": ["no", "maybe"]}, "not the same"),
    ],
)
def test_a_refused_batch_changes_nothing(change, message):
    batch = {"X": [[0.0], [1.0]], "y": ["no", "yes"], "task": "a"}
    model = OnlineMultiTaskSVC().partial_fit(**batch)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**batch | {"task": "b"} | change)
    assert pickle.dumps(model) == before


def test_a_first_batch_of_one_class_needs_the_classes():
    with pytest.raises(ValueError, match="classes="):
        OnlineMultiTaskSVC().partial_fit([[0.0]], ["no"])
    assert OnlineMultiTaskSVC().partial_fit([[0.0]], ["no"], classes=["yes", "no"]).predict([[0.0]]) == ["no"]
