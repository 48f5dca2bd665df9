"""The unit of work: one replicate at one N and one point of the axes, for the learners that lack it."""

import json
import pickle
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mtlsim.arrays import Array
from mtlsim.learners import MultiTaskSVC, SingleTaskSVC
from mtlsim.study.design import Learner, Setting
from mtlsim.study.estimators import resolve
from mtlsim.study.fitting import Fit, Fitter
from mtlsim.study.measures import Measures, Row
from mtlsim.study.pictures import take_picture
from mtlsim.study.sampling import Sample, Stream, draw_counts, draw_frequencies, draw_sample, generator
from mtlsim.theory.population import Population, minimise_population

# Thread limits and warning filters belong to the process, so a threaded Dask worker runs one cell at a time.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Cell:
    point: str
    n: int
    replicate: int
    setting: Setting
    learners: dict[str, Learner]
    classes: dict[str, bytes]  # pickled, by estimator name
    pictured: bool = False


@dataclass(frozen=True)
class CellResult:
    point: str
    n: int
    replicate: int
    rows: list[Row]


@dataclass(frozen=True)
class Replay:
    """One learner's cell, computed again. Under `sweep=population`, there is no sample and the model is f^H."""

    sample: Sample | None
    model: Any
    row: dict[str, Any]


def run_cell(cell: Cell) -> CellResult:
    """A learner that raises gives a `failed` row, and the others go on."""
    work, rows = _Work(cell), []
    with _isolated(cell):
        for name in cell.learners:
            row, start = Row(name), time.perf_counter()
            try:
                work.measure(row)
            except (Exception, SystemExit) as error:
                message = " ".join(f"{type(error).__name__}: {error}".split())[:1000]
                known = {key: column for key, column in row.tasks.items() if key in ("p", "m", "bayes_risk")}
                row = Row(name, {"status": "failed", "message": message}, known)
            row.seconds = time.perf_counter() - start
            rows.append(row)
    return CellResult(cell.point, cell.n, cell.replicate, rows)


def replay_cell(cell: Cell, learner: str) -> Replay:
    """Like `run_cell`, but an error keeps its traceback."""
    work, row = _Work(cell), Row(learner)
    with _isolated(cell):
        model = work.measure(row)
    return Replay(work.fitter.sample if cell.setting.train else None, model, row.run)


@contextmanager
def _isolated(cell: Cell) -> Iterator[None]:
    """One BLAS thread, since results change with their number."""
    with _ONE_AT_A_TIME, _thread_pools(tuple(cell.classes.values())).limit(limits=1):  # noqa: SIM117
        with warnings.catch_warnings(action="ignore"):
            yield


@cache
def _thread_pools(classes: tuple[bytes, ...]) -> ThreadpoolController:
    for packed in classes:  # importing a learner may load another threaded library
        with suppress(Exception):
            _unpack(packed)
    return ThreadpoolController()


_unpack = cache(pickle.loads)


@lru_cache(maxsize=16)
def _population(setting: str, params: str, n: int, p: tuple[float, ...]) -> Population:
    """f^H is the same for every replicate with these frequencies."""
    family = Setting.model_validate_json(setting).build()
    return minimise_population(family, np.array(p), n, MultiTaskSVC(**json.loads(params)))


class _Work:
    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    @cached_property
    def fitter(self) -> Fitter:
        cell = self.cell
        seed = int(generator(cell.setting.seed, cell.replicate, Stream.LEARNER).integers(2**31))
        return Fitter(draw_sample(cell.setting, cell.n, cell.replicate), seed)

    def measure(self, row: Row) -> Any:
        """Fill the row, and return the model."""
        spec = self.cell.learners[row.learner]
        return self._trained(row, spec).model if self.cell.setting.train else self._untrained(row, spec).model

    def _population(self, row: Row, params: dict[str, Any], p: Array) -> Population:
        found = _population(self.cell.setting.model_dump_json(), json.dumps(params), self.cell.n, tuple(p))
        row.require(found.converged, "the population minimiser stopped short of its tolerance")
        return found

    def _untrained(self, row: Row, spec: Learner) -> Population:
        cell, family = self.cell, self.cell.setting.build()
        p = draw_frequencies(cell.setting, cell.replicate)
        counts = draw_counts(p, cell.n, cell.setting.seed, cell.replicate)
        row.describe_tasks(family, p, counts)
        population = self._population(row, resolve(spec.params, cell.n, len(family), family.dim), p)
        row.run |= {"gap": population.model.gap_, **population.terms(counts / cell.n)}
        return population

    def _trained(self, row: Row, spec: Learner) -> Fit:
        family, sample = self.cell.setting.build(), self.fitter.sample
        row.describe_tasks(family, sample.p, sample.counts)
        fit = self.fitter.learner(_unpack(self.cell.classes[spec.estimator]), spec)
        measures = Measures(row, fit, family, sample)
        measures.risks()
        if spec.candidates:
            row.run["tuned"] = json.dumps({key: fit.params[key] for key in spec.candidates[0]})
        if spec.estimator == "multitask":
            params = fit.params | {"gamma": fit.functions.kernel.gamma}
            measures.lemmas(self._population(row, params, sample.p) if spec.decomposition else None)
        if spec.interaction:
            params = {key: value for key, value in fit.params.items() if key not in ("coupling", "graph")}
            measures.interaction(self.fitter.fit(SingleTaskSVC, "with_task", params))
        if spec.delta is not None:
            measures.curriculum(spec.delta, len(spec.candidates) or 1)
            if spec.all_orders:
                measures.every_order(spec.delta, len(spec.candidates) or 1)
        if self.cell.pictured:
            row.picture = take_picture(fit, family.tasks)
        return fit
