"""Learned functions, or their boundaries, beside the Bayes rule."""

from dataclasses import replace

from mtlsim.analysis.results import Results
from mtlsim.plotting.boundaries import PLANE, contour_lines, truth_panel
from mtlsim.plotting.chart import Chart, NothingToShow, Panel, Series
from mtlsim.plotting.naming import Names
from mtlsim.plotting.style import learner_looks
from mtlsim.study.pictures import grid, open_picture, pictured_tasks, spread

MAX_SIZES = 3


def learned_functions(results: Results, place: int) -> Chart:
    """Replicate 0 at one point of the axes: a row for each of a few sizes, and a column for each of a few tasks."""
    points = [point for point in results.points if any(key[0] == point for key in results.pictures)]
    if place >= len(points):
        raise NothingToShow("the study stored no functions to draw")
    point, names, looks = points[place], Names(results), learner_looks(results.learners)
    family, values = results.header.settings[point].build(), names.values_at(point)
    tasks, sizes = pictured_tasks(len(family)), sorted({n for key, _, n in results.pictures if key == point})
    truths = [truth_panel(family.tasks[t], signed=True) for t in tasks]

    panels: list[Panel | None] = []
    for n in (sizes[k] for k in spread(len(sizes), MAX_SIZES)):
        stored = {name: results.pictures.get((point, name, n)) for name in results.learners}
        pictures = {name: open_picture(picture) for name, picture in stored.items() if picture}
        for column, (t, truth) in enumerate(zip(tasks, truths, strict=True)):
            keys = {**values, "n": n, "task": t}
            series = [replace(each, keys=keys) for each in truth.series]
            for k, (learner, picture) in enumerate(pictures.items()):
                ticks = grid(family.tasks[t], picture.shape[-1])[0]
                drawn = picture[column]
                x, y = (ticks[0], drawn) if family.dim == 1 else contour_lines(ticks, drawn, family.tasks[t])
                # A few markers, at other places on each line, tell the lines apart in grey.
                step = max(len(x) // 3, 1)
                look = replace(looks[learner], width=0.8, marker_size=0.8, mark_every=(k * step // len(pictures), step))
                series.append(Series(x, y, look, names.learner(learner), "function", {**keys, "learner": learner}))
            panels.append(replace(truth, series=series, title=names.setting({"task": t, "n": n})))
    if family.outcome.has_classes:
        what = f"{'functions' if family.dim == 1 else 'boundaries'} beside the Bayes rule"
    elif family.dim == 1:
        what = "functions beside the true mean"
    else:
        what = "functions beside the true mean, as contours at that mean's quartiles over the panel"
    caption = f"Learned {what}, in the first replicate. {PLANE if family.dim > 2 else ''}"
    return Chart(panels, caption.strip(), len(tasks), 0.72 if family.dim == 1 else None, names.setting(values))
