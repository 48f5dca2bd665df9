"""From a CSV file to a DataFrame of text."""

import csv
import gzip
import zipfile
from pathlib import Path

import pandas as pd

from mtlsim.validation import ConfigError

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1000
MAX_VALUES = 20_000_000
MAX_BYTES = 400_000_000


def read_table(path: str | Path, separator: str | None = None) -> pd.DataFrame:
    """Read a CSV file as `mtlsim compare` does, with every value as the text that it is.

    Parameters
    ----------
    path : str or Path
        A UTF-8 file with a header. It may be compressed, and may have a byte-order mark and blank rows.
    separator : str, optional
        The character between fields. By default, it is the one in the header.

    Returns
    -------
    DataFrame
        Its index is the row's number in a spreadsheet, not counting empty lines.
    """
    path = Path(path).expanduser()
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ConfigError(f"has {size / 1e6:,.0f} MB, past the limit of {MAX_BYTES / 1e6:,.0f} MB", file=str(path))
        cells = pd.read_csv(
            path,
            sep=separator,
            engine="python",
            encoding="utf-8-sig",
            header=None,
            dtype=object,
            keep_default_na=False,
            nrows=MAX_ROWS + 2,
        )
    except UnicodeDecodeError:
        raise ConfigError('is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"', file=str(path)) from None
    except (pd.errors.ParserError, csv.Error) as error:
        advice = "The first line must be the header: remove any title or empty line above it, or name the separator"
        raise ConfigError(f"is not a regular table ({error}). {advice}", file=str(path)) from None
    except pd.errors.EmptyDataError:
        raise ConfigError("is empty", file=str(path)) from None
    except (OSError, EOFError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ConfigError(f"cannot be read: {getattr(error, 'strerror', None) or error}", file=str(path)) from None
    try:
        return _with_header(cells)
    except ConfigError as error:
        raise ConfigError(error.cause, file=str(path)) from None


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is past a limit."""
    sizes = (("rows", rows, MAX_ROWS), ("columns", columns, MAX_COLUMNS), ("values", rows * columns, MAX_VALUES))
    for name, size, limit in sizes:
        if size > limit:
            raise ConfigError(f"has more {name} than the limit of {limit:,}; use a part of it")


def _with_header(cells: pd.DataFrame) -> pd.DataFrame:
    check_size(len(cells) - 1, cells.shape[1])
    cells.index += 1
    short = cells.isna().any(axis=1)
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if len(cells) < 2:
        raise ConfigError("has no rows below its header")
    if (cut := short[cells.index]).any():
        row = cut.idxmax()
        start = str(cells.loc[row].iloc[0])[:40]
        advice = "; if that is a title, remove it" if cut.mean() > 0.5 else ""
        raise ConfigError(
            f"row {row}, which starts {start!r}, has fewer than the {cells.shape[1]} fields of the first{advice}"
        )
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    return table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]
