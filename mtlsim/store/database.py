"""A study's results, in one SQLite file. Cells are added in transactions, so a crash damages nothing."""

import json
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from mtlsim.store import legacy
from mtlsim.store.agreement import differences, in_words
from mtlsim.store.design import Learner, Setting
from mtlsim.store.files import NO_LOCKS
from mtlsim.store.rows import FROM_LEARNER, OUTLOOK, CellResult, Row, StoredRow
from mtlsim.validation import ConfigError

FORMAT_VERSION = 3
FILE_NAME = "study.sqlite"
SCHEMA = f"""
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE settings (point TEXT PRIMARY KEY, setting TEXT NOT NULL);
CREATE TABLE learners (point TEXT, learner TEXT, spec TEXT NOT NULL, PRIMARY KEY (point, learner));
CREATE TABLE results (
    point TEXT, n INTEGER, replicate INTEGER, learner TEXT, status TEXT NOT NULL,
    run TEXT NOT NULL, tasks TEXT NOT NULL, orders TEXT NOT NULL, seconds REAL NOT NULL, picture BLOB,
    measured TEXT, estimates TEXT, fit_seconds REAL,
    PRIMARY KEY (point, n, replicate, learner)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ROW = "learner, run, tasks, orders, measured, estimates, picture, seconds, fit_seconds"
_SOUND = "WHERE status != 'failed'"
_TABLE_NAMES = "SELECT name FROM sqlite_master WHERE type = 'table'"
_TEXTS = {"meta": "value", "settings": "setting", "learners": "spec", "results": "run || tasks || orders"}

Key = tuple[str, int, int, str]  # a row's point, n, replicate and learner


@dataclass(frozen=True)
class Header:
    """A study's design, by point of the axes. `meta` describes the latest request, as `new_header` writes it."""

    meta: dict[str, Any]
    settings: dict[str, Setting]
    learners: dict[tuple[str, str], Learner]


class Store:
    """An open study.sqlite, or the same in memory. An earlier format is read as it is, until it is written to."""

    def __init__(
        self, connection: sqlite3.Connection, version: int = FORMAT_VERSION, folder: Path | None = None
    ) -> None:
        self.connection, self.version, self.folder = connection, version, folder
        self.is_rechecked = False  # whether some of its rows have been computed again, and agreed
        present = {name for _, name, *_ in connection.execute("PRAGMA table_info(results)")}
        self._lacking = {name: column for name, column in legacy.ADDED_COLUMNS.items() if name not in present}

    def _select(self, columns: str, rest: str = "", *values: Any) -> sqlite3.Cursor:
        lacking = "".join(f", {value} AS {name}" for name, (_, value) in self._lacking.items())
        return self.connection.execute(f"SELECT {columns} FROM (SELECT *{lacking} FROM results) {rest}", values)

    def header(self) -> Header:
        rows = self.connection.execute
        meta = {key: json.loads(value) for key, value in rows("SELECT * FROM meta")}
        settings = {point: json.loads(text) for point, text in rows("SELECT * FROM settings")}
        learners = {(point, name): json.loads(text) for point, name, text in rows("SELECT * FROM learners")}
        if self.version < FORMAT_VERSION:
            legacy.upgrade(meta, list(settings.values()), list(learners.values()))
        return Header(
            meta,
            {point: Setting.model_validate(fields) for point, fields in settings.items()},
            {key: Learner.model_validate(fields) for key, fields in learners.items()},
        )

    def register(self, header: Header) -> None:
        """Add or replace these entries of the header. Those that it lacks stay."""
        with self.connection as db:
            if self.version < FORMAT_VERSION:
                self._write(self.header())
                for name, (kind, value) in self._lacking.items():
                    db.execute(f"ALTER TABLE results ADD COLUMN {name} {kind} DEFAULT {value}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._write(header)
        self.version, self._lacking = FORMAT_VERSION, {}

    def _write(self, header: Header) -> None:
        write = self.connection.executemany
        write("REPLACE INTO meta VALUES (?, ?)", [(key, json.dumps(value)) for key, value in header.meta.items()])
        write("REPLACE INTO settings VALUES (?, ?)", [(k, v.model_dump_json()) for k, v in header.settings.items()])
        write("REPLACE INTO learners VALUES (?, ?, ?)", [(*k, v.model_dump_json()) for k, v in header.learners.items()])

    def add(self, *results: CellResult) -> None:
        """Store these cells in one transaction."""
        with self.connection:
            for result in results:
                for row in result.rows:
                    self._put((result.point, result.n, result.replicate, row.learner), row)

    def add_from(self, other: "Store") -> None:
        """Store all the rows of another store in one transaction."""
        with self.connection:
            for point, n, replicate, *fields in other._select(f"point, n, replicate, {_ROW}"):
                row = _row(*fields)
                key = (point, n, replicate, row.learner)
                if row.run["status"] != "failed" or self.row(key) is None:
                    self._put(key, row)

    def _put(self, key: Key, row: Row) -> None:
        if earlier := self.row(key):
            row = _with_new_measures(earlier, row)
        texts = map(json.dumps, (row.run, row.tasks, row.orders, row.measured, row.estimates))
        values = (row.run["status"], *key, *texts, row.picture, row.seconds, row.fit_seconds)
        columns = f"status, point, n, replicate, {_ROW}"
        self.connection.execute(f"REPLACE INTO results ({columns}) VALUES ({', '.join('?' * len(values))})", values)

    def row(self, key: Key) -> Row | None:
        """A stored row, unless it failed."""
        found = self._select(_ROW, f"{_SOUND} AND (point, n, replicate, learner) = (?, ?, ?, ?)", *key).fetchone()
        return found and _row(*found)

    def done(self, measures: Iterable[str] = ()) -> dict[tuple[str, int, int], set[str]]:
        """The learners that each cell has, with these measures. What failed is tried again, so it does not count."""
        done = defaultdict(set)
        for point, n, replicate, learner, measured in self._select("point, n, replicate, learner, measured", _SOUND):
            if replicate == OUTLOOK or all(json.loads(measured).get(name) is not None for name in measures):
                done[point, n, replicate].add(learner)
        return done

    def measured(self) -> dict[str, set[str]]:
        """The columns of each of the user's measures that has given any."""
        columns = defaultdict(set)
        for (text,) in self._select("DISTINCT measured"):
            for name, given in json.loads(text).items():
                if given:
                    columns[name].update(given)
        return dict(columns)

    def with_results(self) -> set[tuple[str, str]]:
        """The points and learners that have a row that did not fail."""
        return set(self._select("DISTINCT point, learner", _SOUND))

    def quickest_rows(self) -> list[tuple[Key, float]]:
        """The quickest row of each point, n, learner and set of measures, with its seconds, by learner and seconds."""
        groups = "GROUP BY point, n, learner, measured ORDER BY learner, min(seconds)"
        found = self._select("point, n, replicate, learner, min(seconds)", f"{_SOUND} AND replicate >= 0 {groups}")
        return [(row[:4], row[4]) for row in found]

    def rows(self) -> list[StoredRow]:
        """All the rows. They are fetched at once, so that a reader blocks a running study only briefly."""
        columns = "point, learner, n, replicate, seconds, run, tasks, orders, measured, estimates, fit_seconds"
        rows = [StoredRow(*fields) for fields in self._select(columns).fetchall()]
        return _with_one_meaning(rows)

    def pictures(self) -> dict[tuple[str, str, int], bytes]:
        query = "SELECT point, learner, n, picture FROM results WHERE picture IS NOT NULL"
        return {(point, learner, n): picture for point, learner, n, picture in self.connection.execute(query)}


def _row(learner: str, *fields: Any) -> Row:
    *texts, picture, seconds, fit_seconds = fields
    run, tasks, orders, measured, estimates = map(json.loads, texts)
    return Row(learner, run, tasks, orders, measured, picture, seconds, estimates, fit_seconds)


def _with_new_measures(stored: Row, again: Row) -> Row:
    """A stored row, with what its fit gained by being computed again. No stored value changes."""
    if again.run["status"] == "failed":
        stored.say(f"fitting it again for a new measure failed: {again.run['message']}")
        return stored
    stored.run.pop("message", None)
    if changed := differences(stored, again, same_program=False):
        stored.say(f"a new measure was taken of another fit, since on repeating it {in_words(changed)[0]}")
    stored.run, stored.tasks = again.run | stored.run, again.tasks | stored.tasks
    for name, given in again.measured.items():
        if stored.measured.get(name) is None:  # its columns may hold built-in values that it was meant to replace
            stored.measured[name] = given
            stored.run |= {column: again.run[column] for column in given or ()}
            stored.tasks |= {column: again.tasks[column] for column in given or () if column in again.tasks}
    known = set(stored.estimates.get("estimand", ()))
    new = [name not in known for name in again.estimates.get("estimand", ())]
    for column, values in again.estimates.items():
        stored.estimates.setdefault(column, []).extend(compress(values, new))
    return stored


def _with_one_meaning(rows: list[StoredRow]) -> list[StoredRow]:
    """A column that a user's measure gives is empty where it did not, even if a built-in one could stand in."""
    measured = {text: json.loads(text) for text in {row.measured for row in rows}}
    own = {column for each in measured.values() for name in each.keys() - {FROM_LEARNER} for column in each[name] or ()}
    lacking = {text: own.difference(*filter(None, each.values())) for text, each in measured.items()}
    for k, row in enumerate(rows):
        if hidden := [column for column in lacking[row.measured] if f"{json.dumps(column)}:" in row.run]:
            hidden += [f"{column}_integration_error" for column in hidden]
            run, tasks = (
                json.dumps({column: value for column, value in json.loads(text).items() if column not in hidden})
                for text in (row.run, row.tasks)
            )
            rows[k] = replace(row, run=run, tasks=tasks)
    return rows


def memory_store() -> Store:
    """An empty store that has no file."""
    connection = sqlite3.connect(":memory:")
    connection.executescript(SCHEMA)
    return Store(connection)


@contextmanager
def open_store(folder: Path, create: bool = False, read_only: bool = False) -> Iterator[Store]:
    """The folder's store. One that is damaged, or is not ours, is refused before anything is written to it."""
    path = folder / FILE_NAME
    if not create and not path.is_file():
        raise ConfigError(f"not a study folder: it has no {FILE_NAME}", file=str(folder))
    with _with_file_name(path), ExitStack() as stack:
        address = path.absolute().as_uri() + ("?mode=ro" if read_only else "")
        connection = stack.enter_context(closing(sqlite3.connect(address, timeout=600, uri=True)))
        try:
            version = _checked_version(connection, path)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK or create:
                raise
            # A kill left a write half done, and this file may not be changed. So a copy undoes that write.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), FILE_NAME)
            for ending in ("-journal", ""):
                shutil.copyfile(f"{path}{ending}", f"{copy}{ending}")
            connection = stack.enter_context(closing(sqlite3.connect(copy)))
            version = _checked_version(connection, path)
        if version == 0 and create:
            connection.executescript(SCHEMA)
        # A store without tables is that of a run which was stopped before it stored anything.
        yield Store(connection, version or FORMAT_VERSION, folder) if version or create else memory_store()


@contextmanager
def _with_file_name(path: Path) -> Iterator[None]:
    """Add the file's name, which SQLite's errors lack."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
        if code in (sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK, sqlite3.SQLITE_IOERR_CHECKRESERVEDLOCK):
            raise ConfigError(NO_LOCKS, file=str(path)) from None
        if code & 0xFF in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            raise ConfigError(f"cannot be used ({error}); check its permissions", file=str(path)) from None
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _damaged(path, str(error)[:80]) from None
        raise sqlite3.OperationalError(f"{path}: {error}") from None


def _damaged(path: Path, sign: str) -> ConfigError:
    return ConfigError(f"is damaged, and cannot be read ({sign}); restore it, or use another folder", file=str(path))


def _checked_version(connection: sqlite3.Connection, path: Path) -> int:
    """The store's format version, or 0 if it is new. Raises ConfigError if it is damaged or foreign."""

    def value_of(query: str) -> Any:
        return connection.execute(query).fetchone()[0]

    connection.execute("BEGIN")  # a running study cannot change the file between these queries
    version, tables = value_of("PRAGMA user_version"), {name for (name,) in connection.execute(_TABLE_NAMES)}
    if (version or tables) and not (version and tables >= {"meta", "settings", "learners", "results"}):
        raise ConfigError("is a database that mtlsim did not write; move it, or use another folder", file=str(path))
    if version > FORMAT_VERSION:
        cause = f"has format version {version}, but this release reads up to {FORMAT_VERSION}; upgrade mtlsim"
        raise ConfigError(cause, file=str(path))
    if version == 0 and path.with_name("manifest.json").exists():
        raise _damaged(path, "it is empty")
    if version and path.stat().st_size < value_of("PRAGMA page_count") * value_of("PRAGMA page_size"):
        raise _damaged(path, "its end is missing")
    if value_of("PRAGMA quick_check(1)") != "ok":
        raise _damaged(path, "its pages do not fit together")
    # That check does not look inside values. A zero byte in our text can only come from damage.
    for table, text in _TEXTS.items() if version else ():
        if value_of(f"SELECT EXISTS (SELECT 1 FROM {table} WHERE instr(CAST({text} AS BLOB), x'00'))"):
            raise _damaged(path, "part of it is zeroed")
    connection.rollback()
    return version
