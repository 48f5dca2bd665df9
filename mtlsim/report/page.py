"""report.html: one file with everything in it, verdicts first."""

import base64
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from mtlsim.analysis.results import Results
from mtlsim.config.values import as_yaml
from mtlsim.report.wording import cautions, crossover_sentences, verdict_sentence

MOST_ROWS = 600
RATE_COLUMNS = [
    *("learner", "quantity", "n_from", "n_to", "replicates", "slope", "low", "high"),
    *("slope_min", "slope_max", "log_power", "best_model", "verdict"),
]


def render_page(results: Results, figures: Mapping[Path, str]) -> str:
    """`figures` holds each PNG's caption."""
    rates, axes = results.rates, results.axes
    verdicts = [
        (
            claim,
            results.quantity(claim.quantity).in_words,
            [(rate["verdict"], verdict_sentence(results, rate)) for rate in rows[:MOST_ROWS].to_dict("records")],
        )
        for claim in results.declared_claims.values()
        if len(rows := rates[rates["quantity"] == claim.quantity])
    ]
    tables = {
        "Rates (rates.csv)": rates[[*axes, *RATE_COLUMNS]],
        "Rates of each task (task_rates.csv)": results.task_rates[
            [*axes, "learner", "task", "slope", "low", "high", "verdict"]
        ],
        "Paired differences (differences.csv)": results.differences,
        "Excess risk (summary.csv)": results.summary[results.summary["quantity"] == results.main_quantity.name],
    }
    environment = Environment(loader=PackageLoader("mtlsim.report", "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("page.html.jinja").render(
        title=results.header.meta["title"],
        rows=len(results.runs),
        options=results.options,
        # Commands are given for the study's own folder, so the page holds no path of this machine.
        cautions=list(cautions(results, ".")),
        verdicts=verdicts,
        comparisons=list(crossover_sentences(results))[:MOST_ROWS],
        figures=[
            (path.stem, base64.b64encode(path.read_bytes()).decode(), caption) for path, caption in figures.items()
        ],
        tables={name: _html(table) for name, table in tables.items() if len(table)},
        config=as_yaml(results.header.meta["config"]),
    )


def _html(table: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return table.to_html(
            index=False, escape=True, border=0, na_rep="", float_format="{:.3g}".format, max_rows=MOST_ROWS
        )
