"""Studies of a table, and `mtlsim compare`."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_tables, small_study
from sklearn.metrics import roc_auc_score

from mtlsim import ConfigError, compare, compare_table, load_study
from mtlsim.cli import guarded
from mtlsim.config.compose import Request
from mtlsim.study.plan import Plan
from mtlsim.study.table_source import draw_split, table_in

SOURCE = {"kind": "table", "path": "data.csv", "task": "site", "label": "outcome"}
FOREST = {"estimator": "sklearn.ensemble.RandomForestClassifier", "fit": "pooled", "params": {"n_estimators": 5}}


def clinics(rows=240, opposed=False, seed=0):
    """Two large sites, one of three rows and one with a single class; with gaps and a category."""
    rng = np.random.default_rng(seed)
    site = np.array(["north", "=south"] * (rows // 2 - 4) + ["tiny"] * 3 + ["well"] * 5)
    dose = rng.normal(50, 10, rows)
    sick = ((dose + rng.normal(0, 2, rows) > 50) != (opposed & (site == "north"))) & (site != "well")
    age = np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(20, 80, rows))
    columns = {"site": site, "dose": dose, "age": age, "arm": rng.choice(["a", "b", ""], rows)}
    table = pd.DataFrame(columns).assign(outcome=np.where(sick, "sick", "healthy"))
    table.to_csv("data.csv", index=False)
    return table


def point_of(**values):
    return Plan(Request(list(({"family": SOURCE} | values).items()))).points[0]


def test_splits_are_disjoint_nested_and_stratified():
    clinics()
    point = point_of()
    table = table_in(point.code, point.setting)
    assert list(point.shapes) == [32, 64, 128, 180]  # the default sweep ends at all the training rows
    for seed in range(10):
        pool, held = table.split(np.random.default_rng(seed))
        assert sorted([*pool, *held]) == list(range(240))
        assert np.bincount(table.task[held]).tolist() == [29, 29, 1, 1]
        for rows in (pool[:40], pool[:100], held):
            for t in range(2):
                share = np.mean((table.task == t) & (table.y > 0))
                assert abs(((table.task[rows] == t) & (table.y[rows] > 0)).sum() - share * len(rows)) < 2
    (small, held_small), (large, held_large) = (draw_split(point.setting, n, 1, table) for n in (32, 128))
    assert np.array_equal(small.y, large.y[:32]) and np.array_equal(held_small.y, held_large.y)


def test_nothing_is_fitted_on_held_out_rows():
    clinics()
    point = point_of()
    table = table_in(point.code, point.setting)
    sample, held = draw_split(point.setting, 64, 0, table)
    assert sample.X[:, :2].mean(axis=0) == pytest.approx(0, abs=1e-12)
    assert sample.X[:, :2].std(axis=0) == pytest.approx(1)
    assert np.abs(held.X[:, :2].mean(axis=0)).min() > 1e-3


def test_scores_match_scikit_learn_and_intervals_allow_for_shared_rows():
    clinics()
    common = {"family": SOURCE, "learners": ["multitask", "forest"], "learner": {"forest": FOREST}}
    study = small_study("sweep.replicates=3", target=[1], **common)
    assert study.succeeded and not {"excess_risk", "bayes_risk"} & {*study.runs, *study.tasks}
    point = point_of()
    held = draw_split(point.setting, 64, 1, table_in(point.code, point.setting))[1]
    svm, forest = (study.replay(name, 64, 1).model for name in common["learners"])
    outputs = {
        "multitask": (svm.predict(held.X, task=held.task), svm.decision_function(held.X, task=held.task)),
        "forest": (forest.predict(held.X), forest.predict_proba(held.X)[:, 1]),
    }
    for name, (labels, scores) in outputs.items():
        cell = f"learner == '{name}' and n == 64 and replicate == 1"
        row, tasks = study.runs.query(cell).iloc[0], study.tasks.query(cell)
        aucs = [roc_auc_score(held.y[held.task == t], scores[held.task == t]) for t in (0, 1)]
        assert tasks["task_name"].tolist() == ["=south", "north", "tiny", "well"]
        assert tasks["auc"].tolist() == pytest.approx([*aucs, np.nan, np.nan], nan_ok=True)
        assert (row["risk"], row["auc"]) == pytest.approx((np.mean(labels != held.y), np.mean(aucs)))
        assert row["target_risk"] == pytest.approx(np.mean((labels != held.y)[held.task == 1]))
    risks = study.runs.query("learner == 'forest' and n == 64")["risk"]
    se = study.summary.query("learner == 'forest' and n == 64 and quantity == 'risk'")["se"].item()
    assert se == pytest.approx(risks.std() * np.sqrt(1 / 3 + 60 / 180))
    assert "'=south" in (study.folder / "tasks.csv").read_text()


def test_a_study_resumes_from_a_dataframe_and_notices_changed_data():
    frame, common = clinics(), {"learners": ["pooled"], "out": "study"}
    small_study("sweep.replicates=1", family=SOURCE, **common)
    resumed = small_study(family=SOURCE | {"path": frame}, **common)
    assert_same_tables(resumed, small_study(family=SOURCE, learners=["pooled"], out="whole"))
    assert resumed.replay("pooled", 16, 0, table=frame).row["risk"] == resumed.runs["risk"][0]
    clinics(seed=1)
    with pytest.raises(ConfigError, match=r"the data in data\.csv have changed"):
        small_study(family=SOURCE, **common)
    with pytest.raises(ConfigError, match="have changed"):
        load_study("whole").replay("pooled", 16, 0)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"sweep.n": [50, 200]}, "200 is more than the 180"),
        ({"sizes": 3}, r"3 rows of task 2 \(tiny\), which has 2"),
        ({"sweep": "population"}, "no known population"),
        ({"frequencies": "zipf"}, "has no effect"),
        ({"claims": {"mine": {"quantity": "excess_risk"}}}, "unknown quantity"),
    ],
)
def test_what_a_table_cannot_give_is_refused(values, cause):
    clinics()
    with pytest.raises(ConfigError, match=cause):
        point_of(**values)


def test_compare_keeps_opposed_sites_apart_and_its_lines_predict(capsys):
    frame = clinics(opposed=True)
    flags = ["--task", "site", "--label", "outcome", "--splits", "4", "--n-jobs", "1", "--no-report"]
    assert guarded(compare.main, ["data.csv", *flags]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"(Use|cannot tell) (Single-task|Shared)", printed)
    assert re.search(r"beats? (Pooled|Commoner label) by 0\.[34]", " ".join(printed.split()))
    *setup, last = [line.strip() for line in printed.splitlines() if re.match(r"    (import|from|model)", line)]
    names = {}
    exec("\n".join(setup), names)
    assert np.mean(eval(last, names) == frame["outcome"]) > 0.85
    assert names["model"].predict(pd.read_csv("data.csv")).tolist() == eval(last, names).tolist()

    assert guarded(compare.main, ["data.csv", *flags, "--drop", "doze"]) == 2
    assert "data.csv: --drop: has no column 'doze'; did you mean 'dose'?" in capsys.readouterr().err


def test_compare_cannot_tell_learners_apart_on_noise_and_ranks_rare_positives():
    frame = clinics(rows=120).assign(outcome=np.random.default_rng(1).random(120) < 0.12)
    found = compare_table(frame, "site", "outcome", splits=3, n_jobs=1, report=False, progress=False)
    assert found.study.main_quantity.name == "auc"
    assert not found.advice.decided and found.advice.sentences[0].startswith("The data cannot tell")
    scores = found.study.runs.query("n == n.max()").groupby("learner")["auc"].mean()
    assert (scores[found.advice.best], found.advice.leads[-1].size) == pytest.approx((scores.max(), np.ptp(scores)))
