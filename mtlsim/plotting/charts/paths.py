"""Single replicates as the sample grows, for the claims that are made almost surely."""

import numpy as np

from mtlsim.analysis.results import Results
from mtlsim.plotting.chart import Chart, LineStyle, NothingToShow, Panel, Scale, Series
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import typeset
from mtlsim.plotting.style import learner_looks
from mtlsim.study.pictures import spread

MAX_PATHS = 30
MAX_ACROSS = 3
MAX_ROWS = 4


def paths(results: Results) -> Chart:
    """The main quantity, and each random one that has a claimed rate, which is divided out."""
    claims = {
        claim.quantity: name
        for name, claim in results.declared_claims.items()
        if claim.rate and results.claim_set.first_key(claim) == "n"
    }
    wanted = dict.fromkeys([results.main_quantity.name, *claims])
    quantities = [name for name in wanted if results.has(name) and results.quantity(name).random][:MAX_ACROSS]
    if results.runs["n"].nunique() < 2 or results.source.scoring != "integration":
        raise NothingToShow("paths need two sizes of a simulated sample")
    points = [results.points[k] for k in spread(len(results.points), MAX_ROWS)]
    panels = [_panel(results, point, name, claims.get(name)) for point in points for name in quantities]
    if not any(panels):
        raise NothingToShow("no random quantity is above zero")
    caption = (
        "Single replicates as their sample grows. If a rate holds almost surely, paths divided by it stay bounded."
    )
    if len(points) < len(results.points):
        caption += f" Panels show {len(points)} of the {len(results.points):,} settings of the axes."
    return Chart(panels, caption, len(quantities) if len(quantities) > 1 else None)


def _panel(results: Results, point: str, quantity: str, claim_name: str | None) -> Panel | None:
    names, rows = Names(results), results.at(results.runs, point).dropna(subset=quantity)
    claim, values = results.declared_claims.get(claim_name or ""), names.values_at(point)
    learners = [
        name for name in rows["learner"].unique() if not claim or claim_name in dict(results.claim_set.made_for(name))
    ]
    if not learners:
        return None
    own = rows[(rows["learner"] == learners[0]) & (rows["replicate"] < MAX_PATHS)]
    table = own.pivot(index="n", columns="replicate", values=quantity).abs()
    label = names.quantity(results.quantity(quantity).magnitude)
    if claim:
        table = table.div([results.claim_set.rate(claim, {**values, "n": n}) for n in table.index], axis=0)
        label += f" / {typeset(claim.rate_text)}"
    table = table.where((table > 0) & np.isfinite(table))
    if not table.count().any():
        return None
    keys, sizes = {"quantity": quantity, "learner": learners[0], **values}, table.index.tolist()
    look = LineStyle(learner_looks(results.learners)[learners[0]].colour, width=0.45, alpha=0.4)
    one = f"one replicate of {names.learner(learners[0])}"
    series = [Series(sizes, table[r].to_numpy(), look, one, "path", {**keys, "replicate": r}) for r in table]
    series.append(
        Series(sizes, table.max(axis=1).to_numpy(), LineStyle(width=0.8), "the largest of them", "largest", keys)
    )
    return Panel(names.scale("n", sizes), Scale(label=label, kind="log"), series, names.setting(values))
