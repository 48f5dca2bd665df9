"""What is wrong with a request, as far as that shows without importing a solver or a learner."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mtlsim.config.changes import AXES, SETTINGS, Change, Delete, defines, is_whole_family, leaves, sets, within
from mtlsim.config.compose import Request
from mtlsim.config.layers import is_definition
from mtlsim.config.schema import NOT_AXES, SETTING, LearnerSection, StudyConfig, Sweep
from mtlsim.config.study_file import names_file
from mtlsim.validation import ConfigError, parse, suggest

# One study has one value of each, so no interpolation may tie them to an axis.
_SAME_AT_EVERY_POINT = [key for key in NOT_AXES if key != "out"]


def check(request: Request) -> StudyConfig:
    """The config at the first point, after checking each value of each axis and that no override goes unused."""
    with request.with_error_source():
        sweep = parse(Sweep, request.value("sweep"), "sweep")
        for name, setting in sweep.settings.items():
            for key in sweep.axes.keys() & dict(leaves(setting)):
                raise ConfigError("is an axis too, which would hide this value", f"{SETTINGS}.{name}.{key}")
        axes = sweep.axes
        first = {axis: values[0] for axis, values in axes.items()}
        with at_point(first):
            config = parse(StudyConfig, request.compose(first))
            _check_learners(request, config)
        _check_learner_overrides(request, config)
        for axis, values in axes.items():
            _check_nothing_hidden(request, axis, values)
            for point in (first | {axis: value} for value in values[1:]):
                with at_point(point):
                    other = parse(StudyConfig, request.compose(point))
                for key in _SAME_AT_EVERY_POINT:
                    if getattr(other, key) != getattr(config, key):
                        raise ConfigError(f"is the same for the whole study, so it cannot follow the axis {axis}", key)
        request.saved()  # which refuses two groups whose files set the same key
    whole = config.sweep.model_copy(update={"axes": sweep.axes, "settings": sweep.settings})
    return config.model_copy(update={"sweep": whole})


@contextmanager
def at_point(values: Mapping[str, Any]) -> Iterator[None]:
    """Put a config error down to the axis whose value caused it, or else say at which point it arose."""
    try:
        yield
    except ConfigError as error:
        for axis, value in values.items():
            inside = within(error.key, axis) and isinstance(value, dict | list)
            if not error.file and error.key and (within(axis, error.key) or inside):
                part = error.key[len(axis) + 1 :]
                raise ConfigError(f"{part}: {error.cause}" if part else error.cause, f"{AXES}.{axis}") from None
        raise ConfigError(
            f"{error.cause} (at {dict(values)})" if values else error.cause, error.key, error.file
        ) from None


def _check_learners(request: Request, config: StudyConfig) -> None:
    files = request.files.choices("learner")
    known = {*files, *(name for name, body in config.learner.items() if is_definition(body))}
    for name in [*config.learners, *config.learner]:
        if name not in known:
            key = f"learner.{name}" if name in config.learner else "learners"
            raise ConfigError(f"no learner named '{name}' has an `estimator`; {suggest(name, known)}", key)
    for name in config.learners:
        if name not in config.learner:
            raise ConfigError(
                f"is deleted, but `learners` lists it; write learners=[…] without {name}", f"learner.{name}"
            )
        parse(LearnerSection, config.learner[name], f"learner.{name}")


def _check_learner_overrides(request: Request, config: StudyConfig) -> None:
    typed = request.typed
    for name in config.learner:
        if name not in config.learners and any(sets(change, f"learner.{name}") for change in typed):
            cause = f"has no effect, since `learners` does not list {name}"
            # A script may hold definitions for several studies, and pick among them.
            if not any(change.key == "learners" for change in typed):
                raise ConfigError(cause, f"learner.{name}")
            warnings.warn(f"learner.{name} {cause}", stacklevel=2)
    if not config.sweep.train:
        return
    set_keys = {change.key for change in typed if sets(change, change.key)}
    for name in config.learners:
        for parameter in parse(LearnerSection, config.learner[name]).tune:
            if (key := f"learner.{name}.params.{parameter}") in set_keys:
                raise ConfigError(f"has no effect, since learner.{name}.tune chooses it; change that list instead", key)


def _check_nothing_hidden(request: Request, axis: str, values: list[Any]) -> None:
    """Refuse an override, or a group written out beside the axis, that every value of the axis would hide."""
    key = SETTINGS if axis == SETTING else f"{AXES}.{axis}"
    places = {change.place for change in request.merged.changes if sets(change, key)}
    points = [request.changes_at(axis, value) for value in values]
    for change in request.merged.changes:
        is_beside = change.place in places
        if change in request.typed and not (is_beside and within(change.key, "vars")):  # there it is only declared
            keys = [key for key, value in leaves(change.value, change.key) if not isinstance(value, Delete)]
        else:
            keys = [axis] if is_beside and defines(change, axis) and all(map(names_file, values)) else []
        if keys and all(any(_hides(request, each, change, k) for each in point) for k in keys for point in points):
            advice = f"give the axis that value, or remove the axis with ~{key}"
            raise ConfigError(f"has no effect, since the axis {axis} sets it; {advice}", change.key, change.place)


def _hides(request: Request, later: Change, change: Change, key: str) -> bool:
    """Whether a later change leaves nothing of what a change gives to one key."""
    if request.is_choice(later):
        return change.key == later.key and (request.is_choice(change) or defines(change, later.key))
    is_replacement = not isinstance(later.value, dict) or is_whole_family(later.key, later.value)
    return within(key, later.key) and (is_replacement or sets(later, key))
