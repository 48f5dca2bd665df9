"""Computing stored rows again before they are reused.

That catches whatever a row depends on and no config shows: a script's arguments, the environment, data files, installed
packages, and mtlsim itself.
"""

import hashlib
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version

from mtlsim.store.agreement import differences, in_words
from mtlsim.store.database import Header, Key, Store
from mtlsim.store.design import Code, has_user_code
from mtlsim.store.rows import Row
from mtlsim.study.cell import Cell
from mtlsim.study.payloads import WorkerPayloads
from mtlsim.study.plan import Plan
from mtlsim.study.point import Point
from mtlsim.study.runner import Sandbox, new_run
from mtlsim.validation import ConfigError

PACKAGES = ("mtlsim-svm", "numpy", "scipy", "scikit-learn", "numba", "pandas", "matplotlib", "cvxopt")
# Beyond a learner's cheapest row, a few at other sizes and points are checked, if they are quick.
MAX_ROWS, SECONDS = 24, 0.25
REPEATS = 4  # of rows that differ, to tell a learner's own randomness from a change


@cache
def versions() -> dict[str, str]:
    """Those of Python and of the packages that compute a row."""
    found = {"python": python_version(), **dict.fromkeys(PACKAGES, "unknown")}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # a checkout may never have been installed
            found[package] = metadata.version(package)
    return found


@cache
def program_digest() -> str:
    """It changes with those versions, and with any edit to mtlsim."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join([repr(versions()).encode(), *map(Path.read_bytes, files)])).hexdigest()[:16]


def stored_cell(header: Header, key: Key, code: Code, measures: Mapping[str, str], payloads: WorkerPayloads) -> Cell:
    """The cell of one row of a stored study. `code` is that of its source."""
    point, n, replicate, learner = key
    spec = header.learners[point, learner]
    code = {**code, **{path: payloads.code(path) for path in (*spec.code_paths(), *measures.values())}}
    return Cell(point, n, replicate, header.settings[point], {learner: spec}, code, measures=dict(measures))


def changed_result(plan: Plan, store: Store, points: Mapping[str, Point]) -> str | None:
    """How a stored row at one of these points differs from what would be computed today, if one does."""
    header = store.header()
    same_program = header.meta.get("program") == program_digest()
    paths = {path: b"" for spec in header.learners.values() for path in spec.code_paths()}
    paths |= {path: b"" for point in points.values() for path in point.code}
    if same_program and not (plan.config.measures or has_user_code(paths) or any("@" in path for path in paths)):
        return None
    payloads, limit = plan.supplies.copy(), plan.config.time_limit
    for learner, rows in itertools.groupby(store.quickest_rows(), lambda row: row[0][3]):
        keys = _affordable([(key, seconds) for key, seconds in rows if key[0] in points])
        if keys and _has_only_counts(store.row(keys[0])):  # one such row may well agree by chance
            further = [(point, n, replicate, learner) for replicate in range(MAX_ROWS) for point, n, *_ in keys]
            keys = _affordable([(key, row.seconds) for key in dict.fromkeys(keys + further) if (row := store.row(key))])
        try:
            cells = [stored_cell(header, key, points[key[0]].code, plan.config.measures, payloads) for key in keys]
        except ConfigError:  # the code of a learner that the plan leaves out may be gone
            continue
        stored = [row for key in keys if (row := store.row(key))]
        run = replace(new_run(plan), time_limit=limit and max([limit, *(10 * row.seconds for row in stored)]))
        with closing(Sandbox(run)) as sandbox:
            if cause := next(_changes(learner, cells, stored, sandbox, same_program, store.measured()), None):
                return cause
    return None


def _affordable(rows: list[tuple[Key, float]]) -> list[Key]:
    """The first of these rows, and a spread of the others that are quick."""
    quick = rows[:1] + [(key, seconds) for key, seconds in rows[1:] if seconds <= SECONDS / 2]
    spread = quick[:: math.ceil(len(quick) / MAX_ROWS) or 1]
    spent = itertools.accumulate(seconds for _, seconds in spread)
    return [key for k, ((key, _), total) in enumerate(zip(spread, spent, strict=True)) if k == 0 or total <= SECONDS]


def _changes(
    learner: str,
    cells: list[Cell],
    stored: list[Row],
    sandbox: Sandbox,
    same_program: bool,
    columns: dict[str, set[str]],
) -> Iterator[str]:
    """`columns` are those that each measure has given in the whole store."""

    def compute() -> list[Row]:
        return [sandbox.run_cell(cell).rows[0] for cell in cells]

    fresh = compute()
    for old, new in zip(stored, fresh, strict=True):
        yield from _second_meanings(old, new, columns)
    found = [differences(old, new, same_program) for old, new in zip(stored, fresh, strict=True)]
    random: set[str] = set()
    for _ in range(REPEATS):
        if all(each.keys() <= random for each in found):
            break
        random.update(*map(_unequal, fresh, compute()))
    for cell, changed in zip(cells, found, strict=True):
        # Where anything is random, a count may come out the same several times by chance.
        firm = {
            name: pair for name, pair in changed.items() if name not in random and (not random or _is_fine(pair[0]))
        }
        if firm:
            at = f"n = {cell.n}, replicate {cell.replicate}" + (f" and {cell.point}" if cell.point != "{}" else "")
            yield f"computing the learner {learner} again at {at} gives another row: {'; '.join(in_words(firm)[:2])}"
    if random:
        warnings.warn(
            f"the learner {learner} gives another {min(random)} each time that a row is computed, so only a digest of "
            "its code shows whether its stored rows still hold. Draw random numbers from `rng` or `np.random`",
            stacklevel=2,
        )


def _unequal(one: Row, other: Row) -> set[str]:
    return set() if one.run["status"] == other.run["status"] == "failed" else set(differences(one, other))


def _has_only_counts(row: Row | None) -> bool:
    own = [row.run[column] for given in row.measured.values() for column in given or ()] if row else []
    return bool(own) and not any(map(_is_fine, own))


def _is_fine(value: object) -> bool:
    """Whether a value is one of a continuum, which no chance repeats."""
    return isinstance(value, float) and not (value * 1024).is_integer()


def _second_meanings(stored: Row, fresh: Row, columns: dict[str, set[str]]) -> Iterator[str]:
    for name, given in fresh.measured.items():
        for column in sorted(set(given or ()) - columns.get(name, set())):
            others = [other for other in columns if column in columns[other] and other not in fresh.measured]
            if others or (column in stored.run and name not in stored.measured):
                owner = f"the measure {others[0]}" if others else "another quantity"
                yield f"the measure {name} gives the column {column}, which holds the values of {owner}"
