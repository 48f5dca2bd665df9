"""The summary that a command prints. It fits one screen, and the report has whatever does not."""

import shutil
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mtlsim.analysis.results import Results
from mtlsim.report.answers import answers
from mtlsim.report.gallery import gallery
from mtlsim.report.naming import Names
from mtlsim.report.notation import counted, joined, plain
from mtlsim.report.verdicts import standings, verdict_rows, why_unanswered, without_empty_columns
from mtlsim.report.wording import Caution, setting_of, slope_text, troubles

UNKNOWN_SCREEN = (100, 36)
WIDTHS, HEIGHTS = (60, 120), (24, 40)
FEWEST_ROWS = 3  # of a table, whatever else there is to say
MOST_WARNING_LINES = 3
WRAPPING: dict[str, Any] = {"subsequent_indent": "  ", "placeholder": " …", "break_on_hyphens": False}
NARROWEST = 8  # column


def closing_words(results: Results, folder: str, with_report: bool = True) -> str:
    """What a command prints when it has written a study's folder.

    Parameters
    ----------
    results : Results
        The study.
    folder : str
        Its folder, as the user would name it.
    with_report : bool
        Whether report.html was written.
    """
    screen = shutil.get_terminal_size(UNKNOWN_SCREEN)
    width, height = int(np.clip(screen.columns, *WIDTHS)), int(np.clip(screen.lines, *HEIGHTS))
    report = Path(folder, "report.html")
    closing = [f"Results are in {folder}" + (f"; start with {report}" if with_report else "")]
    room = height - _rows(closing, width) - 5  # the blank lines, and the prompt

    found = list(troubles(results, folder))
    found += gallery(results, own_only=True).cautions() if with_report else []
    warnings = _warnings(found, width, room // 2, "report.html" if with_report else "the column `message` of runs.csv")
    room -= _rows(warnings, width)
    sentences: list[str] = []
    for sentence in answers(results):
        lines = textwrap.wrap(plain(sentence), width, max_lines=6, **WRAPPING)
        if not sentences or len(sentences) + len(lines) <= room - FEWEST_ROWS - 3:
            sentences += lines
    table = _table(results, width, room - len(sentences), said=sentences)
    return "\n" + "\n\n".join("\n".join(block) for block in (sentences, table, warnings, closing) if block)


def _rows(lines: list[str], width: int) -> int:
    """How many rows of the screen these lines take."""
    return sum(-(-len(line) // width) for line in lines)


def _warnings(found: list[Caution], width: int, room: int, elsewhere: str) -> list[str]:
    lines: list[str] = []
    for place, caution in enumerate(found):
        text = f"warning: {plain(caution.text)}"
        own = textwrap.wrap(text, width, max_lines=MOST_WARNING_LINES, **WRAPPING)
        own += [f"  Replay it with: {caution.command}"] if caution.command else []  # unbroken, so that it can be copied
        if lines and _rows(lines + own, width) > room - (place < len(found) - 1):
            return [*lines, f"warning: {len(found) - place} more; see {elsewhere}"]
        lines += own
    return lines


def _table(results: Results, width: int, room: int, said: list[str]) -> list[str]:
    """The verdicts or, if the design can give none, the means at the largest n."""
    rows, names, note = verdict_rows(results), Names(results), plain(why_unanswered(results))
    notes = [] if note in " ".join(map(str.strip, said)) else textwrap.wrap(note, width)
    room = max(room - len(notes), 2)
    if rows.empty:
        title, table = standings(results)
        kept = len(table) if len(table) < room else room - 2
        more = [f"… and {counted(len(table) - kept, 'more row')} in summary.csv"] if kept < len(table) else []
        return [f"{plain(title)}:"[:width], *_aligned(table[:kept], width), *more, *notes] if kept > 1 else notes

    kept = len(rows) if len(rows) < room else room - 2
    table = [["verdict", "claim", "quantity", "learner", "at", "slope [95%]"]]
    for row in rows[:kept].to_dict("records"):
        claim = names.claim(row["claim"]) if row["claim"] else ""
        table.append([row["verdict"], claim, row["quantity"], names.learner(row["learner"]), setting_of(names, row)])
        table[-1].append(slope_text(row))
    left = [f"{count:,} {verdict}" for verdict, count in Counter(rows["verdict"][kept:]).items()]
    more = [f"… and {len(rows) - kept:,} more in claims.csv: {joined(left)}"[:width]] if left else []
    return [*_aligned(without_empty_columns(table), width, whole=("verdict", "slope [95%]")), *more, *notes]


def _aligned(table: list[list[str]], width: int, whole: tuple[str, ...] = ()) -> list[str]:
    """Columns side by side. The widest lose their middles until they fit, and then the last ones go."""
    cells = [[plain(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    shrinking = [k for k, heading in enumerate(cells[0]) if heading not in whole]
    while sum(widths) + 2 * (len(widths) - 1) > width:
        widest = max((k for k in shrinking if k < len(widths)), key=widths.__getitem__)
        if widths[widest] > NARROWEST + 2 * (not whole):
            widths[widest] -= 1
        else:
            widths.pop()
    return [
        "  ".join(_shortened(cell, size).ljust(size) for cell, size in zip(row, widths, strict=False)).rstrip()
        for row in cells
    ]


def _shortened(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[: size - 1 - size // 3]}…{text[-(size // 3) :]}"
