"""Signs that a column was not read as its author meant, or that the outcome leaks into the features.

None of these is proof, so each gives a note and the study goes on.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mtlsim.arrays import Array
from mtlsim.tables.columns import TypedColumns, as_numbers, as_text, lookalikes
from mtlsim.tables.spec import option
from mtlsim.tables.table import MAX_CATEGORIES, Table

MIN_ROWS = 30  # fewer rows could show any of the leaks by chance
SURE = 4  # standard errors


def reading_notes(table: Table) -> Iterator[str]:
    """What is odd about how the outcome and each feature were read."""
    if table.labels.is_guess:
        read, other = ("codes", "continuous") if table.outcome.has_classes else ("amounts", "multiclass")
        remedy = f"set {option('outcome')} to {other}"
        yield f"The values of '{table.spec.label}' are read as {read}; if they are not, {remedy}."
    for name in table.columns.features:
        column = table.rows[name]
        like_identifier = f"The column '{name}' looks like an identifier; if so, name it in {option('drop')}."
        if name in table.columns.numeric_:
            if name != table.spec.time and _is_identifier(column):
                yield like_identifier
            continue
        levels = column[column != ""].drop_duplicates()
        with_text = levels[pd.to_numeric(levels, errors="coerce").isna() & levels.str.match(r"\W?\d")]
        if name not in table.columns.categories and len(with_text) and levels.str.match(r"\W?\d").mean() >= 0.5:
            yield (
                f"The column '{name}' is read as text, with {len(levels):,} categories, because of values such as "
                f"{with_text.iloc[0][:40]!r}. If it is a quantity, save it as plain numbers."
            )
        elif len(levels) > min(MAX_CATEGORIES, len(column) / 2):
            yield like_identifier
        if pair := lookalikes(levels):
            yield f"In the column '{name}', '{pair[0]}' and '{pair[1]}' count as two categories."


def leaks(table: Table) -> Iterator[str]:
    """Each way in which held-out rows may be easier to predict than new ones."""
    if len(table.y) < MIN_ROWS:
        return
    for name in (name for name in table.columns.features if name != table.spec.time):
        column, numeric = table.rows[name], name in table.columns.numeric_
        if numeric and _is_identifier(column):
            if _neighbours_agree(table, column.to_numpy()):
                yield (
                    f"The outcome may leak through '{name}': it looks like an identifier, and the rows were numbered "
                    f"in the order of their outcome. The scores are then too good; name it in {option('drop')}."
                )
        elif _determines_outcome(table, column, numeric):
            yield (
                f"The outcome may leak through '{name}', which predicts it almost perfectly on its own. If it is a "
                f"copy of the outcome, or is known only afterwards, name it in {option('drop')}."
            )


def is_total(frame: pd.DataFrame, columns: TypedColumns) -> bool:
    """Whether the last row is alone in its task, and is called a total or holds the sums of the rows above."""
    tasks = as_text(frame[columns.task])
    if len(tasks) < 3 or (tasks == tasks.iloc[-1]).sum() > 1:
        return False
    if re.fullmatch(r"((grand )?totals?|sum|average|mean):?", tasks.iloc[-1].casefold()):
        return True
    numbers = frame.apply(lambda column: as_numbers(as_text(column), columns.decimal, columns.thousands))
    last, sums = numbers.iloc[-1], numbers.iloc[:-1].sum()
    digits = as_text(frame.iloc[-1]).str.extract(rf"[{columns.decimal}](\d*)$")[0].fillna("").str.len()
    rounding = 0.5 / 10.0 ** digits.to_numpy(int)  # a spreadsheet may show fewer digits than it adds
    return bool(np.isclose(last, sums, rtol=1e-3, atol=rounding)[sums != 0].sum() > last.count() / 2)


def copies(rows: pd.DataFrame, y: Array) -> Array | None:
    """A number for each row that its copies share, or None if there are no more copies than chance can explain.

    Rows with equal features get one number whatever their outcomes, since a split must not depend on those.
    """
    numeric = rows.select_dtypes("number").columns
    named = [name for name in rows if (_is_identifier(rows[name]) if name in numeric else rows[name].is_unique)]
    rows = rows.drop(columns=named)
    # A sum of random numbers identifies a row, and a subtraction then leaves a column out.
    rng = np.random.default_rng(0)
    *features, task, outcome = (
        rng.integers(2**52, size=len(y) + 1)[pd.factorize(column)[0]] for column in (*(rows[name] for name in rows), y)
    )
    key = sum(features) + task + outcome
    counts = np.unique(key, return_counts=True)[1]
    if len(counts) < MIN_ROWS / 2 or (counts > 1).sum() < max(3, len(counts) / 100):
        return None
    unexplained = (
        np.gcd.reduce(counts) > 1
        or any(rows[name].nunique() > len(counts) / 2 for name in numeric.difference(named))
        # Where rows agree by chance, many more agree in all columns but one.
        or sum(_pairs(key - column) - _pairs(key) for column in (*features, outcome)) < _pairs(key) / 3
    )
    units = pd.factorize(key - outcome)[0]
    # Where the features are too coarse to tell the distinct rows apart, there is little to memorise.
    return units if unexplained and units.max() >= len(counts) / 3 else None


def _pairs(keys: Array) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _is_identifier(column: pd.Series) -> bool:
    """Whole numbers, all different, that rise down the file or leave few gaps."""
    if not (column.is_unique and (column % 1 == 0).all()):
        return False
    return bool(column.is_monotonic_increasing or column.max() - column.min() < 1.5 * len(column))


def _neighbours_agree(table: Table, identifier: Array) -> bool:
    """Whether rows of a task with neighbouring identifiers have more alike outcomes than chance allows."""
    order = np.lexsort((identifier, table.task))
    y = pd.Series(table.y[order], dtype=float)
    residual = (y - y.groupby(table.task[order]).transform("mean")).to_numpy()
    products = residual[1:] * residual[:-1]
    return bool(products.sum() > SURE * np.sqrt(products @ products))


def _determines_outcome(table: Table, column: pd.Series, numeric: bool) -> bool:
    given = column.notna().to_numpy()
    column, y = column[given], pd.Series(table.y, column.index)[given]
    if len(y) < MIN_ROWS or y.nunique() < 2 or column.nunique() < 2:
        return False
    if not table.outcome.has_classes:
        return numeric and bool(abs(column.rank().corr(y.rank())) > 0.999)
    counts = y.value_counts()
    allowed = 0.01 * (len(y) - counts.max())  # of the errors made by always giving the commonest label
    if len(y) - counts.max() < MIN_ROWS / 3:
        return False
    if column.nunique() <= len(y) / 10:
        right = y.groupby([column, y]).size().groupby(level=0).max().sum()
        return bool(len(y) - right <= allowed)
    by_class = column.groupby(y).agg(["min", "max"]).sort_values("min")
    return numeric and bool((by_class["min"].to_numpy()[1:] > by_class["max"].to_numpy()[:-1]).all())
