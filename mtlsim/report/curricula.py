"""Figures of Pentina's bound, and of the learner's order among all orders."""

from matplotlib.figure import Figure

from mtlsim.analysis.results import Results
from mtlsim.report.sharing import spread_sizes
from mtlsim.report.style import MOST_POINTS, against_n, band, by_point, line_style, panels, point_title

BOUND = {
    "bound_rhs": ("right-hand side", "-", "o"),
    "bound_complexity": ("its complexity term", ":", ""),
    "bound_confidence": ("its confidence term", "-.", ""),
    "gibbs_risk": ("Gibbs risk", "--", "s"),
    "mean_error": ("true mean error", "-", "^"),
}


def _first_with(results: Results, quantity: str) -> str:
    return results.runs.dropna(subset=quantity)["learner"].iloc[0]


def bound(results: Results) -> Figure:
    learner = _first_with(results, "bound_rhs")
    style = line_style(results, learner)
    figure, facets = by_point(results)
    for point, ax in facets:
        against_n(ax, f"bound and risk: {style['label']}")
        ax.axhline(0.5, color="0.6", linewidth=0.6, label="vacuous from here")
        for quantity, (label, linestyle, marker) in BOUND.items():
            rows = results.at(results.summary, point, learner=learner, quantity=quantity)
            colour = style["color"] if quantity.startswith("bound") else "0.2"
            band(ax, rows["n"], rows, color=colour, linestyle=linestyle, marker=marker, label=label)
    return figure


def orders(results: Results) -> Figure:
    """Above, every order of one replicate; below, the mean over replicates."""
    learner, points = _first_with(results, "order_quantile"), results.points[: MOST_POINTS // 3]
    style = line_style(results, learner)
    figure, grid = panels(2, len(points))
    for point, (above, below) in zip(points, grid.T, strict=True):
        rows = results.at(results.orders, point, learner=learner)
        sizes = spread_sizes(results)
        for n in rows["n"][rows["n"] >= sizes[(len(sizes) - 1) // 2]][:1]:
            one = rows[rows["n"] == n].pipe(lambda own: own[own["replicate"] == own["replicate"].min()])
            chosen = one[one["chosen"].astype(bool)]
            above.plot(one["error_bound"], one["mean_error"], ".", color="0.6", markersize=2, label="an order")
            above.plot(chosen["error_bound"], chosen["mean_error"], **style | {"markersize": 6, "linestyle": ""})
            above.set_title(f"{point_title(results, point)}\none sample, $N$ = {n:,}".strip())
        above.set(xlabel="error bound", ylabel="true mean error")
        against_n(below, "true mean error")
        for quantity, linestyle in (("worst", ":"), ("average", "--"), ("best", "-.")):
            own = results.at(results.summary, point, learner=learner, quantity=f"{quantity}_order_error")
            band(below, own["n"], own, color="0.4", linestyle=linestyle, label=f"{quantity} order")
        own = results.at(results.summary, point, learner=learner, quantity="mean_error")
        band(below, own["n"], own, **style)
    return figure
