"""A study's results, in one SQLite file. Each cell is one transaction, so a crash loses no finished work."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtlsim.study.design import Learner, Setting
from mtlsim.study.rows import CellResult, StoredRow
from mtlsim.validation import ConfigError

FORMAT_VERSION = 1
FILE_NAME = "study.sqlite"
SCHEMA = f"""
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE settings (point TEXT PRIMARY KEY, setting TEXT NOT NULL);
CREATE TABLE learners (point TEXT, learner TEXT, spec TEXT NOT NULL, PRIMARY KEY (point, learner));
CREATE TABLE results (
    point TEXT, n INTEGER, replicate INTEGER, learner TEXT, status TEXT NOT NULL,
    run TEXT NOT NULL, tasks TEXT NOT NULL, orders TEXT NOT NULL, seconds REAL NOT NULL, picture BLOB,
    PRIMARY KEY (point, n, replicate, learner)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Header:
    """What a study is, without its rows. `meta` describes the latest request."""

    meta: dict[str, Any]
    settings: dict[str, Setting]
    learners: dict[tuple[str, str], Learner]


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def header(self) -> Header:
        rows = self.connection.execute
        return Header(
            {key: json.loads(value) for key, value in rows("SELECT * FROM meta")},
            {point: Setting.model_validate_json(text) for point, text in rows("SELECT * FROM settings")},
            {(point, name): Learner.model_validate_json(text) for point, name, text in rows("SELECT * FROM learners")},
        )

    def register(self, header: Header) -> None:
        with self.connection as db:
            db.executemany("REPLACE INTO meta VALUES (?, ?)", [(k, json.dumps(v)) for k, v in header.meta.items()])
            settings = [(point, setting.model_dump_json()) for point, setting in header.settings.items()]
            db.executemany("INSERT OR IGNORE INTO settings VALUES (?, ?)", settings)
            for (point, name), spec in header.learners.items():
                db.execute("REPLACE INTO learners VALUES (?, ?, ?)", (point, name, spec.model_dump_json()))

    def add(self, result: CellResult) -> None:
        with self.connection as db:
            for row in result.rows:
                key = (result.point, result.n, result.replicate, row.learner)
                tables = (json.dumps(table) for table in (row.run, row.tasks, row.orders))
                values = (*key, row.run["status"], *tables, row.seconds, row.picture)
                db.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)

    def done(self) -> dict[tuple[str, int, int], set[str]]:
        """The learners that each cell has. A failed one is to be tried again, so it does not count."""
        done = defaultdict(set)
        query = "SELECT point, n, replicate, learner FROM results WHERE status != 'failed'"
        for point, n, replicate, learner in self.connection.execute(query):
            done[point, n, replicate].add(learner)
        return done

    def with_results(self) -> set[tuple[str, str]]:
        """The points and learners that have a row worth protecting."""
        return set(self.connection.execute("SELECT DISTINCT point, learner FROM results WHERE status != 'failed'"))

    def rows(self) -> list[StoredRow]:
        """They are fetched at once, so that a reader holds up a running study only briefly."""
        query = "SELECT point, learner, n, replicate, seconds, run, tasks, orders FROM results"
        return [StoredRow(*fields) for fields in self.connection.execute(query).fetchall()]

    def pictures(self) -> dict[tuple[str, str, int], bytes]:
        query = "SELECT point, learner, n, picture FROM results WHERE picture IS NOT NULL"
        return {(point, learner, n): picture for point, learner, n, picture in self.connection.execute(query)}


@contextmanager
def open_store(folder: Path, create: bool = False) -> Iterator[Store]:
    path = folder / FILE_NAME
    if not create and not path.is_file():
        raise ConfigError(f"not a study folder: it has no {FILE_NAME}", file=str(folder))
    with closing(sqlite3.connect(path, timeout=600)) as connection:
        try:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise ConfigError(f"cannot be read ({error}); restore it, or use another folder", file=str(path)) from None
        if version > FORMAT_VERSION:
            cause = f"has format version {version}, but this release reads up to {FORMAT_VERSION}; upgrade mtlsim"
            raise ConfigError(cause, file=str(path))
        if version == 0:  # new, or its first run was stopped before storing anything
            connection.executescript(
                SCHEMA if create else SCHEMA.replace("CREATE", "CREATE TEMP").replace("PRAGMA ", "PRAGMA temp.")
            )
        yield Store(connection)
