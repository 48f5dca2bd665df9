"""The picture of a family that `mtlsim preview` draws."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mtlsim.families import Family, Task
from mtlsim.families.linear import LinearTask, angles, linear_tasks
from mtlsim.report.boundaries import posteriors
from mtlsim.report.style import MOST_POINTS, finish, panels, styled
from mtlsim.study.pictures import spread

LARGEST_ATOM = 150  # square points


def family_picture(family: Family) -> Figure:
    """Each task's posterior or, for linear tasks in many dimensions, the link and the angles between tasks.

    Parameters
    ----------
    family : Family
        The tasks to draw.
    """
    if family.dim > 2 and (linear := linear_tasks(family.tasks)):
        return _linear_picture(linear)
    figure, shown = posteriors(family), [family.tasks[t] for t in spread(len(family), MOST_POINTS)]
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
    height = points[:, 1] if task.dim == 2 else task.posterior(points)
    areas = min(LARGEST_ATOM, 4000 / len(points)) * masses / masses.max()
    ax.scatter(points[:, 0], height, areas, facecolors="none", edgecolors="black", linewidths=0.7, clip_on=False)


def _linear_picture(tasks: list[LinearTask]) -> Figure:
    """A plane of two coordinates would show next to nothing of such tasks."""
    with styled():
        figure, ((along, between),) = panels(1, 2, height=2.8)
        first = tasks[0]
        reach = 3 * max(task.integrals.scale for task in tasks) or 1
        u = np.linspace(-reach, reach, 801)
        for t in spread(len(tasks), MOST_POINTS):
            along.plot(u, tasks[t].integrals.posterior(u), color="0.5", label=r"$\eta$")
        X, y = first.sample(150, np.random.default_rng(0))
        for label, marker, colour in ((1, "+", "#0072B2"), (-1, "_", "#D55E00")):
            points = first.projection(X[y == label])
            heights = np.full(len(points), 0.5 + 0.55 * label)
            along.plot(points, heights, marker, color=colour, markersize=4, label=f"task 0's sample, y = {label:+d}")
        along.set(xlabel=r"$u = w \cdot x$", ylabel="$P(y = 1 | x)$", title=f"The link, in {first.dim} dimensions")

        image = between.imshow(angles(tasks), cmap="RdBu_r", vmin=0, vmax=180)
        between.set(xlabel="task", ylabel="task", title="Angles between the tasks")
        for axis in (between.xaxis, between.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        figure.colorbar(image, ax=between, label="degrees", ticks=range(0, 181, 45))
        return finish(figure)
