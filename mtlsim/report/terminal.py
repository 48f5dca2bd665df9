"""What a command prints: the declared tables, and below them a summary that fits one screen."""

import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.plotting.notation import counted, plain
from mtlsim.report.answers import answers, question
from mtlsim.report.declared import Table, declared_tables
from mtlsim.report.tables import estimate_heading, without_empty_columns
from mtlsim.report.verdicts import (
    MEANINGS,
    ClaimSummary,
    claim_summaries,
    tally,
    why_unanswered,
)
from mtlsim.report.wording import Caution, say, study_warnings

UNKNOWN_SCREEN = (100, 36)
WIDTHS, HEIGHTS = (60, 120), (24, 40)
MAX_ROWS = 16  # of verdicts
MAX_TABLE_ROWS = 30
MIN_ROWS = 3  # of a table, whatever else there is to say
MAX_SENTENCE_LINES = 9
MAX_WARNING_LINES = 4
NARROWEST = 8  # column


def closing_words(results: Results, folder: str, with_report: bool = True) -> str:
    """What a command prints when it has written a study's folder, named as the user would name it."""
    if shard := results.header.meta.get("shard"):  # a part of a study supports no verdict
        failed = int((results.runs["status"] == "failed").sum())
        return say("part_of_study", *shard, folder, len(results.runs), failed)
    screen = shutil.get_terminal_size(UNKNOWN_SCREEN)
    width, height = int(np.clip(screen.columns, *WIDTHS)), int(np.clip(screen.lines, *HEIGHTS))
    report = Path(folder, "report.html")
    closing = [f"Results are in {folder}" + (f"; start with {report}" if with_report else "")]
    room = height - _rows(closing, width) - 5  # the blank lines, and the prompt

    tables, unwritten = declared_tables(results)
    found = [*study_warnings(results, folder), *map(Caution, unwritten)]
    if with_report:
        from mtlsim.plotting.gallery import gallery

        found += map(Caution, gallery(results, own_only=True).cautions())
    warnings = _warnings(found, width, room // 2, "report.html" if with_report else "the column `message` of runs.csv")
    room -= _rows(warnings, width)
    sentences = _paragraph(plain(question(results)), width, 2)
    for place, sentence in enumerate(answers(results)):
        left = room - len(sentences) - MIN_ROWS - 1
        if place == 0:  # the first answer is always given, if need be in part
            sentences += _paragraph(plain(sentence), width, int(np.clip(left, 2, MAX_SENTENCE_LINES)))
        elif len(lines := _paragraph(plain(sentence), width, MAX_SENTENCE_LINES)) <= left - 2:
            sentences += lines
    blocks = [_declared(name, table, width) for name, table in tables.items()]
    blocks += [sentences, _verdicts(results, width, room - len(sentences), said=sentences), warnings, closing]
    return "\n" + "\n\n".join("\n".join(block) for block in blocks if block)


def _paragraph(text: str, width: int, most_lines: int) -> list[str]:
    glued = text.replace(" = ", "\xa0=\xa0")
    lines = textwrap.wrap(
        glued, width, subsequent_indent="  ", max_lines=most_lines, placeholder=" …", break_on_hyphens=False
    )
    return [line.replace("\xa0", " ") for line in lines]


def _rows(lines: list[str], width: int) -> int:
    """How many rows of the screen these lines take."""
    return sum(-(-len(line) // width) for line in lines)


def _warnings(found: list[Caution], width: int, room: int, elsewhere: str) -> list[str]:
    lines: list[str] = []
    for place, caution in enumerate(found):
        text = f"warning: {plain(caution.text)}"
        own = _paragraph(text, width, MAX_WARNING_LINES)
        own += [f"  Replay it with: {caution.command}"] if caution.command else []  # unbroken, so that it can be copied
        if lines and _rows(lines + own, width) > room - (place < len(found) - 1):
            return [*lines, f"warning: {len(found) - place} more; see {elsewhere}"]
        lines += own
    return lines


def _declared(name: str, table: Table, width: int) -> list[str]:
    """A declared table, which pandas continues below if it is too wide."""
    cells = [[plain(cell.signed) + "*" * (cell.mark == "best") for cell in row] for _, row in table.rows]
    rows = pd.MultiIndex.from_tuples([[_shortened(plain(text), width // 3) for text in row] for row, _ in table.rows])
    columns = pd.MultiIndex.from_tuples([[*map(plain, column)] for column in table.columns])
    frame = pd.DataFrame(cells, rows.set_names([*map(plain, table.stub)]), columns)
    padded = frame.apply(lambda column: column.str.ljust(column.str.len().max()))
    lines = padded[:MAX_TABLE_ROWS].to_string(line_width=width, justify="left").split("\n")
    more = [f"… and {counted(len(cells) - MAX_TABLE_ROWS, 'more row')}"] if cells[MAX_TABLE_ROWS:] else []
    caption = f"tables/{name}: {plain(table.caption).replace('marked in bold', 'marked *')}"
    return [*_paragraph(caption, width, MAX_SENTENCE_LINES), *map(str.rstrip, lines), *more]


def _verdicts(results: Results, width: int, room: int, said: list[str]) -> list[str]:
    """The verdicts, in a study that is about claims, and why some are not judged."""
    if not (results.leading_claims or results.claim_set.asked):
        return []
    note = plain(why_unanswered(results))
    notes = [] if note in " ".join(map(str.strip, said)) else textwrap.wrap(note, width)
    room = int(np.clip(room - len(notes), 3, MAX_ROWS + 2))
    return [*_verdict_lines(results, claim_summaries(results), width, room), *notes]


def _verdict_lines(results: Results, summaries: list[ClaimSummary], width: int, room: int) -> list[str]:
    """A table that names each claim once, a count of the claims that it leaves out, and what its verdicts mean."""
    # Beside a study's own claims, the built-in ones are only counted.
    shown = [summary for summary in summaries if summary.leading or not results.claim_set.asked]
    shown = shown if len(shown) + (len(shown) < len(summaries)) < room else shown[: room - 2]
    left_out = summaries[len(shown) :]
    closing = [_shortened(f"{plain(tally(left_out, 'other'))} See claims.csv.", width)] if left_out else []
    spare = room - 1 - len(shown) - len(closing)
    rows = []
    for summary in shown:
        in_full = summary.leading and len(summary.cases) - 1 <= spare
        spare -= len(summary.cases) - 1 if in_full else 0
        rows += _claim_rows(summary, in_full)
    if not rows:
        return []
    estimate = estimate_heading(results).lower()
    table = without_empty_columns([["verdict", "claim", "quantity", "learner", "at", estimate], *rows])
    lines = [*_aligned(table, width, whole=("verdict", estimate)), *closing]
    verdicts = dict.fromkeys(row[0] for row in rows)
    meanings = [_shortened(f"{verdict}: {MEANINGS[verdict]}", width) for verdict in verdicts]
    return [*lines, "", *meanings] if len(lines) + len(meanings) < room else lines


def _claim_rows(summary: ClaimSummary, in_full: bool) -> list[list[str]]:
    """A row for each of a claim's cases, or one for the gravest."""
    rows: list[list[str]] = []
    for case in summary.cases if in_full else [summary.case]:
        claim = ["", ""] if rows else [summary.source, summary.claim.quantity]
        rows.append([case.verdict, *claim, case.learner, case.setting, case.slope])
    if not in_full and len(summary.cases) > 1:
        rows[0][4] += f"{', ' if rows[0][4] else ''}worst of {len(summary.cases)}"
    return rows


def _aligned(table: list[list[str]], width: int, whole: tuple[str, ...]) -> list[str]:
    """Columns side by side. The widest lose their middles until they fit, and then the last ones go."""
    cells = [[plain(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    shrinking = [k for k, heading in enumerate(cells[0]) if heading not in whole]
    while sum(widths) + 2 * (len(widths) - 1) > width:
        widest = max((k for k in shrinking if k < len(widths)), key=widths.__getitem__)
        if widths[widest] > NARROWEST:
            widths[widest] -= 1
        else:
            widths.pop()
    return [
        "  ".join(_shortened(cell, size).ljust(size) for cell, size in zip(row, widths, strict=False)).rstrip()
        for row in cells
    ]


def _shortened(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[: size - 1 - size // 3]}…{text[-(size // 3) :]}"
