"""Sentences about single rows of a study's tables, and the warnings that go with its results."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import REPLAY, SMALL_SHARE, poorly_integrated
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import capital, counted, joined, literal, number, plain, span
from mtlsim.report.presenter import presenter_of
from mtlsim.sentences import Sentences, decimals

Row = Mapping[Any, Any]
# A row's message is its cause, and then its notes. Each note follows a semicolon, and begins in one of these ways.
NOTE_PREFIXES = ("warning: ", "the measure ")
_WITHOUT_NUMBERS = str.maketrans("", "", "0123456789.e+-")

FILTERS = {each.__name__: each for each in (capital, counted, joined, literal, number, span)}
say = Sentences("mtlsim.report", "templates/sentences.jinja", **FILTERS)


def setting_of(names: Names, row: Row) -> str:
    """A row's axis values, and its n if it is of a claim along an axis."""
    keys = [*names.results.axes, *(["n"] if row.get("along", "n") != "n" else [])]
    return names.setting({key: row[key] for key in keys if key in row})


def place_of(names: Names, row: Row) -> str:
    """A row's axis values and its n."""
    place = names.setting({key: row[key] for key in (*names.results.axes, "n")})
    return f"the setting {place}" if names.results.axes[:1] == ["setting"] else place


def learner_label(names: Names, row: Row) -> str:
    """A row's learner, with its setting if there is one."""
    setting = setting_of(names, row)
    return names.learner(row["learner"]) + (f" ({setting})" if setting else "")


def slope_text(row: Row) -> str:
    """Such as "−0.88 [−1.00, −0.76]". An interval that is missing, or a mere point, is left out."""
    if pd.isna(row.get("slope")):
        return ""
    slope, low, high = (decimals(row[key]) for key in ("slope", "low", "high"))
    return slope if pd.isna(row["low"]) or low == high else f"{slope} [{low}, {high}]"


@dataclass(frozen=True)
class Caution:
    """Something that a reader must know before trusting the numbers, with a command that shows it again."""

    text: str
    command: str = ""


def cautions(results: Results, folder: str) -> Iterator[str]:
    """Each of `study_warnings`, as one line for the terminal."""
    for each in study_warnings(results, folder):
        yield plain(each.text) + (f" Replay it with: {each.command}" if each.command else "")


def study_warnings(results: Results, folder: str) -> Iterator[Caution]:
    """What a reader must know before trusting the numbers, the gravest first. Commands name the study's `folder`."""
    if not results.complete:
        yield Caution(say("unfinished", len(results.requested_runs), results.requested))
    yield from _bad_rows(results, folder)
    if rules := results.header.meta.get("old_rules"):
        yield Caution(say("old_rules", rules))
    yield from map(Caution, presenter_of(results).cautions())
    yield from _side_notes(results)
    if (chosen := results.options.quantity) and len(results.runs) and not results.has(chosen):
        yield Caution(say("quantity_not_measured", Names(results), chosen, results.main_quantity.name))
    if Names(results).has_fixed_tasks:
        yield Caution(say("tasks_drawn_once"))
    yield from _integration_errors(results)
    if len(results.header.meta["versions"]) > 1:
        yield Caution(say("mixed_versions"))


def _message_parts(message: str) -> list[str]:
    """A message's cause, which may be empty, and then its notes."""
    parts = [""]
    for piece in message.split("; "):
        if piece.startswith(NOTE_PREFIXES):
            parts.append(piece)
        else:
            parts[-1] += f"; {piece}" if parts[-1] else piece
    return parts


def _bad_rows(results: Results, folder: str) -> Iterator[Caution]:
    runs = results.runs
    troubles = {
        "failed": (runs["status"] == "failed", "message"),
        "unconverged": (runs["status"] == "unconverged", "message"),
        "violated": (runs["violations"] != "", "violations"),
    }
    for trouble, (affected, column) in troubles.items():
        for learner, rows in runs[affected].groupby("learner", sort=False):
            first = rows.iloc[0]
            command = first["replay"].replace(f"{REPLAY} .", f"{REPLAY} {shlex.quote(folder)}", 1)
            cause = _message_parts(first[column])[0] or first[column]
            yield Caution(say("bad_rows", trouble, len(rows), learner, cause), command)


def _side_notes(results: Results) -> Iterator[Caution]:
    """Each learner's warning and each failed measure once, however its numbers vary from row to row."""
    runs = results.runs[results.runs["message"] != ""]
    notes = runs[["learner", "status"]].assign(note=runs["message"].map(_message_parts)).explode("note")
    is_cause = ~notes.index.duplicated() & (notes["status"] != "ok")  # `_bad_rows` gives those
    notes = notes[~is_cause & (notes["note"] != "")]
    for _, rows in notes.groupby(notes["note"].map(lambda note: note.translate(_WITHOUT_NUMBERS)), sort=False):
        note = rows["note"].iloc[0].removeprefix("warning: ")
        yield Caution(say("side_note", rows.index.nunique(), list(rows["learner"].unique()), note))


def _integration_errors(results: Results) -> Iterator[Caution]:
    """For the quantities that are judged or compared."""
    table = poorly_integrated(results.runs, results.axes)
    wanted = {claim.quantity for claim in results.declared_claims.values()} | {results.main_quantity.name}
    for quantity, rows in table[table["quantity"].isin(wanted)].groupby("quantity", sort=False):
        worst = (rows["error"] / rows["value"].clip(lower=1e-300)).max()
        learners, since = list(rows["learner"].unique()), rows["n"].min()
        yield Caution(say("integration_error", Names(results), quantity, SMALL_SHARE, learners, since, worst))
