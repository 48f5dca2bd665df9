"""A study's results in plain sentences, for the terminal and the page."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import REPLAY, SMALL_SHARE, poorly_integrated


def where(results: Results, row: Any) -> str:
    """The learner and the axis values of a table row."""
    axes = ", ".join(f"{axis} = {row[axis]}" for axis in results.axes)
    return results.label(row["learner"]) + (f" ({axes})" if axes else "")


def verdict_sentence(results: Results, rate: Any) -> str:
    span = "" if pd.isna(rate["n_from"]) else f" from N = {int(rate['n_from']):,} to {int(rate['n_to']):,}"
    name = results.quantity(rate["quantity"]).in_words
    caveat = "" if rate["stable"] else " Starting the window one size earlier or later changes this verdict."
    return f"{where(results, rate)}:{span}{',' if span else ''} {name} {rate['reason']}.{caveat}"


def crossover_sentences(results: Results) -> Iterator[str]:
    for row in results.crossovers[results.crossovers["baseline"] == results.baseline].to_dict("records"):
        if pd.isna(row["helps_until"]):
            finding = "is not measurably better at any N"
        elif pd.isna(row["no_help_from"]):
            finding = f"is still better at the largest N, {row['helps_until']:,}"
        else:
            finding = f"is last better at N = {row['helps_until']:,}, and not measurably from {row['no_help_from']:,}"
        worse = "" if pd.isna(row["hurts_from"]) else f"; it is worse from N = {row['hurts_from']:,} on"
        yield f"Against {results.label(results.baseline)}, {where(results, row)} {finding}{worse}."


def cautions(results: Results, folder: str) -> Iterator[str]:
    """Whatever a reader must know before trusting the numbers."""
    runs = results.runs
    if not results.complete:
        done = len(results.requested_runs)
        yield f"This study is unfinished: {done:,} of {results.requested:,} rows. Run the same command to carry on."
    troubles = {
        "failed, and are tried again by the next run": (runs["status"] == "failed", "message"),
        "are unconverged, and are kept in the summaries": (runs["status"] == "unconverged", "message"),
        "violate a check": (runs["violations"] != "", "violations"),
    }
    for trouble, (affected, detail) in troubles.items():
        for learner, rows in runs[affected].groupby("learner", sort=False):
            first = rows.to_dict("records")[0]
            command = first["replay"].replace(f"{REPLAY} .", f"{REPLAY} {shlex.quote(folder)}", 1)
            yield f"{len(rows):,} row(s) of {learner} {trouble}. The first: {first[detail]}. Replay it with: {command}"
    for quantity, rows in poorly_integrated(runs, results.axes).groupby("quantity", sort=False):
        worst = (rows["error"] / rows["value"].clip(lower=1e-300)).max()
        yield (
            f"The integration error of {quantity} is not small: over {SMALL_SHARE:.0%} of the value for "
            f"{', '.join(rows['learner'].unique())} from N = {rows['n'].min():,} (at worst {min(worst, 9.99):.0%}). "
            "Raise integration.resolution."
        )
    if len(results.header.meta["versions"]) > 1:
        yield "Rows were computed with different package versions, which manifest.json lists."


def slope_table(results: Results) -> str:
    rates = results.rates
    slopes = [f"{r.slope:+.2f} [{r.low:+.2f}, {r.high:+.2f}]".replace("+nan", "n/a") for r in rates.itertuples()]
    window = [f"{r.n_from:.6g} to {r.n_to:.6g}" for r in rates.itertuples()]
    table = rates[[*results.axes, "learner", "quantity"]].assign(
        **{"N": window, "slope [95%]": slopes, "claim": rates["claim"], "verdict": rates["verdict"]}
    )
    return table.to_string(index=False) if len(table) else "Nothing has been measured yet."


def closing_words(results: Results, folder: str, with_report: bool = True) -> str:
    """What a command prints when it has written a study's folder."""
    parts = [slope_table(results), "\n".join(crossover_sentences(results))]
    parts += [f"warning: {caution}" for caution in cautions(results, folder)]
    parts.append(f"Results are in {folder}" + (f"; start with {Path(folder, 'report.html')}" if with_report else ""))
    return "\n" + "\n\n".join(part for part in parts if part)
