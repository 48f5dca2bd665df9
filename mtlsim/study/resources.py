"""Estimates of a study's memory and time, and the number of workers that fit."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import psutil

from mtlsim.families import Family
from mtlsim.families.integration import GRIDS, SCRAMBLES, SOBOL_POINTS
from mtlsim.families.lines import ORDER
from mtlsim.solvers import Coupling, Kernel, Problem
from mtlsim.solvers.auto import PROBE_POINTS, dual_cost, lowrank_cost
from mtlsim.solvers.features import factorise
from mtlsim.solvers.lowrank import rank_limit
from mtlsim.study.cell import Cell, run_cell
from mtlsim.study.estimators import resolve
from mtlsim.study.kinds import kind_of
from mtlsim.study.plan import Plan, Point
from mtlsim.validation import ConfigError

PROCESS_BYTES = 0.35e9  # an interpreter with the libraries loaded, and the working-set solver's cache
ROW_BYTES, TASK_ROW_BYTES, ORDER_ROW_BYTES = 3000, 400, 300
PILOT_N = 2048
PROBED_POINTS = 8


@dataclass(frozen=True)
class Budget:
    worker_bytes: float  # for the largest cell
    table_bytes: float
    workers: int
    wanted: int


def available_memory() -> float:
    """Free memory, within the limit of a container or a batch job."""
    free = float(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no cgroup, or the limit is "max"
        group = Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2].strip("/")
        free = min(free, float(Path("/sys/fs/cgroup", group, "memory.max").read_text()))
    return free


def budget(plan: Plan) -> Budget:
    """Refuses a study that cannot fit. A remote cluster's memory is for its owner to size."""
    config, sweep, free = plan.config, plan.config.sweep, available_memory()
    worker = max(_cell_bytes(point, point.shapes[sweep.n[-1]].N) for point in _largest(plan))
    tables = len(sweep.n) * sweep.replicates * sum(map(_row_bytes, plan.points))
    if not config.backend.address:
        _require(f"a cell at N = {sweep.n[-1]:,}", worker, "sweep.n")
    _require("the tables", tables, "sweep")
    wanted = min(config.n_jobs if config.n_jobs > 0 else max(joblib.cpu_count() + 1 + config.n_jobs, 1), plan.cells)
    return Budget(worker, tables, int(np.clip((free - PROCESS_BYTES) // worker, 1, wanted)), wanted)


def estimate_seconds(plan: Plan, cells: list[Cell]) -> float:
    """Seconds on one worker: a small pilot cell, scaled by the solvers' cost model. Good to a small factor."""
    if not cells:
        return 0.0
    point, sizes = _largest(plan)[0], np.array([cell.n for cell in cells])
    pilot = next((cell for cell in cells if cell.point == point.key), cells[0])

    def timed(n: int) -> tuple[float, float]:
        """The first replicate at this N, which also finds f^H, and a later one."""
        clock = [time.perf_counter()]
        for replicate in (0, 1):
            run_cell(replace(pilot, n=n, replicate=replicate, pictured=False))
            clock.append(time.perf_counter())
        return clock[1] - clock[0], clock[2] - clock[1]

    small = int(min(sizes.min(), PILOT_N // 8))
    large = int(min(sizes.max(), 8 * PILOT_N if point.dim == 1 else PILOT_N))
    run_cell(replace(pilot, n=2, pictured=False))  # compiles, and builds the integration rules
    (first_small, base), (first, later) = timed(small), timed(large)
    rank = _rank(point, large)
    cost = {n: min(lowrank_cost(n, rank), dual_cost(n)) for n in {small, large, *sizes.tolist()}}
    slope = max(later - base, 0) / (cost[large] - cost[small]) if large > small and point.setting.train else 0
    once = max(first - later, first_small - base, 0) * len({(cell.point, cell.n) for cell in cells})
    return once + sum(base + slope * (cost[n] - cost[small]) for n in sizes.tolist())


def _largest(plan: Plan) -> list[Point]:
    """The points likely to be the most demanding; measuring the rank at thousands would take too long."""

    def size(point: Point) -> tuple[int, int, float]:
        gammas = [spec.params.get("gamma") for spec in point.learners.values()]
        return point.dim, point.tasks, max((gamma for gamma in gammas if isinstance(gamma, float)), default=0)

    return sorted(plan.points, key=size, reverse=True)[:PROBED_POINTS]


def _row_bytes(point: Point) -> float:
    orders = sum(spec.all_orders for spec in point.learners.values()) * np.prod(np.arange(1, min(point.tasks, 7) + 1))
    return len(point.learners) * (ROW_BYTES + point.tasks * TASK_ROW_BYTES) + float(orders) * ORDER_ROW_BYTES


def _nodes(tasks: int, dim: int, resolution: float) -> float:
    if dim in GRIDS:
        return float(tasks * 1.5 * ORDER * np.prod(GRIDS[dim]) * resolution**dim)
    return tasks * SCRAMBLES * SOBOL_POINTS * resolution


def require_memory_for_rules(family: Family) -> None:
    _require("integration", 8 * (family.dim + 6) * _nodes(len(family), family.dim, family.resolution), "tasks")


def _require(what: str, size: float, key: str) -> None:
    if size > (free := available_memory()):
        raise ConfigError(
            f"{what} would need about {size / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is free", key
        )


def _cell_bytes(point: Point, n: int) -> float:
    tasks, dim = point.tasks, point.dim
    nodes = _nodes(tasks, dim, point.setting.resolution)
    fitted = n if point.setting.train else 0
    if dim in GRIDS and any(spec.decomposition for spec in point.learners.values()):
        fitted = max(fitted, int(nodes / 2))  # f^H is fitted to nodes with both labels
    # Under a gigabyte even at the highest rank, measuring the rank is not worth its time.
    rank = _rank(point, fitted) if fitted * 1500 * 8 > 1e9 else min(20**dim, 500)
    if fitted and lowrank_cost(fitted, rank) > dual_cost(fitted):
        features = fitted * tasks  # the working-set path holds a coefficient for each point and task
    else:
        features = fitted * rank + 3 * tasks * rank**2
    return PROCESS_BYTES + 8 * (nodes * (dim + 6) + fitted * (6 * dim + 30) + features)


def _rank(point: Point, n: int) -> int:
    """The kernel's numerical rank on a probe sample, for the most demanding built-in learner."""
    family = point.family()
    rng, kernels = np.random.default_rng(0), set()
    X = np.concatenate([family.tasks[t].sample(PROBE_POINTS // 4, rng)[0] for t in (0, len(family) - 1)])
    for spec in point.learners.values():
        if "kernel" in kind_of(spec.estimator).inherits:
            params = resolve(spec.params, point.variables(max(point.shapes)))
            kernels.add(
                Kernel(
                    params["kernel"],
                    1 / X.var() / point.dim if params["gamma"] == "scale" else params["gamma"],
                )
            )
    ones, ranks = np.ones(len(X)), [1]
    for kernel in kernels:
        probe = Problem(X, ones, np.zeros(len(X), int), ones, ones, kernel, Coupling.independent(np.ones(1)))
        features = factorise(probe, 1e-6 / max(n, 100), len(X) * 3 // 4)
        # All N points need a few more features than a probe does.
        ranks.append(int(1.2 * len(features.values)) if features.complete else rank_limit(probe) * 100)
    return max(ranks)
