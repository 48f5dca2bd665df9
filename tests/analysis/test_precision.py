"""Adding replicates and sizes, where they are needed, until slopes are precise or claims are settled."""

import pytest
from helpers import assert_same_tables

from calibration.intervals import stopped_coverage
from mtlsim import load_study, run_study, simulation
from mtlsim.analysis.precision import doubled, next_replicates, next_size

SIZES = [2**k for k in range(4, 15)]


def generate(rng, n, start):
    noise = rng.chisquare(30, 30)[int(n).bit_length()] / 30  # the stream is the same at every n
    return {"X": [[0.0]], "y": [0.0], "task": [0], "size": n + start, "noise": noise}


def root(size, noise):
    return {"error": noise * size**-0.5}


def steep(size, noise):
    return {"error": noise**0.3 / size}


def study(*overrides, start=0, sweep=(), out=False, **values):
    return run_study(
        *overrides,
        family={"kind": "function", "generate": generate},
        vars={"start": start},
        learner={"root": root, "steep": steep},
        sweep={"n": SIZES, "replicates": 10, **dict(sweep)},
        n_jobs=1,
        progress=False,
        report=False,
        out=out,
        **values,
    )


def counts(results, learner):
    return results.runs[results.runs["learner"] == learner].groupby("n").size()


CLOSE = {"close": {"quantity": "error", "rate": "n^(-0.57)"}}


@pytest.mark.parametrize(
    ("replicates", "width", "cap", "expected"),
    [(5, 0, 500, 20), (5, 0, 8, 8), (30, 0.1, 500, 30), (30, 0.101, 500, 45), (40, 0.16, 500, 113), (30, 9, 500, 120)],
)
def test_steps(replicates, width, cap, expected):
    assert next_replicates(replicates, width, 0.1, cap) == expected


def test_no_step_passes_its_limit():
    assert [doubled(each, 500) for each in (2, 30, 240, 499)] == [20, 60, 500, 500]
    assert [next_size([100, 1000], most) for most in (None, 1200, 5000, 10**6)] == [None, None, 5000, 10_000]


def test_intervals_cover_after_stopping():
    coverage, replicates = stopped_coverage(0.25, studies=300)
    assert coverage >= 0.92
    assert replicates > 22  # or few studies would have gone on


def test_precision_is_reached_by_the_sizes_of_the_slopes():
    found = study(sweep={"precision": 0.05})
    assert 0.02 < (found.rates["high"] - found.rates["low"]).max() <= 0.05
    assert counts(found, "root")[256] == 10 < 20 < counts(found, "root")[512]
    with pytest.warns(UserWarning, match=r"precision=0.01 was not reached: with 12 replicates"):
        study(sweep={"precision": 0.01, "max_replicates": 12})


def test_replicates_go_only_to_the_cells_of_an_open_claim():
    found = study(sweep={"until_settled": True}, claims=CLOSE)
    assert found.complete
    assert set(found.claims.query("asked")["verdict"]) == {"compatible"}
    assert set(counts(found, "steep")) == {10}
    assert counts(found, "root")[32] == 10 < counts(found, "root")[64] == counts(found, "root")[SIZES[-1]]
    assert set(found.compare("error")["replicates"]) == {10}


@pytest.mark.slow
def test_a_resumed_study_takes_the_same_steps(monkeypatch):
    whole, run_pending, steps = (
        study(sweep={"until_settled": True}, claims=CLOSE, out="whole"),
        simulation.run_pending,
        [],
    )

    def stop_at_the_third_step(*arguments):
        steps.append(arguments)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return run_pending(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(simulation, "run_pending", stop_at_the_third_step)
        study(sweep={"until_settled": True}, claims=CLOSE, out="stopped")
    assert not load_study("stopped").complete
    assert_same_tables(whole, study(sweep={"until_settled": True}, claims=CLOSE, out="stopped"))


def test_max_n_carries_a_claim_past_a_slow_start():
    design = {"start": 3000, "claims": {"true": {"quantity": "error", "rate": "1 / n", "learners": "steep"}}}
    sweep = {"n": SIZES[:9], "replicates": 20, "until_settled": True}
    with pytest.warns(UserWarning, match="raise sweep.max_n"):
        assert study(sweep=sweep, **design).claims.query("asked")["verdict"].item() == "inconclusive"
    found = study(sweep=sweep | {"max_n": 10**7}, **design)
    assert found.claims.query("asked")["verdict"].item() == "compatible"
    assert counts(found, "root").index.max() == SIZES[8] < counts(found, "steep").index.max() < 10**7
