"""A change is a value for a dotted key, with the place that set it: making one, and blaming one for an error."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mtlsim.config.files import GROUPS
from mtlsim.config.values import merge
from mtlsim.validation import ConfigError, in_file, suggest

AXES, SETTINGS = "sweep.axes", "sweep.settings"
_HOLDS_DOTTED_KEYS = re.compile(r"sweep\.axes|sweep\.settings\.[^.]+|search\.over")


@dataclass(frozen=True)
class Change:
    key: str
    value: Any
    place: str = ""


@dataclass(frozen=True)
class Delete:
    """The value of `~key`, or of `~key=expected`."""

    expected: Any = None


class TypedEmpty(dict[str, Any]):
    """`key={}` on a command line, which looks as if it emptied a mapping."""


def within(key: str, outer: str) -> bool:
    """Whether a dotted key is `outer` or lies below it."""
    return not outer or f"{key}.".startswith(f"{outer}.")


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """What nested mappings hold, by dotted key."""
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from leaves(entry, f"{key}.{name}".lstrip("."))
    else:
        yield key, value


def sets(change: Change, key: str) -> bool:
    """Whether a change gives a value to this key."""
    return any(within(leaf, key) for leaf, value in leaves(change.value, change.key) if not isinstance(value, Delete))


def defines(change: Change, group: str) -> bool:
    """Whether a change writes a group out, in place of choosing its file."""
    return group in GROUPS and sets(change, f"{group}.{GROUPS[group]}")


def is_whole_family(key: str, value: Any) -> bool:
    """A family that states its `kind` inherits nothing from the chosen file."""
    return key == "family" and isinstance(value, dict) and "kind" in value


def set_values(data: dict[str, Any], changes: Sequence[Change]) -> dict[str, Any]:
    """A copy of `data` with the changes made. Unknown keys are let in, for the schema to name."""
    for change in changes:
        with in_file(change.place):
            data = _set(data, change.key.split(".") if change.key else [], change.value, "")
        if isinstance(sweep := data.get("sweep"), dict) and isinstance(sweep.get("axes"), dict):
            data["sweep"] = sweep | {"axes": dict(leaves(sweep["axes"]))}  # an axis has one key, however it is spelt
        if isinstance(learners := data.get("learner"), dict):  # a bare path stands for the `estimator`
            data["learner"] = {
                k: {"estimator": body} if isinstance(body, str) else body for k, body in learners.items()
            }
    return data


def _set(data: Any, path: list[str], value: Any, done: str) -> Any:
    if not path:
        if isinstance(value, TypedEmpty) and isinstance(data, dict) and data:
            raise ConfigError("mappings merge, so {} would change nothing; write null, or remove an entry with ~", done)
        return value if is_whole_family(done, value) else merge(data, value)
    length = _key_length(data or {}, path) if _HOLDS_DOTTED_KEYS.fullmatch(done) else 1
    head, rest = ".".join(path[:length]), path[length:]
    here = f"{done}.{head}".lstrip(".")
    entry = _entry(data, head, done, here)
    changed = list(data) if isinstance(data, list) else dict(data or {})
    if isinstance(changed, dict) and entry not in changed:
        if isinstance(value, Delete):
            raise ConfigError(f"there is no such key to delete; {suggest(head, map(str, changed))}", here)
        changed[entry] = None
    if rest or not isinstance(value, Delete):
        changed[entry] = _set(changed[entry], rest, value, here)
    elif value.expected is None or value.expected == changed[entry]:
        del changed[entry]
    else:
        raise ConfigError(f"is {str(changed[entry])[:60]}, not {value.expected}, so it was not deleted", here)
    return changed


def _key_length(data: Any, path: list[str]) -> int:
    """How many parts of a path make one dotted key: all, unless it leads into a mapping or list that is there."""
    for length in range(len(path), 0, -1):
        entry = data.get(".".join(path[:length])) if isinstance(data, dict) else None
        if isinstance(entry, dict) or (isinstance(entry, list) and all(map(str.isdecimal, path[length:][:1]))):
            return length
    return len(path)


def _entry(data: Any, head: str, done: str, here: str) -> Any:
    """The index or key of `data` that one part of a dotted key stands for."""
    if isinstance(data, list):
        if head not in map(str, range(-len(data), len(data))):
            raise ConfigError(f"{done} is a list of {len(data)}, numbered from 0, with no key '{head}'", here)
        return int(head)
    if data is not None and not isinstance(data, dict):
        raise ConfigError(f"{done} is a single value, with no key '{head}'", here)
    # Labels are the only keys that a new entry needs as numbers.
    is_class = done.endswith("class_weight") and head in ("-1", "1")
    return next((key for key in data or {} if str(key) == head), int(head) if is_class else head)


def blame(changes: Sequence[Change], key: str) -> str:
    """The place of the last change to this key or, failing that, to the nearest key around it."""
    while key:
        for change in reversed(changes):
            if any(within(changed, key) for changed in (change.key, *dict(leaves(change.value, change.key)))):
                return change.place
        key = key.rpartition(".")[0]
    return ""
