"""A study's config from its layers. Later ones win: the defaults, the groups' files, the study file, the overrides.

Hydra composes the groups' files. The rest merges on top of them, by the rule in `values.merge`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mtlsim.config.changes import (
    AXES,
    SETTINGS,
    Change,
    Delete,
    blame,
    defines,
    is_whole_family,
    set_values,
    sets,
    within,
)
from mtlsim.config.files import GROUPS, File, is_hydra_key, read_file
from mtlsim.config.groups import Composed, compose
from mtlsim.config.interpolation import escape_latex, resolve
from mtlsim.config.schema import StudyConfig
from mtlsim.config.study_file import ROOT, SELF, StudyFile, changes_in, is_choice, names_file
from mtlsim.config.values import merge
from mtlsim.validation import ConfigError, in_file, listed

DEFAULT_CHOICES = {group: name for entry in read_file(ROOT).defaults if entry != SELF for group, name in entry.items()}


@dataclass(frozen=True)
class Merged:
    """A config before interpolation, and where it came from."""

    data: dict[str, Any]
    changes: list[Change]  # the user's, in order
    choices: dict[str, str]  # the file of each group, which names the study's folder
    settings: dict[str, Any]  # Hydra's own
    uses_hydra: bool  # whether the user changes or reads one of those


def chooses(study: StudyFile, change: Change) -> bool:
    """Whether an override is about a group's file, such as `family=margin` or `+experiment=first`."""
    key, value = change.key.lstrip("+"), change.value
    if key in GROUPS:
        return names_file(value)
    if "@" in key or "/" in key or f"{key}/{value}" in study.carried:
        return True
    names = [] if isinstance(value, Delete) else listed(value)
    # The files of these three folders are read by other means.
    if "." in key or key in ("learner", "claims", "figures") or any(isinstance(name, dict) for name in names):
        return False
    is_value = key in StudyConfig.model_fields  # such as `out`, beside a folder that happens to be named so
    return study.files.is_group(key) and (not is_value or all(study.files.find(key, str(name)) for name in names))


def for_hydra(study: StudyFile, change: Change) -> Change | None:
    """An override as Hydra is to get it, if it chooses a file or changes one of Hydra's settings."""
    if change.key.lstrip("+") == "hydra.searchpath":
        raise ConfigError("add a folder with --config-dir, or in the study file", change.key, change.place)
    if not chooses(study, change):
        return change if is_hydra_key(change.key) else None
    name = str(change.value).removesuffix(".yaml") if names_file(change.value) else change.value
    key = change.key.lstrip("+") if change.key.lstrip("+") in GROUPS else change.key
    if key.startswith("+") and isinstance(name, str) and (found := study.files.find(key[1:], name)):
        file = read_file(found[0], key[1:])
        key += f"@{file.package}" if file.hides_header else ""
    return Change(key, name, change.place)


def defaults_of(study: StudyFile) -> list[Change]:
    """The entries of the defaults list that are Hydra's to find."""
    return [layer for layer in study.layers.values() if isinstance(layer, Change)]


def merged(study: StudyFile, overrides: Sequence[Change], point: Mapping[str, Any] | None = None) -> Merged:
    """The config with these overrides, and with the files that a point of the axes chooses."""
    carried: dict[str, Any] = {}
    for group, name in (point or {}).items():
        if f"{group}/{name}" in study.carried:
            carried |= study.carried[f"{group}/{name}"]
        else:
            overrides = [*overrides, Change(group if group in study.layers else f"+{group}", name)]
    passed = list({each.key: each for change in overrides if (each := for_hydra(study, change))}.values())
    if study.standalone and not (passed or study.hydra or "${hydra:" in repr(overrides)):
        groups = Composed({}, {}, {}, {})
    else:
        groups = compose(study.files, defaults_of(study), study.hydra, passed)

    beneath, changes = _of_files(study, groups, carried)
    choices: list[Change] = []
    typed: list[Change] = []
    for change in (replace(each, key=each.key.lstrip("+")) for each in overrides):
        if is_choice(change):
            changes = _without_definition(changes, change.key)
            # `sweep.n=[5] sweep=quick` asks for both.
            typed = typed if change.key == "sweep" else _without_definition(typed, change.key)
        (choices if chooses(study, change) else typed).append(change)
    users = [change for change in (*choices, *beneath, *changes, *typed) if change.place]
    values = [change for change in (*changes, *typed) if not is_hydra_key(change.key)]

    base = set_values({"out": None} if study.standalone else read_file(ROOT).content, [Change("", groups.data)])
    base, learners = _with_learners(study, base, values, users)
    data = {key: value for key, value in set_values(base, values).items() if key != "hydra"}
    uses_hydra = (
        any(sets(change, "hydra") for change in users)
        or any(is_hydra_key(group) and name not in ("default", "basic") for group, name in groups.choices.items())
        or "${hydra:" in repr(data)
    )
    names = DEFAULT_CHOICES | groups.choices | ({"family": "function"} if _is_generated(data) else {})
    return Merged(escape_latex(data), [*learners, *users], names, groups.settings, uses_hydra)


def _of_files(study: StudyFile, groups: Composed, carried: dict[str, Any]) -> tuple[list[Change], list[Change]]:
    """The changes of the files that lie beneath every study file, which Hydra has made, and those still to be made.

    A file that Hydra lists after a study file, as it does for `+experiment=name`, wins over that study file.
    """
    beneath: list[Change] = []
    changes: list[Change] = []
    for name in dict.fromkeys([*study.layers, *groups.contents]):
        layer = study.layers.get(name)
        if not isinstance(layer, File):
            (changes if changes else beneath).extend(groups.contents.get(name, ()))
        elif layer.path != ROOT:
            for change in changes_in(replace(layer, content=layer.content | carried) if layer is study.file else layer):
                if is_choice(change):
                    changes = _without_definition(changes, change.key)
                elif is_whole_family(change.key, change.value) and any(defines(c, "family") for c in changes):
                    changes.append(Change("", {"family": change.value}, change.place))  # it extends the other's
                else:
                    changes.append(change)
    return beneath, changes


def _without_definition(changes: list[Change], group: str) -> list[Change]:
    """A choice of file replaces a group that was written out, though a sweep keeps its axes and settings."""
    places = {change.place for change in changes if change.key and defines(change, group)}
    last = max((k for k, change in enumerate(changes) if change.place in places), default=-1)
    kept = []
    for k, change in enumerate(changes):
        if k > last or not within(change.key, group) or within(change.key, AXES) or within(change.key, SETTINGS):
            kept.append(change)
        elif change.key == "sweep" and isinstance(change.value, dict):
            kept.append(replace(change, value={k: v for k, v in change.value.items() if k in ("axes", "settings")}))
    return kept


def _with_learners(
    study: StudyFile, base: dict[str, Any], changes: Sequence[Change], users: Sequence[Change]
) -> tuple[dict[str, Any], list[Change]]:
    """The base with the files of the listed learners beneath it, and the changes in those that are the user's."""
    outline = set_values(base, [c for c in changes if not (isinstance(c.value, Delete) and within(c.key, "learner"))])
    defined = outline["learner"] if isinstance(outline.get("learner"), dict) else {}
    defined = [str(name) for name, body in defined.items() if is_definition(body)]
    if _is_generated(outline) and defined and not any(sets(change, "learners") for change in users):
        base = outline = base | {"learners": defined}  # the default learners may not even suit its data
    with in_file(blame(users, "learners")):
        names = sorted({str(name) for name in listed(resolve(outline, "learners"))})
    names = [name for name in names if study.files.find("learner", name) and not (study.standalone and name in defined)]
    if not names:
        return base, []
    # A package cannot have dots in its name, which a learner can.
    files = compose(study.files, [Change(f"learner@file_{k}", name) for k, name in enumerate(names)], {})
    own = [
        Change("learner", {name: change.value[f"file_{k}"]}, change.place)
        for k, name in enumerate(names)
        for change in files.contents.get(f"learner@file_{k}", ())
        if change.place
    ]
    return merge({"learner": {name: files.data[f"file_{k}"] for k, name in enumerate(names)}}, base), own


def _is_generated(data: dict[str, Any]) -> bool:
    return isinstance(data.get("family"), dict) and data["family"].get("kind") == "function"


def is_definition(body: Any) -> bool:
    """Whether an entry of `learner` is a learner by itself, and not only a change to one that has a file."""
    return not isinstance(body, dict) or "estimator" in body or "_target_" in body
