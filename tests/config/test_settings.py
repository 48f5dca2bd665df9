"""Named settings, a study without n, and functions in place of their paths."""

from functools import partial

import hydra
import pytest
from helpers import write

from mtlsim import ConfigError
from mtlsim.config.checks import check
from mtlsim.config.compose import Request, request_from_python
from mtlsim.config.files import BUILT_IN
from mtlsim.config.overrides import parse_overrides
from mtlsim.config.values import as_yaml

STUDY = """\
vars: {gap: 0}
lambda2: ${lambda1}
sweep.settings:
  same:
  apart: {vars.gap: 0.5, lambda1: 3}
  2: {family: massart, family.label_noise: 0.25, kernel: {gamma: "${lambda1}"}}
sweep.axes.seed: [1, 2]
"""


def request(*overrides):
    write("study.yaml", STUDY)
    return Request(parse_overrides(overrides)[0], config_name="study.yaml")


def test_settings_cross_with_the_axes_and_merge_like_overrides():
    asked = request("family.tasks.count=7")
    assert check(asked).sweep.axes == {"setting": ["same", "apart", "2"], "seed": [1, 2]}
    same, apart, other = (asked.compose({"setting": name, "seed": 2}) for name in ("same", "apart", "2"))
    assert [(each["vars"]["gap"], each["lambda2"]) for each in (same, apart, other)] == [(0, 1), (0.5, 3), (0, 1)]
    assert (other["family"]["eta"], other["family"]["label_noise"]) == ("x1 > shift", 0.25)
    assert (other["family"]["tasks"]["count"], other["kernel"]["gamma"], other["seed"]) == (7, 1, 2)


def test_a_setting_can_be_changed_dropped_and_picked():
    asked = request("sweep.settings.apart.vars.gap=9", "sweep.settings.2.family.tasks.count=2", "~sweep.settings.same")
    assert check(asked).sweep.axes["setting"] == ["apart", "2"]
    assert asked.compose({"setting": "apart"})["vars"] == {"gap": 9}
    assert asked.compose({"setting": "2"})["family"]["tasks"]["count"] == 2
    assert check(request("sweep.axes.setting=[apart]", "sweep=quick")).sweep.axes["setting"] == ["apart"]


def test_a_saved_config_needs_no_hydra_even_where_a_setting_chose_a_file(monkeypatch):
    first = request()
    expected = [first.compose({"setting": name}) for name in ("same", "apart", "2")]
    write("saved.yaml", as_yaml(first.saved()))
    monkeypatch.delattr(hydra, "compose")
    monkeypatch.setattr("mtlsim.config.groups._OF_BUILT_IN_FILES", {})
    again = Request(config_name="saved.yaml")
    assert [again.compose({"setting": name}) for name in ("same", "apart", "2")] == expected


@pytest.mark.parametrize(
    ("overrides", "is_default", "has_n"),
    [([], True, True), (["sweep=quick"], True, True), (["sweep.n=5"], False, True), (["sweep.n=null"], False, False)],
)
def test_a_request_knows_whether_the_user_gave_sizes(overrides, is_default, has_n):
    asked = request(*overrides)
    assert (asked.is_default("sweep.n"), check(asked).sweep.has_n) == (is_default, has_n)


def test_an_unchanged_copy_of_a_built_in_sweep_gives_no_sizes_of_the_users():
    text = (BUILT_IN / "sweep/n_grid.yaml").read_text(encoding="utf-8")
    write("conf/sweep/n_grid.yaml", text)
    assert request().is_default("sweep.n")
    write("conf/sweep/n_grid.yaml", text.replace("32,", "16,"))
    with pytest.warns(UserWarning, match="in place of"):
        assert not request().is_default("sweep.n")


def test_a_learner_that_is_a_bare_path_takes_further_keys():
    asked = request("learner.own=mine.fit", "learner.own.params.a=1")
    assert asked.compose()["learner"]["own"] == {"estimator": "mine.fit", "params": {"a": 1}}


def test_functions_may_differ_between_settings_and_along_an_axis():
    one, two, three = (lambda rng, k=k: k for k in range(3))
    sweep = {"settings": {"a": {}, "b": {"learner": {"m": three}}}, "axes": {"family.generate": [one, two]}}
    asked = request_from_python([{"family": one, "learner": {"m": two}, "sweep": sweep}], [], None)
    axes = check(asked).sweep.axes
    assert [asked.functions[name] for name in axes["family.generate"]] == [one, two]
    methods = [asked.compose({"setting": name})["learner"]["m"]["estimator"] for name in "ab"]
    assert [asked.functions[name] for name in methods] == [two, three]


def test_a_function_is_never_turned_into_the_text_of_a_parameter():
    with pytest.raises(ConfigError, match=r"learner\.a\.params\.link: .*partial"):
        request_from_python([{"learner": {"a": {"estimator": max, "params": {"link": abs}}}}], [], None)


def test_functions_that_share_a_name_stay_apart_and_are_the_default_learners():
    def generate(rng):
        pass

    methods = {"a": lambda X: 1, "b": lambda X: 2, "c": partial(max, 1), "d": max}
    given = {"family": {"kind": "function", "generate": generate}, "learner": methods}
    asked = request_from_python([given], [], None)
    config = check(asked)
    assert config.learners == list(methods)
    assert {name: asked.functions[body["estimator"]] for name, body in config.learner.items()} == methods
    assert asked.functions[config.family.generate] is generate
