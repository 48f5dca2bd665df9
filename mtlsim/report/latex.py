"""A study's tables and methods as LaTeX. The tables need the booktabs package."""

import itertools
import unicodedata

import numpy as np
import pandas as pd

from mtlsim.plotting.notation import pieces, plain
from mtlsim.report import declared, tables

ROWS_ON_A_PAGE = 15  # of a few lines each
CONTEXT = ("Learner", "Setting", "Range", "Quantity")
CHARACTERS_ACROSS = 76  # in \footnotesize, on the 345 points of the article class
SMALL_TYPE = r"{\footnotesize\setlength{\tabcolsep}{3pt}%"  # opens a group
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "\n": " ", "\r": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"−": "$-$", "∞": r"$\infty$", "“": "``", "”": "''", "–": "--", "×": r"$\times$"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$"}
    | {
        unicodedata.lookup(f"GREEK SMALL LETTER {name.upper().replace('LAMBDA', 'LAMDA')}"): f"$\\{name}$"
        for name in ("alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "lambda", "mu", "rho", "sigma")
    }
)


def escape(value: object) -> str:
    """A value as LaTeX text."""
    return "--" if pd.isna(value) else str(value).translate(_ESCAPES)


def as_latex(text: str) -> str:
    """A text whose mathematics stands between dollar signs, and whose words may be a user's."""
    return "".join(f"${part}$" if is_mathematics else escape(part) for part, is_mathematics in pieces(text))


def paper_table(table: declared.Table) -> str:
    """A declared table as one tabular, for a table environment of the user's. Its caption is a comment."""
    stub, lines = len(table.stub), []
    for level, spans in enumerate(table.spans(), 1):
        is_last = level == len(table.columns[0])
        headings = [rf"\multicolumn{{{count}}}{{c}}{{{as_latex(text)}}}" for text, count in spans]
        lines.append(" & ".join([*(as_latex(text) if is_last else "" for text in table.stub), *headings]) + r" \\")
        ends = stub + np.cumsum([0, *(count for _, count in spans)])
        rules = (rf"\cmidrule(lr){{{start + 1}-{end}}}" for start, end in itertools.pairwise(ends))
        lines.append(r"\midrule" if is_last else "".join(rules))
    for (above, _), (labels, cells) in itertools.pairwise([([], []), *table.rows]):
        repeated = sum(above[:end] == labels[:end] for end in range(1, stub))  # a label stands once over its rows
        texts = [
            (rf"{{\boldmath\bfseries {as_latex(cell.text)}}}" if cell.mark == "best" else as_latex(cell.signed))
            for cell in cells
        ]
        lines.append(" & ".join([*[""] * repeated, *map(as_latex, labels[repeated:]), *texts]) + r" \\")
    begin = rf"\begin{{tabular}}{{{'l' * stub}{'l' * len(table.columns)}}}"
    comments = [r"% Needs \usepackage{booktabs}.", rf"% \caption{{{as_latex(' '.join(table.caption.split()))}}}"]
    return "\n".join([*comments, SMALL_TYPE, begin, r"\toprule", *lines, r"\bottomrule", r"\end{tabular}}", ""])


def tabulars(table: tables.Table, complete: bool) -> str:
    """A table that fits the line. A long one becomes several, since a page cannot break inside one."""
    table, footnote = _without_constant_columns(table)
    headings, *rows = table
    columns = "".join(rf"p{{\dimexpr{share:.3f}\linewidth-6pt}}" for share in _column_shares(table))
    head = [rf"\noindent\begin{{tabular}}{{{columns}}}", r"\toprule"]
    if not complete:
        head.append(rf"\multicolumn{{{len(headings)}}}{{l}}{{Unfinished study}} \\")
    lines = [r"% Needs \usepackage{booktabs}.", SMALL_TYPE]
    for start in range(0, len(rows), ROWS_ON_A_PAGE):
        body = map(_row, rows[start : start + ROWS_ON_A_PAGE])
        lines += [*head, _row(headings), r"\midrule", *body, r"\bottomrule", r"\end{tabular}\par\medskip"]
    return "\n".join([*lines, rf"\noindent {as_latex(footnote)}\par}}", ""])


def _without_constant_columns(table: tables.Table) -> tuple[tables.Table, str]:
    """A table less the columns that say where a result holds and never change, and a note that gives them once."""
    columns = list(zip(*table, strict=True))
    constant = [
        column for column in columns[:-1] if column[0].startswith(CONTEXT) and column[2:] and len(set(column[1:])) == 1
    ]
    kept = zip(*(column for column in columns if column not in constant), strict=True)
    return [list(row) for row in kept], " ".join(f"{column[0]}: {column[1]}." for column in constant)


def _row(cells: list[str]) -> str:
    return " & ".join(rf"\raggedright {as_latex(cell)}" for cell in cells) + r" \tabularnewline"


def _column_shares(table: tables.Table) -> list[float]:
    """Each column's share of the line: room for its longest word, and what is left for those with longer cells."""
    texts = [[plain(cell) for cell in set(column)] for column in zip(*table, strict=True)]
    longest_cell = np.array([max(map(len, column)) + 3 for column in texts]) / CHARACTERS_ACROSS
    longest_word = np.array([max(map(len, " ".join(column).split())) + 2 for column in texts]) / CHARACTERS_ACROSS
    if longest_cell.sum() <= 1:
        shares = longest_cell
    else:
        wanted = longest_cell - longest_word
        shares = longest_word + wanted * max(1 - longest_word.sum(), 0) / wanted.sum()
    return (np.floor(1000 * shares / max(shares.sum(), 1)) / 1000).tolist()
