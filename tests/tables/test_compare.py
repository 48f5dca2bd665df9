"""`mtlsim compare`: its advice, its findings, and the model that it saves."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t
from sklearn import config_context
from sklearn.metrics import log_loss

from mtlsim import ConfigError, compare, compare_table, load_study
from mtlsim.cli import guarded
from mtlsim.tables import lineup
from mtlsim.tables.advice import leads_of, score_format, task_gains
from mtlsim.tables.findings import describe, findings_in
from mtlsim.tables.loading import load_table
from mtlsim.tables.models import BoostingClassifier, BoostingRegressor
from mtlsim.tables.presenter import TablePresenter
from mtlsim.tables.spec import TableSpec

QUIET = {"n_jobs": 1, "report": False, "progress": False}
FLAGS = ["--task", "site", "--label", "y", "--n-jobs", "1", "--no-report"]


def sites(outcome, rows=120, tasks=4, seed=0):
    """`outcome(dose, site, noise)` gives y. The dose has a standard deviation of 10, and the age does not matter."""
    rng = np.random.default_rng(seed)
    site, dose = np.arange(rows) % tasks, rng.normal(0, 10, rows)
    frame = pd.DataFrame({"site": [f"site {t}" for t in site], "dose": dose, "age": rng.normal(size=rows)})
    return frame.assign(y=outcome(dose, site, rng.normal(size=rows)))


def as_table(frame, **keys):
    return load_table(TableSpec(kind="table", path=1, task="site", label="y", **keys), frames=[frame])


@pytest.mark.slow
def test_opposed_sites_are_kept_apart_and_the_printed_lines_predict(capsys):
    frame = sites(lambda dose, site, noise: np.where((dose + noise > 0) == site, "sick", "well"), 240, 2)
    frame.to_csv("data.csv", index=False)
    assert guarded(compare.main, ["data.csv", *FLAGS, "--splits", "4", "--learners", "single", "pooled"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"Use Single-task.* worse: Pooled \(\S+ times that\)\. Separate", " ".join(printed.split()))
    assert "or share" not in " ".join(printed.split())  # no model that shares did well
    *setup, last = [line.strip() for line in printed.splitlines() if re.match(r"    (import|from|rows|model)", line)]
    names = {}
    exec("\n".join(setup), names)
    assert np.mean(eval(last, names) == frame["y"]) > 0.85
    assert names["model"].predict(pd.read_csv("data.csv")).tolist() == eval(last, names).tolist()

    study = load_study("results/data-single-pooled")
    assert findings_in(study.header.meta).saved == "single"
    gains, stored = task_gains(study, "pooled", "single"), study.task_differences.query("n == n.max()")
    assert set(gains["task_name"]) == {"site 0", "site 1"} and (gains["lead"] < 0).all()
    assert sorted(gains["low"]) == sorted(-stored["high"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--drop", "doze"], "data.csv: --drop: has no column 'doze'; did you mean 'dose'?"),
        (["--separator", ";"], "set --separator"),
        (["--splits", "0"], "--splits: must be greater than or equal to 1"),
        (["--learners", "boost"], "--learners: there is no learner 'boost' for this table; did you mean 'boosting'?"),
        (["--score", "auc"], "--score: the AUC needs a binary outcome"),
    ],
)
def test_errors_name_the_flag(flags, message, capsys):
    sites(lambda dose, site, noise: noise).to_csv("data.csv", index=False)
    assert guarded(compare.main, ["data.csv", *FLAGS, *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_noise_has_no_winner_and_rare_positives_are_ranked():
    found = compare_table(sites(lambda dose, site, noise: noise > 1.1, 80), "site", "y", splits=2, **QUIET)
    assert found.study.succeeded and found.study.main_quantity.name == "auc"
    assert set(found.study.learners) == {"single", "pooled", "shared", "hierarchical", "boosting", "majority"}
    assert not any(lead.clear for lead in found.advice.leads)
    last = found.study.runs.query("n == n.max()").groupby("learner")[["auc", "log_loss"]].mean()
    assert (found.advice.best, found.advice.by_log_loss.best) == (last["auc"].idxmax(), last["log_loss"].idxmin())
    assert found.advice.leads[-1].size == pytest.approx(np.ptp(last["auc"]))
    assert found.pipeline.predict(sites(lambda *_: 0)).dtype == bool


@pytest.mark.slow
def test_new_tasks_are_judged_by_the_number_of_tasks():
    frame = sites(lambda dose, site, noise: dose + noise, 96, 12)
    found = compare_table(frame, "site", "y", learners=["pooled"], hold_out_tasks=True, splits=4, **QUIET)
    assert found.advice.best == "pooled" and "has not seen" in found.advice.sentences[-1]
    assert set(found.study.runs["split_overlap"]) == {3 / 9}
    assert set(found.study.task_differences["effect"]) == {"unclear"}


@pytest.mark.slow
def test_if_every_fit_fails_the_error_is_theirs(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no memory for trees")

    monkeypatch.setattr(BoostingRegressor, "_features", fail)
    with pytest.raises(ConfigError, match="no memory for trees"):
        compare_table(sites(lambda dose, site, noise: noise), "site", "y", learners="boosting", splits=1, **QUIET)


@pytest.mark.slow
def test_the_latest_rows_show_that_a_trend_cannot_be_extrapolated_by_trees():
    frame = sites(lambda dose, site, noise: dose + noise, 240, 12).rename(columns={"y": "y ${seed}"})
    with config_context(enable_metadata_routing=True):
        found = compare_table(frame, "site", "y ${seed}", learners=["hierarchical", "boosting"], time="dose", **QUIET)
    (lead,) = found.advice.leads
    assert (lead.rival, lead.clear) == ("boosting", True) and "latest rows by “dose”" in found.advice.sentences[-1]
    last = found.study.differences.query("n == n.max()")
    assert last["difference"].abs().item() == pytest.approx(lead.size) and last["effect"].item() != "unclear"


@pytest.mark.slow
def test_the_page_s_command_gives_the_same_study():
    sites(lambda dose, site, noise: dose + noise).replace({"site": {"site 1": "it's"}}).to_csv(
        "my data.csv", index=False
    )
    keys = {"learners": ["hierarchical"], "missing": ["-999"], "drop": ["age"], "splits": 2, "seed": 3}
    study = compare_table("my data.csv", "site", "y", **keys, **QUIET).study
    words = shlex.split(TablePresenter(study).reproduce())
    assert guarded(compare.main, [*words[2:], "--n-jobs", "1", "--no-report"]) == 0
    assert load_study("again").runs["risk"].tolist() == study.runs["risk"].tolist()


def test_leads_are_t_intervals_whose_level_relaxes_as_rivals_are_beaten():
    noise = np.array([-3, -1, 1, 3] * 5) / 100
    values = {"best": 1 + 0 * noise, "near": 1.01 + noise, "far": 2 + noise}
    scores = pd.DataFrame(values).rename_axis("replicate").melt(var_name="learner", ignore_index=False).reset_index()
    near, far = leads_of("best", scores.assign(overlap=0.5, units=np.inf), "plain")
    se = noise.std(ddof=1) * np.sqrt(1 / 20 + 0.5)
    assert (far.rival, far.clear, near.clear) == ("far", True, False)
    assert (far.low, near.high) == pytest.approx((1 - t.isf(0.05 / 6, 19) * se, 0.01 + t.isf(0.025, 19) * se), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shared", "hierarchical", "boosting", "majority"])
def test_a_saved_classifier_gives_calibrated_probabilities_for_weighted_rows(name):
    def draw(rows, seed):
        return sites(lambda dose, site, noise: np.where(dose / 10 + noise > 0.5, "b", "a"), rows, seed=seed)

    frame, new = draw(240, 0), draw(2000, 1)
    table = as_table(frame.assign(count=np.where(frame["y"] == "b", 3, 1)), weight="count", positive="a")
    pipeline = lineup.candidates(table, "risk")[name].fitted_pipeline(table, 0)
    probabilities, weight = pipeline.predict_proba(new), np.where(new["y"] == "b", 3, 1)
    assert pipeline.classes_.tolist() == ["a", "b"]
    assert np.average(probabilities[:, 1], weights=weight) == pytest.approx(
        np.average(new["y"] == "b", weights=weight), abs=0.06
    )
    if name != "majority":
        assert log_loss(new["y"], probabilities, sample_weight=weight) < 0.6  # the best possible is 0.5


@pytest.mark.slow
@pytest.mark.parametrize("outcome", [lambda dose, site, noise: dose + noise, lambda dose, *_: (dose // 8).clip(-1, 1)])
@pytest.mark.filterwarnings("ignore:.*(may leak|read as codes)")
def test_a_large_table_s_kernel_methods_take_nystroem_features(outcome, monkeypatch):
    monkeypatch.setattr(lineup, "EXACT_ROWS", 50)
    monkeypatch.setattr(lineup, "MIN_COMPONENTS", 12)
    found = compare_table(sites(outcome), "site", "y", learners=["shared"], splits=1, **QUIET)
    assert found.study.succeeded and found.advice.leads[0].size > found.advice.score
    assert found.pipeline["model"].n_features_in_ == 12 + 1


@pytest.mark.slow
def test_the_findings_name_the_terms_and_the_tasks_that_differ():
    frame = sites(lambda dose, site, noise: 5 * (site == 3) + dose * (1 - 0.4 * (site == 7)) + noise, 800, 20)
    found = describe(as_table(frame), "hierarchical")
    assert set(found.heterogeneity.query("differs")["term"]) == {"level", "dose"}
    standing = found.effects.query("stands_out and abs(estimate) > 0.1").set_index(["task", "term"])["estimate"]
    assert standing.to_dict() == pytest.approx({("site 3", "level"): 4.75, ("site 7", "dose"): -0.38}, rel=0.2)
    assert "above average in “site 3”" in " ".join(found.sentences)

    alike = describe(as_table(sites(lambda dose, site, noise: dose / 10 > noise, 400, 10)), "pooled")
    assert not alike.heterogeneity["differs"].any() and not alike.effects["stands_out"].any()


@pytest.mark.slow
def test_boosting_tells_tasks_apart_and_takes_a_class_of_one_row():
    X, task = np.zeros((300, 1)), np.arange(300) % 3
    assert BoostingRegressor().fit(X, 10.0 * task, task).predict(X[:3], task[:3]) == pytest.approx([0, 10, 20], abs=0.1)
    small = np.arange(540) % 60  # too few rows in each for a categorical feature
    model = BoostingRegressor().fit(np.zeros((540, 1)), small * 1.0, small)
    assert model.predict(np.zeros((60, 1)), small[:60]) == pytest.approx(small[:60], abs=3)
    assert BoostingClassifier().fit(X, np.append(task[:-1] % 2, 2), task).predict_proba(X, task).shape == (300, 3)


@pytest.mark.parametrize(
    ("score", "value", "text"),
    [(0.3, -1e-5, "0.000"), (812.4, 1594.2, "1,594.2"), (2e-4, 1e-5, "0.000010"), (1e-18, 9.43e-19, "9.43×10⁻¹⁹")],
)
def test_a_lead_is_written_as_precisely_as_its_score(score, value, text):
    assert score_format(score)(value) == text
