"""How a study was done, for the methods section of a paper. This gathers the facts, and a template words them."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from mtlsim.analysis.results import Results
from mtlsim.config.allotment import target_tasks
from mtlsim.config.figures import dotted
from mtlsim.plotting.naming import Names
from mtlsim.plotting.notation import axis_value, literal, number, span, stretches, symbol, typeset
from mtlsim.report.answers import against_baseline
from mtlsim.report.markup import templates
from mtlsim.report.presenter import presenter_of
from mtlsim.report.verdicts import verdict_methods
from mtlsim.report.wording import say
from mtlsim.store.design import Learner
from mtlsim.study.learners.types import learner_type
from mtlsim.study.sources import source_of

REPRODUCE = "python -m mtlsim.run --config-name config.yaml out=again"
NAMING_KEYS = ("_target_", "kind", "rule")  # each says what its mapping is
MAX_LISTED = 8


def methods(results: Results) -> list[str]:
    """Sentences on the data, the design, the learners and the statistics of a study that has at least one row."""
    names, settings = Names(results), [results.header.settings[point] for point in results.points]
    runs, sizes = results.runs, sorted(results.runs["n"].unique().tolist())
    variables = [results.variables(point, n) for point in results.points for n in (sizes[0], sizes[-1])]
    families = [each.family.model_dump(exclude_defaults=True, exclude={"kind", "redraw"}) for each in settings]
    targets = {
        tuple(target_tasks(each.target, at))
        for each, at in zip(settings, variables[1::2], strict=True)
        if each.target is not None
    }
    named = results.header.meta["config"]["sweep"].get("settings") or {}
    learners, in_common = _learners(names)
    facts = {
        "results": results,
        "names": names,
        "setting": settings[0],
        "presenter": presenter_of(results),
        "family": _common(families),
        "losses": list(dict.fromkeys(each.loss for each in settings)),
        "tasks": span(min(each["T"] for each in variables), max(each["T"] for each in variables)),
        "dimensions": span(min(each["d"] for each in variables), max(each["d"] for each in variables)),
        "chances": results.tasks.groupby("task")["p"].agg(["min", "max"]),
        "points": _points_by_task(results),
        "targets": [stretches(target, range(max(target) + 1)) for target in targets],
        "variables": _common([each.variables for each in settings]),
        "sizes": sizes,
        "replicates": runs.groupby([*results.axes, "learner", "n"]).size().agg(["min", "max"]).tolist(),
        "settings": {
            name: {key.split(".")[-1]: value for key, value in dotted(keys or {}).items()}
            for name, keys in named.items()
        },
        "axes": {axis: [*map(axis_value, runs[axis].drop_duplicates().tolist())] for axis in results.axes},
        "learners": learners,
        "in_common": in_common,
        "has_built_in": any(learner_type(spec).built_in for spec, _ in learners.values()),
        "verdicts": verdict_methods(results),
        "is_compared": against_baseline(results, results.differences)["low"].notna().any(),
        "statuses": runs["status"].value_counts(),
        "versions": results.header.meta["versions"][-1],
    }
    text = templates().get_template("methods.jinja").render(facts, assignments=_assignments, described=_described)
    # In the template, a blank line ends a sentence.
    return [" ".join(sentence.split()) for sentence in re.split(r"\n\s*\n", text) if sentence.strip()]


def reproduction(results: Results) -> tuple[str, str]:
    """The command that makes a study's page again from inside its folder, if there is one, and a note on it."""
    meta = results.header.meta
    if any(re.match(r"__main__\.|.*[<@]", path) for path in meta.get("code", {})):
        return "", say("reproduce_by_script")
    data = [path for setting in results.header.settings.values() for path in source_of(setting).files]
    code = [name for files in meta.get("code", {}).values() for name in files]
    files, folders = list(dict.fromkeys(PurePath(path).name for path in (*data, *code))), meta.get("folders", [])
    # A folder that is far from the study's would put a path of this machine on the page.
    is_near = bool(folders) and all(len(set(PurePath(folder).parts) - {".."}) < 2 for folder in folders)
    options = [f"--config-dir {shlex.quote(folder)}" for folder in dict.fromkeys(folders if is_near else ["FOLDER"])]
    has_earlier_rows = len(results.runs) > len(results.requested_runs)
    return " ".join([REPRODUCE, *(options if files else [])]), say("reproduce", files, is_near, has_earlier_rows)


def _points_by_task(results: Results) -> dict[str, list[int]]:
    """The tasks that had each range of sample sizes."""
    found: dict[str, list[int]] = {}
    for task, fewest, most in results.tasks.groupby("task")["m"].agg(["min", "max"]).itertuples():
        found.setdefault(span(fewest, most), []).append(task)
    return found


def _learners(names: Names) -> tuple[dict[str, tuple[Learner, dict[str, Any]]], dict[str, Any]]:
    """Each learner's definition and own parameters, by label, and the parameters that are the same for all."""
    specs: dict[str, list[Learner]] = {name: [] for name in names.results.learners}
    for (_, name), spec in names.results.header.learners.items():
        specs.get(name, []).append(spec)
    params = {name: _fixed_parameters(own) for name, own in specs.items()}
    in_common = {}
    for key in dict.fromkeys(key for own in params.values() for key in own):
        values = [own[key] for own in params.values() if key in own]
        is_shared = key in ("kernel", "tol") or (len(values) > 1 and key != "coupling")
        if is_shared and all(value == values[0] for value in values):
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
    """Such as "γ = 2, max depth = 3"."""
    keys = (f"${tex}$" if (tex := symbol(str(key))) else re.sub(r"(?<=\w\w)_", " ", literal(key)) for key in params)
    return ", ".join(f"{key} = {_described(value)}" for key, value in zip(keys, params.values(), strict=True))


def _described(given: Any) -> str:
    """A value of the config as a paper would give it. An object is its name, with its parameters in brackets."""
    if isinstance(given, Mapping):
        name = next((literal(given[key]).split(".")[-1] for key in NAMING_KEYS if key in given), "")
        rest = {key: value for key, value in given.items() if key not in NAMING_KEYS and not str(key).startswith("_")}
        details = ", ".join(filter(None, [*map(_described, given.get("_args_", ())), _assignments(rest)]))
        return f"{name} ({details})".strip() if details else name
    if isinstance(given, list | tuple):
        if len(given) == 2 and isinstance(given[0], str) and isinstance(given[1], Mapping):  # a pipeline's named step
            return _described(given[1])
        if len(given) > MAX_LISTED:
            return f"a list of {len(given):,}"
        return _described(given[0]) if len(given) == 1 else f"({', '.join(map(_described, given))})"
    if given is None or isinstance(given, bool):
        return {None: "none", True: "yes", False: "no"}[given]
    if isinstance(given, int | float):
        return number(given, 6)
    return literal(given) if re.fullmatch(r"[\w.]{2,}", str(given)) else typeset(given)
