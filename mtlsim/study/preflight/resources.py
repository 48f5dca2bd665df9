"""An estimate of the memory that a cell needs, and the number of workers that fit."""

import math
import os
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from scipy.linalg.lapack import dpstrf
from sklearn.metrics.pairwise import rbf_kernel

from mtlsim.execution.memory import available_memory
from mtlsim.families import Family
from mtlsim.families.integration import GRIDS, SCRAMBLES, sobol_points
from mtlsim.families.lines import ORDER
from mtlsim.solvers.kernel_cache import STORED_ENTRIES
from mtlsim.solvers.lowrank import MAX_BLOCK_ENTRIES
from mtlsim.solvers.smo import CACHE_ENTRIES
from mtlsim.study.binning import bin_count
from mtlsim.study.learners.estimators import resolve
from mtlsim.study.learners.types import learner_type
from mtlsim.study.plan import Plan
from mtlsim.study.point import Point
from mtlsim.validation import ConfigError

PROCESS_BYTES = 0.35e9  # an interpreter with the libraries loaded, and a small fit
ROW_BYTES, TASK_ROW_BYTES = 3000, 400
PROBED_POINTS = 8  # of the axes
PROBE_ROWS = 1000  # for measuring a kernel's rank


@dataclass(frozen=True)
class Budget:
    worker_bytes: float  # for the largest cell
    workers: int
    wanted: int


def budget(plan: Plan) -> Budget:
    """Refuses a study that cannot fit on this machine. A cluster's memory is for its owner to size."""
    config, sweep = plan.config, plan.config.sweep
    worker = max(_cell_bytes(point, bool(config.measures)) for point in most_demanding(plan))
    wanted = min(cores_wanted(config.n_jobs), plan.cells)
    if plan.request.runs_elsewhere:
        return Budget(worker, wanted, wanted)
    if not config.backend.address:
        _require(f"a cell at N = {sweep.n[-1]:,}", worker, "sweep.n")
    rows = sum(len(point.learners) * (ROW_BYTES + point.tasks * TASK_ROW_BYTES) for point in plan.points)
    _require("the tables", len(sweep.n) * sweep.replicates * rows / (config.shard[1] if config.shard else 1), "sweep")
    return Budget(worker, int(np.clip((available_memory() - PROCESS_BYTES) // worker, 1, wanted)), wanted)


def cores_wanted(n_jobs: int) -> int:
    """−1 is every core that this process may use, −2 all but one, and so on."""
    cores, granted = joblib.cpu_count(), os.environ.get("SLURM_CPUS_PER_TASK", "")
    if granted.isdecimal():  # not every cluster binds a job to its cores
        cores = min(cores, int(granted))
    return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


def most_demanding(plan: Plan) -> list[Point]:
    """The points likely to need most; measuring the rank at thousands would take too long."""

    def size(point: Point) -> tuple[int, int, int, float]:
        gammas = [spec.params.get("gamma") for spec in point.learners.values()]
        widest = max((gamma for gamma in gammas if isinstance(gamma, float)), default=0)
        return point.dim, point.shapes[max(point.shapes)].N, point.tasks, widest

    return sorted(plan.points, key=size, reverse=True)[:PROBED_POINTS]


def require_memory_for_rules(family: Family) -> None:
    """Refuses a family whose integration rules cannot fit."""
    _require("integration", 8 * (family.dim + 6) * _nodes(family), "tasks")


def _require(what: str, size: float, key: str) -> None:
    if size > (free := available_memory()):
        raise ConfigError(
            f"{what} would need about {size / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is free", key
        )


def _nodes(family: Family) -> float:
    if family.dim in GRIDS:
        return float(len(family) * 1.5 * ORDER * math.prod(GRIDS[family.dim]) * family.resolution**family.dim)
    return len(family) * SCRAMBLES * sobol_points(len(family), family.dim) * family.resolution


def _cell_bytes(point: Point, measured: bool) -> float:
    """The data, the integration rules and the fit, at the largest n. A user's own measures get a sample unbinned."""
    n, tasks, dim, specs = max(point.shapes), point.tasks, point.dim, point.learners.values()
    inherited = [resolve(spec.params, point.variables(n)) for spec in specs if "kernel" in learner_type(spec).inherits]
    kernels = [params for params in inherited if params["kernel"] != "linear"]
    total = fitted = point.shapes[n].N if point.setting.train else 0
    nodes = 0.0
    if point.source.scoring == "integration":
        family = point.family()
        all_linear = all(spec.params.get("kernel", "linear") == "linear" for spec in specs)
        in_closed_form = family.linear and all_linear and family.tasks[0].exact_bayes_risk() is not None
        nodes = _nodes(family) if any(spec.risks for spec in specs) and not in_closed_form else 0
        widths = [point.source.bin_width(n, 0, point.code, spec) for spec in specs]
        if total and not measured and all(widths):
            fitted = bin_count(family, min(filter(None, widths)))
        if dim in GRIDS and any(spec.decomposition for spec in specs):
            fitted = max(fitted, int(nodes / 2))  # a population problem is fitted to nodes with both labels
    rank = _rank(point, kernels, fitted) if kernels else min(dim, fitted) if inherited else 0
    # The solvers hold features for each point if the rank is low, and otherwise rows of the kernel.
    fit = fitted * tasks if rank is None else fitted * rank + 3 * min(tasks * rank**2, MAX_BLOCK_ENTRIES)
    if kernels and (rank is None or dim > 2):
        entries = fitted**2 / 2  # of the points that move: in single precision for a fit, and double along a search
        fit += min(entries, CACHE_ENTRIES) / 2 + any(spec.candidates for spec in specs) * min(entries, STORED_ENTRIES)
    numbers = nodes * (dim + 6) + fitted * (4 * dim + 30) + tasks * (8 * dim + 400) + fit
    return PROCESS_BYTES + max(26 * total, 8 * numbers)  # drawing takes 26 bytes for each point


def _rank(point: Point, kernels: list[dict[str, Any]], fitted: int) -> int | None:
    """The highest numerical rank of these kernels on a probe sample, or None if it is not low or not known."""
    if fitted * PROBE_ROWS * 8 <= 1e9:  # small even at the highest rank, so measuring it is not worth the time
        return min(20 ** min(point.dim, 3), 500, fitted)
    if point.source.scoring != "integration" or any(params["kernel"] != "rbf" for params in kernels):
        return None
    tasks, rng = point.family().tasks, np.random.default_rng(0)
    X = np.concatenate([task.sample(PROBE_ROWS // 2, rng)[0] for task in (tasks[0], tasks[-1])])
    gammas = {1 / (X.var() * point.dim) if params["gamma"] == "scale" else params["gamma"] for params in kernels}
    found = dpstrf(rbf_kernel(X, gamma=max(gammas)), tol=max(1e-6 / fitted, 1e-13))[2]
    rank = int(1.2 * found)  # all N points need a few more features than a probe does
    return rank if rank < 0.9 * PROBE_ROWS else None
