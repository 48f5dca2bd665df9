"""A search's answer in words, its picture, and the files of its folder."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlsim.config.values import as_yaml
from mtlsim.plotting.chart import DASHED, Chart, LineStyle, Panel, Scale, Series
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import literal
from mtlsim.plotting.style import nth_look
from mtlsim.search.aims import Mean, Ratio, Slope
from mtlsim.search.points import FIXED_REPLICATES
from mtlsim.search.spec import Key
from mtlsim.search.worst import Found, Searcher
from mtlsim.sentences import Sentences
from mtlsim.store.design import has_user_code
from mtlsim.store.files import OutputFolder, write_csv, write_text

TABLE_FILES = ["search.csv", "worst.csv", "worst.yaml", "config.yaml"]
REPORT_FILES = ["report.html", *(f"figures/search.{kind}" for kind in ("pdf", "png", "csv"))]
say = Sentences("mtlsim.search", "sentences.jinja")


def points_table(searcher: Searcher) -> pd.DataFrame:
    """Every point tried, the worst first. Its means were used to choose, so the worst of them are too bad."""
    trials, aim = searcher.trials, searcher.aim
    surface, places = trials.surface(), list(trials.scores)
    scores = np.array([*trials.scores.values()])
    smoothed = np.where(np.isnan(scores), np.nan, surface.mean(np.array(places))) if surface else scores
    table = pd.DataFrame([searcher.values_at(place) for place in places]).assign(
        replicates=[trials.replicates[place] for place in places],
        observed=aim.shown(scores),
        smoothed=aim.shown(smoothed),
        failed_share=[searcher.failed[place] for place in places],
    )
    return table.iloc[np.lexsort([-aim.badness(smoothed), -table["failed_share"]])].reset_index(drop=True)


def worst_study(searcher: Searcher, found: Found) -> dict[str, Any]:
    """The whole study at the worst point, with the seed and the replicates that measured it."""
    fresh = {"seed": searcher.fresh_seed, "sweep.replicates": found.measured["replicates"], "search": None}
    return searcher.points.request.changed(found.values | FIXED_REPLICATES | fresh).saved()


def answer(searcher: Searcher, found: Found) -> list[str]:
    aim, results, tried = searcher.aim, found.results, searcher.trials
    where = ", ".join(f"{name} = {value}" for name, value in found.values.items())
    facts = {"m": found.measured, "aim": aim, "label": results.label, "where": where, "random": searcher.random}
    kind = "failure" if found.measured["failed"] else type(aim).__name__.lower()
    sentences = [say(kind, **facts), say("fresh", found.measured, searcher.random, len(tried.scores))]
    if ends := {name: end for name, key in searcher.over.items() if (end := key.edge(found.values[name]))}:
        sentences.append(say("edges", ends))
    if failing := sum(share > 0 for share in searcher.failed.values()):
        sentences.append(say("failing", failing, bool(found.measured["failed"])))
    if unconverged := int((results.runs["status"] == "unconverged").sum()):
        sentences.append(say("unconverged", unconverged))
    if Names(results).has_fixed_tasks:
        sentences.append(say("fixed_tasks"))
    return sentences


def chart(searcher: Searcher, found: Found) -> Chart:
    """A panel for each key: the points tried, and the smoothed value with the other keys at the worst point."""
    aim, table, surface = searcher.aim, points_table(searcher), searcher.trials.surface()
    y = Scale("value", literal(say("axis", type(aim).__name__, aim, found.results.label)), "linear")
    reference = aim.shown(np.zeros(1))
    if isinstance(aim, Ratio):
        y = Scale(y.column, y.label, "log")
    measured = np.array([found.measured[name] for name in ("value", "low", "high")], float)[:, None]
    if isinstance(aim, Slope):
        measured -= np.nan_to_num(found.measured.get("claimed_slope", 0))
    failing, panels = table[table["failed_share"] > 0], []
    observed = table["observed"].replace([np.inf, *([0] if isinstance(aim, Ratio) else [])], np.nan)
    top = observed.max() if observed.notna().any() else 1
    for index, (name, key) in enumerate(searcher.over.items()):
        shown = (lambda values: list(map(str, values))) if key.choices else list
        keys, dots = {"key": name}, LineStyle("0.55", "o", "none", alpha=0.5, marker_size=0.6)
        series = [Series(shown(table[name]), observed, dots, "points tried", "tried", keys)]
        if surface:
            grid = key.choices or [*dict.fromkeys(key.value(u) for u in np.linspace(0, 1, 101))]
            places = np.tile(found.place, (len(grid), 1))
            places[:, index] = [key.place(value) for value in grid]
            look = LineStyle(nth_look(0).colour, *(("s", "none") if key.choices else ("", "-")))
            series.append(Series(shown(grid), aim.shown(surface.mean(places)), look, "smoothed", "smoothed", keys))
        if len(failing):
            cross = LineStyle(nth_look(1).colour, "x", "none")
            series.append(Series(shown(failing[name]), np.full(len(failing), top), cross, "failed", "failed", keys))
        if not found.measured["failed"]:
            look, (value, low, high) = LineStyle(nth_look(1).colour, "D", "none", rim=True), measured
            series.append(
                Series(
                    shown([found.values[name]]), value, look, "worst, measured afresh", "worst", keys, low, high, True
                )
            )
        if not isinstance(aim, Mean) or aim.level is not None:
            series.append(Series(None, reference, LineStyle(line=DASHED, width=0.6)))
        panels.append(Panel(_scale(name, key), y, series))
    return Chart([*panels], literal(say("caption")), size="two_columns" if len(panels) > 1 else "one_column")


def _scale(name: str, key: Key) -> Scale:
    if key.choices:
        return Scale("choice", literal(name), categories=tuple((str(each), literal(each)) for each in key.choices))
    return Scale("x", literal(name), "log" if key.log else "linear", whole=key.whole)


def write_files(folder: Path, searcher: Searcher, found: Found, worst: pd.DataFrame) -> None:
    points = searcher.points
    with OutputFolder(folder, []) as output, output.replacing(REPORT_FILES) as scratch:
        write_csv(scratch / "search.csv", points_table(searcher))
        write_csv(scratch / "worst.csv", worst)
        write_text(scratch / "worst.yaml", as_yaml(worst_study(searcher, found)))
        write_text(scratch / "config.yaml", as_yaml(points.request.saved()))
        if points.config.report:
            _write_report(scratch, searcher, found)


def _write_report(folder: Path, searcher: Searcher, found: Found) -> None:
    from mtlsim.plotting.gallery import write_figure
    from mtlsim.report.markup import templates
    from mtlsim.report.page import Picture

    drawn, stem = chart(searcher, found), folder / "figures" / "search"
    stem.parent.mkdir()
    write_figure(drawn, stem)
    content = {
        "title": f"Where {found.results.label(searcher.aim.learner)} does worst",
        "answer": answer(searcher, found),
        "picture": Picture(stem.name, drawn, base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()),
        "values": found.values,
        "over": searcher.over,
        "methods": say("methods", searcher),
        "has_own_code": has_user_code(searcher.extremes.points[0].code),
    }
    write_text(folder / "report.html", templates().get_template("search.html.jinja").render(content))
