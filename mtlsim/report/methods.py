"""How a study was done, for the methods section of a paper. This gathers the facts, and a template words them."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import joined, literal, number, span, symbol, typeset, value_text
from mtlsim.report.answers import against_baseline
from mtlsim.report.markup import templates
from mtlsim.report.presenter import presenter_of
from mtlsim.report.verdicts import unanswerable
from mtlsim.store.design import Learner
from mtlsim.study.learners.types import learner_type
from mtlsim.study.sources import source_of

REPRODUCE = "python -m mtlsim.run --config-name config.yaml out=again"


def methods(results: Results) -> list[str]:
    """Sentences on the data, the design, the learners and the statistics of a study that has at least one row."""
    names, settings = Names(results), [results.header.settings[point] for point in results.points]
    sizes = results.runs["n"].drop_duplicates().tolist()
    variables = [results.variables(point, n) for point in results.points for n in (min(sizes), max(sizes))]
    judged = results.claims[~unanswerable(results)]
    windows = judged.loc[judged["along"] == "n", ["from", "to"]].dropna().drop_duplicates().to_numpy()
    learners, in_common = _learners(names)
    text = (
        templates()
        .get_template("methods.jinja")
        .render(
            results=results,
            names=names,
            setting=settings[0],
            presenter=presenter_of(results),
            family=_common(
                [each.family.model_dump(exclude_defaults=True, exclude={"kind", "redraw"}) for each in settings]
            ),
            losses=list(dict.fromkeys(each.loss for each in settings)),
            tasks=span(min(each["T"] for each in variables), max(each["T"] for each in variables)),
            dimensions=span(min(each["d"] for each in variables), max(each["d"] for each in variables)),
            chances=results.tasks.groupby("task")["p"].agg(["min", "max"]),
            variables={key: value for key, value in settings[0].variables.items() if f"vars.{key}" not in results.axes},
            sizes=sorted(sizes),
            replicates=results.runs["replicate"].nunique(),
            axes={axis: [*map(value_text, results.runs[axis].drop_duplicates().tolist())] for axis in results.axes},
            learners=learners,
            in_common=in_common,
            has_built_in=any(learner_type(spec).built_in for spec, _ in learners.values()),
            is_judged=len(judged) > 0,
            window=span(*windows[0]) if len(windows) == 1 else "",
            is_compared=against_baseline(results, results.differences)["low"].notna().any(),
            versions=results.header.meta["versions"][-1],
            assignments=_assignments,
            given=_given,
            listed=lambda values: joined([*map(_given, values)], 8),
        )
    )
    # In the template, a blank line ends a sentence.
    return [" ".join(sentence.split()) for sentence in re.split(r"\n\s*\n", text) if sentence.strip()]


def own_files(results: Results) -> list[str]:
    """The user's files that the study needs besides its config: their code, and a table."""
    tables = (path for setting in results.header.settings.values() for path in source_of(setting).files)
    code = (name for files in results.header.meta.get("code", {}).values() for name in files)
    return list(dict.fromkeys(PurePath(path).name for path in (*tables, *code)))


def _learners(names: Names) -> tuple[dict[str, tuple[Learner, dict[str, Any]]], dict[str, Any]]:
    """Each learner's definition and own parameters, by label, and the parameters that are the same for all."""
    specs: dict[str, list[Learner]] = {name: [] for name in names.results.learners}
    for (_, name), spec in names.results.header.learners.items():
        specs.get(name, []).append(spec)
    params = {name: _fixed_parameters(own) for name, own in specs.items()}
    in_common = {}
    for key in dict.fromkeys(key for own in params.values() for key in own):
        values = [own[key] for own in params.values() if key in own]
        if (len(values) > 1 or key in ("kernel", "tol")) and all(value == values[0] for value in values):
            in_common[key] = values[0]
    own = {name: {key: value for key, value in params[name].items() if key not in in_common} for name in specs}
    return {names.learner(name): (specs[name][0], own[name]) for name in specs}, in_common


def _fixed_parameters(specs: list[Learner]) -> dict[str, Any]:
    """The parameters of one learner that are neither swept, tuned nor switched off."""
    tuned = {key for spec in specs for candidate in spec.candidates for key in candidate}
    fixed = {key: value for key, value in _common([spec.params for spec in specs]).items() if key not in tuned}
    if not learner_type(specs[0]).built_in:
        return fixed
    unused = {"solver", "random_state", *(["gamma"] if fixed.get("kernel", "rbf") != "rbf" else [])}
    switched_off = {key for key in ("constant", "chains", "graph", "task_kernel") if not fixed.get(key)}
    return {key: value for key, value in fixed.items() if key not in unused | switched_off}


def _common(mappings: list[dict[str, Any]]) -> dict[str, Any]:
    """The entries that all of these have."""
    return {
        key: value for key, value in mappings[0].items() if all(key in each and each[key] == value for each in mappings)
    }


def _assignments(params: Mapping[str, Any]) -> str:
    keys = (f"${tex}$" if (tex := symbol(str(key))) else literal(key) for key in params)
    return ", ".join(f"{key} = {_value(value)}" for key, value in zip(keys, params.values(), strict=True))


def _given(value: Any) -> str:
    return typeset(value) if isinstance(value, str) else number(value, 6)


def _value(given: Any) -> str:
    if isinstance(given, Mapping):
        return f"({_assignments(given)})"
    if isinstance(given, list | tuple):
        return _value(given[0]) if len(given) == 1 else f"[{', '.join(map(_value, given))}]"
    is_words = isinstance(given, str) and re.fullmatch(r"[\w.]+", given)
    return _given(given) if type(given) in (int, float, str) and not is_words else literal(given)
