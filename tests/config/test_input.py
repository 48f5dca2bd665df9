from pathlib import Path

import pytest
from helpers import MINE, SMALL, assert_same_tables, run_command, small_study, write

from mtlsim import load_study
from mtlsim.config.compose import Request
from mtlsim.config.overrides import parse_overrides
from mtlsim.study.plan import Plan

MIXTURE = """\
kind: gaussian_mixture
positive: {means: [[1, 0]], cov: 0.2}
negative: {means: [[-1, 0]], cov: [[1, 2], [2, 1]]}
tasks: [{rotate: 0}]
"""
ETA = '"1 / (1 + exp(-4 * (x1 - shift)))"'


def plan(*overrides, **options):
    return Plan(Request(parse_overrides(overrides)[0], **options))


def assert_refused(capsys, arguments, *words):
    before = set(Path().rglob("*"))
    assert run_command(*arguments) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert all(word in message for word in ("error: ", *words)), message
    assert len(message) < 400
    assert set(Path().rglob("*")) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (MINE.replace("marginal", "marginl"), ["family.marginl", "did you mean 'marginal'"]),
        (MINE.replace("kind: posterior", "knid: posterior"), ["family.knid", "did you mean 'kind'"]),
        (MINE.replace("uniform", "unifrom"), ["family.marginal.kind", "did you mean 'uniform'"]),
        (MINE.replace("0.1}", "0.1, label_nois: 0.1}"), ["tasks.1.label_nois", "did you mean 'label_noise'"]),
        (MINE.replace("0.1}", "0.1, noise: 0.1}"), ["tasks.1.noise", "did you mean 'label_noise'"]),
        (MINE.replace("{shift: 0.1}", "{shfit: 0.1}"), ["shift", "shfit"]),
        (MINE.replace(f"eta: {ETA}\n", ""), ["family.eta", "required"]),
        ("", ["empty"]),
        ("# nothing yet\n", ["empty"]),
        ("- a\n- b\n", ["key: value"]),
        (MINE.replace("  - ", "\t- "), ["line 5", "tabs"]),
        (MINE.replace("kind: p", "kind:\xa0p"), ["line 1", "non-breaking"]),
        (MINE.replace("posterior", "POSTERIOR"), ["did you mean 'posterior'"]),
        (MINE.encode("utf-16"), ["UTF-16"]),
        (MINE.encode("utf-16-le"), ["UTF-16"]),
        (MINE + "kind: posterior\n", ["duplicate key", "kind"]),
        (MINE.replace("x1 - shift", "x1 - shfit"), ["family.eta", "unknown name 'shfit'", "did you mean 'shift'"]),
        (MINE.replace("x1", "x2"), ["family.eta", "only coordinate is x1"]),
        (MINE.replace(ETA, "x1 + shift"), ["family.eta", "[0, 1]"]),
        (MINE.replace(ETA, "sqrt(x1 - shift) / 2"), ["family.eta", "NaN"]),
        (MINE.replace(ETA, "9**9**9 + shift"), ["family.eta", "inf"]),
        (MINE + "support: x1 > 5\n", ["family.support", "empty"]),
        (MINE.replace("0.2", ".nan"), ["tasks.2.shift", "NaN"]),
        (MINE.replace("0.2", "true"), ["tasks.2.shift", "not true"]),
        (MINE.replace("low: [-1]", "low: [3]"), ["marginal.low", "below high"]),
        (MINE.replace("low: [-1]", "low: [true]"), ["marginal.low.0", "not true"]),
        (MINE.replace("low: [-1]", "dim: 5001, low: -1"), ["marginal.dim", "limit of 5,000"]),
        (MIXTURE, ["negative.cov", "not positive definite"]),
        (MIXTURE.replace("[[1, 0]]", "[1, 0]"), ["positive.means", "ambiguous"]),
        ("defaults: [logistc]\n", ["defaults", "did you mean 'logistic'"]),
        ("defaults: [mine]\n", ["defaults", "circle", "another name"]),
        # Hydra reads these otherwise than a study file is read.
        ("defaults: [logistic]\nmarginal: {kind: normal}\n", ["family.marginal.low", "Hydra would keep"]),
        ("defaults: [logistic]\ntasks: [{shift: 1}]\n", ["Hydra cannot", "merge"]),
        ("defaults: [logistic]\ntasks: {count: 010}\n", ["family.tasks.count", "Hydra reads this as 8"]),
        ("# Mine.\n# @package _global_\nseed: 1\n", ["@package", "first line"]),
        ("# @package _global_\nfamily: massart\n", ["family", "`defaults`"]),
        ("# @package _global_\nfamily.kind: posterior\n", ["family.kind", "nested keys"]),
        ("defaults: [logistic]\ntasks: {count: 1e6}\n", ["tasks.count", "limit of 100,000"]),
        ("defaults: [logistic]\nparams: {stepness: 3}\n", ["params.stepness", "did you mean 'steepness'"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_file_gets_one_message_with_the_file_key_and_cause(content, words, capsys):
    write("conf/family/mine.yaml", content)
    assert_refused(capsys, ["family=mine"], "mine.yaml", *words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("lamda1=2", ["command line", "lamda1", "did you mean 'lambda1'"]),
        ("+kernel.gama=2", ["kernel.gama", "did you mean 'gamma'"]),
        ("family=logistc", ["did you mean 'logistic'"]),
        ("learners=[multitsk]", ["learners", "did you mean 'multitask'"]),
        ("learner=single", ["learners=["]),
        ("learner.curiculum.params.C=1", ["did you mean 'curriculum'"]),
        ("learner.curriculum.params.order=best", ["learner.curriculum.params.order"]),
        ("learners=[knn] learner.knn.params.n_neighbours=3", ["did you mean 'n_neighbors'"]),
        ("learners=[knn] learner.knn.params.n_neighbors=sqrt(M)", ["n_neighbors", "unknown name 'M'"]),
        ("learners=[x] learner.x.estimator=sklearn.svm.SVM", ["learner.x.estimator", "did you mean"]),
        ("learners=[x] learner.x.estimator=sklearn.svm.SVR", ["regressor"]),
        ("learners=[knn] tuning.folds=3", ["learner.knn.tune", "grid"]),
        ("frequencies=fixed frequencies.p=[0.5,0.5]", ["frequencies.p", "length 2", "4 tasks"]),
        ("frequencies=fixed frequencies.p=[0.5,0.3,0.2,0.1]", ["frequencies.p", "sum to 1"]),
        ("sweep.n=[10.5]", ["sweep.n.0", "whole number"]),
        ("sweep.n=[-5]", ["sweep.n.0", "greater than or equal to 1"]),
        ("sweep.n=[]", ["sweep.n", "empty"]),
        ("sweep.n=[1e11]", ["sweep.n", "limit", "GB"]),
        ("sweep.n=[1e8] family=circles kernel.gamma=10", ["sweep.n", "GB of memory"]),
        ("sweep.replicates=1e7", ["sweep.replicates", "cells", "limit"]),
        ("sweep.n=10,20", ["sweep.n", "--multirun"]),
        ("sweep.axes.lamda1=[1,2]", ["sweep.axes.lamda1", "did you mean 'lambda1'"]),
        ("sweep.axes.lambda1=[1,-2]", ["sweep.axes.lambda1", "positive"]),
        ("sweep.axes.n_jobs=[1,2]", ["cannot be an axis"]),
        ("lambda1=true", ["lambda1", "not true"]),
        ("lambda2=nan", ["lambda2", "NaN"]),
        ("lambda2=1e308", ["lambda2", "limit"]),
        ("learner.curriculum.params.C=[1,-1]", ["learner.curriculum.params.C", "positive number"]),
        ("lambda2=0", ["lambda2", "positive"]),
        ("kernel.gamma=1-N/100", ["kernel.gamma", "N = 128"]),
        ("solver=cvxopt", ["solver", "10,000"]),
        ("graph=[[0,1],[1,0]]", ["graph", "4 × 4"]),
        ("seed=${nothing}", ["seed", "nothing"]),
        ("vars.B=n^(1/3)", ["vars.B", "one number at every size", "cannot use n"]),
        ("vars.a=b+1 vars.b=1", ["vars.a", "only those above it"]),
        ("sweep.settings={a:{lambda1:-1}}", ["command line", "lambda1", "positive", "'setting': 'a'"]),
        ("sweep.settings={a:{sweep.n:5}}", ["sweep.settings.a.sweep.n", "same for the whole study"]),
        ("sweep.settings={a:{seed:1}} sweep.axes.seed=[1,2]", ["sweep.settings.a.seed", "axis too"]),
        ("sweep.settings={a:{seed:1},b:{seed:2}} seed=3", ["seed", "no effect"]),
        ("sweep.settings={a:{family:masart}}", ["did you mean 'massart'"]),
        ("sweep.settings={a:{}} sweep.axes.setting=[b]", ["sweep.axes.setting", "no 'b'"]),
        ("hydra/launcher=joblib", ["only with --multirun"]),
        ("n_jobs=0", ["n_jobs"]),
        ("sweep", ["key=value"]),
        ("--config-dir nowhere", ["nowhere", "no such folder"]),
        ("--multirun lambda1=1,-1", ["lambda1", "positive"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_override_gets_one_message(arguments, words, capsys):
    assert_refused(capsys, arguments.split(), *words)


@pytest.mark.parametrize("name", ["mine", "logistic"])
def test_a_yml_ending_is_never_passed_over(name, capsys):
    write(f"conf/family/{name}.yml", MINE)
    assert_refused(capsys, [f"family={name}"], f"{name}.yml", ".yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        MINE.replace("\n", "\r\n"),
        b"\xef\xbb\xbf" + MINE.encode(),
        MINE.replace("[-1]", "-1").replace("[1]", "1e0"),
        MINE.replace("0.1", ".1").replace("0.2", "2e-1"),
        "---\n# é\n" + MINE.replace("\n", "  \n"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(content):
    write("conf/family/clean.yaml", MINE)
    write("conf/family/ma tâche.yaml", content)
    assert plan("family=ma tâche").points[0].setting == plan("family=clean").points[0].setting


def test_numbers_mean_what_they_appear_to():
    write("study.yaml", "sweep.n: [1e5, 100_000, 010, 1.0e3]\n")
    assert plan(config_name="study.yaml").config.sweep.n == [10, 1000, 100_000]
    typed = plan("sweep.n=[1e5,100_000,20]", "family.marginal.low=-.5", "sweep.axes.lambda1=[.5,1,1.0]")
    assert typed.config.sweep.n == [20, 100_000]
    assert typed.config.family.marginal.low == [-0.5]
    assert [point.values for point in typed.points] == [{"lambda1": 0.5}, {"lambda1": 1}]


@pytest.mark.parametrize(
    "arguments",
    [
        [f"family={'a' * 250}"],  # the default folder's name is longer still
        [f"out=new/{'é' * 128}"],
    ],
    ids=["default", "named"],
)
def test_a_folder_name_that_is_too_long_is_refused(arguments, capsys):
    write(f"conf/family/{'a' * 250}.yaml", MINE)
    assert run_command(*SMALL, "learners=[pooled]", *arguments) == 2
    assert "over 255 bytes" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["conf"]


@pytest.mark.slow
@pytest.mark.parametrize("out", ["résultats d'été/run 1", "2024", "a,b", "50%?#"])
def test_any_folder_name_works(out):
    assert run_command(*SMALL, "learners=[pooled]", f"out={out}") == 0
    assert (Path(out) / "runs.csv").is_file()
    assert [path.name for path in Path().iterdir()] == [Path(out).parts[0]]


def test_a_users_file_replaces_the_built_in_of_its_name():
    write("mine/family/logistic.yaml", MINE)
    with pytest.warns(UserWarning, match="mine/family/logistic.yaml in place of the built-in"):
        spec = plan(folders=["mine"]).config.family
    assert (spec.params, len(spec.tasks)) == ({}, 3)


@pytest.mark.slow
def test_study_files_and_the_stored_config_reproduce_a_study():
    write("study.yaml", "defaults: [config, {override family: massart}, _self_]\nlambda2: ${lambda1}\n")
    first = small_study("lambda1=3", config_name="study.yaml")
    assert first.header.learners["{}", "pooled"].params["lambda2"] == 3
    assert first.runs["bayes_risk"].to_numpy() == pytest.approx(0.1)
    assert_same_tables(first, small_study(config_name=first.folder / "config.yaml", out="again"))


def test_a_file_may_set_global_keys_as_in_hydra():
    write("conf/sweep/mine.yaml", "# @package _global_\nsweep: {n: [10]}\nlambda1: 3\n")
    config = plan("sweep=mine").config
    assert (config.sweep.n, config.lambda1) == ([10], 3)


def test_help_and_cfg(capsys):
    write("conf/family/mine.yaml", MINE)
    with pytest.raises(SystemExit, match="0"):
        run_command("--help")
    assert "mine, mixture" in capsys.readouterr().out
    assert run_command("family=mine", "-c", "job", "lambda1=7") == 0
    printed = capsys.readouterr().out
    assert "lambda1: 7" in printed
    assert "shift: 0.2" in printed
    assert not Path("results").exists()


@pytest.mark.slow
def test_multirun_gives_each_job_its_folder():
    assert run_command(*SMALL, "learners=[pooled]", "-m", "family=massart,margin", "lambda2=range(1,3)", "out=all") == 0
    assert len(list(Path("all").iterdir())) == 4
    assert (load_study("all/family=margin,lambda2=2").runs["bayes_risk"] == 0).all()
