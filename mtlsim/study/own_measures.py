"""The columns that users' code gives: a method's, and those of measures, which may fail and cost nothing else."""

import inspect
import json
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mtlsim.estimates import Estimate, stacked
from mtlsim.execution.warned import Warned, recording
from mtlsim.store.rows import FROM_LEARNER, Row, StoredRow
from mtlsim.study.arguments import name_of
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import RESERVED, Measure, PerTask, built_in_measures, columns, quantities_of
from mtlsim.study.quantities import INTEGRATION_ERROR, Quantity
from mtlsim.study.sources import source_of
from mtlsim.validation import ConfigError


def as_measure(name: str, found: Any) -> Measure:
    """The user's function, or their declared measure, under the name that the study gives it."""
    if isinstance(found, Measure):
        return replace(found, name=name)
    if not callable(found) or isinstance(found, type):
        raise ConfigError("must be a function of one argument, the cell")
    try:
        inspect.signature(found).bind(None)
    except TypeError:
        raise ConfigError(f"must take one argument, the cell, and not {inspect.signature(found)}") from None
    return Measure(name, found)


@cache
def _built_in_columns(scoring: str, replaceable: bool) -> set[str]:
    chosen = (each for each in quantities_of(built_in_measures(scoring)).values() if each.replaceable == replaceable)
    return {name for each in chosen for name in (each.name, each.error, each.magnitude)}


def taken_columns(scoring: str, axes: Iterable[str]) -> set[str]:
    """The names that a user's measure cannot give to a column."""
    return {*RESERVED, *axes, *_built_in_columns(scoring, False)}


def take_own(measure: Measure, fitted: FittedCell, axes: Iterable[str]) -> None:
    """Add the measure's columns to the row, or else a message that names it."""
    row, scoring = fitted.row, source_of(fitted.setting).scoring
    given = {name for names in row.measured.values() for name in names or ()}
    replaceable = _built_in_columns(scoring, True) - given
    # Even if the measure fails, its column must not hold a built-in value with another meaning.
    _remove(row, replaceable & {measure.name, *quantities_of([measure])})
    if not measure.applies(fitted.spec) or (measure.needs_sample and not fitted.trained):
        row.measured[measure.name] = []
        return
    warned: Warned = {}
    try:
        with recording(warned):
            result = measure(_own_view(fitted))
        row.warn(f"{text} (in the measure {measure.name})" for text in warned)
        part = columns(measure, result, fitted)
        _remove(row, replaceable & part.run.keys())
        _add(row, measure.name, part, taken_columns(scoring, axes))
    except Exception as error:
        record_failure(row, measure.name, f"{type(error).__name__}: {error}")


def take_returned(fitted: FittedCell, axes: Iterable[str]) -> None:
    """Add the numbers and the estimates that a method returned to its row.

    They replace no built-in column, which would then mean something else for the other learners.
    """
    scoring, model = source_of(fitted.setting).scoring, fitted.model
    try:
        returned = _by_task(model) if fitted.fit.mode == "per_task" else model.columns
        part = columns(Measure(FROM_LEARNER, fitted.estimator), returned, fitted)
        _add(fitted.row, FROM_LEARNER, part, taken_columns(scoring, axes) | _built_in_columns(scoring, True))
    except ValueError as error:
        raise ConfigError(f"in what {name_of(fitted.estimator)} returned, {error}") from None


def _by_task(results: list[Any]) -> dict[str, Any]:
    """One result from those of each task. A task that had no data, or lacks a key, has NaN there."""
    returned: list[dict[str, Any]] = [{} if isinstance(each, float) else each.columns for each in results]
    joined: dict[str, Any] = {}
    for name, example in {name: value for each in returned for name, value in each.items()}.items():
        if isinstance(example, Estimate):
            joined[name] = stacked([each.get(name) for each in returned], example)
        else:
            joined[name] = PerTask([each.get(name, np.nan) for each in returned])
    return joined


def _add(row: Row, giver: str, part: Row, taken: set[str]) -> None:
    if clashes := sorted(part.run.keys() & (taken | row.run.keys())):
        raise ValueError(f"the column {clashes[0]} exists already")
    row.add(part)
    row.measured[giver] = list(part.run)


def _remove(row: Row, names: Iterable[str]) -> None:
    for name in names:
        row.run.pop(name, None)
        row.run.pop(name + INTEGRATION_ERROR, None)
        row.tasks.pop(name, None)


def record_failure(row: Row, name: str, cause: str) -> None:
    """The next run tries this measure again."""
    row.measured[name] = None
    row.say(f"the measure {name} failed: {cause}")


def _own_view(fitted: FittedCell) -> FittedCell:
    """The cell with its own copy of the data, which the other learners have yet to use."""
    view = copy(fitted)
    view.fitter = fitted.fitter.with_sample(fitted.sample.copied(fitted.sample))
    return view


def _stored_quantity(fields: dict[str, Any]) -> Quantity:
    if "best" not in fields:  # format 2, which recorded False even if the user had said nothing
        fields = fields | {"higher_is_better": fields["higher_is_better"] or None}
    return Quantity(**fields)


def own_quantities(meta: Mapping[str, Any], rows: Iterable[StoredRow]) -> dict[str, Quantity]:
    """The columns that users' code gave a stored study: as they were declared, or else with slopes and no more."""
    measures = meta.get("measures", {}).values()
    declared = {fields["name"]: _stored_quantity(fields) for measure in measures for fields in measure["quantities"]}
    for row in {row.measured: row for row in rows}.values():
        lines = json.loads(row.estimates)
        levels = dict(zip(lines.get("estimand", ()), lines.get("level", ()), strict=True))
        implied = {each.name: each for name, level in levels.items() for each in _estimate_quantities(name, level)}
        for name in (name for given in json.loads(row.measured).values() for name in given or ()):
            if not name.endswith(INTEGRATION_ERROR):
                declared.setdefault(name, implied.get(name) or Quantity(name, by_task=name in json.loads(row.tasks)))
    return {name: replace(declared[name], slopes=not declared[name].text) for name in sorted(declared)}


def _estimate_quantities(name: str, level: float) -> Iterator[Quantity]:
    interval = f"{100 * level:g}% interval"
    described: list[tuple[str, str, str, Any]] = [
        ("error", "error", "the estimate less the truth, so its mean is the bias", 0.0),
        ("squared_error", "squared error", "the square of the estimate less the truth", "low"),
        ("covered", "coverage", f"how often the {interval} holds the truth", level),
        ("width", "interval width", f"the length of the {interval}", None),
        ("rejected", "rejection rate", f"how often the {interval} excludes 0", None),
    ]
    for suffix, words, meaning, best in described:
        label = f"{words} of {name.replace('_', ' ')}"
        yield Quantity(f"{name}_{suffix}", label, f"the {label}", suffix == "error", meaning=meaning, best=best)
