"""The verdict and comparison tables as LaTeX. They need the booktabs package."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from mtlsim.analysis.results import Results

LATEX_TABLES = ("rates", "differences", "crossovers")
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "\n": " ", "\r": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def escape(value: object) -> str:
    return "--" if pd.isna(value) else str(value).translate(_ESCAPES)


def _number(value: float, spec: str) -> str:
    return "--" if pd.isna(value) else "$" + re.sub(r"e\+?(-?)0*(\d+)", r"\\cdot10^{\1\2}", format(value, spec)) + "$"


def _interval(row: dict[str, float], spec: str) -> str:
    return "--" if pd.isna(row["low"]) else f"({_number(row['low'], spec)}, {_number(row['high'], spec)})"


def _claim(claim: str) -> str:
    if ": " not in claim:
        return escape(claim)
    source, rate = claim.split(": ", 1)
    return f"{source}: " + (
        re.sub(r"\^\((.*)\)", r"^{\1}", f"${rate}$").replace("log", r"\log") if "^" in rate else rate
    )


def _tabular(results: Results, headings: Sequence[str], table: pd.DataFrame, cells: Iterable[list[str]]) -> str:
    names = [*map(escape, results.axes), "Learner", *headings]
    rows = (
        [*(escape(row[axis]) for axis in results.axes), escape(results.label(row["learner"])), *own]
        for row, own in zip(table.to_dict("records"), cells, strict=True)
    )
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{'l' * len(names)}}}", r"\toprule"]
    if not results.complete:
        lines.append(rf"\multicolumn{{{len(names)}}}{{l}}{{Unfinished study}} \\")
    lines += [" & ".join(names) + r" \\", r"\midrule", *(" & ".join(row) + r" \\" for row in rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def latex_tables(results: Results) -> dict[str, str]:
    rates = results.rates
    cells = (
        [
            escape(r["quantity"].replace("_", " ")),
            _number(r["slope"], ".2f"),
            _interval(r, ".2f"),
            _claim(r["claim"]),
            r["verdict"],
        ]
        for r in rates.to_dict("records")
    )
    tables = {"rates": _tabular(results, ["Quantity", "Slope", r"95\% interval", "Claim", "Verdict"], rates, cells)}
    differences, crossovers = (t[t["baseline"] == results.baseline] for t in (results.differences, results.crossovers))
    if len(differences):
        headings = ["$N$", f"Risk $-$ {escape(results.label(results.baseline))}", r"95\% interval", "Effect"]
        cells = (
            [escape(r["n"]), _number(r["difference"], ".2g"), _interval(r, ".2g"), r["effect"]]
            for r in differences.to_dict("records")
        )
        tables["differences"] = _tabular(results, headings, differences, cells)
        sizes = ("helps_until", "no_help_from", "hurts_from")
        cells = ([escape(r[size]) for size in sizes] for r in crossovers.to_dict("records"))
        tables["crossovers"] = _tabular(results, ["Helps until", "No help from", "Hurts from"], crossovers, cells)
    return tables
