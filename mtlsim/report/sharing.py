"""Figures of where sharing between tasks helps, and of how much the tasks still interact."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from mtlsim.analysis.results import Results
from mtlsim.analysis.tables import axis_values
from mtlsim.report.convergence import NAMES, mean_curves
from mtlsim.report.style import (
    MOST_POINTS,
    against_n,
    band,
    by_point,
    line_style,
    panels,
    point_title,
    text,
    wrapped,
)
from mtlsim.study.pictures import spread

INTERACTION = {
    "risk_difference": "|difference in risk|",
    "disagreement": "sign disagreement",
    "l2_distance": "$L_2$ distance",
    "clipped_l2_distance": "$L_2$ distance, clipped",
    "rkhs_distance": "RKHS distance",
}
MOST_SIZES = 3


def spread_sizes(results: Results) -> list[int]:
    """A few sample sizes across the grid, its ends among them."""
    sizes = np.unique(results.runs["n"])
    return sizes[spread(len(sizes), MOST_SIZES)].tolist()


def _difference_lines(results: Results, ax: Axes, rows: pd.DataFrame, x: str) -> None:
    rows = rows[rows["baseline"] == results.baseline]
    ax.axhline(0, color="0.3", linewidth=0.6)
    ax.set_ylabel(f"risk − {text(results.label(results.baseline), 24)}")
    for k, (learner, own) in enumerate(rows.groupby("learner", sort=False)):
        # Side by side, so that the intervals do not hide each other.
        at, joined = (own[x] + 0.1 * k, "") if x == "task" else (own[x] * 1.06**k, "-")
        half = own["high"] - own["difference"]
        ax.errorbar(at, own["difference"], half, linestyle=joined, elinewidth=0.7, **line_style(results, learner))


def differences(results: Results) -> Figure:
    figure, facets = by_point(results)
    for point, ax in facets:
        rows = results.at(results.differences, point)
        against_n(ax, scale="linear")
        # Differences shrink by orders of magnitude, and may change sign.
        sizes = rows["difference"].abs()[lambda size: size > 0]
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(max(sizes.quantile(0.1), 1e-6))) if len(sizes) else 1)
        _difference_lines(results, ax, rows, "n")
    return figure


def task_differences(results: Results) -> Figure:
    points, sizes = results.points[: MOST_POINTS // 3], spread_sizes(results)
    figure, grid = panels(len(points), len(sizes), height=2.1)
    for point, row in zip(points, grid, strict=True):
        for n, ax in zip(sizes, row, strict=True):
            ax.set(xlabel="task", title=f"{point_title(results, point)}\n$N$ = {n:,}".strip())
            ax.xaxis.get_major_locator().set_params(integer=True)
            _difference_lines(results, ax, results.at(results.task_differences, point, n=n), "task")
    return figure


def interaction(results: Results) -> Figure:
    points = results.points[: MOST_POINTS // 3]
    if len(points) == 1:
        figure, row = wrapped([""] * len(INTERACTION))
        grid: Any = [row]
    else:
        figure, columns = panels(len(INTERACTION), len(points), height=1.6)
        grid = columns.T
    for point, axes in zip(points, grid, strict=True):
        axes[0].set_title(point_title(results, point))
        for (quantity, label), ax in zip(INTERACTION.items(), axes, strict=True):
            against_n(ax, label)
            mean_curves(results, ax, point, quantity)
    return figure


def _slices(results: Results, axis: str) -> dict[str, list[str]]:
    """The points that differ in this axis alone, under a title that names the other axes' values."""
    slices: dict[str, list[str]] = {}
    for point in results.points:
        slices.setdefault(point_title(results, point, without=axis), []).append(point)
    return dict(list(slices.items())[: MOST_POINTS // 3])


def _ticks(results: Results, points: list[str], axis: str) -> dict[str, Any]:
    """Axis values evenly spaced, since they may be text or span decades."""
    step = -(-len(points) // 9)
    labels = [text(axis_values(point, [axis])[0], 12) for point in points[::step]]
    slanted = sum(map(len, labels)) > 28
    return {"ticks": range(0, len(points), step), "labels": labels, "rotation": 40 * slanted}


def along_axis(results: Results, axis: str) -> Figure:
    slices, sizes = _slices(results, axis), spread_sizes(results)
    quantity = "excess_risk" if results.has("excess_risk") else "regularization_error"
    measured = results.summary[results.summary["quantity"] == quantity]
    figure, grid = panels(len(slices), len(sizes), height=2.2)
    for (title, points), row in zip(slices.items(), grid, strict=True):
        rows = pd.concat([results.at(measured, point).assign(position=k) for k, point in enumerate(points)])
        for n, ax in zip(sizes, row, strict=True):
            ax.set(xlabel=text(axis), ylabel=NAMES[quantity], title=f"{title}\n$N$ = {n:,}".strip())
            ax.set_xticks(**_ticks(results, points, axis))
            for learner, own in rows[rows["n"] == n].groupby("learner", sort=False):
                band(ax, own["position"], own, **line_style(results, learner))
    return figure


def sharing_map(results: Results, axis: str) -> Figure:
    """The first learner against the baseline, over an axis and N."""
    table = results.differences[results.differences["baseline"] == results.baseline]
    learner, slices = table["learner"].iloc[0], _slices(results, axis)
    base = results.summary.query("quantity == 'excess_risk'")
    sizes = np.unique(table["n"])
    figure, axes = wrapped(list(slices), height=2.8)
    for points, ax in zip(slices.values(), axes, strict=True):
        column = partial(_by_size, results, points, sizes)
        with np.errstate(invalid="ignore", divide="ignore"):
            relative = 100 * column(table, learner, "difference") / column(base, results.baseline, "mean")
        image = ax.imshow(relative, origin="lower", aspect="auto", cmap="RdBu_r", norm=CenteredNorm(0, 75))
        effects = column(table, learner, "effect")
        for effect, marker in (("helps", "v"), ("hurts", "^")):
            y, x = np.nonzero(effects == effect)
            ax.plot(
                x,
                y,
                marker,
                color="black",
                markeredgecolor="white",
                markersize=5,
                markeredgewidth=0.5,
                label=f"{effect} (95%)",
            )
        ax.set(xlabel=text(axis), ylabel="$N$")
        ax.set_xticks(**_ticks(results, points, axis))
        ax.set_yticks(range(len(sizes)), [f"{n:,}" for n in sizes])
    label = f"excess risk of {text(results.label(learner))},\n% above {text(results.label(results.baseline))}"
    figure.colorbar(image, ax=axes, label=label, extend="both")
    return figure


def _by_size(results: Results, points: list[str], sizes: Any, table: pd.DataFrame, learner: str, name: str) -> Any:
    columns = [results.at(table, point, learner=learner).set_index("n")[name].reindex(sizes) for point in points]
    return np.column_stack(columns)
