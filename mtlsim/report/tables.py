"""The tables that a reader sees, on the page and in LaTeX. Each is a list of rows of text, with its headings first."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.plotting.naming import EFFECTS, Names
from mtlsim.plotting.notation import number, span
from mtlsim.plotting.selection import leading_quantity
from mtlsim.report.answers import against_baseline
from mtlsim.report.presenter import presenter_of
from mtlsim.report.verdicts import claim_summaries
from mtlsim.report.wording import Row, setting_of, slope_text

Table = list[list[str]]
Columns = dict[str, Callable[[Row], str]]  # each heading, with the text of a row's cell
NAMES = ("rates", "claims", "differences", "crossovers", "summary")


def reader_tables(results: Results) -> dict[str, Table]:
    """By the name of their files, those that have rows."""
    makers = zip(NAMES, (rates, claims, differences, crossovers, last_means), strict=True)
    found = {name: make(Names(results)) for name, make in makers}
    return {name: table for name, table in (found | presenter_of(results).latex_tables()).items() if table}


def claims(names: Names) -> Table:
    """Each case of each claim, with the range and the slope of the curve that gave its verdict."""
    table = [["Claim", "Quantity", "Learner", "Setting", "Range", estimate_heading(names.results), "Verdict"]]
    for summary in claim_summaries(names.results):
        for case in summary.cases:
            claim = [names.claim(summary.name), _quantity(names, case.row)]
            table.append([*claim, case.learner, case.setting, case.over, case.slope, case.verdict])
    return without_empty_columns(table)


def estimate_heading(results: Results) -> str:
    """What heads the number on which claims are judged, which for a level is no slope."""
    has_level = any(claim.level is not None for claim in results.declared_claims.values())
    return "Estimate [95%]" if has_level else "Slope [95%]"


def rates(names: Names) -> Table:
    columns: Columns = {
        f"Range of {names.size}": lambda row: "" if pd.isna(row["n_from"]) else span(row["n_from"], row["n_to"]),
        "Slope [95%]": slope_text,
        "Verdict": lambda row: row["verdict"],
    }
    return _table(names, names.results.rates, {"Quantity": partial(_quantity, names)}, columns)


def differences(names: Names) -> Table:
    results = names.results
    baseline = names.learner(results.baseline)
    columns: Columns = {
        names.size: lambda row: number(row["n"]) if names.has_n else "",
        f"Difference from {baseline} [95%]": lambda row: _estimate(row["difference"], row["low"], row["high"]),
        "Ratio [95%]": lambda row: _estimate(row["ratio"], row["ratio_low"], row["ratio_high"]),
        "Effect": lambda row: EFFECTS.get(row["effect"], row["effect"].replace("unclear", "")),
        "Size to match": lambda row: _estimate(row["matching_n"], row["matching_n_low"], row["matching_n_high"]),
    }
    return _table(names, against_baseline(results, results.differences), {}, columns)


def crossovers(names: Names) -> Table:
    sizes = {"Helps until": "helps_until", "No help from": "no_help_from", "Hurts from": "hurts_from"}
    columns = {heading: _number_in(column) for heading, column in sizes.items()}
    rows = against_baseline(names.results, names.results.crossovers)
    return _table(names, rows, {}, columns) if names.has_n and names.results.main_quantity.best is not None else []


def last_means(names: Names) -> Table:
    """Each learner's mean of the leading quantity, at the largest n."""
    summary, quantity = names.results.summary, leading_quantity(names.results)
    rows = summary[(summary["quantity"] == quantity) & (summary["n"] == summary["n"].max())]
    columns = {
        names.size: lambda row: number(row["n"]) if names.has_n else "",
        f"Mean {names.quantity(quantity).removeprefix('mean ')}": _number_in("mean"),
        "Standard error": lambda row: number(row["se"], 2) if row["se"] > 1e-12 * abs(row["mean"]) else "",
        "Replicates": _number_in("replicates"),
    }
    return _table(names, rows, {}, columns)


def _table(names: Names, rows: pd.DataFrame, before: Columns, after: Columns) -> Table:
    """Columns on either side of the learner's and the setting's."""
    case: Columns = {"Learner": lambda row: names.learner(row["learner"]), "Setting": partial(setting_of, names)}
    columns = before | case | after
    cells = ([cell(row) for cell in columns.values()] for row in rows.to_dict("records"))
    return without_empty_columns([list(columns), *cells])


def without_empty_columns(table: Table) -> Table:
    kept = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*kept, strict=True)]


def _quantity(names: Names, row: Row) -> str:
    return names.quantity(names.declared(row["quantity"]).magnitude)


def _number_in(column: str) -> Callable[[Row], str]:
    return lambda row: "" if pd.isna(row[column]) else number(row[column])


def _estimate(value: float, low: float, high: float) -> str:
    if pd.isna(value):
        return ""
    return number(value) if pd.isna(low) or pd.isna(high) else f"{number(value)} [{number(low)}, {number(high)}]"
