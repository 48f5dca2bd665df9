"""Drawing all of a study's figures into a folder, each beside the numbers that it plots."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from mtlsim.analysis.results import Results
from mtlsim.report.catalogue import catalogue
from mtlsim.report.chart import Chart, NothingToShow
from mtlsim.report.files import write_csv
from mtlsim.report.render import render
from mtlsim.report.style import current_style, save, styled


@dataclass
class Gallery:
    """A study's charts by name, and for each declared figure that has nothing to show, the reason."""

    charts: dict[str, Chart] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)


def gallery(results: Results, own_only: bool = False) -> Gallery:
    """Every figure of a study, as data.

    Parameters
    ----------
    results : Results
        The study.
    own_only : bool
        Whether to leave out those that the study does not declare.
    """
    found = Gallery()
    for name, entry in catalogue(results).items():
        try:
            if entry.own or not own_only:
                found.charts[name] = entry.chart(results)
        except NothingToShow as reason:
            if entry.own:
                found.missing[name] = str(reason)
    return found


def write_figures(charts: Mapping[str, Chart], folder: Path, workers: int = 1) -> None:
    """Write NAME.png, NAME.pdf and NAME.csv for each chart.

    Parameters
    ----------
    charts : mapping of str to Chart
        By name.
    folder : Path
        It is made if need be.
    workers : int
        For joblib. Workers get the charts and the user's style, and none of the study's tables.
    """
    folder.mkdir(exist_ok=True)
    style, largest_first = current_style(), sorted(charts, key=lambda name: -len(charts[name].panels))
    jobs = (delayed(_write_figure)(charts[name], folder / name, style) for name in largest_first)
    Parallel(max(min(workers, len(charts)), 1), batch_size=1)(jobs)


def _write_figure(chart: Chart, stem: Path, style: Mapping[str, Any]) -> None:
    with styled(style):
        save(render(chart), stem)
    write_csv(stem.with_name(f"{stem.name}.csv"), chart.table())
