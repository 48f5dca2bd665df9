"""Which figures a study has: its own, the built-in ones, and those that follow from its quantities and axes."""

import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.claims import built_in_claims
from mtlsim.config.figures import APPEARANCE, FigureSpec, built_in_figures, dotted
from mtlsim.plotting.chart import Chart
from mtlsim.plotting.charts.functions import learned_functions
from mtlsim.plotting.charts.maps import ratio_map
from mtlsim.plotting.charts.orders import orders
from mtlsim.plotting.charts.paths import paths
from mtlsim.plotting.claims import claim_chart, collapse_chart, figure_names
from mtlsim.plotting.declared import declared_chart
from mtlsim.plotting.selection import leading_quantity
from mtlsim.study.measuring import built_in_measures, quantities_of
from mtlsim.validation import parse


@dataclass(frozen=True)
class Entry:
    """A figure that a study may have. It is the study's `own` if the study declares it."""

    build: Callable[[Results], Chart]
    own: bool = False

    def chart(self, results: Results) -> Chart:
        """The chart, marked if the study is unfinished. Raises `NothingToShow` if there is none."""
        chart = self.build(results)
        done = f"Unfinished study: {len(results.requested_runs):,} of {results.requested:,} rows"
        return chart if results.complete else replace(chart, warning=done)


def file_stem(axis: str) -> str:
    """An axis's key as part of a file's name."""
    return re.sub(r"\W", "_", axis)


def catalogue(results: Results, changes: Mapping[str, FigureSpec] | None = None) -> dict[str, Entry]:
    """The figures by file name, with the one that the report opens with first."""
    own = parse(dict[str, FigureSpec | None], results.header.meta.get("figures", {}))
    own |= {name: spec.changing(own.get(name)) for name, spec in (changes or {}).items()}
    specs = _following_the_study(results)
    specs |= built_in_figures()
    entries = {name: Entry(partial(declared_chart, spec=spec, built_in=True)) for name, spec in specs.items()}
    parts = _drawn_by_code(results.axes)
    if presenter := getattr(results.source, "presenter", None):
        parts |= pkgutil.resolve_name(presenter).CHARTS
    for claim in results.leading_claims:
        for name, chart in zip(figure_names(claim), (claim_chart, collapse_chart), strict=True):
            parts[name] = partial(chart, name=claim)
    entries |= {name: Entry(build) for name, build in parts.items()}

    declared = {}
    for name, spec in own.items():
        if spec and name in parts and spec.model_fields_set <= APPEARANCE:
            declared[name] = Entry(partial(_dressed, parts[name], spec), own=True)
        elif spec:
            declared[name] = Entry(partial(declared_chart, spec=spec.over(specs.get(name))), own=True)
    return declared | {name: entry for name, entry in entries.items() if name not in own}


def _drawn_by_code(axes: list[str]) -> dict[str, Callable[[Results], Chart]]:
    """The figures that a declaration cannot describe."""
    functions = ("functions", "functions_2", "functions_3")
    return {
        **{name: partial(learned_functions, place=place) for place, name in enumerate(functions)},
        **{f"map_{file_stem(axis)}": partial(ratio_map, axis=axis) for axis in axes},
        "orders": orders,
        "paths": paths,
    }


def _dressed(build: Callable[[Results], Chart], spec: FigureSpec, results: Results) -> Chart:
    return build(results).dressed(spec)


def _following_the_study(results: Results) -> dict[str, FigureSpec]:
    """A figure for each quantity that the study claims, compares or measures itself, and for each axis."""
    leading, specs = leading_quantity(results), {}
    along_axis = {axis: f"axis_{file_stem(axis)}" for axis in results.axes}
    for name, claim in results.declared_claims.items():
        if name not in built_in_claims():
            column, axis = results.quantity(claim.quantity).magnitude, results.claim_set.first_key(claim)
            if axis in along_axis:
                prefix = "" if column == leading else f"{claim.quantity}_"
                specs[prefix + along_axis[axis]] = FigureSpec(y=[column], x=axis)
            else:
                specs[claim.quantity] = FigureSpec(y=[column])
    main = results.main_quantity
    specs.setdefault(main.name, FigureSpec(y=[main.name]))
    for quantity in (each for each in results.quantities.values() if results.has(each.name)):
        if quantity.slopes or quantity.compared is not None:
            specs.setdefault(quantity.name, FigureSpec(y=[quantity.name]))
    for axis, name in along_axis.items():
        specs.setdefault(name, FigureSpec(y=[leading], x=axis))
        for quantity in (each for each in results.quantities.values() if each.slopes and each.name != leading):
            specs.setdefault(f"{quantity.name}_{name}", FigureSpec(y=[quantity.name], x=axis))
    return specs


def possible_figures(config: Mapping[str, Any]) -> list[str]:
    """Every name that a study's figures may have, as far as is known before it runs."""
    axes = list(dotted(config["sweep"].get("axes") or {}))
    quantities = quantities_of([*built_in_measures("integration"), *built_in_measures("held_out")]).values()
    plotted = [each.name for each in quantities if each.slopes or each.compared is not None]
    plotted += [claim["quantity"] for claim in (config.get("claims") or {}).values() if claim]
    plotted += list(config.get("measures") or {})
    along = [f"axis_{file_stem(axis)}" for axis in axes]
    names = [*(config.get("figures") or {}), *built_in_figures(), *_drawn_by_code(axes)]
    names += [
        name for claim in (*built_in_claims(), *(config.get("claims") or {})) for name in figure_names(str(claim))
    ]
    return [*dict.fromkeys([*names, *plotted, *along, *(f"{name}_{axis}" for name in plotted for axis in along)])]
