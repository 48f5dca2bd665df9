"""Where the first learner beats the baseline, over an axis and the sample size."""

from mtlsim.analysis.results import Results
from mtlsim.plotting.chart import Chart, LineStyle, NothingToShow, Panel, Ramp, Series, Shading
from mtlsim.plotting.naming import EFFECTS, Names
from mtlsim.study.pictures import spread

MAX_PANELS = 6
REACH = (1.05, 4)  # the least and the largest ratio that the strongest colour stands for


def ratio_map(results: Results, axis: str) -> Chart:
    """Colour gives the ratio of the two learners' means, and a marker says where they surely differ."""
    table = results.differences[results.differences["baseline"] == results.baseline]
    table = table[table["ratio"].between(0, float("inf"), inclusive="neither")]
    if table[axis].nunique() < 2 or not results.has_n:
        raise NothingToShow(f"no two learners are compared at two values of {axis} and some n")
    names, learner, quantity = Names(results), table["learner"].iloc[0], results.main_quantity
    table, others = table[table["learner"] == learner], [other for other in results.axes if other != axis]
    values = sorted(table[axis].drop_duplicates().tolist(), key=lambda value: (isinstance(value, str), value))
    sizes = sorted(table["n"].drop_duplicates().tolist())
    ratios = table["ratio"]
    reach = min(max(REACH[0], ratios.max(), 1 / ratios.min()), REACH[1])
    label = f"{quantity.axis_label} of {names.learner(learner)} over that of {names.learner(results.baseline)}"
    ramp = Ramp("RdBu" if quantity.best == "high" else "RdBu_r", 1 / reach, reach, label, log=True)

    slices = list(table.groupby(others, sort=False)) if others else [((), table)]
    panels: list[Panel | None] = []
    for key, rows in (slices[k] for k in spread(len(slices), MAX_PANELS)):
        setting = dict(zip(others, key, strict=True))
        keys = {"quantity": quantity.name, "learner": learner, **setting}
        cells = rows.pivot(index="n", columns=axis, values="ratio").reindex(index=sizes, columns=values)
        marks = []
        for effect, word, marker in zip(EFFECTS, EFFECTS.values(), "oXoX", strict=True):
            sure, look = rows[rows["effect"] == effect], LineStyle("black", marker, "none", marker_size=1.7, rim=True)
            if len(sure):
                marks.append(Series(sure[axis].tolist(), sure["n"].tolist(), look, f"surely {word}", effect, keys))
        shading = Shading(values, sizes, cells.to_numpy(float), ramp, "ratio", keys)
        panels.append(Panel(names.scale(axis, values), names.scale("n", sizes), marks, names.setting(setting), shading))
    blue, red = ("better", "worse") if quantity.best in ("low", "high") else ("lower", "higher")
    caption = (
        f"Where {names.learner(learner)} is {blue} (blue) or {red} (red) than {names.learner(results.baseline)}. "
        "A marker means that the 95% interval, which holds at all sizes at once, excludes a tie."
    )
    if len(panels) < len(slices):
        caption += f" Panels show {len(panels)} of the {len(slices):,} settings of the other axes."
    return Chart(panels, caption)
