"""What users stored with an earlier release opens whole. The fixtures are never regenerated."""

import json
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from sklearn.base import clone, is_regressor

from mtlsim import ConfigError, figures, load_study, read_table, run_study
from mtlsim.cli import guarded

FIXTURES = ROOT / "tests/fixtures"
EARLIER, LAST = FIXTURES / "release-3ae8c7d", FIXTURES / "release-ca54d26"
FOLDERS = sorted(path.parent.relative_to(FIXTURES).as_posix() for path in FIXTURES.rglob("study.sqlite"))


def copy_of(name):
    return shutil.copytree(FIXTURES / name, Path("old"))


@pytest.mark.parametrize("release", [EARLIER, LAST], ids=lambda path: path.name)
def test_pickled_estimators_predict_the_same_and_can_be_refitted(release):
    stored = pickle.loads((release / "estimators.pickle").read_bytes())
    X, task = stored["X"], stored["task"]
    for model, values in stored["models"]:
        predict, y = (model.predict, stored["z"]) if is_regressor(model) else (model.decision_function, stored["y"])
        np.testing.assert_allclose(predict(X, task=task), values, atol=1e-9)
        assert clone(model).fit(X, y, task=task).score(X, y, task=task) > 0.5


@pytest.mark.parametrize(
    ("model", "table", "name"),
    [
        (EARLIER / "compared/model.joblib", EARLIER / "sites.csv", None),
        (LAST / "compared/model.joblib", LAST / "doses.csv", "hierarchical"),
        (LAST / "boosting.joblib", LAST / "doses.csv", "boosting"),
        (LAST / "shared.joblib", LAST / "doses.csv", "shared"),
    ],
)
def test_a_model_that_compare_saved_predicts_the_same(model, table, name):
    expected = json.loads(table.with_name("predictions.json").read_text(encoding="utf-8"))
    predicted = joblib.load(model).predict(read_table(table)).tolist()
    assert predicted == (pytest.approx(expected[name], rel=1e-9) if name else expected)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_stored_study_opens_whole_without_its_code_and_is_left_unchanged(name):
    study = load_study(copy_of(name))
    assert study.complete
    for title in ("runs", "tasks", "orders"):
        if Path(f"old/{title}.csv").exists():
            stored = pd.read_csv(f"old/{title}.csv", dtype={"task_name": str})
            # The order of the learners is the reader's to choose.
            stored, read = (each.sort_values("learner", kind="stable") for each in (stored, getattr(study, title)))
            stored = stored.select_dtypes("number").dropna(axis="columns", how="all")
            np.testing.assert_allclose(read[stored.columns].astype(float), stored, rtol=1e-9, atol=1e-300)
    assert len(study.summary) and len(study.differences)
    assert Path("old/study.sqlite").read_bytes() == (FIXTURES / name / "study.sqlite").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-1", "release-3ae8c7d/compared", "release-ca54d26/compared"])
def test_a_stored_study_gets_a_report(name):
    Path("drawn").mkdir()
    shutil.copy(FIXTURES / name / "study.sqlite", "drawn")
    assert guarded(figures.main, ["drawn"]) == 0
    assert list(Path("drawn/figures").glob("*.png"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("format-1", "the first release wrote it"), ("release-3ae8c7d/table", "splits were stratified by class")],
)
def test_a_study_whose_rules_are_gone_is_not_extended(name, cause):
    with pytest.raises(ConfigError, match=f"opens, but cannot be extended, since .*{cause}"):
        run_study(out=copy_of(name), progress=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_study_of_the_last_release_is_upgraded_when_it_is_extended():
    shutil.copy(LAST / "own.py", ".")
    before = load_study(copy_of("release-ca54d26/simulated"))
    after = run_study("sweep.replicates=3", "learners=[single,mine]", config_name="old/config.yaml", out="old")
    assert len(after.runs) == len(before.runs) * 5 // 4
    kept = after.runs.query("replicate < 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(kept[before.runs.columns], before.runs)
    assert "old_rules" not in load_study("old").header.meta
