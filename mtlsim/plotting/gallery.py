"""Drawing all of a study's figures into a folder, each beside the numbers that it plots."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.figures import FigureSpec
from mtlsim.plotting.catalogue import catalogue
from mtlsim.plotting.chart import Chart, NothingToShow
from mtlsim.plotting.notation import literal
from mtlsim.plotting.style import styled
from mtlsim.store.files import write_csv
from mtlsim.study.preflight.figures import Outline, check_figure, named_quantities
from mtlsim.validation import ConfigError, suggest


@dataclass
class Gallery:
    """A study's charts by name, and a warning for each declared figure that has nothing to show."""

    charts: dict[str, Chart] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)


def gallery(results: Results, own_only: bool = False) -> Gallery:
    """Every figure of a study as data or, with `own_only`, those that the study declares."""
    found, own = Gallery(), results.header.meta.get("figures", {})
    for name, build in catalogue(results).items():
        try:
            if name in own or not own_only:
                found.charts[name] = _marked(build(results), results)
        except NothingToShow as reason:
            if name in own:
                found.cautions.append(literal(f"The figure {name} is not drawn: {reason}."))
    return found


def _marked(chart: Chart, results: Results) -> Chart:
    done = f"Unfinished study: {len(results.requested_runs):,} of {results.requested:,} rows"
    return chart if results.complete else replace(chart, warning=done)


def named_chart(results: Results, name: str, changes: FigureSpec | None = None) -> Chart:
    """One figure as data. Raises `ConfigError` if the study has none of this name."""
    if changes:
        study = outline(results)
        for quantity, key in (pair for pair in named_quantities(changes) if pair[0] not in study.quantities):
            raise ConfigError(f"unknown quantity '{quantity}'; {suggest(quantity, study.quantities)}", key)
        check_figure(changes, study)
    entries = catalogue(results, {name: changes} if changes else None)
    if name not in entries:
        raise ConfigError(f"this study has no figure '{name}'; {suggest(name, gallery(results).charts)}")
    try:
        return _marked(entries[name](results), results)
    except NothingToShow as reason:
        raise ConfigError(f"this study has no figure '{name}': {reason}") from None


def outline(results: Results) -> Outline:
    """What a stored study has, where a plan says what it will have."""
    points, quantities = [json.loads(point) for point in results.points], set(results.summary["quantity"])
    return Outline(
        axes={axis: list({repr(point[axis]): point[axis] for point in points}.values()) for axis in results.axes},
        sizes=sorted(results.runs["n"].unique().tolist()),
        tasks=results.tasks["task"].nunique(),
        learners=results.learners,
        known_learners=results.learners,
        quantities={*quantities, *results.quantities, *results.estimates["estimand"], "fit_seconds"},
        overall_only=quantities - set(results.tasks),
        variables=[
            results.claim_set.variables.at(cell)
            for cell in results.runs[[*results.axes, "n"]].drop_duplicates().to_dict("records")
        ],
    )


def write_figure(chart: Chart, stem: Path, style: Mapping[str, Any] | None = None, digest: str = "") -> None:
    """Write a chart as PNG and PDF, and its numbers as CSV. The PNG carries the `digest` as a comment."""
    from mtlsim.plotting.render import render  # slow to import, and needless while no figure has changed
    from mtlsim.plotting.saving import save

    with styled(style):
        save(render(chart), stem, digest)
    write_csv(stem.with_name(f"{stem.name}.csv"), chart.table())
