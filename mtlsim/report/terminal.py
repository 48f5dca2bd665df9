"""What a command prints: the tables first, so that the answer and the warnings stay in view."""

import shutil
import textwrap
from pathlib import Path

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.plotting.notation import plain
from mtlsim.report.answers import answers, question
from mtlsim.report.declared import Table, declared_tables
from mtlsim.report.tables import estimate_heading, without_empty_columns
from mtlsim.report.verdicts import MEANINGS, claim_summaries, why_unanswered
from mtlsim.report.wording import Caution, say, study_warnings
from mtlsim.validation import listed

WIDEST = 120
MAX_ROWS = 24  # of a table
MAX_WARNINGS = 4
MAX_LINES = 9  # of a paragraph


def closing_words(results: Results, folder: str, with_report: bool = True) -> str:
    """What a command prints when it has written a study's folder, named as the user would name it."""
    if shard := results.header.meta.get("shard"):  # a part of a study supports no verdict
        failed = int((results.runs["status"] == "failed").sum())
        return say("part_of_study", *shard, folder, len(results.runs), failed)
    tables, unmade = declared_tables(results)
    if with_report:
        from mtlsim.plotting.gallery import gallery

        unmade = [*unmade, *gallery(results, own_only=True).cautions]
    cautions = [*study_warnings(results, folder), *map(Caution, unmade)]
    blocks = [
        *(_declared(name, table) for name, table in tables.items()),
        _verdicts(results),
        [*map(_paragraph, [question(results), *answers(results)])],
        _warnings(cautions, "report.html" if with_report else "the column `message` of runs.csv"),
        [f"Results are in {folder}" + (f"; start with {Path(folder, 'report.html')}" if with_report else "")],
    ]
    return "\n" + "\n\n".join("\n".join(block) for block in blocks if block)


def _width() -> int:
    return min(shutil.get_terminal_size((100, 0)).columns, WIDEST)


def _paragraph(text: str) -> str:
    glued = plain(text).replace(" = ", "\xa0=\xa0")
    filled = textwrap.fill(glued, _width(), subsequent_indent="  ", max_lines=MAX_LINES, break_on_hyphens=False)
    return filled.replace("\xa0", " ")


def _lines(frame: pd.DataFrame, file: str, index: bool = True) -> list[str]:
    """A table of texts, which pandas continues below if it is too wide."""
    padded = frame.apply(lambda column: column.str.ljust(1 + max(*column.str.len(), *map(len, listed(column.name)))))
    lines = (
        padded[:MAX_ROWS]
        .to_string(line_width=_width(), justify="left", index=index, formatters=[str] * frame.shape[1])
        .split("\n")
    )
    return [
        *(line.rstrip(" \\") for line in lines),
        *([f"… and {len(frame) - MAX_ROWS:,} more in {file}"] if len(frame) > MAX_ROWS else []),
    ]


def _declared(name: str, table: Table) -> list[str]:
    cells = [[plain(cell.signed) + "*" * (cell.mark == "best") for cell in row] for _, row in table.rows]
    stub = None if table.stub == ["Learner"] else [*map(plain, table.stub)]
    rows = pd.MultiIndex.from_tuples([[*map(plain, row)] for row, _ in table.rows], names=stub)
    columns = pd.MultiIndex.from_tuples([[*map(plain, column)] for column in table.columns])
    caption = table.caption.replace("marked in bold", "marked *")
    return [_paragraph(caption), *_lines(pd.DataFrame(cells, rows, columns), f"tables/{name}.csv")]


def _verdicts(results: Results) -> list[str]:
    """Each case of the claims that a study is about, and the gravest of each claim that goes with a built-in one."""
    if not (results.leading_claims or results.claim_set.asked):
        return []
    rows = [
        [case.verdict, each.source, each.claim.quantity, case.learner, case.setting, case.slope]
        for each in claim_summaries(results)
        for case in (each.cases if each.leading else [] if results.claim_set.asked else [each.case])
    ]
    notes = [f"{verdict}: {MEANINGS[verdict]}" for verdict in dict.fromkeys(row[0] for row in rows)]
    notes = [_paragraph(note) for note in (*notes, why_unanswered(results)) if note]
    if not rows:
        return notes
    headings = ["verdict", "claim", "quantity", "learner", "at", estimate_heading(results).lower()]
    headings, *rows = without_empty_columns([headings, *([*map(plain, row)] for row in rows)])
    return [*_lines(pd.DataFrame(rows, columns=headings), "claims.csv", index=False), *notes]


def _warnings(cautions: list[Caution], elsewhere: str) -> list[str]:
    lines = []
    for caution in cautions[:MAX_WARNINGS]:
        lines.append(_paragraph(f"warning: {caution.text}"))
        if caution.command:  # unbroken, so that it can be copied
            lines.append(f"  Replay it with: {caution.command}")
    if more := cautions[MAX_WARNINGS:]:
        lines.append(f"warning: {len(more)} more; see {elsewhere}")
    return lines
