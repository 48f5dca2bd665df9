"""Posteriors, Bayes rules, and the learned functions beside them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtlsim.analysis.results import Results
from mtlsim.arrays import Array
from mtlsim.families import Family, Task
from mtlsim.report.sharing import spread_sizes
from mtlsim.report.style import MOST_POINTS, finish, line_style, panels, point_title, styled, wrapped
from mtlsim.study.pictures import grid, open_picture, pictured_tasks, spread


def _contour(ax: Axes, ticks: list[Array], values: Array, label: str, color: str, linestyle: str = "-") -> None:
    ax.plot([], [], color=color, linestyle=linestyle, label=label)
    if np.nanmin(values, initial=0) < 0 < np.nanmax(values, initial=0):
        ax.contour(*ticks, values, [0], colors=[color], linestyles=[linestyle], linewidths=1.1)


def draw_truth(ax: Axes, task: Task, signed: bool) -> None:
    """η and the Bayes rule, on the support. `signed` shows them on the scale of a decision function."""
    side = 801 if task.dim == 1 else 160
    ticks, X = grid(task, side)
    eta = np.where(task.inside(X), task.posterior(X, checked=False), np.nan)
    ax.set_xlabel("$x_1$")
    if task.dim > 1:
        eta = eta.reshape(side, side)
        extent = (*ticks[0][[0, -1]], *ticks[1][[0, -1]])
        ax.imshow(eta, origin="lower", extent=extent, aspect="auto", cmap="Greys", vmin=0, vmax=3)
        ax.set_ylabel("$x_2$")
        _contour(ax, ticks, eta - 0.5 + 1e-12, "Bayes boundary", "black", "--")
        return
    rule = np.where(np.isnan(eta), np.nan, eta >= 0.5)
    scale, offset = (2, 1) if signed else (1, 0)
    ax.axhline(scale / 2 - offset, color="0.85", linewidth=0.6)
    ax.plot(ticks[0], scale * eta - offset, color="0.6", label=r"$2\eta - 1$" if signed else r"$\eta$")
    ax.plot(ticks[0], scale * rule - offset, "--", color="black", linewidth=0.9, label="Bayes rule")
    ax.set(ylim=(-2.5, 2.5) if signed else (-0.05, 1.05), ylabel="$f_t(x)$" if signed else "$P(y = 1 | x)$")


def posteriors(family: Family) -> Figure:
    shown = spread(len(family), MOST_POINTS)
    with styled():
        figure, axes = wrapped([f"task {t}: Bayes risk {family.bayes_risks[t]:.4f}" for t in shown])
        for t, ax in zip(shown, axes, strict=True):
            draw_truth(ax, family.tasks[t], signed=False)
            X, y = family.tasks[t].sample(150, np.random.default_rng(0))
            for label, marker, colour in ((1, "+", "#0072B2"), (-1, "_", "#D55E00")) if family.dim <= 2 else ():
                height = X[y == label, 1] if family.dim == 2 else np.full((y == label).sum(), 0.5 + 0.45 * label)
                ax.autoscale(False)
                ax.plot(
                    X[y == label, 0],
                    height,
                    marker,
                    color=colour,
                    markersize=4,
                    label=f"sample, y = {label:+d}",
                )
        if family.dim > 1:
            figure.colorbar(axes[0].images[0], ax=axes, label=r"$\eta$", boundaries=np.linspace(0, 1, 21), shrink=0.6)
        if family.dim > 2:
            figure.suptitle("The plane of $x_1$ and $x_2$, with the other coordinates at their centres")
        return finish(figure)


def learned_functions(results: Results, point: str) -> Figure:
    """Replicate 0: a row of panels for each of a few N, and a column for each of a few tasks."""
    family = results.header.settings[point].build()
    tasks, sizes = pictured_tasks(len(family)), spread_sizes(results)
    figure, rows = panels(len(sizes), len(tasks), height=1.8)
    figure.suptitle(point_title(results, point).replace("\n", ", "))
    for n, row in zip(sizes, rows, strict=True):
        stored = {name: results.pictures.get((point, name, n)) for name in results.learners}
        pictures = {name: open_picture(picture) for name, picture in stored.items() if picture}
        for column, (t, ax) in enumerate(zip(tasks, row, strict=True)):
            draw_truth(ax, family.tasks[t], signed=True)
            ax.set_title(f"task {t}, $N$ = {n:,}")
            for learner, values in pictures.items():
                style, ticks = line_style(results, learner), grid(family.tasks[t], values.shape[-1])[0]
                if family.dim == 1:
                    ax.plot(ticks[0], values[column], **style | {"marker": "", "linewidth": 1})
                else:
                    _contour(ax, ticks, values[column], style["label"], style["color"])
            ax.set(xlabel=ax.get_xlabel() * (n == sizes[-1]), ylabel=ax.get_ylabel() * (column == 0))
    return figure
