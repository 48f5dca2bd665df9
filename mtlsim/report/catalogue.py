"""Which figures a study has, and their captions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from mtlsim.analysis.results import Results
from mtlsim.report import boundaries, convergence, curricula, sharing
from mtlsim.report.style import MOST_POINTS, finish, styled

PICTURED_POINTS = 3


@dataclass(frozen=True)
class Entry:
    build: Callable[[Results], Figure]
    caption: str

    def draw(self, results: Results) -> Figure:
        with styled():
            return finish(self.build(results), results)


def possible_figures(config: Mapping[str, Any]) -> list[str]:
    """Every name that `catalogue` could give for a study with this config, known before any cell runs."""
    names = ["excess_risk", "decomposition", "paths", "local_slopes", "differences", "task_differences"]
    names += ["interaction", "bound", "orders", "functions", *(f"functions_{k + 1}" for k in range(1, PICTURED_POINTS))]
    stems = [re.sub(r"\W", "_", axis) for axis in config.get("sweep", {}).get("axes") or {}]
    return [*names, *(f"{kind}_{stem}" for stem in stems for kind in ("axis", "map"))]


def catalogue(results: Results) -> dict[str, Entry]:
    """The figures that this study's data support, by file name."""
    has, compared = results.has, (results.differences["baseline"] == results.baseline).any()
    bands = "Bands are 95% intervals of the mean; on a log scale they stop at a tenth of it."
    if len(results.points) > MOST_POINTS // 3:
        bands += " Panels cover the first points of the axes; the tables cover all."
    options = {
        "excess_risk": (has("excess_risk"), convergence.excess_risk, f"Excess risk of each learner. {bands}"),
        "decomposition": (
            has("regularization_error"),
            convergence.decomposition,
            f"The terms of Lemma 2, with the claimed rates dashed (Lemma 4 is drawn for s = 1). {bands}",
        ),
        "paths": (
            has("excess_risk") or has("frequency_error"),
            convergence.paths,
            "Single replicates as N grows. If a rate holds almost surely, paths divided by it stay bounded.",
        ),
        "local_slopes": (
            results.local_slopes["slope"].notna().any(),
            convergence.local_slopes,
            "Slopes between neighbouring sizes, with 95% intervals. A drift means no single power law yet.",
        ),
        "differences": (
            compared,
            sharing.differences,
            "Paired differences in risk, with 95% intervals; below zero is better. The scale is linear near zero.",
        ),
        "task_differences": (
            compared,
            sharing.task_differences,
            "The same for each task, with 95% intervals.",
        ),
        "interaction": (
            has("disagreement"),
            sharing.interaction,
            f"Multi-task against single-task fits. {bands}",
        ),
        "bound": (
            has("bound_rhs"),
            curricula.bound,
            "Pentina's Theorem 1 bounds the Gibbs risk, and half the error.",
        ),
        "orders": (has("order_quantile"), curricula.orders, "The learner's order among all orders."),
    }
    entries = {name: Entry(build, caption) for name, (wanted, build, caption) in options.items() if wanted}
    for axis in results.axes if has("excess_risk") or has("regularization_error") else ():
        stem = re.sub(r"\W", "_", axis)
        entries[f"axis_{stem}"] = Entry(partial(sharing.along_axis, axis=axis), f"The effect of {axis}. {bands}")
        if compared:
            caption = f"Where sharing helps (blue) or hurts (red), over {axis} and N."
            entries[f"map_{stem}"] = Entry(partial(sharing.sharing_map, axis=axis), caption)
    pictured = {point for point, _, _ in results.pictures}
    for k, point in enumerate([point for point in results.points if point in pictured][:PICTURED_POINTS]):
        caption = "Learned functions or boundaries against the Bayes rule, in replicate 0."
        if results.header.settings[point].build().dim > 2:
            caption += " This is the plane of x1 and x2, with the other coordinates at their centres."
        entries[f"functions{f'_{k + 1}' if k else ''}"] = Entry(
            partial(boundaries.learned_functions, point=point), caption
        )
    return entries
