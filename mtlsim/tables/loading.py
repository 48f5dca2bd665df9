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
from mtlsim.tables.reading import as_pandas, check_size, is_workbook, read_table
from mtlsim.tables.spec import TableSpec, option
from mtlsim.tables.splits import Splitter
from mtlsim.tables.suspicions import copies, is_total, leaks, reading_notes
from mtlsim.tables.table import Table
from mtlsim.validation import MAX_TASKS, ConfigError, closest, suggest

MIN_ROWS = 10
TITLE_ROWS = 10  # how far down to look for a header that is not on top


def load_table(spec: TableSpec, folders: Sequence[Path] = (), frames: Sequence[Any] = ()) -> Table:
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


def _frame(spec: TableSpec, folders: Sequence[Path], frames: Sequence[Any]) -> pd.DataFrame:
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
    columns = TypedColumns(features, spec.task, spec.categories, spec.missing, spec.decimal_mark, spec.thousands)

    notes = ["A column without a name, such as row numbers, is left out."] if "" in frame.columns else []
    frame = _usable_rows(frame, spec, columns, notes)
    if len(frame) < MIN_ROWS:
        raise ConfigError(" ".join([f"has {len(frame)} row(s), and a study needs at least {MIN_ROWS}.", *notes]))
    labels = read_labels(frame[spec.label], as_text(frame[spec.label]), spec, columns)
    _check_score(spec, labels)

    rows = columns.fit(frame).transform(frame).reset_index(drop=True)
    if spec.decimal is None and spec.thousands is None and not is_workbook(spec.file_name):
        for name in (*columns.numeric_, spec.label):
            _refuse_ambiguous_points(frame[name])
    names = _task_names(rows[spec.task], spec)
    task = pd.Index(names).get_indexer(rows[spec.task])
    splitter = _splitter(spec, frame, rows, labels.y, task, notes)
    return Table(spec, rows, labels, task, names, _weights(frame, spec, columns), columns, splitter, notes, [])


def _splitter(
    spec: TableSpec, frame: pd.DataFrame, rows: pd.DataFrame, y: Array, task: Array, notes: list[str]
) -> Splitter:
    """How the table is split. Adds a note on the rows that stay together, and on the tasks that cannot be split."""
    unit, alike = np.arange(len(y)), "have a single row"
    if spec.time:
        times = pd.DataFrame({"task": task, "time": _times(frame, spec)})
        unit, alike = times.groupby(["task", "time"]).ngroup().to_numpy(), "have rows of only one time"
    elif (copied := copies(rows, y)) is not None:
        unit, alike = copied, "have only a row and its copies"
        notes.append(
            f"{len(y) - unit.max() - 1:,} of the {len(y):,} rows are copies of an earlier one. A row and its copies "
            "stay on one side of each split, or a learner could gain by memorising."
        )
    splitter = Splitter(task, unit, spec.held_out, spec.hold_out_tasks, ordered=bool(spec.time))
    unscored = 0 if spec.hold_out_tasks else (splitter.training_sizes() == np.bincount(task)).sum()
    if unscored > task.max():
        raise ConfigError(f"all tasks {alike}, which leaves nothing to hold out", "time" if spec.time else "task")
    if unscored:
        notes.append(f"{unscored:,} task(s) {alike}, and so are trained on and never scored.")
    return splitter


def _times(frame: pd.DataFrame, spec: TableSpec) -> Array:
    """The column `time` as numbers, whether or not it is a feature."""
    reader = TypedColumns([str(spec.time)], spec.task, (), spec.missing, spec.decimal_mark, spec.thousands).fit(frame)
    if not reader.numeric_:
        raise ConfigError(f"the column '{spec.time}' must hold numbers, or dates such as 2016-07-15", "time")
    times = reader.numbers(frame[spec.time])
    for row in times.index[times.isna()]:
        raise ConfigError(f"the time in row {row} is missing", "time")
    return times.to_numpy()


def _require_columns(frame: pd.DataFrame, spec: TableSpec) -> None:
    names = [name for name in frame.columns if name]
    wanted = {"task": [spec.task], "label": [spec.label], "drop": spec.drop, "categories": spec.categories}
    wanted |= {key: [name] for key, name in (("weight", spec.weight), ("time", spec.time)) if name}
    for key, listed in wanted.items():
        for name in listed:
            if name not in names:
                raise ConfigError(_no_such_column(frame, name), key)
    for name in pd.Index(names)[pd.Index(names).duplicated()].difference(spec.drop):
        raise ConfigError(f"has two columns named '{name}'; rename one")


def _no_such_column(frame: pd.DataFrame, name: str) -> str:
    names = [each for each in frame.columns if each]
    if closest(name, names, 0.9) is None:
        if others := frame.attrs.get("other_sheets"):
            return f"has no column '{name}' on its first sheet; name one of {others} in {option('sheet')}"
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
    if not spec.na_task:
        reason = f"whose task is NA or the like (if that is a name, set {option('na_task')})"
        lacking[reason] = tasks.isin(MISSING) & (tasks != "")
    if spec.weight:
        lacking["of weight 0"] = columns.numbers(frame[spec.weight]) == 0
    given = frame[~pd.DataFrame(lacking).any(axis=1)]
    if is_total(given, columns):
        lacking["of totals"] = pd.Series(frame.index == given.index[-1], frame.index)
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
