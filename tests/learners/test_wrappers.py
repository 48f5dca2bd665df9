"""scikit-learn's wrappers with a task column, scorers with metadata, and the usual slips."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import task_data
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score, learning_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from mtlsim import MultiTaskSVC, task_scorer

X, Y, CODES = task_data()
Y = np.where(CODES == 1, -Y, Y)  # so that a wrong task shows
TASK = np.array(["north", "south", "west"])[CODES]
FRAME = pd.DataFrame({"a": X[:, 0], "site": TASK, "b": X[:, 1]})
WEIGHT = np.random.default_rng(0).uniform(0.1, 3, len(Y))
FOLDS = list(KFold(3).split(X))


def held_out():
    fits = ((MultiTaskSVC().fit(X[train], Y[train], task=TASK[train]), test) for train, test in FOLDS)
    return np.concatenate([fit.predict(X[test], task=TASK[test]) for fit, test in fits])


def by_fold(metric):
    predicted = held_out()
    return [metric(predicted[test], test) for _, test in FOLDS]


def worst_task(y, predicted, task):
    return pd.Series(y == predicted).groupby(np.asarray(task)).mean().min()


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (FRAME, "site"),
        (FRAME.astype({"site": "category"}), 1),
        (FRAME.to_numpy(), -2),
        (FRAME.to_numpy().tolist(), 1),
        (np.column_stack([X, TASK]), 2),
        (np.column_stack([CODES, X]), 0),
    ],
)
def test_a_task_column_is_the_same_as_the_argument(table, column):
    model = MultiTaskSVC(task_column=column)
    assert (cross_val_predict(model, table, Y, cv=FOLDS) == held_out()).all()
    assert model.fit(table, Y).n_features_in_ == 3


def test_searches_and_curves():
    model, expected = MultiTaskSVC(task_column="site"), by_fold(lambda found, test: np.mean(found == Y[test]))
    assert cross_val_score(model, FRAME, Y, cv=FOLDS, scoring="accuracy") == pytest.approx(expected)
    assert learning_curve(model, FRAME, Y, cv=FOLDS, train_sizes=[0.5, 1.0])[2][-1] == pytest.approx(expected)
    search = GridSearchCV(model, {"lambda1": [1e4, 1.0]}, cv=FOLDS, scoring="roc_auc").fit(FRAME, Y)
    assert search.best_params_ == {"lambda1": 1.0}
    assert (search.predict(FRAME) == MultiTaskSVC().fit(X, Y, task=TASK).predict(X, task=TASK)).all()


def test_calibration_several_classes_and_importance():
    model = MultiTaskSVC(task_column="site", constant=1.0)
    chances = CalibratedClassifierCV(model, cv=3).fit(FRAME, Y).predict_proba(FRAME)[:, 1]
    assert chances[Y > 0].mean() > chances[Y < 0].mean() + 0.2
    three = np.where(X[:, 1] > 0.5, 0, Y)
    assert OneVsRestClassifier(model).fit(FRAME, three).score(FRAME, three) > 0.8
    a, site, b = permutation_importance(model.fit(FRAME, Y), FRAME, Y, random_state=0).importances_mean
    assert min(a, site) > b


@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_a_feature_selector_is_right_or_refused_with_advice_that_works(selector):
    points = np.column_stack([np.random.default_rng(0).normal(size=len(Y)), X[:, 0]])
    with pytest.raises(ValueError, match=r"task=\.\.\."):
        selector(MultiTaskSVC(kernel="linear", task_column=0)).fit(np.column_stack([CODES, points]), Y).get_support()
    assert selector(MultiTaskSVC(kernel="linear")).fit(points, Y, task=CODES).get_support().tolist() == [False, True]
    last = RFE(MultiTaskSVC(kernel="linear", task_column=-1), n_features_to_select=2)
    assert last.fit(np.column_stack([points, CODES]), Y).get_support().tolist() == [False, True, True]


def test_bagging_is_refused_when_it_drops_or_reorders_the_columns():
    table, model = np.column_stack([X, X**2, CODES]), MultiTaskSVC(task_column=-1)
    assert BaggingClassifier(model, 3, random_state=0).fit(table, Y).score(table, Y) > 0.8
    with pytest.raises(ValueError, match="a feature and not the task"):
        BaggingClassifier(model, 3, max_features=0.75, random_state=0).fit(table, Y)


def test_a_column_transformer_passes_the_task_through():
    scaler = make_column_transformer((StandardScaler(), ["a", "b"]), remainder="passthrough")
    scaled = StandardScaler().fit_transform(X)
    expected = MultiTaskSVC().fit(scaled, Y, task=TASK).decision_function(scaled, task=TASK)
    for output, column, advice in [
        ("default", -1, "set_output"),
        ("pandas", "remainder__site", "mean 'remainder__site'"),
    ]:
        scaler.set_output(transform=output)
        pipeline = make_pipeline(scaler, MultiTaskSVC(task_column=column)).fit(FRAME, Y)
        np.testing.assert_allclose(pipeline.decision_function(FRAME), expected, atol=1e-9)
        score = task_scorer(make_scorer(worst_task))(pipeline, FRAME, Y)
        assert score == worst_task(Y, np.sign(expected), TASK)
        with pytest.raises(ValueError, match=advice):
            make_pipeline(scaler, MultiTaskSVC(task_column="site")).fit(FRAME, Y)


@pytest.mark.parametrize("name", ["sample_weight", "test_weight"])
def test_a_task_scorer_gets_the_weights_that_it_requests(name):
    expected = by_fold(lambda found, test: accuracy_score(Y[test], found, sample_weight=WEIGHT[test]))
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = task_scorer(get_scorer("accuracy").set_score_request(sample_weight=name == "sample_weight" or name))
        model = MultiTaskSVC().set_fit_request(sample_weight=False)
        scores = cross_val_score(model, X, Y, cv=FOLDS, scoring=scorer, params={"task": TASK, name: WEIGHT})
    assert scores == pytest.approx(expected)


def test_a_task_scorer_hands_the_task_to_a_metric_that_takes_it():
    expected = by_fold(lambda found, test: worst_task(Y[test], found, TASK[test]))
    with sklearn.config_context(enable_metadata_routing=True):
        for scorer in (
            make_scorer(worst_task).set_score_request(task=True),
            make_scorer(worst_task),
            lambda model, X, y, task: worst_task(y, model.predict(X, task=task), task),
        ):
            scores = cross_val_score(MultiTaskSVC(), X, Y, cv=FOLDS, scoring=task_scorer(scorer), params={"task": TASK})
            assert scores == pytest.approx(expected)


@pytest.mark.parametrize(
    ("routing", "scoring"), [(False, None), (False, task_scorer("f1")), (False, ["f1", "recall"]), (True, "roc_auc")]
)
def test_a_search_whose_scorer_would_lack_the_task_warns_with_advice(routing, scoring):
    search = GridSearchCV(MultiTaskSVC(), {"lambda1": [1, 2]}, cv=2, scoring=scoring, refit=False)
    with sklearn.config_context(enable_metadata_routing=routing), pytest.warns(UserWarning) as caught:
        search.fit(X, Y, task=TASK)
    assert "task_column" in str(caught[0].message)


def test_a_scorer_that_finds_the_task_itself_is_not_refused():
    def scorer(model, rows, y):
        return model.score(rows, y, task=TASK[rows.index])

    scores = cross_val_score(MultiTaskSVC(), pd.DataFrame(X), Y, cv=FOLDS, scoring=scorer, params={"task": TASK})
    assert scores == pytest.approx(by_fold(lambda found, test: np.mean(found == Y[test])))


def test_a_search_that_cannot_predict_gives_advice_that_works():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(MultiTaskSVC(), {"lambda1": [1]}, cv=2).fit(X, Y, task=TASK)
        with pytest.raises(ValueError, match=r"best_estimator_\.predict") as caught:
            search.predict(X)
        assert "enable_metadata_routing" not in str(caught.value)
        assert np.mean(search.best_estimator_.predict(X, task=TASK) == Y) > 0.8


def test_a_column_name_is_not_taken_for_a_task_label():
    numbered = FRAME.assign(site=CODES)
    for table in (FRAME, numbered):
        with pytest.raises(ValueError, match="task_column='site'"):
            MultiTaskSVC().fit(table, Y, task="site")
    with pytest.raises(ValueError, match="task_column='site'"):
        MultiTaskSVC().fit(numbered, Y, task=TASK).predict(numbered, task="site")


@pytest.mark.parametrize("weight", [WEIGHT, WEIGHT.round(2), np.arange(90), compute_sample_weight("balanced", Y)])
def test_weights_in_the_place_of_tasks_are_noticed(weight):
    with pytest.warns(UserWarning, match="task of its own.*sample_weight"):
        MultiTaskSVC().fit(X, Y, weight)


def test_fractions_may_label_tasks():
    with warnings.catch_warnings(action="error"):
        assert MultiTaskSVC().fit(X, Y, CODES / 10).tasks_.tolist() == [0, 0.1, 0.2]


@pytest.mark.parametrize(
    ("points", "labels", "advice"),
    [
        ([X[:30], X[30:]], [Y[:30], Y[30:]], r"np\.vstack\(X\)"),
        (X.reshape(3, 30, 2), Y.reshape(3, 30), r"np\.vstack\(X\)"),
        ({"a": X[:30], "b": X[30:]}, {"a": Y[:30], "b": Y[30:]}, r"X\.values\(\)"),
        (X, np.column_stack([Y, -Y]), r"np\.tile\(X, \(2, 1\)\)"),
    ],
)
def test_other_layouts_get_advice(points, labels, advice):
    with pytest.raises(ValueError, match=advice):
        MultiTaskSVC().fit(points, labels)


@pytest.mark.parametrize(
    ("column", "table", "task", "message"),
    [
        ("Site", FRAME, None, "Did you mean 'site'"),
        (3, FRAME, None, "out of range"),
        ("site", FRAME, TASK, "do not pass `task` as well"),
        ("site", FRAME.assign(site=FRAME["site"].where(CODES > 0)), None, "missing value"),
    ],
)
def test_a_bad_task_column_is_named(column, table, task, message):
    with pytest.raises(ValueError, match=message):
        MultiTaskSVC(task_column=column).fit(table, Y, task=task)


def test_reordered_columns_are_refused():
    with pytest.raises(ValueError, match="same order"):
        MultiTaskSVC(task_column="site").fit(FRAME, Y).predict(FRAME[["b", "site", "a"]])
