"""The columns of a study of a table."""

import numpy as np
import pandas as pd
import pytest
from helpers import small_study

ROWS = {"a": 80, "b": 40, "c": 24}  # a quarter of each is held out
RNG = np.random.default_rng(0)
X = RNG.normal(size=144)
FRAME = pd.DataFrame({"site": np.repeat([*ROWS], [*ROWS.values()]), "x": X, "y": X + RNG.normal(size=144) > 0})
LEARNERS = ["multitask", "single", "pooled"]
SPLITS = 4


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    FRAME.to_csv(folder / "data.csv", index=False)
    source = {"kind": "table", "path": str(folder / "data.csv"), "task": "site", "label": "y"}
    sweep = ["sweep.n=[60]", f"sweep.replicates={SPLITS}"]
    return small_study(sweep, family=source, learners=LEARNERS, out=folder / "study")


@pytest.mark.slow
def test_the_held_out_rows_and_their_overlap(study):
    assert study.tasks["held_out"].tolist() == [20, 10, 6] * len(LEARNERS) * SPLITS
    np.testing.assert_allclose(study.runs["split_overlap"], 36 / 108)


def test_a_target_s_scores_are_plain_means_over_its_tasks():
    source = {"kind": "table", "path": FRAME, "task": "site", "label": "y"}
    study = small_study("sweep.n=[60]", "learners=[pooled]", family=source, target=[0, 2])
    means = study.tasks.query("task != 1").groupby("replicate")[["risk", "auc"]].mean()
    np.testing.assert_allclose(study.runs[["target_risk", "target_auc"]], means)
