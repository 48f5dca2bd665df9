import itertools

import numpy as np
import pytest
from helpers import dense_optimum, task_data
from scipy.stats import hmean, norm
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from mtlsim import CurriculumSVC
from mtlsim.learners.adaptive import AdaptiveSVM


def reference_chain(K, y, task, C, c_power, criterion):
    """SeqMT from its definition, on values at the training points. Returns the order, scores and f."""
    sizes, f, order, scores, own = np.bincount(task), np.zeros(len(y)), [], [], np.zeros(len(y))
    while len(order) < len(sizes):
        options = []
        for t in sorted(set(task) - set(order)):
            rows = task == t
            block, b, c = K[np.ix_(rows, rows)], 1 - y[rows] * f[rows], C * sizes[t] ** (c_power - 1)
            value, u = dense_optimum(block, y[rows], c, b)
            new = f + K[:, rows] @ np.linalg.lstsq(block, u, rcond=1e-13)[0]
            error = norm.sf(y[rows] * new[rows] / np.sqrt(block.diagonal())).mean()
            complexity = (value - c * np.maximum(b - y[rows] * u, 0).sum()) / (2 * np.sqrt(hmean(sizes)))
            options.append((criterion(error, complexity), t, error + complexity, new))
        _, t, score, f = min(options, key=lambda option: option[0])
        order, scores, own = [*order, t], [*scores, score], np.where(task == t, f, own)
    return order, scores, own


@pytest.mark.parametrize(("kernel", "c_power"), [("linear", 0.0), ("rbf", 1.0)])
@pytest.mark.parametrize(
    ("order", "criterion"),
    [
        ("greedy", lambda error, complexity: error + complexity),
        ("highest", lambda error, complexity: -error - complexity),
        ("error", lambda error, complexity: error),
        ("complexity", lambda error, complexity: complexity),
    ],
)
def test_orders_and_the_bound_follow_their_definitions(kernel, c_power, order, criterion):
    X, y, task = task_data(70, 3)
    K = linear_kernel(X) if kernel == "linear" else rbf_kernel(X, gamma=2)
    expected, scores, f = reference_chain(K, y, task, 5.0, c_power, criterion)
    model = CurriculumSVC(5.0, c_power, kernel, order, tol=1e-10).fit(X, y, task=task)
    assert model.order_ == expected
    np.testing.assert_allclose(model.decision_function(X, task=task), f, atol=1e-3)
    rhs = np.mean(scores) + (1 / 8 - np.log(0.1) / 3 + np.log(3)) / np.sqrt(hmean(np.bincount(task)))
    assert model.error_bound(delta=0.1) == pytest.approx(2 * rhs, rel=1e-4)
    assert model.bound(0.1).vacuous == (rhs >= 0.5)


def test_one_point_by_hand():
    # w² + (1 − w)₊ is least at w = ½.
    model = CurriculumSVC(C=1.0, tol=1e-12).fit([[1.0]], [1])
    assert model.decision_function([[2.0], [0.0]]) == pytest.approx([1, 0], abs=1e-5)
    assert model.steps_[0].score == pytest.approx(norm.sf(0.5) + 0.25 / 2, abs=1e-5)
    assert CurriculumSVC().fit([[0.0], [0.0]], [1, -1]).steps_[0].error == 0.5


def test_opposed_clusters_get_a_chain_each_and_pay_for_the_choice():
    X, task = task_data(160)[0], np.arange(160) % 4
    y = np.where((X[:, 0] > 0) == (task % 2 == 0), 1, -1)
    chains, single = (CurriculumSVC(chains=flag).fit(X, y, task=task) for flag in (True, False))
    assert sorted(map(sorted, chains.chains_)) == [[0, 2], [1, 3]]
    assert chains.bound().confidence - single.bound().confidence == pytest.approx(np.log(2) / np.sqrt(40))
    assert single.bound(grid_size=5).rhs - single.bound().rhs == pytest.approx(np.log(5) / (4 * np.sqrt(40)))


def test_every_order_shares_prefixes_and_matches_given_orders(monkeypatch):
    X, y, task = task_data()
    model, calls, step = CurriculumSVC().fit(X, y, task=task), [], AdaptiveSVM.step
    monkeypatch.setattr(AdaptiveSVM, "step", lambda *arguments: calls.append(1) or step(*arguments))
    orders = list(model.every_order(X, y, task))
    assert len(calls) == 3 + 6 + 6
    for steps, order in zip(orders, itertools.permutations(range(3)), strict=True):
        given = CurriculumSVC(order=order).fit(X, y, task=task)
        assert given.order_ == list(order)
        assert model.bound(steps=steps) == given.bound()


def test_given_and_random_orders():
    X, y, task = task_data()
    names = np.array(["b", "c", "a"])[task]
    assert CurriculumSVC(order="given").fit(X, y, task=names).order_ == ["a", "b", "c"]
    drawn = [CurriculumSVC(order="random", random_state=s).fit(X, y, task=names).order_ for s in (0, 0, 1, 2, 3)]
    assert drawn[0] == drawn[1]
    assert len(set(map(tuple, drawn))) > 1
    with pytest.raises(ValueError, match="order must name each"):
        CurriculumSVC(order=["a", "b"]).fit(X, y, task=names)


def test_C_is_cross_validated_within_each_task():
    # Task 1 reverses task 0. Only a large C lets it leave the solution that it starts from.
    X, task = task_data(80)[0], np.arange(80) % 2
    y = np.where((X[:, 0] > 0) == (task == 0), 1, -1)
    model = CurriculumSVC(C=[1e-3, 1e3], order="given").fit(X, y, task=task)
    assert model.steps_[1].C == 1e3
    assert model.score(X, y, task) > 0.9
