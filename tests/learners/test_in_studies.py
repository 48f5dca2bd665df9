import pytest
from helpers import small_study

NEW = ["multitask_cv", "subspace", "robust", "online"]


@pytest.mark.parametrize("tuning", [[], ["tuning.folds=2", "tuning.scales=[0.1,1]", "tuning.shares=[0.1,0.9]"]])
def test_the_learners_run_in_a_study(tuning):
    cheap = ["learner.multitask_cv.params={Cs: 1, cv: 2}", "sweep.n=[200]", "sweep.replicates=1"]
    runs = small_study(*cheap, *tuning, learners=NEW).runs.set_index("learner").loc[NEW]
    assert (runs["status"] == "ok").all(), runs["message"]
    assert (runs["excess_risk"] < 0.1).all()  # a constant answer has about 0.3
    assert (runs["gap"].drop("online") <= 1e-6).all()
