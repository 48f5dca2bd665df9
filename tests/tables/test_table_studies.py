"""Studies of a table: their splits and their scores."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_tables, small_study
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from calibration.tables import FALSE_CLAIMS, Case, called_worse, false_claims
from mtlsim import ConfigError, load_study, run_study
from mtlsim.config.compose import request_from_python
from mtlsim.study.plan import Plan
from mtlsim.tables.lineup import candidates
from mtlsim.tables.loading import load_table
from mtlsim.tables.source import draw_split, table_in
from mtlsim.tables.spec import TableSpec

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
    return Plan(request_from_python([{"family": SOURCE} | values], [], None)).points[0]


def table_of(frame, **keys):
    return load_table(TableSpec(**SOURCE | {"path": 1} | keys), frames=[frame])


def test_splits_are_disjoint_and_nested():
    clinics()
    point = point_of()
    table = table_in(point.code, point.setting)
    assert list(point.shapes) == [32, 64, 128, 180]  # the default sweep ends at all the training rows
    for seed in range(10):
        pool, held = table.splitter.split(np.random.default_rng(seed))
        assert sorted([*pool, *held]) == list(range(240))
        assert np.bincount(table.task[held]).tolist() == [29, 29, 1, 1]
        for rows in (pool[:40], pool[:100]):
            assert np.abs(np.bincount(table.task[rows])[:2] - len(rows) * 87 / 180).max() < 2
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


@pytest.mark.slow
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
    assert row["log_loss"] == pytest.approx(log_loss(held.y, np.clip(scores, 1e-6, 1 - 1e-6)), rel=1e-4)
    assert study.runs.query("learner == 'multitask'")["log_loss"].isna().all()
    risks = study.runs.query("learner == 'forest' and n == 64")["risk"]
    se = study.summary.query("learner == 'forest' and n == 64 and quantity == 'risk'")["se"].item()
    assert se >= 0.999 * risks.std() * np.sqrt(1 / 3 + 60 / 180)
    assert set(study.task_differences["task_name"]) == {"=south", "north", "tiny", "well"}
    assert "'=south" in (study.folder / "tasks.csv").read_text()


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"sweep.n": [50, 200]}, "200 is more than the 180"),
        ({"sizes": 3}, r"3 rows of task 2 \(tiny\), which has 2"),
        ({"sizes": 1, "family": SOURCE | {"hold_out_tasks": True}}, "when whole tasks are held out"),
        ({"sweep": "population"}, "no known population"),
        ({"frequencies": "zipf"}, "has no effect"),
    ],
)
def test_what_a_table_cannot_give_is_refused(values, cause):
    clinics()
    with pytest.raises(ConfigError, match=cause):
        point_of(**values)


@pytest.mark.slow
@pytest.mark.parametrize("label", ["dose", "arm"])
def test_weighted_scores_of_other_outcomes_match_scikit_learn(label):
    frame = clinics().replace({"arm": {"": "c"}}).assign(count=[1, 2, 9] * 80)
    family = SOURCE | {"path": frame, "label": label, "weight": "count"}
    study = small_study("sweep.n=[64]", "sweep.replicates=1", family=family, learners=["pooled"])
    frame.to_csv("data.csv", index=False)
    point = point_of(family=family | {"path": "data.csv"}, learners=["pooled"])
    held = draw_split(point.setting, 64, 0, table_in(point.code, point.setting))[1]
    model, row = study.replay("pooled", 64, 0, table=frame).model, study.runs.iloc[0]
    predicted = model.predict(held.X, task=held.task)
    assert np.ptp(held.weight) > 1
    if label == "dose":
        assert row["risk"] == pytest.approx(mean_squared_error(held.y, predicted, sample_weight=held.weight))
        assert study.main_quantity.label == "mean squared error"
    else:
        assert row["risk"] == pytest.approx(np.average(predicted != held.y, weights=held.weight))
        probabilities = model.predict_proba(held.X, task=held.task)
        assert row["log_loss"] == pytest.approx(log_loss(held.y, probabilities, sample_weight=held.weight))


def test_whole_tasks_are_held_out():
    clinics()
    point = point_of(family=SOURCE | {"hold_out_tasks": True})
    table, seen = table_in(point.code, point.setting), set()
    for seed in range(20):
        pool, held = table.splitter.split(np.random.default_rng(seed))
        (task,) = set(table.task[held])
        assert sorted(pool) == np.flatnonzero(table.task != task).tolist()
        seen.add(task)
    assert (seen, max(point.shapes)) == ({0, 1, 2, 3}, 237)


@pytest.mark.filterwarnings("ignore:.*identifier")
@pytest.mark.parametrize("features", [lambda rng: rng.normal(size=(80, 1)), lambda rng: rng.integers(2, size=(80, 16))])
def test_copies_of_a_row_stay_on_one_side(features):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(features(rng)).assign(site=np.arange(80) % 4, outcome=rng.integers(2, size=80))
    original = rng.permutation(np.repeat(np.arange(80), rng.integers(1, 5, 80)))
    with pytest.warns(UserWarning, match="are copies"):
        table = table_of(rows.iloc[original].assign(name=[f"case {k}" for k in range(len(original))]))
    pool, held = table.splitter.split(rng)
    assert sorted([*pool, *held]) == list(range(len(original))) and len(pool) <= table.training_rows
    assert len(set(original[held])) == 20 and not set(original[held]) & set(original[pool])


@pytest.mark.filterwarnings("ignore:.*are copies")
def test_copies_do_not_teach_tuning_or_calibration_that_noise_can_be_learned():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 5)), columns=[*"abcde"]).assign(site=np.arange(300) % 3)
    copied = pd.concat([rows[:200].assign(outcome=rng.integers(2, size=200))] * 4)
    table = table_of(copied)
    for name in ("shared", "boosting"):
        saved = candidates(table, "risk")[name].fitted_pipeline(table, seed=0)
        assert np.abs(saved.predict_proba(rows[200:]) - 0.5).mean() < 0.1
    copied.to_csv("data.csv", index=False)
    boosting = {"estimator": "mtlsim.tables.models.BoostingClassifier"}
    sweep = {"n": [560], "replicates": 3}
    study = run_study(family=SOURCE, learners=["own"], learner={"own": boosting}, sweep=sweep, out=False, n_jobs=1)
    assert study.runs["log_loss"].mean() == pytest.approx(np.log(2), abs=0.06)


@pytest.mark.filterwarnings("ignore:.*only one time")
def test_each_task_s_latest_rows_are_held_out_and_equal_times_stay_together():
    years = [*range(2000, 2008), *[2001, 2002, 2003, 2004] * 2, 2010, 2010]
    frame = pd.DataFrame({"site": ["a"] * 8 + ["b"] * 8 + ["c"] * 2, "when": [f"{year}-06-30" for year in years]})
    frame = frame.assign(x=np.sin(np.arange(18)), outcome=np.cos(np.arange(18))).sample(frac=1, random_state=0)
    table = table_of(frame, time="when", drop="when")
    pool, held = table.splitter.split(np.random.default_rng(0))
    assert sorted(frame["when"].iloc[held].str[:4]) == ["2004", "2004", "2006", "2007"]
    assert len(pool) == table.training_rows == 14


@pytest.mark.slow
@pytest.mark.parametrize("case", [Case(30, 4, 20, 2), Case(4, 30, 8, 2, "auc"), Case(30, 12, 1, 4, split="time")])
def test_noise_seldom_gives_a_false_claim(case):
    found = false_claims(case, tables=30)
    assert max(found[claim] for claim in FALSE_CLAIMS) <= 4 / 30  # more would refute 5%
    assert found["mean score"] == pytest.approx(0.5, abs=0.06 if case.score == "auc" else 0.025)


@pytest.mark.parametrize("score", ["error", "squared"])
def test_twice_the_error_on_a_thousand_rows_is_called_worse(score):
    assert called_worse(score, tasks=10, tables=20) >= 0.9
