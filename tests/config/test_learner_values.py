"""A learner's parameters reach it as they were written: nested estimators, floats, nulls and integer keys."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_tables, small_study, write
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from mtlsim import ConfigError, load_study, replay, run_study
from mtlsim.cli import guarded

TINY = ["sweep.n=[40]", "sweep.replicates=1", "family.tasks.count=2", "learners=[x]", "integration.resolution=0.25"]
TREE = ["learner.x.estimator=sklearn.tree.DecisionTreeClassifier", "learner.x.fit=pooled", "family=circles"]
SCALER, MACHINE = "{_target_: sklearn.preprocessing.StandardScaler}", "{_target_: sklearn.svm.SVC, C: 'N / 8'}"
OWN = """\
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

class Cube(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return X**3

class Troubled:
    def __init__(self, tag=None):
        self.tag = tag
    def __repr__(self):
        return f"Troubled({self.tag!r})"
    def fit(self, X, y):
        import warnings, sklearn.exceptions
        warnings.warn("short", sklearn.exceptions.ConvergenceWarning)
    def predict(self, X):
        return np.ones(len(X))
"""


def study_of(estimator, *overrides, **values):
    return small_study(TINY, {"learner.x": {"estimator": estimator, "fit": "pooled"}}, *overrides, **values)


def assert_fitted_like(study, reference):
    assert (study.runs["status"] == "ok").all(), study.runs["message"][0]
    cell = study.replay("x", 40, 0)
    X, y = cell.sample.X, cell.sample.y
    assert cell.model.decision_function(X) == pytest.approx(reference.fit(X, y).decision_function(X), abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "definition",
    [
        f"estimator: sklearn.pipeline.Pipeline\nparams: {{steps: [[scale, {SCALER}], [svc, {MACHINE}]]}}",
        f"estimator: {{_target_: sklearn.pipeline.Pipeline, _convert_: all, steps: [[n, {SCALER}], [d, {MACHINE}]]}}",
        f"_target_: sklearn.pipeline.make_pipeline\n_args_: [{SCALER}, {{_target_: sklearn.svm.SVC}}]\nsvc__C: 5",
    ],
    ids=["params", "estimator", "make_pipeline"],
)
def test_a_pipeline_in_a_file(definition):
    write("conf/learner/x.yaml", f"fit: pooled\n{definition}\n")
    assert_fitted_like(small_study(TINY), make_pipeline(StandardScaler(), SVC(C=5)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(MinMaxScaler((-2, 2)), FunctionTransformer(np.tanh), SVC(class_weight={1: 3, -1: 1})),
        GridSearchCV(LogisticRegression(), {"C": np.array([0.01, np.inf])}, cv=KFold(2)),
    ],
    ids=["pipeline", "search"],
)
@pytest.mark.filterwarnings("ignore")
def test_an_estimator_from_python_is_fitted_saved_and_extended(estimator):
    first = study_of(estimator)
    assert_fitted_like(first, estimator)
    assert_same_tables(first, run_study(config_name=first.folder / "config.yaml", out="again", progress=False))
    assert len(study_of(estimator, "sweep.replicates=2", out=first.folder).runs) == 2


@pytest.mark.slow
def test_estimators_inside_are_seeded_and_can_be_tuned():
    estimator = make_pipeline(StandardScaler(), BaggingClassifier(LogisticRegression(), n_estimators=2))
    tune = "learner.x.tune={baggingclassifier__estimator__C: [1e-9, 100]}"
    first, second = (study_of(estimator, tune, "tuning.folds=2", "tuning.scales=[1,2]", out=out) for out in "ab")
    assert_same_tables(first, second)
    assert first.replay("x", 40, 0).model[-1].estimator.C == 100


@pytest.mark.slow
def test_a_users_class_inside_a_pipeline_is_found_and_watched():
    write("conf/my_steps.py", OWN)
    estimator = {"_target_": "sklearn.pipeline.make_pipeline", "_args_": [{"_target_": "my_steps.Cube"}, SVC()]}
    assert_fitted_like(study_of(estimator, out="a"), make_pipeline(FunctionTransformer(lambda X: X**3), SVC()))
    write("conf/my_steps.py", OWN.replace("**3", "**5"))
    with pytest.raises(ConfigError, match=r"my_steps\.py changed"):
        study_of(estimator, "sweep.replicates=2", out="a")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"_target_": "sklearn.svm.SVM"}, r"learner.x.params.steps.0.1._target_: sklearn.svm has no 'SVM'"),
        ({"_target_": "sklearn.svm.SVC", "c": 1}, "unexpected keyword argument 'c'"),
        ({"_target_": "sklearn.svm.SVC", "C": -1}, "'C' parameter of SVC"),
        ({"_target_": "sklearn.svm.SVC", "C": "sqrt(M)"}, "learner.x.params.steps.0.1.C: unknown name 'M'"),
        ({"_target_": "sklearn.svm.SVR"}, "regressor"),
        ({"_target_": 3}, "_target_: must be a dotted path"),
        (FunctionTransformer(lambda X: X), "func: <lambda> cannot be imported"),
    ],
)
def test_a_bad_step_is_refused_before_any_work(step, words):
    with pytest.raises(ConfigError, match=words):
        study_of("sklearn.pipeline.Pipeline", {"learner.x.params.steps": [["only", step]]})
    assert not Path("results").exists()


@pytest.mark.slow
def test_integer_keys_survive_an_axis_and_the_store():
    axis = "sweep.axes.learner.x.params.class_weight"
    study_of("sklearn.svm.SVC", f"{axis}=[{{1:3,-1:1}}]", out="a")
    study = study_of("sklearn.svm.SVC", f"{axis}=[null]", out="a")
    assert list(study.runs["status"]) == ["ok", "ok"]
    at = {"learner.x.params.class_weight": {1: 3, -1: 1}}
    assert load_study("a").replay("x", 40, 0, at).model.class_weight == {1: 3, -1: 1}


@pytest.mark.slow
def test_one_point_zero_stays_a_float_and_is_not_one():
    axis = "learner.x.params.max_features"
    study = small_study(TINY, TREE, f"sweep.axes.{axis}=[0.5,1.0]", out="a")
    assert list(study.header.settings) == [f'{{"{axis}": 0.5}}', f'{{"{axis}": 1}}']
    assert study.replay("x", 40, 0, {axis: 1.0}).model.max_features_ == 2
    assert len(small_study(TINY, TREE, f"sweep.axes.{axis}=[0.7]", out="a").runs) == 3
    with pytest.raises(ConfigError, match=r"max_features was 1\.0 and is now 1\b"):
        small_study(TINY, TREE, f"sweep.axes.{axis}=[1]", out="a")
    with pytest.raises(ConfigError, match="two learners"):
        small_study(TINY, TREE, f"sweep.axes.{axis}=[1,1.0]")


def test_a_parameter_set_to_null_is_a_change():
    small_study(TINY, TREE, out="a")
    with pytest.raises(ConfigError, match="max_features was not set and is now null"):
        small_study(TINY, TREE, "learner.x.params.max_features=null", out="a")


def test_every_printed_replay_command_works(capsys, monkeypatch):
    write("elsewhere/my_troubled.py", OWN)
    tags = ["1e3", "it's a \\ b", 2.5, None, {1: "010"}]
    definition = {"estimator": "my_troubled.Troubled", "fit": "pooled"}
    study = small_study(
        TINY, {"learner.x": definition, "sweep.axes.learner.x.params.tag": tags}, config_dir="elsewhere"
    )
    monkeypatch.chdir(study.folder)
    printed = set()
    for command in study.runs["replay"]:
        assert guarded(replay.main, shlex.split(command)[3:]) == 0
        printed.add(re.search(r"Troubled\((.*)\)", capsys.readouterr().out)[1])
    assert printed == {repr(tag) for tag in tags}
