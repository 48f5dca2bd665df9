"""Studies in memory, with settings, without sizes, and with cells that were added."""

import os

import pytest
from helpers import LINEAR, assert_same_tables, generate, mean, small_study

from mtlsim import ConfigError, run_study
from mtlsim.analysis.results import Results
from mtlsim.config.compose import request_from_python
from mtlsim.simulation import compute, prepare
from mtlsim.store.database import memory_store
from mtlsim.study.plan import Plan

FUNCTIONS = {"family": {"kind": "function", "generate": generate}, "learner": {"mine": mean}, "learners": ["mine"]}
FIXED = {"family": LINEAR, "sizes": [15, 20], "learners": ["pooled"], "sweep.replicates": 2, "n_jobs": 1}


def plan(**values):
    return Plan(
        request_from_python([FUNCTIONS, {"sweep.n": [8], "sweep.replicates": 2, "n_jobs": 1}, values], [], None)
    )


def simulate(plan, store):
    return compute(plan, store, prepare(plan, store), False, lambda: Results(store.header(), store.rows()))


def test_a_study_in_memory_writes_nothing_and_has_the_tables_of_a_stored_one():
    study = small_study(FUNCTIONS, out=False, report=True)
    assert (os.listdir(), study.folder) == ([], None)
    assert study.replay("mine", 16, 1).row["value"] == study.runs["value"][1]
    assert_same_tables(study, small_study(FUNCTIONS))


def test_a_store_takes_new_settings_and_keeps_the_meaning_of_each():
    def run(seed=0, **scales):
        settings = {name: {"family.params.scale": scale} for name, scale in scales.items()}
        store.is_rechecked = False
        return simulate(plan(sweep={"settings": settings}, seed=seed), store)

    store = memory_store()
    run(narrow=1)
    results = run(wide=3)
    values = results.runs.pivot(index="replicate", columns="setting", values="value")
    assert values["wide"].tolist() == pytest.approx((3 * values["narrow"]).tolist())
    assert set(results.requested_runs["setting"]) == {"wide"}
    with pytest.raises(ConfigError, match="scale was 1 and is now 2"):
        run(narrow=2)
    with pytest.raises(ConfigError, match="seed was 0 and is now 1"):
        run(seed=1, wider=5)


def test_fixed_sizes_are_one_size_and_their_config_gives_the_same_study():
    study = run_study(FIXED, report=False, out="study", progress=False)
    assert study.tasks["m"].tolist() == [15, 20] * 2
    again = run_study(config_name="study/config.yaml", out="study", progress=False)
    assert again.timings.equals(study.timings)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"sweep.n": [10, 20]}, "sweep.n: has no effect"),
        ({"sweep.n": None, "sizes": ["n", 20]}, "sweep.n: is needed"),
        ({"sweep.n": None, "lambda2": "1 / n"}, "sweep.n: is needed"),
    ],
)
def test_sizes_are_refused_where_they_would_do_nothing_and_required_where_they_are_used(values, cause):
    with pytest.raises(ConfigError, match=cause):
        run_study(FIXED, values, out=False)


def test_added_cells_are_only_those_that_were_asked_for():
    two = plan(learner={"other": mean}, learners=["mine", "other"])
    added = two.with_added({("{}", "mine", 8): 3, ("{}", "other", 32): 1})
    cells = [(cell.n, cell.replicate, *cell.learners) for cell in added.pending({("{}", 8, 0): {"mine", "other"}})]
    assert cells == [(8, 1, "mine", "other"), (8, 2, "mine"), (32, 0, "other")]
    assert simulate(added, memory_store()).complete
    assert len(list(two.pending({}))) == 2
