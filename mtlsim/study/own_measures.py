"""Users' measures: checking them before a study, and running one so that its failure costs nothing else."""

import inspect
import json
from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from mtlsim.execution.warned import Warned, recording
from mtlsim.store.rows import Row, StoredRow
from mtlsim.study.fitted import FittedCell
from mtlsim.study.measuring import RESERVED, Measure, built_in_measures, columns, quantities_of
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


def taken_columns(scoring: str, axes: Iterable[str]) -> set[str]:
    """The names that a user's measure cannot give to a column."""
    built_in = [each for each in quantities_of(built_in_measures(scoring)).values() if not each.replaceable]
    return {*RESERVED, *axes, *(name for each in built_in for name in (each.name, each.error, each.magnitude))}


def take_own(measure: Measure, fitted: FittedCell, taken: set[str]) -> None:
    """Add the measure's columns to the row, or else a message that names it."""
    row, built_in = fitted.row, quantities_of(built_in_measures(source_of(fitted.setting).scoring))
    given = {name for names in row.measured.values() for name in names or ()}
    replaceable = {name for name, each in built_in.items() if each.replaceable} - given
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
        run, tasks = columns(measure, result, fitted.p)
        _remove(row, replaceable & run.keys())
        if clashes := sorted(run.keys() & (taken | row.run.keys())):
            raise ValueError(f"the column {clashes[0]} exists already")
    except (Exception, SystemExit) as error:
        record_failure(row, measure.name, f"{type(error).__name__}: {error}")
        return
    row.run |= run
    row.tasks |= tasks
    row.measured[measure.name] = list(run)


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
    view, sample = copy(fitted), fitted.sample
    view.fitter = fitted.fitter.with_sample(deepcopy(sample, {id(sample.origin): sample.origin}))
    return view


def _stored_quantity(fields: dict[str, Any]) -> Quantity:
    if "best" not in fields:  # format 2, which recorded False even if the user had said nothing
        fields = fields | {"higher_is_better": fields["higher_is_better"] or None}
    return Quantity(**fields)


def own_quantities(meta: Mapping[str, Any], rows: Iterable[StoredRow]) -> dict[str, Quantity]:
    """The columns of a stored study's own measures: as they were declared, or else with slopes and no more."""
    measures = meta.get("measures", {}).values()
    declared = {fields["name"]: _stored_quantity(fields) for measure in measures for fields in measure["quantities"]}
    for row in {row.measured: row for row in rows}.values():
        for name in (name for given in json.loads(row.measured).values() for name in given or ()):
            if not name.endswith(INTEGRATION_ERROR):
                declared.setdefault(name, Quantity(name, by_task=name in json.loads(row.tasks)))
    return {name: replace(declared[name], slopes=not declared[name].text) for name in sorted(declared)}
