"""Everything in a study's folder besides its store. All of it can be written again from the store.

matplotlib takes most of a second to import, so only the functions that need it import the figures' modules.
"""

import hashlib
import io
import json
import pickle
import tempfile
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from mtlsim.analysis.results import TABLES, Results
from mtlsim.collector import collector_paused
from mtlsim.config.values import as_yaml
from mtlsim.execution.parallel import run_jobs
from mtlsim.plotting.chart import Chart
from mtlsim.plotting.notation import plain
from mtlsim.report import latex, tables
from mtlsim.report.declared import DEFAULTS, declared_tables
from mtlsim.report.methods import methods
from mtlsim.report.presenter import presenter_of
from mtlsim.store.database import FORMAT_VERSION, Header
from mtlsim.store.files import OutputFolder, write_csv, write_text
from mtlsim.study.recheck import program_digest

# Whatever mtlsim derived from earlier rows. The report goes first, so that a kill never leaves it without its tables.
DERIVED = ("*.html", "*.md", "figures/*", "report/*", "tables/*", "*.tex", "*.csv")
FIGURE_FILES = ("png", "pdf", "csv")
PANELS_PER_WORKER = 4  # drawing so many takes about as long as starting a worker
_DRAWING = threading.Lock()  # matplotlib's style is global, so threads must take turns


def study_files(config: Mapping[str, Any], report: bool) -> list[str]:
    """Every file that a study with this config may write beside its store."""
    names = [*(f"{name}.csv" for name in TABLES), *(f"{name}.tex" for name in (*tables.NAMES, "methods"))]
    names += [f"tables/{name}.{kind}" for name in config.get("tables") or DEFAULTS for kind in ("csv", "tex")]
    names += ["config.yaml", "manifest.json"]
    if not report:
        return names
    from mtlsim.plotting.catalogue import possible_figures

    return names + report_files(possible_figures(config)) + [f"report/{name}.csv" for name in tables.NAMES]


def report_files(figures: Iterable[str]) -> list[str]:
    """The page, and the files of these figures."""
    return ["report.html", *(f"figures/{name}.{kind}" for name in figures for kind in FIGURE_FILES)]


def write_description(output: OutputFolder, header: Header) -> None:
    """Say which study has begun in the folder."""
    with output.replacing() as scratch:
        _describe(scratch, header, complete=False)


def write_results(output: OutputFolder, results: Results, report: bool, workers: int = 1) -> None:
    """The tables and, with `report`, the figures and the page. A figure that would not change is not drawn again."""
    paths = sorted(output.folder.glob("figures/*")) if report else []
    earlier = {path.name: path.read_bytes() for path in paths if output.is_ours(f"figures/{path.name}")}
    shown = write_tables(output, results)
    if report:
        write_report(output, results, workers, shown, earlier)


def write_tables(output: OutputFolder, results: Results) -> dict[str, tables.Table]:
    """The tables, in place of the earlier tables, figures and report. Returns those that are for a reader."""
    shown = tables.reader_tables(results)
    with output.replacing(outdated=DERIVED) as scratch:
        for name in TABLES:
            if len(table := getattr(results, name)) or name in TABLES[:4]:
                write_csv(scratch / f"{name}.csv", table)
        for name, table in presenter_of(results).csv_tables().items():
            write_csv(scratch / f"{name}.csv", table)
        for name, rows in shown.items():
            write_text(scratch / f"{name}.tex", latex.tabulars(rows, results.complete))
        for name, declared in declared_tables(results)[0].items():
            (scratch / "tables").mkdir(exist_ok=True)
            write_csv(scratch / f"tables/{name}.csv", declared.numbers)
            write_text(scratch / f"tables/{name}.tex", latex.paper_table(declared))
        if len(results.runs):
            write_text(scratch / "methods.tex", "\n".join(map(latex.as_latex, methods(results))) + "\n")
        _describe(scratch, results.header, results.complete)
    return shown


def write_rows(output: OutputFolder, results: Results) -> None:
    """Only the measured rows, for one part of a study: a summary or a verdict would mislead."""
    with output.replacing(outdated=DERIVED) as scratch:
        for name in ("runs", "tasks", "timings"):
            write_csv(scratch / f"{name}.csv", getattr(results, name))
        _describe(scratch, results.header, results.complete)


def write_report(
    output: OutputFolder, results: Results, workers: int, shown: dict[str, tables.Table], earlier: Mapping[str, bytes]
) -> None:
    """The figures and report.html, with the tables that it shows. `earlier` are the last figures' files by name."""
    from mtlsim.plotting.gallery import gallery
    from mtlsim.plotting.style import current_style
    from mtlsim.report.page import render_page

    figures, style = gallery(results), current_style()
    files: dict[str, bytes] = {}
    jobs, manner = [], [program_digest(), repr(style)]
    for name, chart in sorted(figures.charts.items(), key=lambda item: -len(item[1].panels)):
        digest, names = _digest([manner, replace(chart, caption="")]), [f"{name}.{kind}" for kind in FIGURE_FILES]
        if all(each in earlier for each in names) and digest.encode() in earlier[f"{name}.png"]:
            files |= {each: earlier[each] for each in names}
        else:
            jobs.append((name, chart, digest))
    panels = sum(len(chart.filled) for _, chart, _ in jobs)
    for drawn in run_jobs(partial(_figure_files, style), jobs, max(min(workers, panels // PANELS_PER_WORKER), 1)):
        files |= drawn
    with output.replacing() as scratch:
        for folder in ("figures", "report"):
            (scratch / folder).mkdir()
        for name, content in files.items():
            (scratch / "figures" / name).write_bytes(content)
        for name, rows in shown.items():
            headings, *cells = ([*map(plain, row)] for row in rows)
            write_csv(scratch / f"report/{name}.csv", pd.DataFrame(cells, columns=headings))
        beside = {path.name for path in output.folder.iterdir()}
        write_text(scratch / "report.html", render_page(results, figures, files, shown, beside))


def _digest(value: Any) -> str:
    pickler = pickle.Pickler(pickled := io.BytesIO())
    pickler.fast = True  # or the bytes would depend on which equal objects happen to be the same one
    pickler.dump(value)
    return hashlib.sha256(pickled.getvalue()).hexdigest()


def _figure_files(style: Mapping[str, Any], job: tuple[str, Chart, str]) -> dict[str, bytes]:
    """A figure's files by name. A worker on another machine could not write them in the study's folder."""
    from mtlsim.plotting.gallery import write_figure

    name, chart, digest = job
    with _DRAWING, collector_paused(), tempfile.TemporaryDirectory() as folder:
        write_figure(chart, Path(folder, name), style, digest)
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
