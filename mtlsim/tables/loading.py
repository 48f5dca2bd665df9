"""From a table's config to a checked `Table`, refusing what could be misread."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.arrays import Array
from mtlsim.outcomes import BINARY
from mtlsim.tables.columns import MISSING, TypedColumns, as_text, in_order, lookalikes, plain_text
from mtlsim.tables.labels import Labels, read_labels
from mtlsim.tables.reading import as_pandas, check_size, is_frame, read_table
from mtlsim.tables.spec import TableSpec, option
from mtlsim.tables.suspicions import leaks, reading_notes
from mtlsim.tables.table import Table
from mtlsim.validation import MAX_TASKS, ConfigError, closest, suggest

MIN_ROWS = 10
TITLE_ROWS = 10  # how far down to look for a header that is not on top


def take_frames(config: Any) -> tuple[Any, list[pd.DataFrame]]:
    """A config holds only plain values. Returns it with each DataFrame replaced by its number, and the DataFrames."""
    frames: list[pd.DataFrame] = []

    def numbered(value: Any) -> Any:
        if is_frame(value):
            frames.append(as_pandas(value))
            return len(frames)
        if isinstance(value, dict):
            return {key: numbered(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [numbered(entry) for entry in value]
        return value

    return numbered(config), frames


def load_table(spec: TableSpec, folders: Sequence[Path] = (), frames: Sequence[pd.DataFrame] = ()) -> Table:
    """The table that a spec names. Its notes are also given as warnings, and an error names the file and the key."""
    frame = _frame(spec, folders, frames)
    try:
        table = _checked(frame, spec)
    except ConfigError as error:
        raise ConfigError(error.cause, error.key, spec.file_name) from None
    table.notes.extend(reading_notes(table))
    table.leaks.extend(leaks(table))
    for note in (*table.notes, *table.leaks):
        warnings.warn(f"{spec.file_name}: {note}", stacklevel=2)
    return table


def _frame(spec: TableSpec, folders: Sequence[Path], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if isinstance(spec.path, int):
        if not 1 <= spec.path <= len(frames):
            raise ConfigError("this study was given a DataFrame, which is not stored; pass it again", "path")
        return as_pandas(frames[spec.path - 1]).reset_index(drop=True)
    given = Path(spec.path).expanduser()
    places = [given, *(folder / given for folder in folders)]
    return read_table(next((path for path in places if path.exists()), given), spec.separator, spec.sheet)


def _checked(frame: pd.DataFrame, spec: TableSpec) -> Table:
    check_size(*frame.shape)
    frame = frame.rename(columns=plain_text)
    _require_columns(frame, spec)
    others = ("", spec.task, spec.label, spec.weight, *spec.drop)
    features = sorted(name for name in frame.columns if name not in others)
    if not features:
        raise ConfigError("has no column of features beside the task and the label")
    columns = TypedColumns(
        features, spec.task, spec.categories, spec.missing, spec.decimal_mark, spec.thousands, spec.literal
    )

    notes = ["A column without a name, such as row numbers, is left out."] if "" in frame.columns else []
    frame = _usable_rows(frame, spec, columns, notes)
    if len(frame) < MIN_ROWS:
        raise ConfigError(" ".join([f"has {len(frame)} row(s), and a study needs at least {MIN_ROWS}.", *notes]))
    labels = read_labels(frame[spec.label], as_text(frame[spec.label]), spec, columns)
    _check_score(spec, labels)

    rows = columns.fit(frame).transform(frame).reset_index(drop=True)
    if spec.decimal is None and spec.thousands is None and not spec.literal:
        for name in (*columns.numeric_, spec.label):
            _refuse_ambiguous_points(frame[name])
    names = _task_names(rows[spec.task], spec)
    task = pd.Index(names).get_indexer(rows[spec.task])
    lone = (np.bincount(task) == 1).sum()
    if lone and not spec.hold_out_tasks:
        notes.append(f"{lone:,} task(s) have a single row, which is trained on and never scored.")
    return Table(spec, rows, labels, task, names, _weights(frame, spec, columns), columns, notes, [])


def _require_columns(frame: pd.DataFrame, spec: TableSpec) -> None:
    names = [name for name in frame.columns if name]
    wanted = {"task": [spec.task], "label": [spec.label], "drop": spec.drop, "categories": spec.categories}
    if spec.weight:
        wanted["weight"] = [spec.weight]
    for key, listed in wanted.items():
        for name in listed:
            if name not in names:
                raise ConfigError(_no_such_column(frame, name), key)
    for name in pd.Index(names)[pd.Index(names).duplicated()].difference(spec.drop):
        raise ConfigError(f"has two columns named '{name}'; rename one")


def _no_such_column(frame: pd.DataFrame, name: str) -> str:
    names = [each for each in frame.columns if each]
    if closest(name, names, 0.9) is None:
        if len(names) < 3 and name in " ".join(names):
            return f"has only the column(s) {names}; if they run together, set {option('separator')}"
        for row, values in frame.head(TITLE_ROWS).iterrows():
            if any(name in str(value) for value in values):
                return f"'{name}' is in row {row}, not in the header; remove the title above the header"
    hint = suggest(name, names) if closest(name, names) or len(names) < 20 else f"its columns begin {names[:8]}"
    return f"has no column '{name}'; {hint}"


def _usable_rows(frame: pd.DataFrame, spec: TableSpec, columns: TypedColumns, notes: list[str]) -> pd.DataFrame:
    """The rows that have a task, a label and some weight. Adds a note on the others."""
    tasks, labels = as_text(frame[spec.task]), columns.without_missing(frame[spec.label])
    lacking = {"without a task or a label": (tasks == "") | (labels == "")}
    if not (spec.na_task or spec.literal):
        lacking[f"whose task is NA or the like (if that is a name, set {option('na_task')})"] = tasks.isin(MISSING) & (
            tasks != ""
        )
    if spec.weight:
        lacking["of weight 0"] = columns.numbers(frame[spec.weight]) == 0
    for reason, rows in lacking.items():
        if rows.any():
            notes.append(f"{rows.sum():,} row(s) {reason} are left out, from row {rows.idxmax()}.")
    return frame[~pd.DataFrame(lacking).any(axis=1)]


def _check_score(spec: TableSpec, labels: Labels) -> None:
    if spec.score == "auc" and labels.outcome is not BINARY:
        raise ConfigError(f"the AUC needs a binary outcome. {labels.reading[:-1]}", "score")
    if spec.score == "log_loss" and not labels.outcome.has_classes:
        raise ConfigError(f"log loss needs classes. {labels.reading[:-1]}", "score")


def _refuse_ambiguous_points(column: pd.Series) -> None:
    """Beside 950, the value 2.240 may well mean two thousand."""
    if pd.api.types.is_numeric_dtype(column):
        return
    values = as_text(column.drop_duplicates())
    pointed = values[values.str.contains(".", regex=False)]
    if len(pointed) and pointed.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}").all():
        whole = values[values.str.fullmatch(r"[-+]?\d+")]
        if len(whole) and 10 <= whole.astype(float).abs().max() < 1000:
            raise ConfigError(
                f"the column '{column.name}' has both {whole.iloc[0]} and, in row {pointed.index[0]}, "
                f"{pointed.iloc[0]}. If the point marks thousands, set {option('thousands')} to '.'; "
                f"if not, set {option('decimal')} to '.'"
            )


def _task_names(tasks: pd.Series, spec: TableSpec) -> list[str]:
    names = tasks.unique().tolist()
    if len(names) > MAX_TASKS:
        raise ConfigError(
            f"the column '{spec.task}' names {len(names):,} tasks, past the limit of {MAX_TASKS:,}", "task"
        )
    if len(names) == len(tasks):
        raise ConfigError(f"each row has its own value of '{spec.task}', so that column names no tasks", "task")
    if pair := lookalikes(tasks, str.casefold):
        raise ConfigError(f"the tasks '{pair[0]}' and '{pair[1]}' differ only in case; rename one", "task")
    if spec.hold_out_tasks and len(names) < 3:
        raise ConfigError(f"needs three tasks or more, but the table has {len(names)}", "hold_out_tasks")
    return in_order(names)


def _weights(frame: pd.DataFrame, spec: TableSpec, columns: TypedColumns) -> Array | None:
    """Scaled to a mean of 1, so that their unit does not change how much a learner is regularised."""
    if spec.weight is None:
        return None
    weights = columns.numbers(frame[spec.weight])
    for row in weights.index[~(weights > 0)]:
        raise ConfigError(f"the weight in row {row} is missing or negative", "weight")
    return (weights / weights.mean()).to_numpy()
