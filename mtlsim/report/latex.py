"""A study's tables and methods as LaTeX. The tables need the booktabs package, and fit the width of an article."""

import unicodedata

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import pieces, plain
from mtlsim.report import tables
from mtlsim.report.methods import methods
from mtlsim.report.presenter import presenter_of

LATEX_TABLES = ("rates", "claims", "differences", "crossovers", "summary", "methods")
ROWS_ON_A_PAGE = 15  # of a few lines each
CONTEXT = ("Learner", "Setting", "Range", "Quantity")
CHARACTERS_ACROSS = 76  # in \footnotesize, on the 345 points of the article class
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "\n": " ", "\r": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"−": "$-$", "∞": r"$\infty$", "“": "``", "”": "''"}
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


def latex_tables(results: Results) -> dict[str, str]:
    """The source of each LaTeX file that the study has, by its name without the ending."""
    names = Names(results)
    found = {
        "rates": tables.rates(names),
        "claims": tables.claims(names),
        "differences": tables.differences(names),
        "crossovers": tables.crossovers(names),
        "summary": tables.last_means(names),
    } | presenter_of(results).latex_tables()
    sources = {name: _tabulars(table, results.complete) for name, table in found.items() if table or name == "rates"}
    if len(results.runs):
        sources["methods"] = "\n".join(map(as_latex, methods(results))) + "\n"
    return sources


def _tabulars(table: tables.Table, complete: bool) -> str:
    """A long table becomes several, since a page cannot break inside one."""
    if not table:
        return "% This study has no rows for this table.\n"
    table, footnote = _without_constant_columns(table)
    headings, *rows = table
    columns = "".join(rf"p{{\dimexpr{share:.3f}\linewidth-6pt}}" for share in _column_shares(table))
    head = [rf"\noindent\begin{{tabular}}{{{columns}}}", r"\toprule"]
    if not complete:
        head.append(rf"\multicolumn{{{len(headings)}}}{{l}}{{Unfinished study}} \\")
    lines = [r"% Needs \usepackage{booktabs}.", r"{\footnotesize\setlength{\tabcolsep}{3pt}%"]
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
