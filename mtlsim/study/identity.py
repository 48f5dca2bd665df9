"""Recording a study's design, and checking that a later request extends the same design."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mtlsim.config.files import BUILT_IN
from mtlsim.config.schema import SETTING
from mtlsim.config.values import from_json, to_json
from mtlsim.store.database import Header, Store
from mtlsim.store.design import Learner, Setting, changes
from mtlsim.store.legacy import why_not_extendable
from mtlsim.study.learners.estimators import variables_in
from mtlsim.study.learners.types import learner_type
from mtlsim.study.plan import Plan
from mtlsim.study.point import Point
from mtlsim.study.recheck import changed_result, program_digest, versions
from mtlsim.validation import ConfigError


def conflict(plan: Plan, store: Store, folder: object) -> str | None:
    """Why the plan cannot extend the store's study, if it cannot."""
    stored = store.header()
    if not stored.meta:
        return None
    if cause := why_not_extendable(stored.meta):
        return f"the study in {folder} opens, but cannot be extended, since {cause}. Name a new folder"
    points: dict[str, Point] = {}
    if found := next(_differences(plan, stored, store, points), None):
        return (
            f"{folder} holds a different study: {found}. "
            "Name a new folder, or restore the earlier value to extend this one"
        )
    if plan.config.shard not in (None, shard := stored.meta.get("shard")):
        held = f"the part shard={shard}" if shard else "the whole study"
        return f"{folder} holds {held}. Give each part a folder of its own"
    if not plan.config.accept_edits and (edited := sorted(set(_edited_code(plan, stored, store)))):
        return (
            f"{', '.join(edited)} changed after the rows in {folder} were computed. Name a new folder or, "
            "if the edit changes no result, add accept_edits=true"
        )
    if not store.is_rechecked and (found := changed_result(plan, store, points)):
        return (
            f"{folder} holds a different study: {found}. Name a new folder, or restore the code, settings, data "
            "and versions that its rows came from"
        )
    return None


def _differences(plan: Plan, stored: Header, store: Store, points: dict[str, Point]) -> Iterator[str]:
    """How the plan differs from the stored design. `points` gains the stored points that are compared.

    Those are the ones that the plan has too, and one for each learner even if the plan leaves it out.
    """
    axes = list(plan.config.sweep.axes)
    if set(stored.meta["axes"]) != set(axes):
        yield f"sweep.axes varied {stored.meta['axes']} and now varies {axes}"
    # A learner or a measure that has only ever failed may be mended in place.
    computed, measured = store.with_results(), store.measured()
    for name in measured.keys() & stored.meta["measures"].keys():
        if name in plan.config.measures:
            yield from changes(stored.meta["measures"][name]["path"], plan.config.measures[name], f"measures.{name}")
        elif replaced := measured[name] & plan.points[0].source.quantities().keys():
            yield f"its column {min(replaced)} comes from the measure {name}, which is now left out"
    points |= {point.key: point for point in plan.points if point.key in stored.settings}
    covered = {learner for key, learner in computed if key in points}
    for key in sorted({learner: key for key, learner in sorted(computed) if learner not in covered}.values()):
        try:
            points[key] = plan.point(from_json(stored.meta["values"][key]), stored.meta.get("settings", {}))
        except ConfigError as error:
            yield f"its rows at {key} do not fit this config ({error})"
    for key, point in points.items():
        specs = {name: stored.learners[key, name] for at, name in computed if at == key}
        if specs and (found := list(_differences_at(point, stored.settings[key], specs, bool(measured)))):
            yield "; ".join(found[:3]) + (f"; and {len(found) - 3} more" if found[3:] else "")


def _differences_at(point: Point, setting: Setting, specs: Mapping[str, Learner], measured: bool) -> Iterator[str]:
    # A table is known by its values, wherever its file lies and however that spells them.
    ignored: Any = {"variables": True, "data": True, "family": set(point.setting.family.READING_KEYS)}
    old, new = (each.model_dump(exclude=ignored) for each in (setting, point.setting))
    if old == new and setting.data != point.setting.data:
        yield f"the data in {', '.join(point.source.files) or 'the DataFrame'} have changed"
    yield from (line.removeprefix("shared.").replace("outcome_name", "the outcome") for line in changes(old, new))
    # A variable that only a claim or a figure uses may change. A user's measure or function can read any.
    used, passed_on = setting.variables_used(), set()
    for name, spec in specs.items():
        mentioned = set().union(*(variables_in(each, setting.variables) for each in (spec.params, *spec.candidates)))
        used = used | mentioned
        if not learner_type(spec).built_in:  # it may tell 1 from 1.0
            passed_on |= {f"learner.{name}", *(f"vars.{each}" for each in mentioned)}
        if name in point.learners:
            key, now = f"learner.{name}", point.learners[name].model_dump()
            yield from changes(spec.model_dump(), now, key, (lambda _: True) if key in passed_on else lambda _: False)
    reads_any = measured or any(spec.function for spec in specs.values())
    for name, value in setting.variables.items():
        if (reads_any or name in used) and name in point.setting.variables:
            yield from changes(value, point.setting.variables[name], f"vars.{name}", passed_on.__contains__)


def _edited_code(plan: Plan, stored: Header, store: Store) -> Iterator[str]:
    """The user's files and functions that have changed since they produced a stored value."""
    computed, measured = store.with_results(), store.measured()
    paths = {path for key in computed for path in stored.learners[key].code_paths()}
    paths |= {path for point, _ in computed for path in stored.settings[point].family.code_paths()}
    paths |= {measure["path"] for name, measure in stored.meta["measures"].items() if name in measured}
    for path, digests in plan.supplies.digests.items():
        earlier = stored.meta["code"].get(path, {}) if path in paths else {}
        yield from (name for name in earlier.keys() & digests.keys() if earlier[name] != digests[name])


def record(plan: Plan, store: Store) -> None:
    """Make this plan, which has no `conflict` with the store, its latest request."""
    stored = store.header()
    config, earlier = plan.config, stored.meta
    all_versions = earlier.get("versions", [])
    measures = {
        name: {"path": path, "quantities": [asdict(quantity) for quantity in plan.questions.measures[name].quantities]}
        for name, path in config.measures.items()
    }
    points = {point.key: point for point in plan.points}
    # The entries of earlier requests stay, since their rows do.
    growing = {
        "labels": plan.points[0].labels,
        "measures": measures,
        "code": plan.supplies.digests,
        "settings": {name: to_json(config.sweep.settings[name]) for name in config.sweep.axes.get(SETTING, ())},
        "values": {key: to_json(point.values) for key, point in points.items()},
        "shapes": {key: _shapes(point, earlier.get("shapes", {}).get(key, {})) for key, point in points.items()},
    }
    meta = {key: earlier.get(key, {}) | entries for key, entries in growing.items()} | {
        "config": plan.saved_config(),
        "axes": earlier.get("axes", list(config.sweep.axes)),
        "analysis": config.analysis.model_dump(),
        "claims": {name: each and each.model_dump() for name, each in config.claims.items()},
        "figures": {name: each and each.given() for name, each in config.figures.items()},
        "tables": {name: each and each.given() for name, each in config.tables.items()},
        "requested": {
            "points": list(points),
            "learners": list(plan.points[0].learners),
            "n": config.sweep.n,
            "replicates": config.sweep.replicates,
            "measures": list(config.measures),
            "added": [[*key, count] for key, count in plan.added.items()],
        },
        "shard": config.shard,
        "finished": False,  # until every cell of this request has been tried
        "versions": all_versions if versions() in all_versions else [*all_versions, versions()],
        "program": program_digest(),
    }
    if plan.supplies.digests and store.folder:  # where a replay finds the code; relative, so that a project can move
        searched = [Path.cwd(), *(each for each in plan.supplies.folders if each != BUILT_IN)]
        meta["folders"] = [os.path.relpath(each, store.folder.resolve()) for each in searched]
    settings = {key: _with_earlier_variables(point.setting, stored.settings.get(key)) for key, point in points.items()}
    learners = {(key, name): spec for key, point in points.items() for name, spec in point.learners.items()}
    store.register(Header(meta, settings, learners))
    store.is_rechecked = True


def _shapes(point: Point, earlier: dict[str, Any]) -> dict[str, Any]:
    """N, T and d at each n, so that a study opens without the code of its family."""
    return earlier | {str(n): asdict(shape) for n, shape in point.shapes.items()}


def _with_earlier_variables(setting: Setting, earlier: Setting | None) -> Setting:
    """A stored learner that this request leaves out may still need a variable that it drops."""
    return setting.model_copy(update={"variables": (earlier.variables if earlier else {}) | setting.variables})
