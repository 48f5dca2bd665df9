"""Figures of decay along N: risks, Lemma 2's terms, single paths and local slopes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtlsim.analysis.results import Results
from mtlsim.report.style import MOST_POINTS, against_n, band, by_point, line_style, panels, point_title, wrapped

TERMS = {
    "sample_error": "sample error $|S|$",
    "regularization_error": "regularization error $D$",
    "frequency_error": "frequency error $|F|$",
}
NAMES = {"excess_risk": "excess risk $U - U^*$", **TERMS}
MOST_PATHS = 30


def mean_curves(results: Results, ax: Axes, point: str, quantity: str) -> pd.DataFrame:
    """Each learner's mean against N. Returns the first learner's rows, to hang a reference slope on."""
    rows = results.at(results.summary, point, quantity=results.quantity(quantity).magnitude)
    for learner, own in rows.groupby("learner", sort=False):
        band(ax, own["n"], own, **line_style(results, learner))
    return rows[rows["learner"].isin(rows["learner"][:1])]


def reference(ax: Axes, rows: pd.DataFrame, slope: float | None, label: str, lift: float, under: bool = False) -> None:
    """A labelled guide from the middle of a curve on: N^slope, or 1 / log N for None. `under` keeps it below."""
    rows = rows[(rows["mean"] > 0) & (rows["n"] > 1)].iloc[max(len(rows) // 2 - 1, 0) :]
    if len(rows) > 1:
        n = rows["n"].to_numpy(float)
        shape = 1 / np.log(n) if slope is None else n**slope
        heights = rows["mean"] / shape
        values = lift * shape * (heights.min() if under else heights.iloc[0])
        ax.plot(n, values, "--", color="0.3", linewidth=0.8)
        ax.margins(y=0.1)  # room for the label
        side, middle = (1 if lift > 1 else -1), len(n) // 2
        corner: dict[str, Any] = {"ha": "left", "va": "bottom"} if lift > 1 else {"ha": "right", "va": "top"}
        at = (n[middle], values[middle])
        ax.annotate(label, at, (2 * side, 2 * side), textcoords="offset points", fontsize=7, **corner)


def excess_risk(results: Results) -> Figure:
    figure, facets = by_point(results)
    for point, ax in facets:
        against_n(ax, NAMES["excess_risk"])
        # Only a guide for the eye, so it takes the simple slope nearest to the first learner's.
        steep = (results.at(results.rates, point, quantity="excess_risk")["slope"][:1] < -0.75).any()
        slope, label = (-1, "$N^{-1}$") if steep else (-0.5, "$N^{-1/2}$")
        mean_curves(results, ax, point, "excess_risk")
        lowest = results.at(results.summary, point, quantity="excess_risk").groupby("n", as_index=False)["mean"].min()
        reference(ax, lowest, slope, label, lift=0.6, under=True)
    return figure


def _grid(results: Results, names: dict[str, str], scale: str = "log") -> tuple[Figure, list[tuple[str, str, Axes]]]:
    """A row of panels for each point, and a column for each quantity that was measured."""
    points, quantities = results.points[: MOST_POINTS // 2], [name for name in names if results.has(name)]
    if len(quantities) == 1:
        figure, axes = wrapped([""] * len(points))
        grid: Any = [[ax] for ax in axes]
    else:
        figure, grid = panels(len(points), len(quantities), height=2.1)
    cells = []
    for point, row in zip(points, grid, strict=True):
        row[0].set_title(point_title(results, point), loc="left")
        for quantity, ax in zip(quantities, row, strict=True):
            against_n(ax, names[quantity], scale)
            cells.append((point, quantity, ax))
    return figure, cells


def decomposition(results: Results) -> Figure:
    guides = {
        "sample_error": "$N^{-1/4}$",
        "regularization_error": r"$1/\log N$",
        "frequency_error": "$N^{-3/2}$",
    }
    figure, cells = _grid(results, TERMS)
    for point, quantity, ax in cells:
        claim, rows = results.claim_on(quantity), mean_curves(results, ax, point, quantity)
        lift = {"sample_error": 1.5, "regularization_error": 0.85, "frequency_error": 0.3}[quantity]
        reference(ax, rows, claim.slope, f"{claim.source}\n{guides[quantity]}", lift)
    return figure


def paths(results: Results) -> Figure:
    """Single replicates. A claimed power law is divided out, so under the claim a path stays bounded."""
    names = {
        "excess_risk": NAMES["excess_risk"],
        "sample_error": r"$|S| \cdot N^{1/4}$",
        "frequency_error": r"$|F| \cdot N^{3/2}$",
    }
    figure, cells = _grid(results, names)
    for point, quantity, ax in cells:
        rows = results.at(results.runs, point).dropna(subset=quantity)
        for learner in rows["learner"][:1]:
            own = rows[(rows["learner"] == learner) & (rows["replicate"] < MOST_PATHS)]
            table = own.pivot(index="n", columns="replicate", values=quantity).abs()
            table = table.mul(table.index.to_numpy(float) ** -(results.claim_on(quantity).slope or 0), axis=0).where(
                table > 0
            )
            style = line_style(results, learner)
            ax.plot(table.index, table, color=style["color"], alpha=0.35, linewidth=0.5)
            ax.plot([], [], color=style["color"], linewidth=0.5, label=f"{style['label']}: one replicate")
            ax.plot(table.index, table.max(axis=1), color="0.15", linewidth=0.9, label="largest of them")
    return figure


def local_slopes(results: Results) -> Figure:
    names = {
        "excess_risk": "slope of $U - U^*$",
        **{name: f"slope of {label.split()[-1]}" for name, label in TERMS.items()},
    }
    figure, cells = _grid(results, names, "linear")
    for point, quantity, ax in cells:
        for learner, own in results.at(results.local_slopes, point, quantity=quantity).groupby("learner", sort=False):
            middle, style = np.sqrt(own["n_from"].astype(float) * own["n_to"]), line_style(results, learner)
            ax.plot(middle, own["slope"], **style)
            ax.fill_between(middle, own["low"], own["high"], color=style["color"], alpha=0.2, linewidth=0)
        ax.axhline(0, color="0.6", linewidth=0.6)
        if (claimed := results.claim_on(quantity).slope) is not None:
            ax.axhline(claimed, color="0.3", linestyle="--", linewidth=0.8, label="claimed slope")
    return figure
