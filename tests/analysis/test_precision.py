"""Adding replicates until the slopes' intervals are narrow, or until the study's claims are settled."""

import pytest
from helpers import assert_same_tables, small_study

from calibration import verdicts as calibrate
from mtlsim import ConfigError, api, load_study
from mtlsim.analysis.precision import next_replicates

STUDY = [
    "sweep=population",
    "learners=[multitask]",
    "kernel.name=linear",
    "sweep.n=[1e2,1e3,1e4]",
    "sweep.replicates=5",
    "sweep.precision=0.15",
]


@pytest.mark.parametrize(
    ("replicates", "width", "cap", "expected"),
    [
        (5, 0, 500, 20),
        (5, 0, 8, 8),
        (30, 0.1, 500, 30),
        (30, 0.101, 500, 45),
        (40, 0.16, 500, 113),
        (30, 9, 500, 120),
        (30, 9, 50, 50),
        (60, 9, 50, 60),
    ],
)
def test_steps(replicates, width, cap, expected):
    assert next_replicates(replicates, width, 0.1, cap) == expected


@pytest.mark.slow
def test_intervals_cover_after_stopping():
    coverage, replicates = calibrate.stopped_coverage(0.25, studies=300)
    assert coverage >= 0.92
    assert replicates > 22  # or few studies would have gone on


@pytest.mark.slow
def test_a_study_reaches_its_precision_whether_or_not_it_is_stopped(monkeypatch):
    whole = small_study(STUDY, out="whole")
    assert 0.05 < (whole.rates["high"] - whole.rates["low"]).max() <= 0.15
    assert whole.rates["replicates"].min() > 20
    assert whole.complete

    run_pending = api.run_pending

    def stop_within_the_third_step(plan, *arguments):
        if plan.config.sweep.replicates > 20:
            run_pending(plan.with_replicates(23), *arguments)
            raise KeyboardInterrupt
        return run_pending(plan, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(api, "run_pending", stop_within_the_third_step)
        small_study(STUDY, out="stopped")
    assert not load_study("stopped").complete
    assert_same_tables(whole, small_study(STUDY, out="stopped", n_jobs=2))


@pytest.mark.slow
def test_the_cap_stops_it_with_a_warning():
    with pytest.warns(UserWarning, match=r"precision=0.15 was not reached: with 8 replicates"):
        assert small_study(STUDY, "sweep.max_replicates=8").runs["replicate"].max() == 7


@pytest.mark.slow
def test_replicates_are_added_only_while_they_would_settle_a_claim():
    def settled(*overrides, **claim):
        claims = {"mine": {"quantity": "frequency_error", **claim}}
        study = small_study(STUDY[:4], "sweep.until_settled=true", *overrides, claims=claims)
        return study.claims.query("asked")["verdict"].item(), study.runs["replicate"].nunique()

    verdict, replicates = settled(rate="n^(-1/2)")
    assert verdict == "compatible"
    assert 2 < replicates < 500
    assert settled("out=short", rate="n^(-1/2)", window=[100, 1000]) == ("inconclusive", 2)
    with pytest.raises(ConfigError, match="needs a claim"):
        small_study("sweep.until_settled=true")
