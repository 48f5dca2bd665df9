"""Config values: making them plain, merging them, and writing them as YAML or JSON with nothing lost."""

import inspect
import io
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from mtlsim.config.objects import described
from mtlsim.validation import ConfigError, listed

MAX_VALUES = 2_000_000  # aliases can make a small file huge
MAX_DEPTH = 50
TAGS = ("kind", "rule", "estimator", "_target_")
_PAIRS = "_pairs_"


def merge(base: Any, change: Any) -> Any:
    """Mappings merge key by key, but one with a new `kind`, `rule`, `estimator` or `_target_` replaces."""
    if not (isinstance(base, Mapping) and isinstance(change, Mapping)):
        return change
    retagged = any(tag in change and tag in base and change[tag] != base[tag] for tag in TAGS)
    if retagged or ("_target_" in change and "_target_" not in base):
        return dict(change)
    return {**base, **{key: merge(base.get(key), value) for key, value in change.items()}}


def plain(value: Any) -> Any:
    """Only mappings, lists, numbers, text, truth values and null. An estimator becomes a `_target_` mapping."""
    if inspect.isclass(value) or inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {_plain_key(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, Sequence) and not hasattr(value, "fit"):
        return [plain(entry) for entry in value]
    if hasattr(value, "fit") or hasattr(value, "get_params"):
        return plain(described(value))
    return str(value)


def _plain_key(key: Any) -> Any:
    key = plain(key)
    return key if isinstance(key, int | float) else str(key)


def unnested(definition: Any, own_keys: Collection[str]) -> Any:
    """Rewrite a learner that is a `_target_` mapping, or has one as its `estimator`, as a path with `params`."""
    if isinstance(definition, dict) and "_target_" in definition:
        # Beside `_target_`, `estimator` is an argument, as in a bagging ensemble.
        own = {key: value for key, value in definition.items() if key in own_keys and key != "estimator"}
        definition = own | {"estimator": {key: value for key, value in definition.items() if key not in own}}
    call = definition.get("estimator") if isinstance(definition, dict) else None
    if not (isinstance(call, dict) and "_target_" in call):
        return definition
    path = call["_target_"]
    arguments = {key: value for key, value in call.items() if key not in ("_target_", "_convert_")}
    if path == "sklearn.pipeline.make_pipeline":  # a learner is a class, so this stands for the one that it makes
        path, arguments["steps"] = "sklearn.pipeline.Pipeline", _named_steps(listed(arguments.pop("_args_", [])))
    return definition | {"estimator": path, "params": merge(arguments, definition.get("params", {}))}


def _named_steps(steps: list[Any]) -> list[list[Any]]:
    """Steps with the names that `make_pipeline` gives them."""
    names = [str(step.get("_target_") if isinstance(step, dict) else "str").split(".")[-1].lower() for step in steps]
    return [
        [name if names.count(name) == 1 else f"{name}-{names[: k + 1].count(name)}", step]
        for k, (name, step) in enumerate(zip(names, steps, strict=True))
    ]


def canonical(value: Any) -> Any:
    """An axis value as tables and the store name it, where 1.0 and 1 are the same."""
    if isinstance(value, list):
        return [canonical(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def parse_yaml(text: str) -> Any:
    """YAML 1.2, in which `1e5`, `-.5` and `010` are the numbers that they look like."""
    try:
        data = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        raise ConfigError(_yaml_fault(error, text.splitlines())) from None
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(f"invalid YAML: {reason}; is it plain UTF-8, and not UTF-16?") from None
    check_size(data)
    return plain(data)


def _yaml_fault(error: MarkedYAMLError, lines: list[str]) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    for blank, name in (("\xa0", "non-breaking spaces"), ("\t", "tabs")):
        for k in (line, line - 1):  # the parser may only notice on the line after
            if 0 <= k < len(lines) and blank in lines[k]:
                return f"line {k + 1}: YAML does not allow {name} here; use plain spaces"
    hint = "; put text that has backslashes in single quotes" if "escape" in str(error.problem) else ""
    return f"line {line + 1}: invalid YAML: {error.problem}{hint}"


def check_size(data: Any) -> None:
    """Refuse a value that is too large or too deep to work on, such as one that holds itself."""
    pending, count = [(data, 0)], 0
    while pending:
        (value, depth), count = pending.pop(), count + 1
        if count + len(pending) > MAX_VALUES:
            raise ConfigError(f"holds more values than the limit of {MAX_VALUES:,}")
        if depth > MAX_DEPTH:
            raise ConfigError(f"is nested deeper than the limit of {MAX_DEPTH}")
        if isinstance(value, dict | list):
            pending.extend((entry, depth + 1) for entry in (value.values() if isinstance(value, dict) else value))


def as_yaml(data: Any) -> str:
    """YAML that `parse_yaml` reads as the same values. `data` may be in the form that `to_json` gives."""
    yaml, buffer = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = sys.maxsize  # folding a line can change its spaces
    yaml.dump(from_json(data), buffer)
    return buffer.getvalue()


def to_json(value: Any) -> Any:
    """JSON turns every key into text, so a mapping with other keys is stored as a list of pairs."""
    if isinstance(value, list):
        return [to_json(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) for key in value):
        return {key: to_json(entry) for key, entry in value.items()}
    return {_PAIRS: [[key, to_json(entry)] for key, entry in value.items()]}


def from_json(value: Any) -> Any:
    """Undo `to_json`."""
    if isinstance(value, list):
        return [from_json(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    pairs = value[_PAIRS] if list(value) == [_PAIRS] else value.items()
    return {key: from_json(entry) for key, entry in pairs}
