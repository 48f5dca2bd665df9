"""A task's regression function and Bayes rule, as a panel on which learned functions or a sample can go."""

import numpy as np
from contourpy import LineType, contour_generator

from mtlsim.arrays import Array
from mtlsim.families import Task
from mtlsim.plotting.chart import DASHED, LineStyle, Panel, Ramp, Scale, Series, Shading
from mtlsim.plotting.style import COLOURS
from mtlsim.study.pictures import grid

PLANE = "This is the plane of $x_1$ and $x_2$, with the other coordinates at their centres."
RULE = LineStyle(line=DASHED, width=0.75)
SHADES = Ramp("Greys", 0, 3, r"$\eta$", shown=(0, 1))  # light enough for lines to show on it


def level_line(ticks: list[Array], values: Array, level: float) -> tuple[Array, Array]:
    """Where a function on a grid crosses a level, as coordinates in which NaN breaks the line."""
    contours = contour_generator(ticks[0], ticks[1], np.ma.masked_invalid(values), line_type=LineType.ChunkCombinedNan)
    points = contours.lines(level)[0][0]
    x1, x2 = np.empty((2, 0)) if points is None else np.asarray(points).T
    return x1, x2


def truth_panel(task: Task, signed: bool) -> Panel:
    """The regression function on the task's support. If `signed`, η is on the scale of a decision function."""
    side = 401 if task.dim == 1 else 160
    ticks, X = grid(task, side)
    truth = np.where(task.inside(X), task.regression_function(X, checked=False), np.nan)
    x = Scale("x1", "$x_1$", "linear", (ticks[0][0], ticks[0][-1]))
    if task.dim == 1:
        return _posterior_curve(x, ticks[0], truth, signed) if task.outcome.has_classes else _mean_curve(x, X, truth)
    truth, y = truth.reshape(side, side), Scale("x2", "$x_2$", "linear", (ticks[1][0], ticks[1][-1]))
    if task.outcome.has_classes:
        boundary = Series(*level_line(ticks, truth, 0.5 - 1e-12), RULE, "Bayes boundary", "bayes_rule")
        return Panel(x, y, [boundary], shading=Shading(ticks[0], ticks[1], truth, SHADES))
    return Panel(x, y, [Series(*contour_lines(ticks, truth, task), RULE, r"contours of $\mu$", "mean")])


def contour_lines(ticks: list[Array], values: Array, task: Task) -> tuple[Array, Array]:
    """What is drawn of a function on a plane: its boundary, or its contours at the quartiles of the task's mean."""
    if task.outcome.has_classes:
        return level_line(ticks, values, 0)
    X = grid(task, 49)[1]
    levels = np.nanquantile(task.regression_function(X, checked=False)[task.inside(X)], [0.25, 0.5, 0.75])
    lines = [np.append(level_line(ticks, values, level), [[np.nan], [np.nan]], axis=1) for level in np.unique(levels)]
    x1, x2 = np.concatenate(lines, axis=1)
    return x1, x2


def _posterior_curve(x: Scale, ticks: Array, eta: Array, signed: bool) -> Panel:
    rule = np.where(np.isnan(eta), np.nan, eta >= 0.5)
    scale, offset = (2, 1) if signed else (1, 0)
    series = [
        Series(None, [scale / 2 - offset], LineStyle("0.85", width=0.5)),
        Series(ticks, scale * eta - offset, LineStyle("0.65"), r"$2\eta - 1$" if signed else r"$\eta$", "posterior"),
        Series(ticks, scale * rule - offset, RULE, "Bayes rule", "bayes_rule"),
    ]
    label, limits = ("$f_t(x)$", (-2.2, 2.2)) if signed else (r"$P(y = 1 \mid x)$", (-0.05, 1.05))
    return Panel(x, Scale("value", label, "linear", limits), series)


def _mean_curve(x: Scale, X: Array, mean: Array) -> Panel:
    return Panel(x, Scale("value", "$y$", "linear"), [Series(X[:, 0], mean, RULE, r"true mean $\mu$", "mean")])


def sample_series(task: Task, along: Array, y: Array, label: str, margin: float) -> list[Series]:
    """A sample against one variable. Labels are drawn `margin` above 1 and below 0."""
    if not task.outcome.has_classes:
        return [Series(along, y, LineStyle(COLOURS[0], ".", "none", marker_size=0.6), label)]
    return by_label(along, 0.5 + (0.5 + margin) * y, y, label)


def by_label(x1: Array, x2: Array, y: Array, label: str) -> list[Series]:
    return [
        Series(x1[y == sign], x2[y == sign], LineStyle(colour, marker, "none"), f"{label}, $y = {sign:+d}$")
        for sign, marker, colour in ((1, "+", COLOURS[0]), (-1, "_", COLOURS[1]))
    ]
