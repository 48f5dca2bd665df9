"""Dates as numbers: years, with a fraction."""

import pandas as pd

from mtlsim.validation import ConfigError

_YEAR_FIRST = r"\d{4}(?:-\d\d|(?:[-/.]\d\d?){2})"
_YEAR_LAST = r"(\d\d?)([-/.])(\d\d?)[-/.](?:\d\d){1,2}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_NAMED = rf"(?:\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )(?:\d\d){{1,2}}|{_MONTH}[- ]\d{{4}}"
_DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})(?:[T ]\d\d?:\d\d.*)?"
YEAR = pd.Timedelta(days=365.2425)


def holds_dates(values: pd.Series) -> bool:
    """Whether distinct values are meant as dates, mistyped ones included. A season such as 2016-17 is none."""
    some = values.head(1000)
    seasons = some.str.fullmatch(r"\d{4}-(1[3-9]|[2-9]\d|00)").any()
    return not seasons and len(some) > 0 and bool(some.str.fullmatch(_DATE).mean() > 0.5)


def day_comes_first(values: pd.Series) -> bool:
    """Whether 01/02/2016 is in February. The column's other dates must show that, unless they are written with dots."""
    parts = values.str.extract(f"^{_YEAR_LAST}").dropna()
    first, second = (parts[k].astype(int) for k in (0, 2))
    by_day, by_month = (first > 12).any(), (second > 12).any()
    if by_day == by_month and (first != second).any() and (by_day or (parts[1] != ".").any()):
        example = values[(first != second).idxmax()]
        raise ConfigError(
            f"the dates in the column '{values.name}', such as {example}, do not show whether the day or the month "
            "comes first; write them as 2016-07-15"
        )
    return not by_month


def as_years(text: pd.Series, day_first: bool) -> pd.Series:
    """Each date as a year with a fraction, and NaN for what is no date."""
    values = pd.Series(text.unique(), dtype=object)
    values = values[values.str.fullmatch(_DATE)]
    years: dict[str, float] = {}
    for year_last, own in values.groupby(values.str.match(_YEAR_LAST)):
        times = pd.to_datetime(own, format="mixed", dayfirst=year_last and day_first, utc=True, errors="coerce")
        years |= dict(zip(own, 1970 + (times - pd.Timestamp(0, tz="UTC")) / YEAR, strict=True))
    return text.map(years).astype(float)
