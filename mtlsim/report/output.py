"""Everything in a study's folder besides its store. All of it can be written again from the store.

matplotlib takes most of a second to import, so only the functions that need it import the figures' modules.
"""

import json
import tempfile
import threading
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mtlsim.analysis.results import TABLES, Results
from mtlsim.collector import collector_paused
from mtlsim.config.values import as_yaml
from mtlsim.execution.parallel import run_jobs
from mtlsim.plotting.chart import Chart
from mtlsim.report.latex import LATEX_TABLES, latex_tables
from mtlsim.report.presenter import presenter_of
from mtlsim.store.database import FORMAT_VERSION, Header
from mtlsim.store.files import OutputFolder, write_csv, write_text

# Whatever mtlsim derived from earlier rows. The report goes first, so that a kill never leaves it without its tables.
DERIVED = ("*.html", "*.md", "figures/*", "*.tex", "*.csv")
PANELS_PER_WORKER = 30  # drawing so many takes about as long as starting a worker
_DRAWING = threading.Lock()  # matplotlib's style is global, so threads must take turns


def study_files(config: Mapping[str, Any], report: bool) -> list[str]:
    """Every file that a study with this config may write beside its store."""
    names = [*(f"{name}.csv" for name in TABLES), *(f"{name}.tex" for name in LATEX_TABLES)]
    names += ["config.yaml", "manifest.json"]
    if not report:
        return names
    from mtlsim.plotting.catalogue import possible_figures

    return names + report_files(possible_figures(config))


def report_files(figures: Iterable[str]) -> list[str]:
    """The page, and the files of these figures."""
    return ["report.html", *(f"figures/{name}.{kind}" for name in figures for kind in ("png", "pdf", "csv"))]


def write_description(output: OutputFolder, header: Header) -> None:
    """Say which study has begun in the folder."""
    with output.replacing() as scratch:
        _describe(scratch, header, complete=False)


def write_tables(output: OutputFolder, results: Results) -> None:
    """The tables, in place of the earlier tables, figures and report."""
    with output.replacing(outdated=DERIVED) as scratch:
        for name in TABLES:
            if len(table := getattr(results, name)) or name in TABLES[:4]:
                write_csv(scratch / f"{name}.csv", table)
        for name, table in presenter_of(results).csv_tables().items():
            write_csv(scratch / f"{name}.csv", table)
        for name, source in latex_tables(results).items():
            write_text(scratch / f"{name}.tex", source)
        _describe(scratch, results.header, results.complete)


def write_rows(output: OutputFolder, results: Results) -> None:
    """Only the measured rows, for one part of a study: a summary or a verdict would mislead."""
    with output.replacing(outdated=DERIVED) as scratch:
        for name in ("runs", "tasks", "timings"):
            write_csv(scratch / f"{name}.csv", getattr(results, name))
        _describe(scratch, results.header, results.complete)


def write_report(output: OutputFolder, results: Results, workers: int = 1) -> None:
    """The figures and report.html."""
    from mtlsim.plotting.gallery import gallery
    from mtlsim.plotting.style import current_style
    from mtlsim.report.page import render_page

    figures, style = gallery(results), current_style()
    charts = figures.charts
    largest_first = sorted(charts.items(), key=lambda item: -len(item[1].panels))
    panels = sum(len(chart.filled) for chart in charts.values())
    workers = max(min(workers, len(charts), panels // PANELS_PER_WORKER), 1)
    with output.replacing() as scratch:
        folder = scratch / "figures"
        folder.mkdir()
        for files in run_jobs(partial(_figure_files, style), largest_first, workers):
            for name, content in files.items():
                (folder / name).write_bytes(content)
        write_text(scratch / "report.html", render_page(results, figures, folder))


def _figure_files(style: Mapping[str, Any], job: tuple[str, Chart]) -> dict[str, bytes]:
    """A figure's files by name. A worker on another machine could not write them in the study's folder."""
    from mtlsim.plotting.gallery import write_figure

    name, chart = job
    with _DRAWING, collector_paused(), tempfile.TemporaryDirectory() as folder:
        write_figure(chart, Path(folder, name), style)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _describe(folder: Path, header: Header, complete: bool) -> None:
    *earlier, versions = header.meta["versions"]
    manifest = {
        "format_version": FORMAT_VERSION,
        "complete": complete,
        "versions": versions,
        "earlier_versions": earlier,
    }
    if header.meta.get("shard"):
        manifest |= {"shard": header.meta["shard"], "shard_finished": header.meta["finished"]}
    write_text(folder / "config.yaml", as_yaml(header.meta["config"]))
    write_text(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")
