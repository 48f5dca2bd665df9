"""The unit of work: one replicate at one N and one point of the axes, for the learners that lack it."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from joblib import parallel_config
from threadpoolctl import ThreadpoolController

from mtlsim.config.allotment import target_tasks
from mtlsim.execution.isolation import announce, compiling_is_free
from mtlsim.store.design import Learner, Setting
from mtlsim.store.rows import OUTLOOK, CellResult, Row
from mtlsim.store.streams import Stream, generator, global_state_kept, seed_global_generators
from mtlsim.study.clock import wall_clock
from mtlsim.study.fitted import FittedCell
from mtlsim.study.learners.estimators import estimator_of
from mtlsim.study.learners.fitting import Fitter
from mtlsim.study.learners.results import NoPredictions
from mtlsim.study.measuring import Measure, built_in_measures, columns
from mtlsim.study.own_measures import as_measure, record_failure, take_own, take_returned
from mtlsim.study.pictures import take_picture
from mtlsim.study.sampling import Sample
from mtlsim.study.sources import source_of
from mtlsim.usercode import helpers_importable, unpack


@dataclass(frozen=True)
class Cell:
    point: str
    n: int
    replicate: int
    setting: Setting
    learners: dict[str, Learner]
    code: dict[str, bytes]  # pickled, by dotted path
    pictured: bool = False
    measures: dict[str, str] = field(default_factory=dict)  # the user's own, each with its dotted path

    @property
    def sampled(self) -> bool:
        """Whether it has a sample. If not, it is about the population."""
        return self.setting.train and self.replicate != OUTLOOK

    @property
    def runs_outside_code(self) -> bool:
        """Whether it calls anything that was named by a dotted path."""
        return any("." in path for path in self.code)


@dataclass(frozen=True)
class Replay:
    """One learner's cell, computed again. Under `sweep=population`, there is no sample and the model is f^H.

    Attributes
    ----------
    sample : Sample or None
        The training data.
    model : estimator
        The fitted learner.
    row : dict
        What was measured, by column of runs.csv.
    differences : list of str
        How the row differs from the stored one, in words. It is empty if they agree.
    """

    sample: Sample | None
    model: Any
    row: dict[str, Any]
    differences: list[str] = field(default_factory=list)


class Step(NamedTuple):
    """A learner's fit with its scoring, or one of the user's measures of it."""

    learner: str
    measure: str | None = None


DRAWING = Step("")  # of the tasks and the sample, which all learners share


class StepLost(Exception):
    """The step ended its process in an earlier attempt at this cell."""


@dataclass(frozen=True)
class Steps:
    """The limits on one attempt at a cell. A step in `lost` is not run again, and fails with that cause."""

    time_limit: float | None = None
    lost: dict[Step, str] = field(default_factory=dict)
    announced: bool = True  # to the parent process

    def begin(self, step: Step, limited: bool = True) -> None:
        """Blame this step for a death from now on, and give it the whole time limit, or none."""
        if step in self.lost:
            raise StepLost(self.lost[step])
        if self.announced:
            announce(step, self.time_limit if limited else None)


def run_cell(cell: Cell, steps: Steps | None = None) -> CellResult:
    """A learner that raises, or whose step is lost, gives a `failed` row, and the others go on."""
    return run_cells([cell], steps)[0]


def run_cells(cells: Sequence[Cell], steps: Steps | None = None) -> list[CellResult]:
    """The same for cells of one point of the axes. No row depends on which cells it is computed with."""
    steps = steps or Steps()
    # Once glibc has freed a block this large, it keeps smaller ones, and a cell's arrays cause no page faults.
    np.empty(2**24, np.uint8)
    with _reproducible(cells[0]), compiling_is_free() if steps.time_limit is not None else nullcontext():
        return [CellResult(cell.point, cell.n, cell.replicate, _rows(cell, steps)) for cell in cells]


def _rows(cell: Cell, steps: Steps) -> list[Row]:
    """All learners share the time of drawing, and equal ones that of their fit, whichever of them came first."""
    start, draw = wall_clock(), cache(partial(_draw, cell))
    rows = [_row(cell, name, draw, steps) for name in cell.learners]
    drawing = (wall_clock() - start - sum(row.seconds for row in rows)) / len(rows)
    equals: dict[Any, list[Row]] = defaultdict(list)
    for row, spec in zip(rows, cell.learners.values(), strict=True):
        code = cell.code.get(spec.estimator, spec.estimator)  # one function may stand under two names
        equals[code, spec.fit, repr((spec.params, spec.candidates))].append(row)
    for group in equals.values():
        seconds = drawing + fmean(row.seconds for row in group)
        for row in group:
            row.seconds = seconds
    return rows


def _row(cell: Cell, name: str, draw: Callable[[float | None], Fitter], steps: Steps) -> Row:
    """`sys.exit` ends the process, as a signal handler means it to. Users' code runs in a child, whose end is a row."""
    row, subject, start = Row(name), "drawing the data", None
    known_tasks: dict[str, list[Any]] = {}  # what a failed row keeps
    try:
        steps.begin(DRAWING, limited=False)
        fitted = _describe(cell, draw(_bin_width(cell, name)), row)
        subject, start, known_tasks = f"the learner {name}", wall_clock(), dict(row.tasks)
        _fit(cell, fitted, steps)
        _measure(cell, fitted, steps)
    except Exception as error:
        row = Row(name, {"status": "failed"}, known_tasks)
        if isinstance(error, StepLost):
            row.say(f"{subject} {error}")
        elif isinstance(error, MemoryError):
            row.say(f"MemoryError: {subject} ran out of memory. {error}")
        else:
            row.say(f"{type(error).__name__}: {error}")
    row.seconds = 0.0 if start is None else wall_clock() - start
    return row


def replay_cell(cell: Cell, learner: str) -> Replay:
    """Like `run_cell`, but an error keeps its traceback. The caller's global random state is left as it was."""
    with global_state_kept(), _reproducible(cell):
        fitted = _describe(cell, _draw(cell, _bin_width(cell, learner)), Row(learner))
        _fit(cell, fitted, Steps())
        _measure(cell, fitted, Steps())
        return Replay(fitted.sample if fitted.trained else None, fitted.model, fitted.row.run)


def _bin_width(cell: Cell, learner: str) -> float | None:
    """A huge sample may be merged into weighted rows, unless the user's own measures will read it."""
    if cell.measures or not cell.sampled:
        return None
    return source_of(cell.setting).bin_width(cell.n, cell.replicate, cell.code, cell.learners[learner])


def _draw(cell: Cell, bin_width: float | None) -> Fitter:
    setting, n, replicate = cell.setting, cell.n, max(cell.replicate, 0)
    seed = int(generator(setting.seed, replicate, Stream.LEARNER).integers(2**31))
    _seed_global_generators(cell, "draw")
    sample = source_of(setting).draw(n, replicate, cell.code, sampled=cell.sampled, bin_width=bin_width)
    names = setting.names(n, sample.shape)
    target = None if setting.target is None else target_tasks(setting.target, names)
    return Fitter(sample, seed, names, cell.code, target)


def _describe(cell: Cell, fitter: Fitter, row: Row) -> FittedCell:
    """Fill in what is known before the learner is fitted."""
    spec, sample = cell.learners[row.learner], fitter.sample
    estimator = estimator_of(spec, cell.code)
    fitted = FittedCell(cell.setting, cell.n, max(cell.replicate, 0), fitter, spec, estimator, row)
    row.tasks |= {"p": sample.p.tolist(), "m": sample.counts.tolist()}
    for measure in _measures(cell, fitted):
        if not measure.needs_fit:
            _take(measure, fitted)
    return fitted


def _fit(cell: Cell, fitted: FittedCell, steps: Steps) -> None:
    steps.begin(Step(fitted.learner))
    _seed_global_generators(cell, "fit")
    if fitted.trained:
        fitted.require(fitted.fit.converged, "the fit stopped short of its tolerance")
        fitted.violates([])
        fitted.row.fit_seconds = fitted.fit.seconds
        if fitted.spec.function:
            take_returned(fitted, json.loads(cell.point))
        if fitted.spec.candidates:
            fitted.row.run["tuned"] = json.dumps({key: fitted.params[key] for key in fitted.spec.candidates[0]})


def _measure(cell: Cell, fitted: FittedCell, steps: Steps) -> None:
    steps.begin(Step(fitted.learner), limited=False)
    _seed_global_generators(cell, "score")  # again, since equal learners share one fit
    for measure in _measures(cell, fitted):
        if measure.needs_fit:
            # A prediction may hang too.
            steps.begin(Step(fitted.learner), limited=fitted.trained and not fitted.fit.has_functions)
            _take(measure, fitted)
    if cell.pictured and fitted.trained:
        with suppress(NoPredictions):
            fitted.row.picture = take_picture(fitted.fit, fitted.family.tasks)
    if fitted.trained:
        fitted.row.warn(fitted.fit.warned)
    for name, path in cell.measures.items():
        _seed_global_generators(cell, f"measure {name}")
        try:
            steps.begin(Step(fitted.learner, name))
            take_own(as_measure(name, unpack(cell.code[path])), fitted, json.loads(cell.point))
        except StepLost as cause:
            record_failure(fitted.row, name, f"it {cause}")


def _measures(cell: Cell, fitted: FittedCell) -> list[Measure]:
    possible = built_in_measures(source_of(cell.setting).scoring)
    if cell.replicate == OUTLOOK:
        possible = [each for each in possible if each.outlook]
    return [each for each in possible if each.applies(fitted.spec) and (fitted.trained or not each.needs_sample)]


def _take(measure: Measure, fitted: FittedCell) -> None:
    try:
        fitted.row.add(columns(measure, measure(fitted), fitted))
    except NoPredictions as cause:
        if fitted.fit.linear is not None:  # a method that only estimates is not expected to have a risk
            fitted.row.say(str(cause))


def _seed_global_generators(cell: Cell, purpose: str) -> None:
    if cell.runs_outside_code:  # built-in parts never draw from them
        seed_global_generators(cell.setting.seed, max(cell.replicate, 0), purpose)


@contextmanager
def _reproducible(cell: Cell) -> Iterator[None]:
    """One BLAS thread and no nested jobs, since results change with their number and their order."""
    code = tuple(cell.code.values())
    with (
        helpers_importable(code),
        _thread_pools(code).limit(limits=1),
        parallel_config(backend="sequential"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


@cache
def _thread_pools(code: tuple[bytes, ...]) -> ThreadpoolController:
    for packed in code:  # importing a learner may load another threaded library
        with suppress(Exception):
            unpack(packed)
    return ThreadpoolController()
