"""Everything in a study's folder besides its store. All of it can be written again from the store."""

import json
from pathlib import Path

from joblib import Parallel, delayed

from mtlsim.analysis.results import TABLES, Results
from mtlsim.report.catalogue import Entry, catalogue
from mtlsim.report.files import write_csv, write_text
from mtlsim.report.latex import latex_tables
from mtlsim.report.page import as_yaml, render_page
from mtlsim.report.style import save
from mtlsim.study.backends import local_pool
from mtlsim.study.store import FORMAT_VERSION, Header

MOST_ROWS_TO_SHARE = 50_000  # above this, copying the tables to workers costs more than it saves


def write_tables(results: Results) -> None:
    folder = results.folder
    for name in TABLES:
        if len(table := getattr(results, name)) or name in TABLES[:4]:
            write_csv(folder / f"{name}.csv", table)
    for name, source in latex_tables(results).items():
        write_text(folder / f"{name}.tex", source)
    write_description(folder, results.header, results.complete)


def write_description(folder: Path, header: Header, complete: bool) -> None:
    """The resolved config and the manifest."""
    *earlier, versions = header.meta["versions"]
    manifest = {
        "format_version": FORMAT_VERSION,
        "complete": complete,
        "versions": versions,
        "earlier_versions": earlier,
    }
    write_text(folder / "config.yaml", as_yaml(header.meta["config"]))
    write_text(folder / "manifest.json", json.dumps(manifest, indent=2) + "\n")


def write_report(results: Results, workers: int = 1) -> None:
    """The figures and report.html."""
    entries = catalogue(results)
    (results.folder / "figures").mkdir(exist_ok=True)
    workers = min(workers, len(entries)) if entries and len(results.tasks) < MOST_ROWS_TO_SHARE else 1
    with local_pool(workers):
        Parallel(workers, batch_size=1)(delayed(_write_figure)(results, *item) for item in entries.items())
    captions = {results.folder / "figures" / f"{name}.png": entry.caption for name, entry in entries.items()}
    write_text(results.folder / "report.html", render_page(results, captions))


def _write_figure(results: Results, name: str, entry: Entry) -> None:
    save(entry.draw(results), results.folder / "figures" / name)
