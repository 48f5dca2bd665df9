"""The rows of the two compact tables that the terminal and the page share: verdicts, and means at the largest size."""

import pandas as pd

from mtlsim.analysis.evidence import MIN_POINTS, MIN_REPLICATES
from mtlsim.analysis.rates import UNCLAIMED
from mtlsim.analysis.results import Results
from mtlsim.report.naming import Names
from mtlsim.report.notation import counted, number
from mtlsim.report.selection import leading_quantity
from mtlsim.report.wording import capital, slope_text

FAILURES = ("slower", "faster", "plateau")
GRAVITY = dict.fromkeys(FAILURES, 0) | {"inconclusive": 1, "zero": 2, "compatible": 2, UNCLAIMED: 3}
MEANINGS = {
    "slower": "it falls more slowly than claimed over this range, or grows",
    "faster": "it falls faster than a lower bound or an exact rate allows",
    "plateau": "it levels off above zero, where it is claimed to vanish",
    "inconclusive": "these data cannot tell",
    "zero": "it is zero at the largest sizes",
    "compatible": "the data agree with the claim, which proves nothing",
    UNCLAIMED: "a slope of which nothing is claimed",
}


def unanswerable(results: Results) -> pd.Series:
    """For each row of the table of claims, whether the design has too few values or replicates for a verdict."""
    claims = results.claims
    random = claims["quantity"].map(lambda name: results.quantity(name).random).astype(bool)
    too_few = (claims["points"] < MIN_POINTS) | (random & (claims["replicates"] < MIN_REPLICATES))
    return too_few & (claims["verdict"] == "inconclusive")


def why_unanswered(results: Results) -> str:
    """What the design lacks, if it lacks anything."""
    rows = results.claims[unanswerable(results)]
    if rows.empty:
        return ""
    needs = []
    if (short := rows[rows["points"] < MIN_POINTS]).size:
        along = short["along"].iloc[0]
        needs.append(f"{MIN_POINTS} {'sizes' if along == 'n' else f'values of {Names(results).dimension(along)}'}")
    if (rows["replicates"].between(1, MIN_REPLICATES - 1)).any():
        needs.append(f"{MIN_REPLICATES} replicates")
    which = (
        "No claim is"
        if len(rows) == len(results.claims)
        else f"{counted(rows['claim'].nunique(), 'claim is', 'claims are')} not"
    )
    return f"{which} judged, since a verdict needs at least {' and '.join(needs)}."


def verdict_rows(results: Results) -> pd.DataFrame:
    """The verdicts that the design can give, and the slopes of which nothing is claimed.

    The study's own claims come before the built-in ones, and failures before the rest.
    """
    claims = results.claims[~unanswerable(results)]
    rates = results.rates[(results.rates["verdict"] == UNCLAIMED) & results.rates["slope"].notna()]
    slopes = rates.rename(columns={"n_from": "from", "n_to": "to"}).assign(claim="", along="n")
    rows = pd.concat([part.astype(object) for part in (claims, slopes.reindex(columns=claims.columns))])
    built_in = rows["claim"].map(results.book.is_built_in).astype(bool)
    fallback = rows["claim"].map(lambda name: bool(name) and results.declared_claims[name].fallback).astype(bool)
    rank = rows.assign(built_in=built_in, gravity=rows["verdict"].map(GRAVITY), fallback=fallback)
    return rank.sort_values(["built_in", "gravity", "fallback"], kind="stable").reset_index(drop=True)


def last_means(results: Results) -> pd.DataFrame:
    """The rows of the summary for the study's leading quantity, at the largest n."""
    rows = results.summary[results.summary["quantity"] == leading_quantity(results)]
    return rows[rows["n"] == rows["n"].max()]


def standings(results: Results) -> tuple[str, list[list[str]]]:
    """A title and a table, with its headings first, of each learner's mean at the largest n."""
    rows, names, axes = last_means(results), Names(results), results.axes
    if rows.empty:
        return "", []
    quantity = rows["quantity"].iloc[0]
    title = f"{capital(names.phrase(quantity))} at {names.size} = {number(rows['n'].iloc[0])}"
    if axes:
        learners = list(rows["learner"].unique())
        table = [["", *map(names.learner, learners)]]
        for values, own in rows.groupby(axes, sort=False):
            means = dict(zip(own["learner"], own["mean"].map(number), strict=True))
            table.append([names.setting(dict(zip(axes, values, strict=True))), *(means.get(n, "") for n in learners)])
        return title, table
    rates = results.rates[results.rates["quantity"] == quantity].to_dict("records")
    slopes = {rate["learner"]: slope_text(rate) for rate in rates}
    table = [["learner", "mean", "standard error", "slope [95%]"]]
    for row in rows.to_dict("records"):
        error = number(row["se"], 2) if row["se"] > 1e-12 * abs(row["mean"]) else ""
        table.append([names.learner(row["learner"]), number(row["mean"]), error, slopes.get(row["learner"], "")])
    return title, without_empty_columns(table)


def without_empty_columns(table: list[list[str]]) -> list[list[str]]:
    """A table with its headings first, less the columns that have nothing under their heading."""
    kept = [k for k in range(len(table[0])) if any(row[k] for row in table[1:])]
    return [[row[k] for k in kept] for row in table]
