"""Reading the label's column as a binary outcome, several classes, or a continuous outcome."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.arrays import Array
from mtlsim.outcomes import BINARY, CONTINUOUS, MULTICLASS, OUTCOMES, Outcome
from mtlsim.tables.columns import TypedColumns, as_numbers, holds_numbers, lookalikes, plain_text
from mtlsim.tables.spec import TableSpec, option
from mtlsim.validation import ConfigError, suggest

MAX_CLASSES = 50
MAX_NUMBERED_CLASSES = 5  # more whole numbers than this are read as a continuous outcome
SHOWN_CLASSES = 6


@dataclass(frozen=True)
class Labels:
    """A table's outcome."""

    outcome: Outcome
    y: Array  # ±1, the classes' numbers from 0, or floats
    classes: list[Any]  # the labels in the order of their codes, so the positive one is last
    reading: str  # how the column was read, as a sentence
    is_guess: bool = False  # a few whole numbers may be a rating or codes, and nothing in the column says which

    @property
    def as_given(self) -> Array:
        """y in the table's own terms."""
        if not self.classes:
            return self.y
        return np.asarray(self.classes)[np.unique(self.y, return_inverse=True)[1]]


def read_labels(column: pd.Series, text: pd.Series, spec: TableSpec, columns: TypedColumns) -> Labels:
    """The outcome in a column that has no missing value. `text` is the same column as plain text."""
    numbers = as_numbers(text, spec.decimal_mark, spec.thousands)
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        numbers = column.astype(float)
    values = text
    if np.isfinite(numbers).all():
        values = numbers.astype(int) if (numbers % 1 == 0).all() and numbers.abs().max() < 2**53 else numbers
    is_coded = spec.label in spec.categories or isinstance(column.dtype, pd.CategoricalDtype)
    outcome = _outcome(values, spec, is_coded)
    doubt = spec.outcome is None and pd.api.types.is_integer_dtype(values) and values.nunique() <= 10 and not is_coded
    said = f"The outcome '{spec.label}' is read as"
    if outcome is CONTINUOUS:
        y = columns.numbers(column).to_numpy()
        return Labels(outcome, y, [], f"{said} continuous, from {y.min():,.6g} to {y.max():,.6g}.", doubt)

    _refuse_lookalikes(values, spec)
    # A model should answer in a DataFrame's own values, such as True and False. A file has only text.
    own = values if isinstance(spec.path, str) else column
    originals = own.groupby(values.to_numpy()).first().astype(object)
    if outcome is MULTICLASS:
        _check_classes(values, spec)
        y = pd.Index(originals.index).get_indexer(values)
        return Labels(outcome, y, originals.tolist(), f"{said} {len(originals)} classes: {_counted(values)}.", doubt)

    positive = originals.index.isin(_positive_values(values, spec))
    classes = [originals[side].tolist() for side in (~positive, positive)]
    if len(originals) > 2:
        classes = [[" or ".join(map(str, side))] for side in classes]
    y = np.where(values.isin(originals.index[positive]), 1, -1)
    reading = f"{said} binary: {classes[1][0]!r} is the positive class, in {(y > 0).sum():,} of {len(y):,} rows."
    return Labels(outcome, y, [side[0] for side in classes], reading)


def _outcome(values: pd.Series, spec: TableSpec, is_coded: bool) -> Outcome:
    """The type that the spec names, or else the one that the values suggest."""
    distinct = values.drop_duplicates()
    if len(distinct) < 2:
        raise ConfigError(
            f"the column '{spec.label}' must hold two values or more, but has {_counted(values)}", "label"
        )
    if spec.outcome == MULTICLASS.name and len(distinct) == 2:
        return BINARY
    if spec.outcome:
        return OUTCOMES[spec.outcome]
    if spec.positive or len(distinct) == 2:
        return BINARY
    if is_coded:
        return MULTICLASS
    few = len(distinct) <= min(MAX_NUMBERED_CLASSES, len(values) / 4)
    if pd.api.types.is_numeric_dtype(values):
        return MULTICLASS if few and pd.api.types.is_integer_dtype(values) else CONTINUOUS
    return CONTINUOUS if not few and holds_numbers(distinct) else MULTICLASS


def _refuse_lookalikes(values: pd.Series, spec: TableSpec) -> None:
    if spec.outcome is None and values.nunique() > 2 and (pair := lookalikes(values.astype(str))):
        raise ConfigError(
            f"the labels '{pair[0]}' and '{pair[1]}' differ only in case or form; spell them alike", "label"
        )


def _check_classes(values: pd.Series, spec: TableSpec) -> None:
    counts = values.value_counts()
    found = f"the column '{spec.label}' has {len(counts):,}: {_counted(values)}"
    if len(counts) > MAX_CLASSES:
        raise ConfigError(f"there may be {MAX_CLASSES} classes at most, but {found}", "label")
    if spec.outcome is None and counts.min() == 1:
        advice = (
            f"Correct it or list it in {option('missing')}, or else set {option('outcome')} to multiclass or continuous"
        )
        raise ConfigError(f"a class of one row is probably a mistake, and {found}. {advice}", "label")


def _positive_values(values: pd.Series, spec: TableSpec) -> list[Any]:
    """The values that the spec names as positive, or else the later of two."""
    distinct = sorted(values.unique().tolist())
    if not spec.positive:
        if len(distinct) > 2:
            cause = f"the column '{spec.label}' must hold two values, but has {len(distinct):,}: {_counted(values)}"
            raise ConfigError(
                f"{cause}. To group them into two, name the positive ones in {option('positive')}", "outcome"
            )
        return distinct[1:]
    names = pd.Series([plain_text(name) for name in spec.positive], dtype=object)
    wanted = as_numbers(names.str.replace(",", ".")) if pd.api.types.is_numeric_dtype(values) else names
    for name in names[~wanted.isin(distinct)]:
        raise ConfigError(
            f"the column '{spec.label}' has no value '{name}'; {suggest(name, distinct[:50])}", "positive"
        )
    if wanted.nunique() == len(distinct):
        raise ConfigError("names every label, which leaves no negative class", "positive")
    return wanted.tolist()


def _counted(values: pd.Series) -> str:
    counts = values.value_counts()
    shown = ", ".join(f"{value!r} in {rows:,}" for value, rows in counts.head(SHOWN_CLASSES).items())
    return f"{shown} of the rows" + (", …" if len(counts) > SHOWN_CLASSES else "")
