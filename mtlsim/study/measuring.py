"""What a measure is, and how its results become columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from mtlsim.arrays import Array
from mtlsim.estimates import Estimate, estimate_columns, estimate_lines
from mtlsim.store.design import Learner
from mtlsim.store.rows import Row
from mtlsim.study.fitted import FittedCell
from mtlsim.study.quantities import Quantity
from mtlsim.usercode import declared_in
from mtlsim.validation import at_key, closest

# The columns that every study has, whatever it measures.
RESERVED = (
    *("learner", "n", "replicate", "task", "p", "m"),
    *("status", "tuned", "violations", "message", "replay", "fit_seconds"),
)


@dataclass(frozen=True)
class PerTask:
    """A number for each task, as a measure or a method returns it. tasks.csv gets the numbers.

    Parameters
    ----------
    values : array-like of shape (T,)
        The numbers.
    overall : float, optional
        What runs.csv gets. By default it is their mean, weighted by the tasks' frequencies.
    """

    values: Any
    overall: float | None = None


def _every_learner(spec: Learner) -> bool:
    return True


def integrates(spec: Learner) -> bool:
    """Whether a learner's risks are wanted. Under `risks: false`, nothing is integrated."""
    return spec.risks


@dataclass(frozen=True)
class Measure:
    """A function of a `FittedCell`, with what the tables and figures need to know of it. See `measure`."""

    name: str
    compute: Callable[[FittedCell], Any]
    quantities: tuple[Quantity, ...] = ()
    applies: Callable[[Learner], bool] = _every_learner
    scoring: str | None = None
    needs_sample: bool = True
    needs_fit: bool = True
    outlook: bool = False
    essential: bool = False

    def __call__(self, cell: FittedCell) -> Any:
        return self.compute(cell)


def measure(*quantities: Quantity, **options: Any) -> Callable[[Callable[[FittedCell], Any]], Measure]:
    """Declare what a measure gives. A plain function is a measure too, with these defaults.

    Parameters
    ----------
    *quantities : Quantity
        The columns that it fills. With one, the function may return its value alone.
    **options
        `applies(learner)` says which learners' definitions get it. `scoring` limits it to sources that are scored by
        "integration", or on "held_out" rows. `needs_sample=False` also runs it where nothing is trained, and
        `outlook=True` then runs it beyond the last sampled N too. `needs_fit=False` runs it before the learner is
        fitted, so that a failed row keeps it. If an `essential` measure fails, so does the row.

    Returns
    -------
    callable
        A decorator for the function.
    """
    return lambda compute: Measure(compute.__name__, compute, quantities, **options)


@cache
def built_in_measures(scoring: str) -> list[Measure]:
    """The measures of `mtlsim.measures` for one kind of source, with those that a row cannot do without first."""
    found = [each for each in declared_in("mtlsim.measures", Measure) if each.scoring in (None, scoring)]
    return sorted(found, key=lambda each: not each.essential)


def quantities_of(measures: Iterable[Measure]) -> dict[str, Quantity]:
    """What these measures declare, by name."""
    return {quantity.name: quantity for each in measures for quantity in each.quantities}


def on_target(quantity: Quantity) -> Quantity:
    """A quantity's plain mean over the target tasks. Learners are compared on it before the overall value."""
    words = f"target's {quantity.phrase.removeprefix('the ')}"
    return Quantity(
        f"target_{quantity.name}",
        words,
        f"the {words}",
        meaning=f"{quantity.meaning}, on the target tasks",
        compared=None if quantity.compared is None else quantity.compared + 1,
        needs="target",
        replaceable=quantity.replaceable,
        best=quantity.best,
    )


def columns(measure: Measure, result: Any, cell: FittedCell) -> Row:
    """A measure's result as part of a row. Raises ValueError if it has the wrong shape."""
    if not isinstance(result, Mapping):
        result = {measure.quantities[0].name if measure.quantities else measure.name: result}
    declared, part = quantities_of([measure]), Row(cell.learner, run={})
    for name, value in result.items():
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"{name!r} cannot name a column")
        if name in RESERVED:
            raise ValueError(f"{name!r} cannot name a column, since every study has one of that name")
        if isinstance(value, Estimate):
            estimate = _with_truth(name, value, cell.truth)
            found, lines = estimate_columns(name, estimate), estimate_lines(name, estimate)
            for column in found.keys() & result.keys() - {name}:
                raise ValueError(f"the estimate {name} gives the column {column} already")
            part.add(Row(cell.learner, found, estimates=lines))
        elif name in declared and declared[name].text:
            part.run[name] = str(value)
        elif not isinstance(value, PerTask) and (number := _numbers(name, value)).ndim == 0:
            part.run[name] = number.item()
        else:
            by_task = name in declared and declared[name].by_task
            part.run[name], part.tasks[name] = _per_task(name, value, cell, by_task or isinstance(value, PerTask))
    return part


def _with_truth(name: str, estimate: Estimate, truth: Mapping[str, Any]) -> Estimate:
    if estimate.truth is not None:
        return estimate
    if name in truth:
        with at_key(name):
            return replace(estimate, truth=truth[name])
    if meant := closest(name, truth, 0.85):
        raise ValueError(f"the truth has no '{name}'; did you mean '{meant}'?")
    return estimate


def _per_task(name: str, value: Any, cell: FittedCell, said: bool) -> tuple[float, list[float]]:
    """The overall value, and each task's. A bare vector is refused where its length could mean something else."""
    given = value if isinstance(value, PerTask) else PerTask(value)
    numbers, p = _numbers(name, given.values), cell.p
    if numbers.shape != p.shape:
        cause = f"not an array of shape {numbers.shape}; any other array must be an Estimate"
        raise ValueError(f"{name} must be a number, or one for each of the {len(p)} tasks, {cause}")
    if not said and len(p) > 1 and len(p) in (cell.vars["d"], cell.N):
        other = "feature" if len(p) == cell.vars["d"] else "point"
        raise ValueError(f"{name} may have a number for each task or for each {other}; return a PerTask or an Estimate")
    return float(p[p > 0] @ numbers[p > 0] if given.overall is None else given.overall), numbers.tolist()


def _numbers(name: str, value: Any) -> Array:
    try:
        numbers = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a number or a vector, not lists of several lengths") from None
    if numbers.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be a number or a vector, not {repr(value)[:60]}")
    return numbers.astype(int) if numbers.dtype.kind == "b" else numbers
