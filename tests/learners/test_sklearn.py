import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import task_data
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mtlsim import CurriculumSVC, MultiTaskSVC, PooledSVC, SingleTaskSVC, task_scorer

every_learner = pytest.mark.parametrize("kind", [MultiTaskSVC, SingleTaskSVC, PooledSVC, CurriculumSVC])


@every_learner
@pytest.mark.parametrize("constant", [0.0, 1.0])  # with a constant, the accuracy thresholds apply too
def test_estimator_checks(kind, constant):
    results = check_estimator(kind(constant=constant), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@every_learner
def test_task_is_routed_through_pipelines_and_searches(kind):
    X, y, task = task_data()
    pipeline, folds, accuracy, auc = make_pipeline(StandardScaler(), kind()), KFold(3), [], []
    for train, test in folds.split(X):
        scaled = StandardScaler().fit(X[train]).transform(X)
        model = kind().fit(scaled[train], y[train], task=task[train])
        accuracy.append(np.mean(model.predict(scaled[test], task=task[test]) == y[test]))
        auc.append(roc_auc_score(y[test], model.decision_function(scaled[test], task=task[test])))
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(pipeline, X, y, cv=folds, params={"task": task}) == pytest.approx(accuracy)
        grid = {f"{kind.__name__.lower()}__constant": [0.0, 1.0]}
        search = GridSearchCV(pipeline, grid, cv=folds, scoring=task_scorer("roc_auc")).fit(X, y, task=task)
        assert search.cv_results_["mean_test_score"][0] == pytest.approx(np.mean(auc))
        assert np.mean(search.best_estimator_.predict(X, task=task) == y) > 0.7


@every_learner
@pytest.mark.parametrize("classes", [("no", "yes"), (False, True), (0.5, 2.5)])
def test_frames_and_labels_give_the_same_fit_and_survive_pickling(kind, classes):
    X, y, task = task_data()
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(len(y))[::-1])
    labels, names = np.array(classes)[(y + 1) // 2], pd.Series(np.array(["é", "z", "ü"])[task], dtype="category")
    model = pickle.loads(pickle.dumps(kind(tol=1e-10).fit(frame, labels, task=names)))
    plain = kind(tol=1e-10).fit(X, y, task=task)
    np.testing.assert_allclose(model.decision_function(frame, names), plain.decision_function(X, task), atol=1e-4)
    assert (model.predict(frame, task=names) == np.array(classes)[(plain.predict(X, task=task) + 1) // 2]).all()


@every_learner
def test_weights_are_repeated_rows(kind):
    X, y, task = task_data()
    weight = np.random.default_rng(0).integers(3, size=len(y)) * (task != 1)
    weighted = kind(class_weight={1: 2}).fit(X, y, task=task, sample_weight=weight)
    rows = np.repeat(np.arange(len(y)), weight * np.where(y > 0, 2, 1))
    repeated = kind().fit(X[rows], y[rows], task=task[rows])
    assert weighted.tasks_.tolist() == [0, 2]
    np.testing.assert_allclose(weighted.decision_function(X, 2), repeated.decision_function(X, 2), atol=1e-8)


@pytest.mark.parametrize("label", [-1, 1, 0, "only"])
def test_one_class_is_predicted(label):
    X = task_data()[0]
    assert (MultiTaskSVC().fit(X, [label] * len(X)).predict(X) == label).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[0.0], [np.nan], [2.0]]}, "NaN"),
        ({"y": [1, -1]}, "inconsistent numbers of samples"),
        ({"y": [1, 2, 3]}, "3 classes"),
        ({"task": [0, 1]}, "one label for each of the 3 rows"),
        ({"task": ["a", np.nan, "b"]}, "task contains NaN"),
        ({"task": ["a", None, "b"]}, "task contains NaN"),
        ({"sample_weight": [1, -1, 1]}, "Negative values"),
        ({"sample_weight": [0, 0, 0]}, "zero"),
    ],
)
def test_bad_data_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskSVC().fit(**{"X": [[0.0], [1.0], [2.0]], "y": [1, -1, 1], "task": [0, 1, 1]} | change)


@pytest.mark.parametrize("name", ["lambda1", "lambda2", "gamma", "tol"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        MultiTaskSVC(**{name: value}).fit([[0.0], [1.0]], [1, -1])


@pytest.mark.parametrize("kind", [MultiTaskSVC, SingleTaskSVC, CurriculumSVC])
def test_a_missing_task_is_an_error(kind):
    X, y, task = task_data()
    with pytest.raises(ValueError, match="`task` is missing"):
        kind().fit(X, y, task=task).predict(X)


def test_stopping_short_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning) as caught:
        model = MultiTaskSVC(tol=1e-30, solver="lowrank").fit(*task_data())
    assert f"{model.gap_:.2e}" in str(caught[0].message)
