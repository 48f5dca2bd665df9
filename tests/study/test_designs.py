"""Variables, exact sizes, targets, and families that move with N or are drawn again."""

import numpy as np
import pytest
from helpers import setting, small_study

from mtlsim import ConfigError, load_study
from mtlsim.study.sampling import draw_sample


def thresholds(*shifts):
    return {
        "kind": "posterior",
        "marginal": {"kind": "uniform", "low": [-1], "high": [1]},
        "eta": "x1 > shift",
        "tasks": [{"shift": shift} for shift in shifts],
    }


def always_positive(**values):
    """Its excess risk on a threshold at s is (1 + s)/2."""
    params = {"strategy": "constant", "constant": 1}
    learner = {"plus": {"estimator": "sklearn.dummy.DummyClassifier", "fit": "pooled", "params": params}}
    return small_study("sweep.n=[64,256]", learners=["plus"], learner=learner, **values)


@pytest.mark.slow
def test_sizes_are_exact_and_weigh_the_risk_and_the_target_is_its_own():
    study = always_positive(family=thresholds(0.0, 0.5, -0.5), sizes=[100, "n", 0], target=[1, 2])
    last = study.tasks.query("n == 256 and replicate == 1")
    assert last["m"].tolist() == [100, 256, 0]
    row = study.runs.iloc[-1]
    assert row["excess_risk"] == pytest.approx((100 * 0.5 + 256 * 0.75) / 356, abs=1e-3)
    assert row["target_excess_risk"] == pytest.approx((0.75 + 0.25) / 2, abs=1e-3)
    assert study.variables("{}", 256) == {"n": 256, "N": 356, "T": 3, "d": 1}
    assert study.main_quantity.name == "target_excess_risk"


@pytest.mark.slow
@pytest.mark.parametrize(("target", "expected"), [("t > 0", 0.5), ("T - 1", 0.25), (0, 0.5), ("t == k", 0.75)])
def test_a_target_may_be_a_formula(target, expected):
    study = always_positive(family=thresholds(0.0, 0.5, -0.5), target=target, vars={"k": 1})
    assert study.runs["target_excess_risk"].to_numpy() == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_each_task_is_nested_under_sizes():
    chosen = setting(sizes="n * (t + 1) / T")
    small, large = draw_sample(chosen, 8, 3), draw_sample(chosen, 40, 3)
    assert (small.counts.tolist(), large.counts.tolist()) == ([2, 4, 6, 8], [10, 20, 30, 40])
    for t, count in enumerate(small.counts):
        assert np.array_equal(small.X[small.task == t], large.X[large.task == t][:count])
    assert (np.diff(large.task) < 0).any()


@pytest.mark.slow
def test_variables_reach_the_family_and_the_learners_and_can_be_swept():
    family = thresholds("q / 10", "half")
    study = small_study(
        "sweep.axes.vars.q=[1,2]",
        family=family,
        learners=["single"],
        vars={"q": 1, "half": "q / 2 - 0.5"},
        sizes=["n", "2 * n"],
        kernel={"gamma": "N^(1 / (2 + q))"},
    )
    replay = load_study(study.folder).replay("single", 64, 0, {"vars.q": 2})
    assert replay.model.gamma == pytest.approx(192**0.25)
    shift = np.where(replay.sample.task == 0, 0.2, 0.5)
    assert np.array_equal(replay.sample.y > 0, replay.sample.X[:, 0] > shift)


@pytest.mark.slow
def test_one_call_may_declare_a_variable_and_sweep_it():
    study = always_positive(family=thresholds("q"), vars={"q": 0}, sweep={"axes": {"vars": {"q": [0, 0.5]}}})
    assert study.runs.groupby("vars.q")["excess_risk"].mean().tolist() == pytest.approx([0.5, 0.75], abs=1e-3)


@pytest.mark.parametrize("value", [1, 1.0])
@pytest.mark.slow
def test_a_variable_reaches_a_learner_as_it_was_written(value):
    tree = {"estimator": "sklearn.tree.DecisionTreeClassifier", "fit": "pooled", "params": {"max_features": "k"}}
    study = small_study(learners=["tree"], learner={"tree": tree}, vars={"k": value}, lambda1="k^-k")
    assert type(load_study(study.folder).replay("tree", 16, 0).model.max_features) is type(value)


def test_a_family_may_move_with_the_total_size():
    study = always_positive(family=thresholds(0, "4 * N^(-1/2)"), sizes=["3 * n", "n"], target=1)
    risks = study.runs.groupby("n")["target_excess_risk"].mean()
    assert risks.tolist() == pytest.approx([(1 + 4 / 16) / 2, (1 + 4 / 32) / 2], abs=1e-3)


def test_redrawn_tasks_differ_between_replicates_and_not_along_n():
    family = {"kind": "linear", "dim": 3, "link": "sign", "weights": {"rule": "subspace", "count": 2, "rank": 2}}

    def weights(chosen, n, replicate):
        return chosen.build(n, replicate).tasks[0].params["w"].tolist()

    fixed, redrawn = setting(family=family | {"redraw": False}), setting(family=family)
    assert weights(fixed, 10, 0) == weights(fixed, 10, 1)
    assert weights(redrawn, 10, 0) == weights(redrawn, 99, 0) != weights(redrawn, 10, 1)
    sample = draw_sample(redrawn, 50, 1)
    own = sample.task == 0
    assert np.array_equal(sample.y[own] > 0, sample.X[own] @ weights(redrawn, 50, 1) > 0)


@pytest.mark.slow
def test_a_variable_may_change_only_if_no_row_used_it():
    common = {"learners": ["single"], "lambda1": "a", "out": "study"}
    first = small_study(vars={"a": 1, "b": 1}, **common)
    again = small_study(vars={"a": 1, "b": 2, "c": 3}, **common)
    assert again.timings.equals(first.timings)
    assert again.variables("{}", 16)["b"] == 2
    with pytest.raises(ConfigError, match=r"vars\.a was 1 and is now 2"):
        small_study(vars={"a": 2}, **common)


@pytest.mark.parametrize(
    ("values", "key", "cause"),
    [
        ({"sizes": [10, "n"]}, "sizes", "has length 2, but the family has 4 tasks"),
        ({"sizes": "n - 20"}, "sizes", "gives task 0 -4 points"),
        ({"sizes": ["n", 2.5, 3, 4]}, "sizes.1", "2.5 points"),
        ({"sizes": "0 * n"}, "sizes", "no task a point"),
        ({"sizes": "m + n"}, "sizes", "unknown name 'm'"),
        ({"sizes": "n^9"}, "sizes", "past the limit"),
        ({"sizes": "n", "frequencies": "zipf"}, "frequencies", "has no effect"),
        ({"target": [4]}, "target", "there is no task 4"),
        ({"target": [-1]}, "target.0", "greater than or equal to 0"),
        ({"target": "t > T"}, "target", "names no task"),
        ({"target": []}, "target", "names no task"),
        ({"vars": {"N": 3}}, "vars.N", "already the total number"),
        ({"vars": {"lambda": 3}}, "vars.lambda", "no word of Python"),
        ({"vars": {"a": "b"}}, "vars.a", "unknown name 'b'"),
        ({"lambda1": "N^q"}, "lambda1", "unknown name 'q'"),
        ({"lambda1": "q"}, "lambda1", "unknown name 'q'"),
    ],
)
def test_a_bad_design_is_refused_at_its_key(values, key, cause, tmp_path):
    with pytest.raises(ConfigError, match=cause) as caught:
        small_study(out="study", **values)
    assert caught.value.key == key
    assert not (tmp_path / "study").exists()
