"""Which figures a study has: its own, the built-in ones, and those that follow from its quantities and axes."""

import itertools
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.claims import built_in_claims
from mtlsim.config.figures import APPEARANCE, FigureSpec, built_in_figures
from mtlsim.plotting.chart import Chart
from mtlsim.plotting.charts.claims import claim_chart, collapse_chart, theorem_terms
from mtlsim.plotting.charts.functions import learned_functions
from mtlsim.plotting.charts.maps import ratio_map
from mtlsim.plotting.charts.orders import orders
from mtlsim.plotting.charts.paths import paths
from mtlsim.plotting.declared import declared_chart
from mtlsim.plotting.selection import leading_quantity, lemmas
from mtlsim.validation import parse

Build = Callable[[Results], Chart]
LONGEST_STEM = 100


def catalogue(results: Results, changes: Mapping[str, FigureSpec] | None = None) -> dict[str, Build]:
    """What makes each figure or raises `NothingToShow`, by file name, with the study's own first."""
    own = parse(dict[str, FigureSpec | None], results.header.meta.get("figures", {}))
    own |= {name: spec.changing(own.get(name)) for name, spec in (changes or {}).items()}
    usual: dict[str, FigureSpec | Build] = {**_following_the_study(results), **built_in_figures()}
    usual |= _drawn_by_code(results.axes, [*results.leading_claims, *lemmas(results)])
    # Every other claim is shown by a figure of its quantity, or else gets one to itself.
    plotted = {column for spec in usual.values() if isinstance(spec, FigureSpec) for column in spec.y or ()}
    for name in results.claims["claim"].unique():
        if results.quantity(results.declared_claims[name].quantity).magnitude not in plotted:
            usual[f"claim_{name}"] = partial(claim_chart, name=name)
    if results.source.presenter:
        usual |= pkgutil.resolve_name(results.source.presenter).CHARTS
    usual = dict(zip(_file_stems(usual), usual.values(), strict=True))

    builds = {name: _declared(spec, usual.get(name)) for name, spec in own.items() if spec}
    for name, each in usual.items():
        if name not in own:
            builds[name] = each if callable(each) else partial(declared_chart, spec=each, built_in=True)
    return builds


def _declared(spec: FigureSpec, usual: FigureSpec | Build | None) -> Build:
    """A study's own figure, which may change the usual one of its name."""
    if callable(usual) and spec.model_fields_set <= APPEARANCE:
        return lambda results: usual(results).dressed(spec)
    return partial(declared_chart, spec=spec.over(None if callable(usual) else usual))


def _file_stems(names: Iterable[str]) -> list[str]:
    """A file's name for each of these, with a number after it if an earlier one would be the same file."""
    stems: dict[str, str] = {}
    for name in names:
        base = re.sub(r"\W", "_", name)[:LONGEST_STEM]
        numbered = itertools.chain([base], (f"{base}_{k}" for k in itertools.count(2)))
        stem = next(each for each in numbered if each.casefold() not in stems)
        stems[stem.casefold()] = stem
    return list(stems.values())


def _drawn_by_code(axes: list[str], claims: list[str]) -> dict[str, Build]:
    """The figures that a declaration cannot describe."""
    functions = ("functions", "functions_2", "functions_3")
    return {
        **{name: partial(learned_functions, place=place) for place, name in enumerate(functions)},
        **{f"map_{axis}": partial(ratio_map, axis=axis) for axis in axes},
        **{f"claim_{name}": partial(claim_chart, name=name) for name in claims},
        **{f"collapse_{name}": partial(collapse_chart, name=name) for name in claims},
        "theorem4_terms": theorem_terms,
        "orders": orders,
        "paths": paths,
    }


def _following_the_study(results: Results) -> dict[str, FigureSpec]:
    """A figure for each quantity that the study claims, compares or measures itself, and for each axis."""
    leading, specs = leading_quantity(results), {}
    along_axis = {axis: f"axis_{axis}" for axis in results.axes}
    for name, claim in results.declared_claims.items():
        if name not in built_in_claims() and claim.level is None and not claim.bias:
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
    # Without sizes, the figures above run along the only axis already.
    for axis, name in along_axis.items() if results.has_n or results.axes[1:] else ():
        specs.setdefault(name, FigureSpec(y=[leading], x=axis))
        for quantity in (each for each in results.quantities.values() if each.slopes and each.name != leading):
            specs.setdefault(f"{quantity.name}_{name}", FigureSpec(y=[quantity.name], x=axis))
    if results.runs["n"].nunique() == 1:
        specs.setdefault("spread", FigureSpec(show="box"))
    for estimand in results.estimates["estimand"].unique():
        specs.setdefault(f"qq_{estimand}", FigureSpec(y=[estimand], show="qq"))
    return specs


def possible_figures(config: Mapping[str, Any]) -> list[str]:
    """The names of figures that are known before a study runs. Any other is checked when it is written."""
    usual = _drawn_by_code([], [*built_in_claims(), *map(str, config.get("claims") or ())])
    return [*(config.get("figures") or ()), *built_in_figures(), "spread", *_file_stems(usual)]
