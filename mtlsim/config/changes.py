"""A config is a series of changes, each with its place: how one applies, and which one to blame for a key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mtlsim.config.values import merge
from mtlsim.validation import ConfigError, suggest

AXES = "sweep.axes"


@dataclass(frozen=True)
class Change:
    """A value for a dotted key. Changes from one file, or from one command, share a `layer`."""

    key: str
    value: Any
    place: str
    layer: int = 0
    built_in: bool = False


@dataclass(frozen=True)
class Delete:
    """The value of `~key`, or of `~key=expected`."""

    expected: Any = None


class TypedEmpty(dict[str, Any]):
    """`key={}` on a command line, which looks as if it emptied a mapping."""


def within(key: str, outer: str) -> bool:
    """Whether a dotted key is `outer` or lies below it."""
    return not outer or f"{key}.".startswith(f"{outer}.")


def apply_all(data: dict[str, Any], changes: Sequence[Change]) -> dict[str, Any]:
    """A copy of `data` with the changes made. Unknown keys are let in, for the schema to name."""
    for change in changes:
        try:
            data = _apply(data, change.key.split(".") if change.key else [], change.value, "")
        except ConfigError as error:
            raise ConfigError(error.cause, error.key, change.place) from None
    return data


def _apply(data: Any, path: list[str], value: Any, done: str) -> Any:
    if not path:
        return _combined(data, value, done)
    head, *rest = path
    if done == AXES:  # an axis is named by a whole dotted key, which an index into its values may follow
        is_index = path[-1].isdecimal() and isinstance(data, dict) and ".".join(path[:-1]) in data
        head, rest = (".".join(path[:-1]), path[-1:]) if is_index else (".".join(path), [])
        if isinstance(value, dict) and value and not is_index:
            return _combined(data, {head: value}, done)
    here = f"{done}.{head}".lstrip(".")
    entry = _entry(data, head, done, here)
    changed = list(data) if isinstance(data, list) else dict(data or {})
    if isinstance(changed, dict) and entry not in changed:
        if isinstance(value, Delete):
            raise ConfigError(f"there is no such key to delete; {suggest(head, map(str, changed))}", here)
        changed[entry] = None
    if rest or not isinstance(value, Delete):
        changed[entry] = _apply(changed[entry], rest, value, here)
    elif value.expected is None or value.expected == changed[entry]:
        del changed[entry]
    else:
        raise ConfigError(f"is {str(changed[entry])[:60]}, not {value.expected}, so it was not deleted", here)
    return changed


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


def _combined(old: Any, value: Any, key: str) -> Any:
    if not isinstance(value, dict):
        return value
    if isinstance(value, TypedEmpty) and isinstance(old, dict) and old:
        raise ConfigError("mappings merge, so {} would change nothing; write null, or remove an entry with ~", key)
    if key == "family" and "kind" in value:  # a whole definition
        return value
    if key == AXES:
        value = dict(leaves(value))
    elif not within(key, "learner") or key == "learner":
        # Names are text. Only a learner's parameters have a use for other keys.
        value = {str(name): entry for name, entry in value.items()}
    if key in ("", "sweep"):
        entries = {name: _apply(old, [name], entry, key)[name] for name, entry in value.items()}
        return (old if isinstance(old, dict) else {}) | entries
    return merge(old, dict(value))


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


def blame(changes: Sequence[Change], data: dict[str, Any], key: str) -> str:
    """The place to name for an error at this key."""
    culprit = _setter(changes, data, key)
    # A built-in file is valid by itself, so the fault lies with whatever the user changed nearest to the key.
    users, parts = [change for change in changes if not change.built_in], key.split(".")
    for length in range(len(parts) - 1, 0, -1) if culprit and culprit.built_in else ():
        if near := [change for change in users if sets(change, ".".join(parts[:length]))]:
            return near[-1].place
    return culprit.place if culprit else ""


def _setter(changes: Sequence[Change], data: dict[str, Any], key: str) -> Change | None:
    """The change that set as much of this key as `data` has, the latest if several did."""
    present, best, setter = _depth_reached(data, key), 0, None
    for change in changes:
        if key and within(change.key, key):
            depth = key.count(".") + 1
        elif within(key, change.key):
            depth = _depth_reached({change.key: change.value} if change.key else change.value, key)
        else:
            continue
        depth = min(depth, max(present, 1))
        if depth >= max(best, 1):
            best, setter = depth, change
    return setter


def _depth_reached(data: Any, key: str) -> int:
    """How many parts of a dotted key exist in `data`, whose own keys may hold dots."""
    entries = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    depths = (
        str(name).count(".") + 1 + _depth_reached(value, key[len(str(name)) + 1 :])
        for name, value in entries
        if f"{key}.".startswith(f"{name}.")
    )
    return max(depths, default=0)
