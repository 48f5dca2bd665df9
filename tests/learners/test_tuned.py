import warnings

import numpy as np
import pytest
from helpers import coupled_optimum, task_data
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold

from mtlsim import MultiTaskRidgeCV, MultiTaskSVC, MultiTaskSVCCV, lambdas_for
from mtlsim.learners.heldout import task_splits
from mtlsim.learners.scoring import auc


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_cost_and_share_give_the_mixed_kernel(share):
    X, y, _ = task_data()
    task, C = np.arange(len(y)) % 3, 4.0
    value, _ = coupled_optimum(2 * C * (share + (1 - share) * np.eye(3)), X, y, task)
    assert MultiTaskSVC(*lambdas_for(C, share, 3)).fit(X, y, task=task).objective_ == pytest.approx(value, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "roc_auc"])
def test_the_grid_holds_the_scores_of_separate_fits(scoring):
    X, y, task = task_data(n=150)
    folds, options = list(KFold(2).split(X)), {"gamma": 1.0, "constant": 1.0}
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = MultiTaskSVCCV([10, 0.3], [0.1, 0.8], cv=folds, scoring=scoring, **options).fit(X, y, task, weight)
    for (C, share), score in model.scores_.stack().items():
        f, candidate = np.empty(len(y)), MultiTaskSVC(*lambdas_for(C, share, 3), **options)
        for train, test in folds:
            f[test] = candidate.fit(X[train], y[train], task[train], weight[train]).decision_function(
                X[test], task[test]
            )
        by_task = []
        for own in (task == t for t in range(3)):
            if scoring == "roc_auc":
                parts = [test[own[test]] for _, test in folds]
                pairs = [weight[rows] @ (y[rows] > 0) * (weight[rows] @ (y[rows] < 0)) for rows in parts]
                aucs = [roc_auc_score(y[rows], f[rows], sample_weight=weight[rows]) for rows in parts]
                by_task.append(np.average(aucs, weights=pairs))
            else:
                by_task.append(balanced_accuracy_score(y[own], np.sign(f[own]), sample_weight=weight[own]))
        expected = np.mean(by_task) if scoring else np.average(np.sign(f) == y, weights=weight)
        assert score == pytest.approx(expected, abs=2e-3)
    assert model.scores_.loc[model.C_, model.share_] == model.best_score_ == model.scores_.max(axis=None)
    final = MultiTaskSVC(model.lambda1_, model.lambda2_, **options).fit(X, y, task, weight)
    np.testing.assert_allclose(model.decision_function(X, task), final.decision_function(X, task), atol=1e-2)


def test_equal_tasks_share_and_unrelated_ones_do_not():
    rng = np.random.default_rng(0)
    X, task, w = rng.normal(size=(160, 8)), np.arange(160) % 8, rng.normal(size=(8, 8))
    model = MultiTaskSVCCV(Cs=1, shares=[0, 1], kernel="linear")
    assert model.fit(X, X @ w[0] > 0, task=task).share_ == 1
    assert model.fit(X, (X * w[task]).sum(axis=1) > 0, task=task).share_ == 0


def test_folds_spread_every_task():
    task = np.repeat([0, 1, 2], [25, 12, 1])
    tests = [test for _, test in task_splits(task, 5, 0)]
    assert sorted(np.concatenate(tests)) == list(range(len(task)))
    assert np.ptp([np.bincount(task[test], minlength=3) for test in tests], axis=0).max() == 1


@pytest.mark.parametrize("sort_by_label", [False, True])
def test_coin_flips_in_small_tasks_score_one_half(sort_by_label):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(150), 10)
    X, y = rng.normal(size=(1500, 1)), rng.integers(2, size=(150, 10))
    y = (np.sort(y) if sort_by_label else y).ravel()
    model = MultiTaskSVCCV(1, 0, kernel="linear")
    assert model.fit(X, y, task).best_score_ == pytest.approx(0.5, abs=0.045)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_identical_noisy_tasks_of_ten_rows_share(seed):
    rng = np.random.default_rng(seed)
    X, task = rng.normal(size=(500, 5)), np.arange(500) % 50
    y = X[:, 0] + 2 * rng.normal(size=500) > 0
    assert MultiTaskSVCCV([0.1, 1], [0, 0.5, 1], kernel="linear").fit(X, y, task).share_ > 0


def test_a_splitter_gets_the_groups():
    X, y, task = task_data()
    groups = np.arange(len(y)) // 5
    expected = MultiTaskSVCCV(1, [0, 1], cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y, task).scores_
    assert MultiTaskSVCCV(1, [0, 1], cv=GroupKFold(3)).fit(X, y, task, groups=groups).scores_.equals(expected)


def test_copies_in_one_group_cannot_be_memorised():
    rng = np.random.default_rng(0)
    original = np.repeat(np.arange(150), 4)
    X, y, task = rng.normal(size=(150, 10))[original], rng.integers(2, size=150)[original], original % 3
    model = MultiTaskSVCCV(100, 0)
    assert model.fit(X, y, task).best_score_ > 0.95
    assert model.fit(X, y, task, groups=[f"case {k}" for k in original]).best_score_ == pytest.approx(0.5, abs=0.12)


def test_the_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    scores, positive, weight = rng.integers(6, size=50), rng.random(50) < 0.3, rng.random(50)
    assert auc(scores, positive, weight) == pytest.approx(roc_auc_score(positive, scores, sample_weight=weight))
    assert np.isnan(auc(scores, np.ones(50, bool)))


@pytest.mark.parametrize("scoring", ["roc_auc", "f1"])
def test_tiny_tasks_and_tasks_of_one_class_are_quietly_used(scoring):
    X, y, task = task_data()
    task[:1], task[1:4], y[1:4] = 7, 8, -1
    with warnings.catch_warnings(action="error"):
        model = MultiTaskSVCCV(1, [0, 1], scoring=scoring).fit(X, np.where(y > 0, 1, 0), task=task)
    assert model.tasks_.tolist() == [0, 1, 2, 7, 8]
    assert np.isfinite(model.scores_).all(axis=None)


def test_a_score_that_no_task_defines_is_taken_over_all_rows():
    X, y, _ = task_data()
    with pytest.warns(UserWarning, match="undefined in every task"):
        assert MultiTaskSVCCV(1, 0.5, scoring="roc_auc").fit(X, y, task=y).best_score_ > 0.9


def test_with_a_target_the_share_is_chosen_for_its_rows():
    rng = np.random.default_rng(0)
    X, task = rng.normal(size=(640, 10)), np.arange(640) // 16
    y = X.sum(axis=1) * np.where(task == 0, -1, 1) / 3 + rng.normal(size=640)
    model = MultiTaskRidgeCV(Cs=0.1, shares=[0, 0.9], kernel="linear")
    assert [model.fit(X, y, task, target=target).share_ for target in (None, 0, [0], [99])] == [0.9, 0, 0, 0.9]
