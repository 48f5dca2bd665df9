"""report.html: one file that holds its own figures. This gathers what the page says, and templates lay it out."""

import base64
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.values import as_yaml
from mtlsim.plotting.chart import Chart
from mtlsim.plotting.gallery import Gallery
from mtlsim.plotting.layout import ONE_PANEL, Layout
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import counted, joined, plain, span
from mtlsim.plotting.selection import leading_quantity, lemmas
from mtlsim.report.answers import comparisons, other_findings, question
from mtlsim.report.declared import declared_tables
from mtlsim.report.glossary import Glossary
from mtlsim.report.latex import as_latex
from mtlsim.report.markup import marked_up, templates
from mtlsim.report.methods import methods, reproduction
from mtlsim.report.presenter import presenter_of
from mtlsim.report.tables import Table
from mtlsim.report.theorem import frequency_lemma
from mtlsim.report.verdicts import ClaimSummary, claim_summaries, tally, why_unanswered
from mtlsim.report.wording import Caution, say, study_warnings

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


def render_page(
    results: Results, figures: Gallery, images: Mapping[str, bytes], shown: dict[str, Table], files: Collection[str]
) -> str:
    """The report's HTML. `images` holds the figures' PNG files, and `files` names those beside the page."""
    names, presenter = Names(results), presenter_of(results)
    pictures = {
        name: Picture(name, chart, base64.b64encode(images[f"{name}.png"]).decode())
        for name, chart in figures.charts.items()
    }
    declared, unwritten = declared_tables(results)
    glossary, sentences = Glossary(names), methods(results) if len(results.runs) else []
    command, note = reproduction(results)
    frame = {
        "title": _title(names),
        "scope": _scope(names),
        # Commands are given for the study's own folder, so the page holds no path of this machine.
        "cautions": [*study_warnings(results, "."), *map(Caution, [*figures.cautions, *unwritten])],
        "files": files,
        "tables": shown,
        "declared": declared,
        "config": as_yaml(results.header.meta["config"]),
        "methods": sentences,
        "methods_latex": "\n".join(map(as_latex, sentences)),
        "reproduce": presenter.reproduce() or command,
        "reproduce_note": "" if presenter.reproduce() else note,
        "glossary": glossary,
        "text": glossary.text,
        "math": marked_up,
    }
    template, content = presenter.page(pictures) or ("page.html.jinja", _study_content(names, pictures))
    return templates().get_template(template).render(frame | content)


def _study_content(names: Names, pictures: dict[str, Picture]) -> dict[str, Any]:
    """The pictures that the page's sections do not take are left for its last fold."""
    results, claims = names.results, claim_summaries(names.results)
    # Two names may come to the same figure, as when there is one size and one axis.
    left = {each.name: each for each in {picture.image: picture for picture in reversed(pictures.values())}.values()}
    left = {name: left[name] for name in pictures if name in left}
    figure_of = {summary.name: _figure_of(summary, left) for summary in claims}
    leading, terms = [summary.name for summary in claims if summary.leading], lemmas(results)
    of_claims = {
        claim: [left.pop(name) for name in list(left) if left[name].chart.claim == claim]
        for claim in (*leading, *terms)
    }
    own = [name for name, spec in results.header.meta.get("figures", {}).items() if spec and name in left]
    best = results.main_quantity.best
    compared = [name for name in ("ratios", "differences")[isinstance(best, float) :] if name in left]
    return {
        "question": question(results),
        "claims": claims,
        "terms": [summary for name in terms for summary in claims if summary.name == name],
        "argument": frequency_lemma(results),
        "figure_of": figure_of,
        "claim_pictures": of_claims,
        "comparison_pictures": [left.pop(name) for name in compared[:1] if name not in own],
        "first_pictures": [left.pop(name) for name in own or list(left)[:1]],
        "pictures": list(left.values()),
        "tally": tally,
        "comparisons": comparisons(results),
        "findings": presenter_of(results).findings() or other_findings(results),
        "unanswered": why_unanswered(results) if results.claim_set.asked else "",
        "baseline": names.learner(results.baseline),
        "is_about_sharing": results.baseline == "single" and best is not None,
    }


def _figure_of(summary: ClaimSummary, pictures: dict[str, Picture]) -> str | None:
    """The name of a claim's own figure or else of the first that plots its quantity."""
    column = summary.names.results.quantity(summary.claim.quantity).magnitude
    own = (name for name, each in pictures.items() if each.chart.claim == summary.name)
    lines = ((name, line) for name, each in pictures.items() for panel in each.chart.filled for line in panel.series)
    plotting = (name for name, line in lines if line.curve == "mean" and line.keys.get("quantity") == column)
    return next(itertools.chain(own, plotting), None)


def _title(names: Names) -> str:
    results = names.results
    claims = [summary.title for summary in claim_summaries(results) if summary.leading]
    return plain(say("title", names, claims, [*map(names.learner, results.learners)], leading_quantity(results)))


def _scope(names: Names) -> str:
    """The size of the study, in one line."""
    results, runs = names.results, names.results.runs
    if runs.empty:
        return ""
    parts = [counted(len(results.learners), "learner")]
    if names.has_n:
        unit = "training points in all tasks together" if results.claim_set.size_name == "N" else "(the swept size)"
        parts.append(f"{names.size} = {span(runs['n'].min(), runs['n'].max())} {unit}")
    if results.axes:
        varied = joined([names.dimension(axis) for axis in results.axes if axis != "setting"])
        parts.append(counted(len(results.points), "setting") + (varied and f" of {varied}"))
    counts = runs.groupby([*results.axes, "learner", "n"]).size()
    return " · ".join([*parts, f"{span(counts.min(), counts.max())} replicate{'s' if counts.max() > 1 else ''}"])
