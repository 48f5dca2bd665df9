"""What Hydra's manual describes works here too, and the built-in files work in anyone's Hydra app."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hydra
import pandas as pd
import pytest
from helpers import MINE, SMALL, run_command, write
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from mtlsim import load_study, run_study, sample_table
from mtlsim.cli import guarded, merge
from mtlsim.config.changes import Change
from mtlsim.config.compose import Request
from mtlsim.config.files import BUILT_IN, GROUPS, ConfigFiles
from mtlsim.config.groups import compose
from mtlsim.config.nested import construct
from mtlsim.config.values import parse_yaml

TINY = [*SMALL, "learners=[pooled]", "sweep.n=[16]"]
EXPERIMENT = """\
# @package _global_
defaults:
  - override /family: massart
  - override /sweep: quick
lambda1: 7
family: {label_noise: 0.2}
"""


@pytest.fixture
def composed(capsys):
    def printed(*arguments):
        assert run_command(*arguments, "--cfg", "job", "--resolve") == 0, capsys.readouterr().err
        return parse_yaml(capsys.readouterr().out)

    return printed


def plain_hydra(name, *overrides):
    with hydra.initialize_config_module("mtlsim.conf", version_base="1.3"):
        return OmegaConf.to_container(hydra.compose(name, list(overrides)), resolve=True)


def hydra_in(folder, name, *overrides):
    with hydra.initialize_config_dir(str(Path(folder).resolve()), version_base="1.3"):
        config = hydra.compose(name, [*overrides, "hydra.searchpath=[pkg://mtlsim.conf]"])
        return OmegaConf.to_container(config, resolve=True)


def without_learners(config):
    """mtlsim adds the listed learners' files, which plain Hydra has no reason to load."""
    return {key: value for key, value in config.items() if key != "learner"}


@pytest.mark.slow
def test_every_built_in_file_means_the_same_under_plain_hydra():
    assert without_learners(Request().compose()) == without_learners(plain_hydra("config"))
    write("conf/family/mine.yaml", MINE)  # beside a user's files, each is read in both ways and compared
    files = ConfigFiles()
    entries = [Change(f"{g}@{g}_{name}", name) for g in (*GROUPS, "learner") for name in files.choices(g)]
    assert len(compose(files, entries, {}).contents) == len(entries)
    for path in [*BUILT_IN.glob("claims/*.yaml"), *BUILT_IN.glob("figures/*.yaml")]:
        assert OmegaConf.to_container(OmegaConf.load(path), resolve=True) == parse_yaml(path.read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "overrides"),
    [
        ("defaults: [config, _self_]\nlambda1: 2\n", ["+experiment=first", "family.tasks.count=2"]),
        ("defaults: [config, {experiment: first}, _self_]\nlambda1: 2\n", ["sweep=population"]),
        ("defaults: [config, {kernel: wide}, _self_]\n", ["kernel=narrow"]),
        ("defaults: [config, {kernel: wide}, _self_]\n", ["~kernel"]),
        ("defaults: [config, {optional machine: absent}, {optional kernel: wide}, _self_]\n", []),
        ("defaults: [config, costs, _self_]\nseed: 1\n", []),
        ("defaults: [config, _self_]\nseed: 1\n", ["+kernel@task_kernel=wide", "+kernel=[wide,narrow]"]),
        ("defaults: [config, {kernel: '${family}'}, _self_]\nseed: 1\n", ["family=margin"]),
    ],
)
def test_a_study_in_hydras_own_spelling_composes_as_it_does_in_hydra(study, overrides, composed):
    write("mine/experiment/first.yaml", EXPERIMENT)
    write("mine/kernel/wide.yaml", "gamma: 0.5\nconstant: 1\n")
    write("mine/kernel/narrow.yaml", "gamma: 50\n")
    write("mine/kernel/margin.yaml", "gamma: 9\n")
    write("mine/costs.yaml", "# @package tuning\nscales: [3, 4]\n")
    write("mine/study.yaml", study)
    ours = composed("--config-path", "mine", "--config-name", "study", *overrides)
    assert without_learners(ours) == without_learners(hydra_in("mine", "study", *overrides))


@pytest.mark.parametrize("start", ["", "# A comment, after which Hydra looks for no header.\n", "\ufeff"])
def test_an_experiment_needs_no_study_file(start, composed):
    write("conf/experiment/first.yaml", start + EXPERIMENT)
    config = composed("+experiment=first", "lambda2=3")
    assert (config["family"]["eta"], config["family"]["label_noise"]) == ("x1 > shift", 0.2)
    assert (config["lambda1"], config["lambda2"], config["sweep"]["replicates"]) == (7, 3, 10)


def test_an_experiment_and_those_that_it_extends_win_over_the_study_file(composed):
    write("conf/experiment/first.yaml", EXPERIMENT)
    write("conf/experiment/second.yaml", "# @package _global_\ndefaults: [first]\nseed: 5\n")
    write("conf/config.yaml", "lambda1: 2\nlambda2: 3\nseed: 4\nfamily: margin\n")
    config = composed("+experiment=second")
    assert [config[key] for key in ("lambda1", "lambda2", "seed")] == [7, 3, 5]
    assert config["family"] == composed("family=massart", "family.label_noise=0.2")["family"]


def test_an_experiment_writes_a_family_out_as_in_hydra(composed, capsys):
    whole = "family:\n  " + MINE.replace("\n", "\n  ").replace("tasks:", "params:").split("params:")[0] + "\n"
    write("conf/experiment/own.yaml", f"# @package _global_\n{whole}")
    assert run_command("+experiment=own") == 2
    assert "override /family: null" in capsys.readouterr().err
    write("conf/experiment/own.yaml", f"# @package _global_\ndefaults: [{{override /family: null}}]\n{whole}")
    assert composed("+experiment=own")["family"] == parse_yaml(whole)["family"]


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "folder"), [([], "rel"), (["-m", "seed=1,2"], "rel/seed=2")])
def test_paths_start_in_the_working_folder_although_hydra_leaves_it(flags, folder):
    assert run_command(*TINY, "hydra.job.chdir=true", "out=rel", *flags) == 0
    assert len(load_study(folder).runs) == 2


def test_a_launcher_that_hydra_would_ignore_is_refused(capsys):
    for name in "ab":
        write(
            f"conf/experiment/{name}.yaml", "# @package _global_\ndefaults: [override /hydra/launcher: joblib]\nseed: 1"
        )
    assert run_command(*TINY, "-m", "+experiment=a,b") == 2
    assert "Hydra ignores a launcher" in capsys.readouterr().err
    assert run_command("-m", "+experiment=a,b", "hydra/launcher=joblib", "--cfg", "job") == 0
    assert run_command("-m", "+experiment=a", "seed=1,2", "--cfg", "job") == 0


@pytest.mark.parametrize(("defaults", "noise"), [("[_self_, {family: massart}]", 0.1), ("[{family: massart}]", 0.3)])
def test_self_says_whether_the_study_file_or_the_group_wins(defaults, noise, composed):
    write("study.yaml", f"defaults: {defaults}\nfamily: {{label_noise: 0.3}}\n")
    assert composed("-cn", "study.yaml")["family"]["label_noise"] == noise


@pytest.mark.slow
def test_a_group_of_ones_own_can_be_read_and_be_an_axis():
    write("conf/noise/low.yaml", "level: 0.1\n")
    write("conf/noise/high.yaml", "level: 0.3\n")
    overrides = ["family=margin", "family.label_noise=${noise.level}", "sweep.axes.noise=[low,high]"]
    first = run_study(TINY, overrides, progress=False)
    assert first.runs.groupby("noise")["bayes_risk"].mean().to_dict() == pytest.approx({"low": 0.1, "high": 0.3})
    Path("conf").rename("gone")
    assert (
        Request(config_name=str(first.folder / "config.yaml")).compose({"noise": "high"})["family"]["label_noise"]
        == 0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "choice", ["+kernel=matern", "kernel={_target_: a.Matern, nu: 1.5}", "--config-name=study.yaml"]
)
def test_a_kernels_target_replaces_the_default_kernel(choice, composed):
    write("conf/kernel/matern.yaml", "_target_: a.Matern\nnu: 1.5\n")
    write("study.yaml", "kernel: {_target_: a.Matern, nu: 1.5}\n")
    assert composed(choice)["kernel"] == {"_target_": "a.Matern", "nu": 1.5}


@dataclass
class Box:
    content: object


def test_nested_objects_are_built_with_their_text_unchanged():
    inner = [{"_target_": "Box", "content": "${}^2$"}, {"_target_": "Box", "_partial_": True}]
    params = {"content": {"_target_": "Box", "content": inner}}
    assert construct(Box, params, {"Box": Box}, seed=0) == Box(Box([Box("${}^2$"), Box]))


@pytest.mark.slow
def test_an_edited_file_is_composed_again():
    for noise in (0.1, 0.2):
        write("conf/family/mine.yaml", f"{MINE}label_noise: {noise}\n")
        assert Request([("family", "mine")]).compose()["family"]["label_noise"] == noise


@pytest.mark.slow
def test_info_and_cfg_hydra(capsys):
    write("conf/experiment/first.yaml", EXPERIMENT)
    assert run_command("+experiment=first", "--info", "defaults") == 0
    assert {"experiment/first", "family/massart"} <= set(capsys.readouterr().out.split())
    assert run_command("+experiment=first", "lambda1=sqrt(N)", "--cfg", "job", "--package", "lambda1") == 0
    assert "sqrt(N)" in capsys.readouterr().out
    assert run_command("hydra/launcher=joblib", "--cfg", "hydra") == 0
    assert "JoblibLauncher" in capsys.readouterr().out
    assert [path.name for path in Path().iterdir()] == ["conf"]


@pytest.mark.slow
def test_hydras_settings_can_be_read_and_changed():
    settings = ["hydra.run.dir=runs/${hydra.runtime.choices.family}-${seed}", "out=${hydra:runtime.output_dir}"]
    assert run_command(*TINY, "family=margin", "seed=3", *settings) == 0
    assert len(load_study("runs/margin-3").runs) == 2
    assert "seed: 3" in Path("runs/margin-3/.hydra/config.yaml").read_text(encoding="utf-8")
    assert (
        run_study(TINY, "family=margin", out="${hydra:runtime.choices.family}", progress=False).folder.name == "margin"
    )


def test_the_jobs_of_a_multirun_share_one_time(capsys):
    assert run_command("-m", "seed=range(0,5)", "out=runs/${now:%f}", "--cfg", "job") == 0
    assert len({parse_yaml(text)["out"] for text in capsys.readouterr().out.split("---\n")}) == 1


@pytest.mark.slow
def test_long_values_give_short_folder_names():
    lists = ",".join(str(list(range(start, start + 100))) for start in (1, 2))
    assert run_command(*TINY, "-m", f"tuning.scales={lists}", "out=all") == 0
    assert sorted(path.name for path in Path("all").iterdir()) == ["0", "1"]


@pytest.mark.slow
def test_a_study_file_can_list_the_jobs():
    write("study.yaml", "hydra:\n  mode: MULTIRUN\n  sweeper: {params: {seed: '1,2', family: 'margin,massart'}}\n")
    assert run_command(*TINY, "-cn", "study.yaml", "family=margin", "out=${hydra:job.num}-${seed}") == 0
    assert sorted(path.parent.name for path in Path().glob("*/runs.csv")) == ["0-1", "1-2"]


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_runs_the_shards_of_a_study(launcher):
    write("conf/family/mine.yaml", MINE)
    study = [*TINY, "sweep.axes.family=[mine,margin]", "lambda2=sqrt(N)"]
    shards = ["-m", f"hydra/launcher={launcher}", "shard=[0,2]", "shard.0=range(2)", "out=parts"]
    subprocess.run([sys.executable, "-m", "mtlsim", *study, *shards], check=True, timeout=600)
    assert guarded(merge.main, ["parts", "--out", "merged"]) == 0
    pd.testing.assert_frame_equal(load_study("merged").runs, run_study(study, out="whole", progress=False).runs)


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Hydra 1.3 cannot start an app of the user's own")
def test_run_study_inside_a_hydra_app(monkeypatch):
    write("own/app.yaml", "defaults: [config, _self_]\nhydra: {searchpath: [pkg://mtlsim.conf]}\nlambda2: ${lambda1}\n")
    write("own/learner/near.yaml", "defaults: [knn]\nlabel: Near\n")
    overrides = [*SMALL, "family=margin", "learners=[pooled,near]", "+sweep.axes.lambda1=[1,4]"]
    monkeypatch.setattr(sys, "argv", ["app", *overrides, "hydra/job_logging=none", "hydra/hydra_logging=none"])
    studies = []

    @hydra.main(str(Path("own").resolve()), "app", version_base="1.3")
    def app(config):
        before = GlobalHydra.instance().hydra
        studies.append(run_study(config, progress=False))
        assert GlobalHydra.instance().hydra is before
        assert hydra.compose("app").lambda2 == 1

    app()
    (study,) = studies
    assert (study.folder.name, study.learners) == ("n_grid-margin", ["pooled", "near"])
    assert [spec.params["lambda2"] for (_, name), spec in study.header.learners.items() if name == "pooled"] == [1, 4]


def test_a_study_can_be_one_part_of_a_larger_config():
    config = OmegaConf.create({"cost": 5, "study": {"lambda2": "${cost}", "learners": ["pooled"]}})
    assert run_study(SMALL, config.study, progress=False).header.learners["{}", "pooled"].params["lambda2"] == 5


def test_another_programs_config_is_named_or_ignored(capsys, composed):
    write("conf/config.yaml", "defaults: [{model: resnet}, _self_]\nepochs: 3\n")
    write("conf/model/resnet.yaml", "depth: 50\n")
    assert run_command(*TINY) == 2
    assert "conf/config.yaml is the default study file" in capsys.readouterr().err
    assert "epochs" not in composed("--config-path", "pkg://mtlsim.conf")
    assert len(sample_table(20)) == 20
