"""report.html: one file that holds its own figures. This gathers what the page says, and templates lay it out."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.values import as_yaml
from mtlsim.plotting.chart import Chart
from mtlsim.plotting.claims import figure_names
from mtlsim.plotting.gallery import Gallery
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import counted, joined, span
from mtlsim.plotting.render import ONE_PANEL, Layout
from mtlsim.report import tables
from mtlsim.report.answers import against_baseline, other_findings, question
from mtlsim.report.glossary import Glossary
from mtlsim.report.latex import as_latex
from mtlsim.report.markup import marked_up, templates
from mtlsim.report.methods import REPRODUCE, methods, own_files
from mtlsim.report.presenter import presenter_of
from mtlsim.report.verdicts import claim_summaries, tally, why_unanswered
from mtlsim.report.wording import Caution, crossover_sentence, study_warnings, takeover_sentence

MAX_SENTENCES = 600
PIXELS_PER_INCH = 130  # at which a figure's type is as large as the page's


@dataclass(frozen=True)
class Picture:
    """A figure on the page: its files' name, its chart, and its PNG file in base 64."""

    name: str
    chart: Chart
    image: str

    @property
    def width(self) -> int:
        return round(PIXELS_PER_INCH * Layout.of(self.chart).width)

    @property
    def is_wide(self) -> bool:
        return Layout.of(self.chart).width > ONE_PANEL


def render_page(results: Results, figures: Gallery, folder: Path) -> str:
    """The report's HTML. `folder` holds the figures' PNG files, and the tables have been written already."""
    names, presenter = Names(results), presenter_of(results)
    pictures = {
        name: Picture(name, chart, base64.b64encode((folder / f"{name}.png").read_bytes()).decode())
        for name, chart in figures.charts.items()
    }
    glossary, sentences = Glossary(names), methods(results) if len(results.runs) else []
    frame = {
        "title": results.header.meta["title"],
        "scope": _scope(names),
        # Commands are given for the study's own folder, so the page holds no path of this machine.
        "cautions": [*study_warnings(results, "."), *map(Caution, figures.cautions())],
        "files": {path.name for path in results.folder.iterdir()},
        "config": as_yaml(results.header.meta["config"]),
        "methods": sentences,
        "methods_latex": "\n".join(map(as_latex, sentences)),
        "reproduce": presenter.reproduce() or REPRODUCE,
        "own_files": [] if presenter.reproduce() else own_files(results),
        "glossary": glossary,
        "text": glossary.text,
        "math": marked_up,
    }
    template, content = presenter.page(pictures) or ("page.html.jinja", _study_content(names, pictures))
    return templates().get_template(template).render(frame | content)


def _study_content(names: Names, pictures: dict[str, Picture]) -> dict[str, Any]:
    results = names.results
    claims = claim_summaries(results)
    claim_pictures = {
        claim.name: [pictures.pop(name) for name in figure_names(claim.name) if name in pictures] for claim in claims
    }
    # Two names may come to the same figure, as when there is one size and one axis.
    distinct: dict[str, Picture] = {}
    for picture in pictures.values():
        distinct.setdefault(picture.image, picture)
    has_intervals = results.differences["low"].notna().any()
    crossovers = against_baseline(results, results.crossovers)[: MAX_SENTENCES if has_intervals else 0]
    return {
        "question": question(results),
        "claims": claims,
        "claim_pictures": claim_pictures,
        "tally": tally,
        "findings": other_findings(results),
        "unanswered": why_unanswered(results),
        "pictures": list(distinct.values()),
        "baseline": names.learner(results.baseline),
        "comparisons": [crossover_sentence(names, row) for row in crossovers.to_dict("records")],
        "takeovers": [takeover_sentence(names, row) for row in results.takeover[:MAX_SENTENCES].to_dict("records")],
        "tables": {
            "claims": tables.claims(names),
            "means": tables.last_means(names),
            "differences": tables.differences(names),
            "rates": tables.rates(names),
        },
    }


def _scope(names: Names) -> str:
    """The size of the study, in one line."""
    results, runs = names.results, names.results.runs
    if runs.empty:
        return ""
    unit = "training points in all tasks together" if results.claim_set.size_name == "N" else "(the swept size)"
    sizes = f"{names.size} = {span(runs['n'].min(), runs['n'].max())} {unit}"
    parts = [counted(len(results.learners), "learner"), sizes]
    if results.axes:
        parts.append(f"{counted(len(results.points), 'setting')} of {joined([*map(names.dimension, results.axes)])}")
    return " · ".join([*parts, counted(runs["replicate"].nunique(), "replicate")])
