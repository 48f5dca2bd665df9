"""The picture of a family that `mtlsim preview` draws."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtlsim.families import Family, LinearModel, Task
from mtlsim.families.linear_tasks import LinearTask
from mtlsim.plotting.boundaries import PLANE, by_label, sample_series, truth_panel
from mtlsim.plotting.chart import Chart, LineStyle, Panel, Ramp, Scale, Series, Shading
from mtlsim.plotting.render import render
from mtlsim.plotting.style import MAX_POINTS, styled
from mtlsim.study.pictures import grid, spread

SAMPLE_POINTS = 150
LARGEST_ATOM = 150  # square points
MAX_COMPARED = 200  # tasks in the map of angles


def family_picture(family: Family) -> Figure:
    """Each task's regression function or, for linear tasks in many dimensions, the link and the tasks' angles."""
    if family.dim > 2 and family.linear:
        return _linear_picture([task for task in family.tasks if isinstance(task, LinearTask)], family.linear)
    figure, shown = _task_panels(family), [family.tasks[t] for t in spread(len(family), MAX_POINTS)]
    if family.dim <= 2 and any(task.atoms() for task in shown):
        with styled():
            for task, ax in zip(shown, figure.axes, strict=False):  # a colour bar may follow
                _circle_atoms(ax, task)
            figure.suptitle("Circles mark the points of a discrete marginal, with areas in proportion to probability")
    return figure


def _circle_atoms(ax: Axes, task: Task) -> None:
    if (atoms := task.atoms()) is None:
        return
    points, masses = atoms
    height = points[:, 1] if task.dim == 2 else task.regression_function(points)
    areas = min(LARGEST_ATOM, 4000 / len(points)) * masses / masses.max()
    ax.scatter(points[:, 0], height, areas, facecolors="none", edgecolors="black", linewidths=0.7, clip_on=False)


def _linear_picture(tasks: list[LinearTask], model: LinearModel) -> Figure:
    """A plane of two coordinates would show next to nothing of such tasks."""
    first, shown = tasks[0], [tasks[t] for t in spread(len(tasks), MAX_POINTS)]
    symbol, meaning = (r"$\eta$", r"$P(y = 1 \mid x)$") if first.outcome.has_classes else (r"$\mu$", "$y$")
    reach = max(abs(task.intercept) + 3 * task.scale for task in shown) or 1
    u = np.linspace(-reach, reach, 801)
    series = [Series(u, task.along_projection(u), LineStyle("0.5"), symbol) for task in shown]
    X, y = first.sample(SAMPLE_POINTS, np.random.default_rng(0))
    series += sample_series(first, first.projection(X), y, "task 0's sample", 0.05)
    projection = Scale("u", r"$u = w \cdot x + b$" if model.intercepts.any() else r"$u = w \cdot x$", "linear")
    link = Panel(projection, Scale("value", meaning, "linear"), series, f"The link, in {first.dim:,} dimensions")

    each, numbers = Scale("task", "task", "linear", whole=True), spread(len(tasks), MAX_COMPARED)
    shading = Shading(numbers, numbers, model.angles(numbers, numbers), Ramp("RdBu_r", 0, 180, "degrees"))
    return render(Chart([link, Panel(each, each, [], "Angles between the tasks", shading)]))


def _task_panels(family: Family) -> Figure:
    """Some of a family's tasks, each with a small sample or, for a mean on a plane, with its values in colour."""
    shown = spread(len(family), MAX_POINTS)
    panels = [truth_panel(family.tasks[t], signed=False) for t in shown]
    for t, panel in zip(shown, panels, strict=True):
        task = family.tasks[t]
        panel.title = f"task {t}: Bayes risk {family.bayes_risks[t]:.4f}"
        X, y = task.sample(SAMPLE_POINTS, np.random.default_rng(0))
        if family.dim == 1:
            panel.series += sample_series(task, X[:, 0], y, "sample", -0.05)
        elif family.dim == 2 and family.outcome.has_classes:
            panel.series += by_label(X[:, 0], X[:, 1], y, "sample")
    if family.dim > 1 and not family.outcome.has_classes:
        _shade_means(panels, [family.tasks[t] for t in shown])
    return render(Chart([*panels], title=PLANE if family.dim > 2 else ""))


def _shade_means(panels: list[Panel], tasks: list[Task]) -> None:
    grids = [grid(task, 160) for task in tasks]
    means = [
        np.where(task.inside(X), task.regression_function(X, checked=False), np.nan).reshape(160, 160)
        for task, (_, X) in zip(tasks, grids, strict=True)
    ]
    low, high = float(np.nanmin(means)), float(np.nanmax(means))
    ramp = Ramp("coolwarm", low, high if high > low else low + 1, r"$\mu$")
    for panel, (ticks, _), mean in zip(panels, grids, means, strict=True):
        panel.shading = Shading(ticks[0], ticks[1], mean, ramp)
