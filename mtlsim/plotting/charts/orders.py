"""A curriculum's own order among all the orders of its tasks, as in Pentina, Sharmanska and Lampert."""

from dataclasses import replace

from mtlsim.analysis.results import Results
from mtlsim.config.figures import FigureSpec
from mtlsim.plotting.chart import Chart, LineStyle, NothingToShow, Panel, Scale, Series
from mtlsim.plotting.declared import declared_chart
from mtlsim.plotting.naming import Names
from mtlsim.plotting.style import learner_looks
from mtlsim.study.pictures import spread

MAX_ACROSS = 4
ERRORS = ["mean_error", "worst_order_error", "average_order_error", "best_order_error"]


def orders(results: Results) -> Chart:
    """Above, every order of one sample; below, the means over replicates."""
    if not results.has("order_quantile"):
        raise NothingToShow("no learner has all_orders")
    learner = results.orders["learner"].iloc[0]
    points = [point for point in results.points if len(results.at(results.orders, point, learner=learner))]
    points = [points[k] for k in spread(len(points), MAX_ACROSS)]
    above = [_one_sample(results, point, learner) for point in points]
    below = [_means(results, point, learner) for point in points]
    caption = "The bound and the true mean error of every order of the tasks in one sample, and means over replicates."
    return Chart([*above, *below], f"{caption} Bands and bars are 95% intervals.", max(len(points), 2))


def _one_sample(results: Results, point: str, learner: str) -> Panel:
    names, rows = Names(results), results.at(results.orders, point, learner=learner)
    sizes = sorted(rows["n"].drop_duplicates().tolist())
    rows = rows[rows["n"] == sizes[(len(sizes) - 1) // 2]]
    rows = rows[rows["replicate"] == rows["replicate"].min()]
    setting, chosen = {**names.values_at(point), "n": int(rows["n"].iloc[0])}, rows[rows["chosen"].astype(bool)]
    own = replace(learner_looks(results.learners)[learner], line="none", hollow=False, marker_size=1.5)
    series = [
        Series(
            each["error_bound"], each["mean_error"], look, label, curve, {**setting, "order": each["order"].tolist()}
        )
        for each, look, label, curve in (
            (rows, LineStyle("0.6", ".", "none", marker_size=0.7), "an order", "order"),
            (chosen, own, f"the order of {names.learner(learner)}", "chosen"),
        )
    ]
    x, y = (
        Scale("error_bound", "bound on the error", "linear", group=point),
        Scale("value", "true mean error", "linear", group=point),
    )
    return Panel(x, y, series, f"{names.setting(setting)}, one sample")


def _means(results: Results, point: str, learner: str) -> Panel:
    where = {name: [value] for name, value in {**Names(results).values_at(point), "learner": learner}.items()}
    labels = {"mean_error": Names(results).learner(learner)}
    spec = FigureSpec(y=ERRORS, x="n", lines=["quantity"], where=where, labels=labels)
    panel = declared_chart(results, spec).filled[0]
    return replace(panel, y=Scale("value", "true mean error"))
