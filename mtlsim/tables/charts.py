"""A real table's tasks by name: which gain from the best learner, and how their levels differ."""

import numpy as np
import pandas as pd

from mtlsim.analysis.results import Results
from mtlsim.plotting.chart import Chart, LineStyle, NothingToShow, Panel, Scale, Series
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import counted, literal
from mtlsim.plotting.style import COLOURS
from mtlsim.tables.advice import MIN_TASK_ROWS, advise, task_gains
from mtlsim.tables.findings import findings_in

AT_EACH_END = 15  # of a longer list of tasks


def gains(results: Results) -> Chart:
    advice, names = advise(results), Names(results)
    if advice is None:
        raise NothingToShow("only a table's learners are compared in this way")
    rival = advice.task_rival
    rows = task_gains(results, advice.best, rival)
    rows = rows.assign(value=rows["lead"], sure=rows["effect"].isin(["helps", "hurts"]))
    quantity, best = names.quantity(results.task_quantity.name), names.learner(advice.best)
    caption = f"The gain in {quantity} of {best} over {names.learner(rival)} in each task, so that right is better."
    if rows["low"].notna().any():
        caption += f" Bars are 95% intervals for all tasks at once, where a task has {MIN_TASK_ROWS} rows or more."
    return _by_name(rows, f"gain over {names.learner(rival)}", caption)


def levels(results: Results) -> Chart:
    findings = findings_in(results.header.meta)
    if findings is None or len(findings.classes) > 2:
        raise NothingToShow("only `compare` estimates the tasks' levels, for an outcome with one level")
    rows = findings.effects[findings.effects["kind"] == "level"]
    if not rows["estimate"].any():
        raise NothingToShow("the tasks' levels vary no more than chance would make them")
    half = 1.96 * rows["se"]
    rows = rows.assign(task_name=rows["task"], value=rows["estimate"], sure=rows["stands_out"])
    unit = f"log odds of {literal(findings.classes[-1])}" if findings.classes else "outcome"
    caption = (
        f"How far each task's {unit} lies from what its features predict. Bars are 95% intervals for each "
        "task alone, so a few miss zero by chance."
    )
    return _by_name(rows.assign(low=rows["value"] - half, high=rows["value"] + half), f"departure in {unit}", caption)


def _by_name(rows: pd.DataFrame, label: str, caption: str) -> Chart:
    """A line for each task, the highest on top. Of many tasks, only those at the two ends are legible."""
    rows = rows.dropna(subset="value").sort_values("value", ignore_index=True)
    if len(rows) < 2:
        raise NothingToShow("there are fewer than two tasks")
    if len(rows) > 2 * AT_EACH_END:
        caption += f" The figure shows the {AT_EACH_END} highest and lowest of {counted(len(rows), 'task')}."
        rows = rows.iloc[np.r_[:AT_EACH_END, -AT_EACH_END:0]]
    series = [Series([0, 0], rows["task_name"].iloc[[0, -1]], LineStyle("0.45", width=0.5))]
    for sure, own in rows.groupby("sure"):
        look = LineStyle(COLOURS[1] if sure else COLOURS[0], "o", "none", hollow=not sure)
        legend = "beyond chance" if sure else "could be chance"
        series.append(Series(own["value"], own["task_name"], look, legend, "task", {}, own["low"], own["high"]))
    tasks = Scale("task_name", categories=tuple((name, literal(name)) for name in rows["task_name"]))
    # An interval that dwarfs every estimate runs off the panel.
    reach = 3 * rows["value"].abs().max()
    limits = (-reach, reach) if reach and rows[["low", "high"]].abs().max(axis=None) > reach else None
    panel = Panel(Scale(label=label, kind="linear", limits=limits), tasks, series)
    return Chart([panel], caption, size=[4.5, 1 + 0.15 * len(rows)])
