"""An override has Hydra's meaning and takes effect, or it is refused."""

from datetime import datetime

import hydra
import pytest
from helpers import MINE, small_study, write
from omegaconf import OmegaConf

from mtlsim import ConfigError
from mtlsim.config.checks import check
from mtlsim.config.compose import Request
from mtlsim.config.files import BUILT_IN
from mtlsim.config.overrides import parse_overrides
from mtlsim.config.values import parse_yaml
from mtlsim.study.plan import Plan

INLINE = "family:\n" + "".join(f"  {line}\n" for line in MINE.splitlines())


def request(*overrides, study=None):
    if study is not None:
        write("study.yaml", study)
    return Request(parse_overrides(overrides)[0], config_name=study and "study.yaml")


def refusal(*overrides, study=None):
    with pytest.raises(ConfigError) as caught:
        Plan(request(*overrides, study=study))
    return str(caught.value)


def built_in(name):
    return parse_yaml((BUILT_IN / f"{name}.yaml").read_text(encoding="utf-8"))


def test_overrides_mean_what_they_do_in_hydra_and_leave_its_instance_alone():
    overrides = [
        *(
            "family=massart",
            "sweep=quick",
            "sweep.n.1=70",
            "~family.label_noise=0.1",
            "~analysis.epsilon",
        ),
        *("kernel={gamma:3}", "+family.params.a=float(2)", "++lambda1=int(2.7)", "lambda2=${lambda1}"),
        *("tuning.scales=sort([3,1,2],reverse=true)", "analysis.baseline='1e3'", "+family.params.b=str(10)"),
        *("learners=[${analysis.baseline},pooled]", r"+family.support=a\,b", "seed=${oc.select:nothing,4}"),
    ]
    with hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
        ours = request(*overrides).compose()
        theirs = OmegaConf.to_container(hydra.compose("config", overrides), resolve=True)
    assert ours.pop("learner").keys() == {"pooled"}
    assert {key: repr(value) for key, value in ours.items()} == {
        key: repr(value) for key, value in theirs.items() if key != "learner"
    }


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("family=glob(m*,exclude=mix*)", ["margin", "massart"]),
        ("seed=sort(range(1,11,4),reverse=true)", [9, 5, 1]),
        ("seed=sort(range(10,0,-4))", [2, 6, 10]),
        ("lambda1=float(range(1,3))", [1.0, 2.0]),
        ("lambda1=tag(log,choice(-.5,2))", [-0.5, 2]),
        ("lambda1=-.5,'2'", [-0.5, "2"]),
        ("lambda1=1/N,max(N,2),N^2,3", ["1/N", "max(N,2)", "N^2", 3]),
        ("sweep.n=[10,20],[30]", [[10, 20], [30]]),
    ],
)
def test_sweeps(argument, values):
    assert repr([value for ((_, value),) in parse_overrides([argument], multirun=True)]) == repr(values)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("interval(1,2)", "list the values"),
        ("range(3,1)", "no values"),
        ("range(1,3,0)", "zero"),
        ("range(a,3)", "range"),
        ("shuffle(range(1,1e12))", "limit of 1,000"),
        ("glob(*)", "files of a group"),
        ("[range(1,4)]", "inside a list"),
    ],
)
def test_a_bad_sweep_is_refused(text, words):
    with pytest.raises(ConfigError, match=f"command line: lambda1: .*{words}"):
        parse_overrides([f"lambda1={text}"], multirun=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            "family=massart ~family.label_nois",
            "family.label_nois: there is no such key to delete; did you mean 'label_n",
        ),
        ("~lambda1=3", "lambda1: is 1.0, not 3"),
        ("~sweep.n.99", "sweep.n.99: sweep.n is a list of 12"),
        ("~family", "family: this key is required"),
        ("~learner.pooled", "learner.pooled: is deleted"),
        ("out=???", "out: is marked ???"),
        ("out=${oc.env:MTLSIM_UNSET}", "out: KeyError"),
        ("learners=[${nothing}]", "learners.0: Interpolation key 'nothing' not found"),
        ("learner.pooled.label=${x}^2$", r"learner.pooled.label: Interpolation key 'x' not found; to keep ${ as text"),
        ("family=outlier family.tasks.seed=abc", "family.tasks.seed: must be a number"),
        ("family={kind:posterior}", "family.marginal: this key is required"),
        ("sweep.axes.kernel=[{gama:1}]", "sweep.axes.kernel: gama: unknown key"),
        ("sweep.axes.family=[margin,masart]", "sweep.axes.family: no family file named 'masart'"),
        # Each of these would have had no effect.
        ("sweep.axes.lambda1=[1,2] lambda1=3", "lambda1: has no effect, since the axis lambda1 sets it"),
        ("sweep.axes.kernel=[{gamma:1},{gamma:3}] kernel.gamma=2", "kernel.gamma: has no effect"),
        ("sweep.axes.kernel.gamma=[1,3] kernel={gamma:2}", "kernel: has no effect"),
        ("sweep.axes.family=[margin,massart] family=circles", "family: has no effect"),
        ("sweep.axes.lambda1=[1,2] sweep.axes={}", "sweep.axes: mappings merge"),
        ("learner.knn.params.n_neighbors=3", "learner.knn: has no effect"),
        ("sweep.axes.lambda1=[1,2] sweep.n=${lambda1}", "sweep: is the same for the whole study"),
        ("sweep.axes.seed=[1,2] claims.c={quantity:excess_risk,rate:'n^-${seed}'}", "claims: is the same"),
        ("learner.pooled.tune.gamma=[1,2] learner.pooled.params.gamma=3", "learner.pooled.params.gamma: has no effect"),
        ("family.marginal.high=-1", "family.marginal.low: must be below high"),
    ],
)
def test_an_override_is_refused_with_its_key_and_place(arguments, words):
    assert refusal(*arguments.split()).startswith(f"command line: {words}")


@pytest.mark.slow
def test_an_error_names_the_file_that_set_its_key():
    assert refusal(study="learner.pooled:\n").startswith("study.yaml: learner.pooled: must be a mapping")
    assert refusal("kernel.constant=1", study="kernel.gamma: -1\n").startswith("study.yaml: kernel.gamma: ")
    assert refusal("kernel.gamma=-2", study="kernel: {gamma: 3}\n").startswith("command line: kernel.gamma: ")
    assert refusal(study="family: masart\n").startswith("study.yaml: family: no family file")
    assert refusal(study=INLINE + "sweep.axes.family: [margin]\n").startswith("study.yaml: family: has no effect")
    with pytest.raises(ConfigError, match=r"^run_study: lambda1: must be positive"):
        small_study(lambda1=-1)


def test_a_choice_replaces_what_a_study_file_writes_out():
    study = INLINE + "family.label_noise: 0.3\nsweep: {n: [5], train: false, axes: {lambda1: [1, 2]}}\n"
    config = request("family=margin", "sweep=quick", study=study).compose()
    assert config["family"] == built_in("family/margin")
    assert config["sweep"] == built_in("sweep/quick") | {"axes": {"lambda1": [1, 2]}}
    along = request("sweep.axes.family=[margin]", "family.label_noise=0.2", study=study).compose({"family": "margin"})
    assert along["family"] == built_in("family/margin") | {"label_noise": 0.2}


def test_smaller_changes_apply_to_whichever_file_is_chosen():
    config = request("sweep.n=[5]", "sweep=quick", "family=margin", study="family.tasks.count: 7\n").compose()
    assert (config["family"]["tasks"]["count"], config["family"]["eta"]) == (7, "x1 > shift")
    assert (config["sweep"]["n"], config["sweep"]["replicates"]) == ([5], 10)


def test_a_study_file_wins_over_the_one_that_it_extends_however_each_spells_a_key():
    write("base.yaml", "family: margin\nkernel: {constant: 1}\nkernel.gamma: 5\n")
    config = request(study="defaults: [base]\nkernel: {gamma: 7}\nfamily: {label_noise: 0.2}\n").compose()
    assert config["kernel"] == {"name": "rbf", "gamma": 7, "constant": 1}
    assert config["family"] == built_in("family/margin") | {"label_noise": 0.2}


def test_an_axis_is_one_key_however_it_is_spelt():
    study = "sweep: {axes: {kernel: {gamma: [1, 2]}, seed: [0, 1]}}\n"
    changed = request("~sweep.axes.kernel.gamma", "sweep.axes.seed.1=5", "sweep.axes.vars.q=[1]", study=study)
    assert changed.value("sweep")["axes"] == {"seed": [0, 5], "vars.q": [1]}


@pytest.mark.slow
@pytest.mark.parametrize("label", [r"$\lambda_1$", "${}^2$", r"${\rm d}x$", "$10^{3}$", "50% of $a_1$"])
def test_latex_stays_text(label):
    typed = [f"figures.new.xlabel={label}", "lambda2=${lambda1}"]
    figures = request(*typed, study=f"figures:\n  main: {{xlabel: '{label}'}}\n").compose()["figures"]
    assert figures == {"main": {"xlabel": label}, "new": {"xlabel": label}}


def test_the_clock_works_from_python():
    years = [datetime.now().year]
    study = small_study("learners=[pooled]", out="run-${now:%Y}")
    assert study.folder.name in {f"run-{year}" for year in [*years, datetime.now().year]}


def test_an_entry_of_a_list_can_be_deleted():
    config = check(request("sweep.n=[1,2,3]", "~sweep.n.0", "~learners.1=single"))
    assert (config.sweep.n, config.learners) == ([2, 3], ["multitask", "pooled", "curriculum"])
