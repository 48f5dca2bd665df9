"""A folder's config.yaml gives the same study again."""

import itertools
import random
import shutil

import pytest
from helpers import MINE, assert_same_tables, small_study, write

from mtlsim import ConfigError, run_study
from mtlsim.config.changes import Delete
from mtlsim.config.checks import check
from mtlsim.config.compose import Request
from mtlsim.config.values import as_yaml, parse_yaml

TEXTS = [
    "1e3",
    "010",
    "null",
    "true",
    "1_000",
    "a: b #c",
    " x ",
    "é\n",
    r"$\lambda$",
    "${}^2$",
    r"\${seed}",
    "a  b " * 40,
]
VALUES = [*TEXTS, 1, 1.0, 1e16, 1e-7, float("inf"), None, True, [], {}, [1.0, None], {1: 3, -1: 1.0}, {"1": 3}]
CHANGES = {
    "family": ["margin", "massart", "mine", parse_yaml(MINE)],
    "frequencies": ["zipf", "dirichlet", {"kind": "uniform"}],
    "sweep": ["quick", "mine"],
    "family.label_noise": [0.25, "${delta}"],
    "lambda2": [3.0, "${lambda1}", "${lambda1} * N^${oc.env:MTLSIM_POWER}", "${oc.decode:${oc.env:MTLSIM_POWER}}"],
    "kernel": [{"gamma": "${lambda2}"}, {"name": "linear"}],
    "learner.knn.label": [*TEXTS, "${now:%f}"],
    "learner.knn.params": [{"p": value} for value in VALUES],
    "learner.own.params.q": VALUES,
    "vars": [{"b": 1.0, "a": "b + 1"}, {"q": "${delta}"}],
    "claims.mine": [{"quantity": "excess_risk", "rate": "n^(-1/2)", "source": "${}^2$"}, None],
    "analysis.window": [None, [10, 20]],
}
AXES = {
    "family": [["margin", "mine"], ["global", "massart"], ["mine", {"label_noise": 0.125}]],
    "frequencies": [["zipf", "linear"]],
    "lambda1": [[1.0, 2], ["1e3", "${delta}"]],
    "learner.own.params.r": [[0.5, 1.0], [None, {1: 2}], [r"\${seed}", "1e3"]],
}


def write_own_files():
    write("conf/family/mine.yaml", MINE)
    write("conf/family/global.yaml", "# @package _global_\ndelta: 0.2\nfamily:\n  " + MINE.replace("\n", "\n  "))
    write("conf/sweep/mine.yaml", "n: [10, 20]\n")
    write("conf/learner/own.yaml", "estimator: my.Own\nparams: {kept: 1.0, dropped: 2}\n")


def configs(request):
    """Every point's config as text, in which 1 and 1.0 differ."""
    axes = check(request).sweep.axes
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return [repr(sorted(request.compose(point).items())) for point in points]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_saved_config_is_the_same_study_without_its_files_clock_or_environment(seed, monkeypatch):
    rng = random.Random(seed)
    overrides = [("learners", ["knn", "own"])]
    axes = [axis for axis in AXES if rng.random() < 0.4]
    overrides += [(key, rng.choice(CHANGES[key])) for key in CHANGES if key not in axes and rng.random() < 0.6]
    overrides += [(f"sweep.axes.{axis}", rng.choice(AXES[axis])) for axis in axes]
    overrides += [(key, Delete()) for key in ("learner.own.params.dropped", "learner.knn.fit") if rng.random() < 0.5]
    write_own_files()
    monkeypatch.setenv("MTLSIM_POWER", "2")
    first = Request(overrides)
    expected, text = configs(first), as_yaml(first.saved())

    shutil.rmtree("conf")
    monkeypatch.delenv("MTLSIM_POWER")
    write("conf/learner/own.yaml", "estimator: my.Own\nparams: {added: 5}\n")
    write("saved/config.yaml", text)
    again = Request(config_name="saved/config.yaml")
    assert configs(again) == expected
    assert parse_yaml(as_yaml(again.saved())) == parse_yaml(text)


def test_a_saved_learner_in_hydras_form_inherits_nothing():
    write("conf/learner/own.yaml", "_target_: sklearn.svm.SVC\nC: 5\n")
    write("saved.yaml", as_yaml(Request([("learners", ["own"]), ("learner.own.C", Delete())]).saved()))
    assert Request(config_name="saved.yaml").compose()["learner"] == {"own": {"_target_": "sklearn.svm.SVC"}}


@pytest.mark.slow
def test_a_group_axis_and_an_interpolation_survive_a_folders_config():
    axes = ["sweep.axes.family=[margin,massart]", "sweep.axes.lambda1=[1,4]", "family.tasks.count=2"]
    first = small_study(*axes, "lambda2=${lambda1}", "learners=[pooled]", "sweep.n=[16]", "sweep.replicates=1")
    again = run_study(config_name=first.folder / "config.yaml", out="again", progress=False)
    assert_same_tables(first, again)
    assert again.runs["bayes_risk"].to_numpy() == pytest.approx([0, 0, 0.1, 0.1])
    assert [spec.params["lambda2"] for spec in again.header.learners.values()] == [1, 4, 1, 4]

    as_mapping = parse_yaml((first.folder / "config.yaml").read_text(encoding="utf-8"))
    assert_same_tables(first, run_study(as_mapping, out=first.folder, progress=False))
    with pytest.raises(ConfigError, match="the axis family sets it"):
        run_study("family=circles", config_name=first.folder / "config.yaml")
