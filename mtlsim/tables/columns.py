"""Deciding which columns hold numbers or dates and which hold categories, and reading later rows the same way."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from mtlsim.tables.dates import as_years, day_comes_first, holds_dates
from mtlsim.tables.reading import as_pandas
from mtlsim.tables.spec import option
from mtlsim.validation import ConfigError, suggest

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "<NA>")
# A number with signs, marks or a unit's symbol around it, such as "1,234.5", "12 %", "(3)" or "<5".
_LIKE_A_NUMBER = r"\W*\d[\d\s.,'’]*([eE][-+]?\d+)?\W*"
_WITH_A_COMMA = r"[-+]?\d*,\d+([eE][-+]?\d+)?"
_BAND = r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-–] ?\d+|[^\W\d][\w ]*)"  # such as "3+", "<5", "1-2" or "7 or more"
MAX_BANDS = 20
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")


def plain_text(value: Any) -> str:
    """The value as text, with one Unicode form for accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def as_text(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Each value as plain text, and a missing one as empty text."""
    if pd.api.types.is_float_dtype(column):  # whole numbers become floats when one is missing
        column = column.astype(object).map(lambda value: str(value).removesuffix(".0"), na_action="ignore")
    text = column.astype(object).where(column.notna(), "").map(plain_text).astype(object)
    return text.mask(text.isin(missing), "")


def as_numbers(text: pd.Series, decimal: str = ".", thousands: str | None = None) -> pd.Series:
    """Text as floats, with NaN for what is no number."""
    text = text.str.replace("−", "-", regex=False)
    if thousands:
        grouped = text.str.fullmatch(rf"[-+]?\d{{1,3}}({re.escape(thousands)}\d{{3}})+({re.escape(decimal)}\d*)?")
        text = text.mask(grouped, text.str.replace(thousands, "", regex=False))
    if decimal == ",":
        text = text.mask(text.str.contains(".", regex=False), "").str.replace(",", ".", regex=False)
    # to_numeric knows what a number looks like, but rounds the last digit less carefully than float does.
    return text.where(pd.to_numeric(text, errors="coerce").notna(), np.nan).astype(float)


def holds_numbers(values: pd.Series) -> bool:
    """Whether distinct values are meant as numbers, mistyped ones included. A few bands such as "3+" are not."""
    if len(values) <= MAX_BANDS:
        others = values[as_numbers(values).isna()]
        if len(others) and others.str.fullmatch(_BAND).all():
            return False
    return values.empty or bool(values.head(1000).str.fullmatch(_LIKE_A_NUMBER).mean() >= 0.5)


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def lookalikes(text: pd.Series, key: Callable[[str], str] = _loosely) -> tuple[str, str] | None:
    """The first two values with one key: by default, that differ only in case, width or a final full stop."""
    seen: dict[str, str] = {}
    for value in text.unique():
        if seen.setdefault(key(value), value) != value:
            return seen[key(value)], value
    return None


def in_order(values: Collection[str]) -> list[str]:
    """Sorted as numbers if all are numbers, and otherwise as text."""
    ordered = sorted(values)
    numbers = as_numbers(pd.Series(ordered, dtype=object))
    return ordered if numbers.isna().any() else [ordered[k] for k in np.argsort(numbers.to_numpy(), kind="stable")]


class TypedColumns(TransformerMixin, BaseEstimator):
    """The first step of a saved pipeline: it picks the columns, and reads each as numbers or as categories.

    `fit` learns only each column's type and spellings, so it may see held-out rows. The parameters are as in
    `TableSpec`, and `features` are the columns to keep, before the task's.
    """

    # What a saved model has, if it lacks these.
    thousands: str | None = None
    dates_: Mapping[str, bool] = {}  # for each column of dates, whether the day comes first
    literal = True  # whether -999.0 is a number where -999 is missing

    def __init__(
        self,
        features: Sequence[str],
        task: str,
        categories: Sequence[str] = (),
        missing: Sequence[str] = (),
        decimal: str = ".",
        thousands: str | None = None,
    ) -> None:
        self.features = features
        self.task = task
        self.categories = categories
        self.missing = missing
        self.decimal = decimal
        self.thousands = thousands
        self.literal = False

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Decide the types from the columns of X; y is not used."""
        typed = [name for name in self.features if name not in self.categories]
        self.dates_ = {name: first for name in typed if (first := self.day_first(X[name])) is not None}
        self.numeric_ = [name for name in typed if name in self.dates_ or self._numeric(X[name])]
        texts = [name for name in (*self.features, self.task) if name not in self.numeric_]
        self.levels_ = {name: self._distinct_levels(X[name]) for name in texts}
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The features and the task of X, a DataFrame with the table's column names, as floats and text."""
        if not hasattr(X, "columns"):
            raise ConfigError("the rows must be a DataFrame with the table's column names, as read_table gives")
        X = as_pandas(X).rename(columns=plain_text)
        for name in (*self.features, self.task):
            if name not in X:
                raise ConfigError(f"the rows have no column '{name}'; {suggest(name, X.columns)}")
        read = {name: self.numbers if name in self.numeric_ else self._levels for name in (*self.features, self.task)}
        rows = pd.DataFrame({name: reader(X[name]) for name, reader in read.items()})
        for name in self.levels_.keys() - {self.task}:
            if unseen := sorted(set(rows[name].unique()) - set(self.levels_[name])):
                message = f"No training data for {unseen[:5]} in the column '{name}'; predicting without that column."
                warnings.warn(message, stacklevel=2)
        return rows

    def day_first(self, column: pd.Series) -> bool | None:
        """Whether a column's dates begin with the day, or None if it does not hold dates."""
        if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(column):
            return None
        values = self._distinct(column)
        return day_comes_first(values) if holds_dates(values) else None

    def without_missing(self, column: pd.Series) -> pd.Series:
        """A column as text, which is empty where a value is missing. The code -999 also stands for -999.0."""
        text = as_text(column, (*MISSING, *self.missing))
        for row, error in text[text.isin(SPREADSHEET_ERRORS)].items():
            cause = f"row {row} of the column '{column.name}' has the spreadsheet's error {error}"
            raise ConfigError(f"{cause}. Correct it, or list it in {option('missing')}")
        codes = as_numbers(pd.Series(self.missing, dtype=object).str.replace(self.decimal, ".")).dropna()
        if self.literal or codes.empty:
            return text
        return text.mask(as_numbers(text, self.decimal, self.thousands).isin(codes), "")

    def _text(self, column: pd.Series) -> pd.Series:
        # A row whose task is missing needs no rule here: it is predicted as one of a new task.
        return as_text(column) if column.name == self.task else self.without_missing(column)

    def _distinct_levels(self, column: pd.Series) -> list[str]:
        """The sorted values, of which "1" and "1.0" count as one."""
        values = pd.Series(sorted(self._text(column).unique()), dtype=object)
        return values[~values.map(_without_zero_decimals).duplicated()].tolist()

    def _distinct(self, column: pd.Series) -> pd.Series:
        return self._text(column.drop_duplicates()).loc[lambda text: text != ""].drop_duplicates()

    def _numeric(self, column: pd.Series) -> bool:
        if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
            return False
        if pd.api.types.is_numeric_dtype(column):
            return True
        return holds_numbers(self._distinct(column))

    def numbers(self, column: pd.Series) -> pd.Series:
        """A column as floats, with NaN where a value is missing. Any other text is refused."""
        if pd.api.types.is_numeric_dtype(column):
            codes = as_numbers(pd.Series(self.missing, dtype=object))
            numbers = column.astype(float).mask(column.isin(codes))
            wrong = np.isinf(numbers)
        else:
            column = self._text(column)
            if column.name in self.dates_:
                numbers = as_years(column, self.dates_[str(column.name)])
            else:
                numbers = as_numbers(column, self.decimal, self.thousands)
            wrong = ~np.isfinite(numbers) & (column != "")
        if wrong.any():
            raise ConfigError(self._not_a_number(column[wrong].astype(str)))
        return numbers

    def _not_a_number(self, wrong: pd.Series) -> str:
        kind = "dates" if wrong.name in self.dates_ else "numbers"
        found = f"the column '{wrong.name}' holds {kind}, but row {wrong.index[0]} has {wrong.iloc[0][:40]!r}"
        decimal, thousands = option("decimal"), option("thousands")
        if self.decimal == "." and wrong.str.fullmatch(_WITH_A_COMMA).all():
            return f"{found}. If that is a decimal comma, set {decimal} to ','; if it groups digits, set {thousands}"
        if wrong.str.fullmatch(r"[-+]?\d{1,3}([., ']\d{3})+([.,]\d+)?").all():
            return f"{found}. If its digits are grouped, set {thousands} to the mark between them, and {decimal}"
        listing = f"list the value in {option('missing')}, or the column in {option('categories')} or {option('drop')}"
        return f"{found}. Correct it, or {listing}"

    def _levels(self, column: pd.Series) -> pd.Series:
        """Each value in the spelling that `fit` saw. A reader may have turned "01" into 1, or "TRUE" into True."""
        text, known = self._text(column), pd.Series(self.levels_[str(column.name)], dtype=object)
        if pd.api.types.is_numeric_dtype(column):
            spellings = as_text(as_numbers(known)).where(lambda numbers: numbers != "", known.str.capitalize())
        else:
            spellings = known.map(_without_zero_decimals)
        clear = ~spellings.duplicated(keep=False)
        level_of = dict(zip(spellings[clear], known[clear], strict=True))
        spelled = {value: level_of.get(_without_zero_decimals(value), value) for value in text.unique()}
        return text.map(spelled).astype(object)


def _without_zero_decimals(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)
