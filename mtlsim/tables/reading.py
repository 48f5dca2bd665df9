"""From a CSV or Excel file to a DataFrame of text."""

import csv
import lzma
import tarfile
import warnings
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from mtlsim.tables.spec import option
from mtlsim.validation import ConfigError, suggest

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1000
MAX_VALUES = 20_000_000
MAX_BYTES = 400_000_000
SEPARATORS = "\t;|,"  # in order of preference, since a comma is the likeliest to be part of a name
AS_TEXT: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False, "encoding": "utf-8-sig"}
DAMAGED = (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error)


def read_table(path: str | Path, separator: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """Read a CSV or Excel file as `mtlsim compare` does, with every value as text.

    Parameters
    ----------
    path : str or Path
        An .xlsx file, or UTF-8 text with a header. Text may be compressed, and have a byte-order mark and blank rows.
    separator : str, optional
        The character between fields. By default, it is the one that divides the header into the most.
    sheet : str, optional
        The name of a sheet of an Excel file; by default, the first that has rows.

    Returns
    -------
    DataFrame
        Its index is the row's number in a spreadsheet, not counting a text file's empty lines.
    """
    path = Path(path).expanduser()
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ConfigError(f"has {size / 1e6:,.0f} MB, past the limit of {MAX_BYTES / 1e6:,.0f} MB")
        if is_workbook(path):
            return _with_header(_sheet_cells(path, sheet))
        if sheet is not None:
            raise ConfigError("is for an .xlsx file", "sheet")
        return _with_header(_text_cells(path, separator))
    except ConfigError as error:
        raise ConfigError(error.cause, error.key, str(path)) from None
    except UnicodeDecodeError:
        cause = 'is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8" or as .xlsx'
    except (pd.errors.ParserError, csv.Error) as error:
        cause = _irregular(error)
    except pd.errors.EmptyDataError:
        cause = "is empty"
    except ImportError as error:
        cause = f"cannot be unpacked without a further package ({error}). Install that, or unpack the file first"
    except DAMAGED as error:
        cause = f"cannot be read: {getattr(error, 'strerror', None) or error}"
    raise ConfigError(cause, file=str(path))


def is_workbook(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".xlsm")


def as_pandas(frame: Any) -> pd.DataFrame:
    """A polars frame is copied by column, since its own `to_pandas` needs a further package."""
    if isinstance(frame, pd.DataFrame):
        return frame
    return pd.DataFrame({name: list(frame[name]) for name in frame.columns})


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is past a limit."""
    sizes = (("rows", rows, MAX_ROWS), ("columns", columns, MAX_COLUMNS), ("values", rows * columns, MAX_VALUES))
    for name, size, limit in sizes:
        if size > limit:
            raise ConfigError(f"has more {name} than the limit of {limit:,}; use a part of it")


def _sheet_cells(path: Path, sheet: str | None) -> pd.DataFrame:
    """Read with openpyxl itself, since pandas makes an error or a formula without a value look like an empty cell."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, True, data_only=True)) as book, closing(load_workbook(path, True)) as formulas:
        names = [each.title for each in book.worksheets]
        if sheet is not None and sheet not in names:
            raise ConfigError(f"has no sheet '{sheet}'; {suggest(sheet, names)}", "sheet")
        others = []
        if sheet is None:
            sheet, *others = [name for name in names if book[name].max_row != 1] or names
        if others:
            warnings.warn(f"{path}: only '{sheet}' is read, of its {len(names)} sheets", stacklevel=3)
        rows = []
        for each in (book, formulas):
            each[sheet].reset_dimensions()  # some programs store the wrong ones
        for cells, written in zip(book[sheet].rows, formulas[sheet].rows, strict=True):
            for cell, formula in zip(cells, written, strict=True):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    cause = f"the formula in {formula.coordinate} has no stored value"
                    raise ConfigError(f"{cause}; open the workbook in a spreadsheet, and save it again")
            rows.append(["" if cell.value is None else str(cell.value) for cell in cells])
            check_size(len(rows) - 1, sum(map(bool, rows[-1])))
    table = pd.DataFrame(rows, dtype=object).fillna("")
    table.attrs["other_sheets"] = others
    return table


def _text_cells(path: Path, separator: str | None) -> pd.DataFrame:
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".parquet"):
        raise ConfigError("is in a format that mtlsim does not read; save it as CSV or as .xlsx")
    first = pd.read_csv(path, sep="\0", quoting=csv.QUOTE_NONE, nrows=1, **AS_TEXT).iloc[0, 0]
    declared = first.startswith("sep=") and len(first) > 4  # Excel's way to name the separator
    likeliest = (
        first[4] if declared else max(SEPARATORS, key=lambda mark: len(next(csv.reader([first], delimiter=mark))))
    )
    separator = separator or (likeliest if likeliest in first else " ")
    options = {"sep": separator, "skiprows": int(declared), **AS_TEXT}
    # Counting with the fast parser refuses a huge file in seconds. Only the slow one notices a short row.
    columns = pd.read_csv(path, nrows=1, **options).shape[1]
    most = min(MAX_ROWS, MAX_VALUES // columns) + 2
    check_size(len(pd.read_csv(path, usecols=[0], nrows=most, **options)) - 1, columns)
    cells = pd.read_csv(path, engine="python", **options)
    for _, column in cells.items():  # two stray quotation marks turn the rows between them into one value
        for row, value in column[["\n" in str(value) for value in column]].items():
            if value.count(separator) >= columns - 1:
                raise ConfigError(f'row {row + 1} opens a quotation mark (") that only a later row closes; remove both')
    return cells


def _irregular(error: Exception) -> str:
    if any(words in str(error) for words in ("end of data", "EOF inside", "expected after", "field limit")):
        return f'has a quotation mark (") that is not closed where its field ends ({error}). Close it, or remove it'
    return (
        f"is not a regular table ({error}). If its fields are divided by another character, set {option('separator')}. "
        "The first line must be the header, with no title above it"
    )


def _with_header(cells: pd.DataFrame) -> pd.DataFrame:
    attrs = cells.attrs
    cells.index += 1
    short = cells.isna().any(axis=1)
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if len(cells) < 2:
        raise ConfigError("has no rows below its header")
    if (cut := short[cells.index]).any():
        row = cut.idxmax()
        start = str(cells.loc[row].iloc[0])[:40]
        cause = f"row {row}, which starts {start!r}, has fewer than the {cells.shape[1]} fields of the first"
        if cut.mean() > 0.5:
            cause += (
                f". Set {option('separator')} if the fields are divided by another character, or remove a title on top"
            )
        raise ConfigError(cause)
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    table = table.loc[:, (table.columns != "") | (table != "").any().to_numpy()]
    table.attrs = attrs
    return table
