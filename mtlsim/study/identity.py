"""Recording a study's design, and checking that a later request extends the same design."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from importlib import metadata
from platform import python_version
from typing import Any

from mtlsim.config.values import from_json, to_json
from mtlsim.store.database import Header, Store
from mtlsim.store.design import Learner, Setting, changes
from mtlsim.store.legacy import why_not_extendable
from mtlsim.study.learners.estimators import variables_in
from mtlsim.study.learners.types import BUILT_IN
from mtlsim.study.plan import Plan
from mtlsim.study.point import Point
from mtlsim.validation import ConfigError

PACKAGES = ("mtlsim-svm", "numpy", "scipy", "scikit-learn", "numba", "pandas", "matplotlib", "cvxopt")
# scikit-learn reads an integer here as a count, and a float as a share.
COUNT_OR_SHARE = ("max_features", "max_samples", "min_samples_split", "min_samples_leaf")


def conflict(plan: Plan, store: Store, folder: object) -> str | None:
    """Why the plan cannot extend the store's study, if it cannot."""
    stored = store.header()
    if cause := why_not_extendable(stored.meta):
        return f"the study in {folder} opens, but cannot be extended, since {cause}. Name a new folder"
    if found := next(_differences(plan, stored, store), None):
        return (
            f"{folder} holds a different study: {found}. "
            "Name a new folder, or restore the earlier value to extend this one"
        )
    shard = stored.meta.get("shard")
    if stored.meta and plan.config.shard not in (None, shard):
        held = f"the part shard={shard}" if shard else "the whole study"
        return f"{folder} holds {held}. Give each part a folder of its own"
    if not plan.config.accept_edits and (edited := sorted(set(_edited_files(plan, stored, store)))):
        return (
            f"{', '.join(edited)} changed after the rows in {folder} were computed. Name a new folder or, "
            "if the edit changes no result, add accept_edits=true"
        )
    return None


def _differences(plan: Plan, stored: Header, store: Store) -> Iterator[str]:
    """How the plan differs from the stored design. Every stored point is checked, even one that the plan omits."""
    axes = list(plan.config.sweep.axes)
    if stored.meta and set(stored.meta["axes"]) != set(axes):
        yield f"sweep.axes varied {stored.meta['axes']} and now varies {axes}"
    # A learner or a measure that has only ever failed may be mended in place.
    computed, measured = store.with_results(), store.measured()
    for name, path in plan.config.measures.items():
        if name in measured:
            yield from changes(stored.meta["measures"][name]["path"], path, f"measures.{name}")
    planned = {point.key: point for point in plan.points}
    for key, setting in stored.settings.items():
        try:
            point = planned.get(key) or plan.point(_axis_values(stored, key))
        except ConfigError as error:
            yield f"its rows at {key} do not fit this config ({error})"
            continue
        specs = {name: spec for (at, name), spec in stored.learners.items() if at == key and (at, name) in computed}
        if found := list(_differences_at(point, setting, specs, bool(measured), "values" in stored.meta)):
            yield "; ".join(found[:3]) + (f"; and {len(found) - 3} more" if found[3:] else "")


def _axis_values(stored: Header, key: str) -> dict[str, Any]:
    """A point's values as they were written. Format 1 has only its key, in which 1.0 is 1."""
    return from_json(stored.meta.get("values", {}).get(key, json.loads(key)))


def _type_matters(spec: Learner, types_stored: bool, key: str) -> bool:
    """Whether 1 and 1.0 may give another fit. Where types were not stored, only the known cases can be refused."""
    return spec.estimator not in BUILT_IN and (types_stored or key.endswith(COUNT_OR_SHARE))


def _differences_at(
    point: Point, setting: Setting, specs: dict[str, Learner], measured: bool, types_stored: bool
) -> Iterator[str]:
    # A table is known by its values, wherever its file lies and however that spells them.
    ignored: Any = {"variables": True, "data": True, "family": set(point.setting.family.READING_KEYS)}
    old, new = (each.model_dump(exclude=ignored) for each in (setting, point.setting))
    if old == new and setting.data != point.setting.data:
        yield f"the data in {', '.join(point.source.files) or 'the DataFrame'} have changed"
    yield from (line.removeprefix("shared.").replace("outcome_name", "the outcome") for line in changes(old, new))
    for name, spec in point.learners.items():
        if name in specs:
            typed = partial(_type_matters, spec, types_stored)
            yield from changes(specs[name].model_dump(), spec.model_dump(), f"learner.{name}", typed)
    # A variable that only a claim or a figure uses may change. A user's measure can read any.
    used, passed_on = setting.variables_used(), set()
    for spec in specs.values():
        mentioned = [variables_in(params, setting.variables) for params in (spec.params, *spec.candidates)]
        used = used.union(*mentioned)
        if spec.estimator not in BUILT_IN:  # it may tell 1 from 1.0
            passed_on |= {f"vars.{name}" for names in mentioned for name in names}
    for name, value in setting.variables.items():
        if (measured or name in used) and name in point.setting.variables:
            yield from changes(value, point.setting.variables[name], f"vars.{name}", passed_on.__contains__)


def _edited_files(plan: Plan, stored: Header, store: Store) -> Iterator[str]:
    """The user's code that has changed since it produced a stored value."""
    computed = store.with_results()
    paths = {stored.learners[key].estimator for key in computed}
    paths |= {path for key in computed for path in stored.learners[key].nested_paths()}
    paths |= {path for point, _ in computed for path in stored.settings[point].family.code_paths()}
    paths |= {stored.meta["measures"][name]["path"] for name in store.measured() if name in stored.meta["measures"]}
    for path, digests in plan.supplies.fingerprints.items():
        earlier = stored.meta.get("code", {}).get(path)  # format 1 recorded none
        if path in paths and earlier is not None:
            # Earlier releases recorded only the start of a digest of the main script.
            yield from (file for file in earlier if not digests.get(file, "").startswith(earlier[file]))


def new_header(plan: Plan, stored: Header) -> Header:
    """The stored header, brought up to date with the plan."""
    config, request, earlier = plan.config, plan.request, stored.meta
    versions = {"python": python_version(), **{name: _version(name) for name in PACKAGES}}
    all_versions = earlier.get("versions", [])
    measures = {
        name: {"path": path, "quantities": [asdict(quantity) for quantity in plan.questions.measures[name].quantities]}
        for name, path in config.measures.items()
    }
    planned = {point.key: point for point in plan.points}
    points = planned | {key: plan.point(_axis_values(stored, key)) for key in stored.settings if key not in planned}
    meta = {
        "title": request.name or "",
        "config": plan.saved_config(),
        "axes": earlier.get("axes", list(config.sweep.axes)),
        "analysis": config.analysis.model_dump(),
        "claims": {name: each and each.model_dump() for name, each in config.claims.items()},
        "figures": {name: each and each.given() for name, each in config.figures.items()},
        "tables": {name: each and each.given() for name, each in config.tables.items()},
        "labels": earlier.get("labels", {}) | plan.points[0].labels,
        "requested": {
            "points": list(planned),
            "learners": list(plan.points[0].learners),
            "n": config.sweep.n,
            "replicates": config.sweep.replicates,
            "measures": list(config.measures),
        },
        "shard": config.shard,
        "finished": False,  # until every cell of this request has been tried
        "versions": all_versions if versions in all_versions else [*all_versions, versions],
        "measures": earlier.get("measures", {}) | measures,
        "code": earlier.get("code", {}) | plan.supplies.fingerprints,
        "values": {key: to_json(point.values) for key, point in points.items()},
        "shapes": {key: _shapes(point, earlier.get("shapes", {}).get(key, {})) for key, point in points.items()},
    }
    settings = {key: _with_earlier_variables(point.setting, stored.settings.get(key)) for key, point in points.items()}
    learners = {(point.key, name): spec for point in plan.points for name, spec in point.learners.items()}
    return Header(meta, settings, learners)


def _shapes(point: Point, earlier: dict[str, Any]) -> dict[str, Any]:
    """N, T and d at each n, so that a study opens without the code of its family."""
    return earlier | {str(n): asdict(shape) for n, shape in point.shapes.items()}


def _with_earlier_variables(setting: Setting, earlier: Setting | None) -> Setting:
    """A stored learner that this request leaves out may still need a variable that it drops."""
    return setting.model_copy(update={"variables": (earlier.variables if earlier else {}) | setting.variables})


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a checkout that was never installed
        return "unknown"
