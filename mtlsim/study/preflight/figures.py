"""Refusing a figure or a table that could not be made, before any cell runs."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mtlsim.config.figures import ENDS, FigureSpec, find_dimension
from mtlsim.config.tables import TableSpec
from mtlsim.formula import formula
from mtlsim.validation import ConfigError, at_key, suggest

MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Outline:
    """What a study's figures and tables may speak of."""

    axes: Mapping[str, list[Any]]  # the values of each
    sizes: Sequence[int]
    tasks: int  # the largest number of them
    learners: Collection[str]
    known_learners: Collection[str]  # those that are defined, whether they take part or not
    quantities: Collection[str]
    overall_only: Collection[str]  # the quantities that have no value for each task
    variables: Sequence[Mapping[str, float]]  # what a formula may use, at each point of the axes and each n


@cache
def label_fault(label: str) -> str | None:
    """Why a label cannot be drawn, or None if it can."""
    if len(label) > MAX_CHARACTERS:
        return f"it is past the limit of {MAX_CHARACTERS:,} characters"
    if re.search(r"[\x00-\x09\x0b-\x1f]", label):
        return "it holds a control character, as \\t, \\a or \\b give within double quotes; use single quotes"
    if "$$" in label.replace(r"\$", ""):
        return "mathematics goes between single dollar signs"
    for line in (line for line in label.split("\n") if "$" in line):
        if line.replace(r"\$", "").count("$") % 2:
            return r"a dollar sign is not closed; write \$ for the sign itself"
        from matplotlib.mathtext import MathTextParser  # slow to import, and most configs have no label

        try:
            MathTextParser("path").parse(line)
        except (ValueError, RecursionError) as error:
            return re.sub(r"^\w+Exception: |\s*\(at char.*", "", str(error).strip().splitlines()[-1])
    return None


def named_quantities(spec: FigureSpec) -> Iterator[tuple[str, str]]:
    """Each quantity that a figure names, with its key there."""
    yield from ((name, "y") for name in spec.y or ())
    yield from ((level, f"levels.{label}") for label, level in spec.levels.items() if isinstance(level, str))


def check_table(spec: TableSpec, study: Outline) -> None:
    """Raise `ConfigError`, at the table's own key, for whatever would keep it from being laid out as declared."""
    placed = _placed({"rows": spec.rows, "columns": spec.columns}, spec.where, study)
    if "task" in placed:
        raise ConfigError("a table has no numbers for each task; a figure can show them", placed["task"])
    _check_labels({"caption": spec.caption}, spec.labels, spec.values, study)


def check_figure(spec: FigureSpec, study: Outline) -> None:
    """Raise `ConfigError`, at the figure's own key, for whatever would keep it from being drawn as declared."""
    placed = _placed({"x": spec.x and [spec.x], "lines": spec.lines, "panels": spec.panels}, spec.where, study)
    if "task" in placed and spec.show in ("slope", "qq"):
        raise ConfigError(f"show: {spec.show} is not given for each task", placed["task"])
    if "task" in placed and (overall := [name for name in spec.y or () if name in study.overall_only]):
        raise ConfigError(f"{overall[0]} has no value for each task", placed["task"])
    if spec.x:
        _check_x(spec, find_dimension(spec.x, list(study.axes)), study)
    for k, reference in enumerate(spec.rates):
        with at_key(f"rates.{k}"):
            _check_rate(str(reference.rate), study)
            if reference.quantity and reference.quantity not in (spec.y or study.quantities):
                raise ConfigError(f"is not plotted; {suggest(reference.quantity, spec.y or ())}", "quantity")
    texts = {key: getattr(spec, key) for key in ("title", "caption", "xlabel", "ylabel")}
    texts |= {f"levels.{label}": label for label in spec.levels}
    texts |= {f"rates.{k}.label": reference.label for k, reference in enumerate(spec.rates)}
    _check_labels(texts, spec.labels, spec.y, study)


def _placed(places: Mapping[str, Any], where: Mapping[str, list[Any]], study: Outline) -> dict[str, str]:
    """The key that gives each dimension its place, or else chooses its values."""
    placed: dict[str, str] = {}
    for key, names in places.items():
        for name in names or ():
            with at_key(key):
                if (dimension := find_dimension(name, list(study.axes))) in placed:
                    raise ConfigError(f"{name} is already given under {placed[dimension]}")
            placed[dimension] = key
    for name, values in where.items():
        with at_key(f"where.{name}"):
            _check_filter(dimension := find_dimension(name, list(study.axes)), values, study)
            placed.setdefault(dimension, f"where.{name}")
    return placed


def _check_filter(dimension: str, values: list[Any], study: Outline) -> None:
    if dimension == "quantity":
        raise ConfigError("list the quantities under a figure's `y` or a table's `values`")
    known: Any = {"learner": study.learners, "n": study.sizes, "task": range(study.tasks), **study.axes}[dimension]
    numeric = all(type(value) in (int, float) for value in known)
    for value in values:
        if value in known or (numeric and value in list(ENDS)):
            continue
        if dimension == "learner" and value in list(study.known_learners):
            raise ConfigError(f"{value} does not take part in this study; add it to `learners`")
        if not numeric:
            raise ConfigError(f"the study has no {dimension} '{value}'; {suggest(value, map(str, known))}")
        listed = ", ".join(map(str, known)) if len(known) <= 15 else f"{min(known)} to {max(known)}"
        raise ConfigError(f"the study has no {dimension} = {value}; choose from {listed}, or write first or last")


def _check_x(spec: FigureSpec, x: str, study: Outline) -> None:
    if spec.show == "slope" and x != "n":
        raise ConfigError("slopes run along n; give a claim with `along` for a slope along an axis", "x")
    values: Any = {"n": study.sizes, "task": range(study.tasks), **study.axes}.get(x, [x])
    if any(type(value) not in (int, float) for value in values):
        for key in (key for key in ("xscale", "xlim", "rates") if getattr(spec, key) not in ("auto", None, [])):
            raise ConfigError(f"needs numbers along x, and the values of {x} are not numbers", key)
    elif x == "task" and spec.rates:
        raise ConfigError("run along n or a numeric axis, and not along the tasks", "rates")
    elif spec.xscale == "log" and min(values) <= 0 and not any(name.endswith(spec.x or "") for name in spec.where):
        raise ConfigError(f"{x} has the value {min(values)}, which a log scale cannot show; use symlog", "xscale")


def _check_rate(text: str, study: Outline) -> None:
    rate = formula(text)
    rate.require(study.variables[0])
    if not any(0 < float(rate(variables)) < np.inf for variables in study.variables):
        raise ConfigError(f"the formula {text!r} is not positive anywhere in this study")


def _check_labels(texts: dict[str, Any], labels: Mapping[str, str], shown: list[str] | None, study: Outline) -> None:
    for key, label in (texts | {f"labels.{name}": label for name, label in labels.items()}).items():
        if label and (fault := label_fault(label)):
            raise ConfigError(f"cannot draw the label '{label[:60]}': {fault}", key)
    axis_values = (str(value) for values in study.axes.values() for value in values)
    known = {"n", "N", "task", *study.known_learners, *study.quantities, *(shown or ()), *study.axes, *axis_values}
    for name in labels:
        if name not in known and not any(axis.endswith(f".{name}") for axis in study.axes):
            cause = f"is no learner, quantity, axis or value of an axis; {suggest(name, known)}"
            raise ConfigError(cause, f"labels.{name}")
