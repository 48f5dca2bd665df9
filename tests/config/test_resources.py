"""The cores, memory and time that a study is given or told."""

import joblib
import pytest
from helpers import SMALL, run_command

from mtlsim.study.preflight import estimate, resources


@pytest.mark.parametrize(("granted", "n_jobs", "cores"), [("1", -1, 1), ("4", -2, 3), ("99", -1, 16), ("1", 3, 3)])
def test_the_default_uses_the_cores_that_slurm_gave(granted, n_jobs, cores, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", granted)
    assert resources.cores_wanted(n_jobs) == cores


def test_a_job_for_a_cluster_is_not_held_to_this_machines_memory(monkeypatch, capsys):
    submitted = []
    monkeypatch.setattr("mtlsim.cli.hydra_app.launch", lambda requests, _: not submitted.extend(requests))
    monkeypatch.setattr(resources, "available_memory", lambda: 1e8)
    jobs = [*SMALL, "learners=[pooled]", "-m", "seed=1,2"]
    assert run_command(*jobs, "hydra/launcher=submitit_local") == 2
    assert "GB of memory" in capsys.readouterr().err
    assert run_command(*jobs, "hydra/launcher=submitit_slurm", "hydra.launcher.mem_gb=512") == 0
    assert [request.merged.settings["launcher"]["mem_gb"] for request in submitted] == [512, 512]


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_time_beyond_the_pilots_follows_their_growth(power):
    pilots = {n: 0.05 + (n / 1000) ** power for n in (1, 256, 2048)}
    assert estimate._seconds_at(10**5, pilots) == pytest.approx(100**power, rel=0.02)
