"""An estimator that was made in Python, written as the `_target_` mapping that makes it again."""

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

from mtlsim.validation import ConfigError, at_key

MAX_NAMED_DEPTH = 8  # no function is deeper, and a mapping may hold itself
_FUNCTION_KEY = re.compile(
    r"(sweep\.(axes|settings\.[^.]+)\.)?(family\.generate|measures\.[^.]+|learner\.[^.]+(\.estimator)?)(\.\d+)?"
)


def named(value: Any, functions: dict[str, Any], key: str = "") -> Any:
    """A config in which each generator, method and measure is a name. `functions` gains what each name stands for."""
    if key.count(".") > MAX_NAMED_DEPTH:
        return value
    if type(value) is dict:
        return {name: named(entry, functions, f"{key}.{name}".lstrip(".")) for name, entry in value.items()}
    if isinstance(value, list) and any(map(callable, value)):
        return [named(entry, functions, f"{key}.{index}") for index, entry in enumerate(value)]
    is_estimator = (hasattr(value, "fit") or hasattr(value, "get_params")) and not inspect.isclass(value)
    if not callable(value) or is_estimator:
        return value
    if key == "family":
        return {"kind": "function", "generate": named(value, functions, "family.generate")}
    if re.match(r"learners(\.|$)", key):
        raise ConfigError("lists names; define each learner by learner={name: function}", "learners")
    if _FUNCTION_KEY.fullmatch(key):
        inner = getattr(value, "func", value)  # that of a partial
        module, name = getattr(inner, "__module__", None), getattr(inner, "__name__", type(inner).__name__)
        is_importable = getattr(sys.modules.get(module or ""), name, None) is value
        # Closures and lambdas may share a name, so the key tells them apart.
        path = f"{module}.{name}" if is_importable else f"{module}.{name}@{'-'.join(key.split('.')[1:])}"
        functions[path] = value
        return path
    if ".params." in key and not inspect.isclass(value):
        raise ConfigError("a function cannot be a parameter in a config; bind it with functools.partial", key)
    return value


def described(instance: Any) -> dict[str, Any]:
    """An object's class, and its arguments where they are not the defaults."""
    kind = type(instance)
    description = {"_target_": _public_path(kind)}
    for name, parameter in inspect.signature(kind).parameters.items():
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if not hasattr(instance, name):
            raise ConfigError(f"a {kind.__name__} does not keep its argument `{name}`; give its class and `params`")
        if repr(getattr(instance, name)) != repr(parameter.default):
            with at_key(name):
                description[name] = _argument(getattr(instance, name))
    return description


def _argument(value: Any) -> Any:
    """An estimator's argument, which has to come back as the same type."""
    if inspect.isclass(value):
        return {"_target_": "hydra.utils.get_class", "path": _public_path(value)}
    if callable(value) and hasattr(value, "__name__"):
        return {"_target_": _public_path(value), "_partial_": True}
    if isinstance(value, Mapping):
        return {key: _argument(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        entries = [_argument(entry) for entry in value]
        is_step = any(hasattr(entry, "fit") for entry in value)  # a pipeline takes its steps as lists too
        return entries if isinstance(value, list) or is_step else {"_target_": "builtins.tuple", "_args_": [entries]}
    if value is None or isinstance(value, str | int | float) or hasattr(value, "tolist"):
        return value
    if type(value).__module__.startswith(("builtins", "numpy", "functools")):
        raise ConfigError(f"a {type(value).__name__} cannot be written into a study's config")
    return described(value)


def _public_path(found: Any) -> str:
    """The shortest path to a class or function, since libraries move their private modules."""
    parts, name = getattr(found, "__module__", "numpy").split("."), found.__name__
    for length in range(1, len(parts) + 1):
        if getattr(sys.modules.get(module := ".".join(parts[:length])), name, None) is found:
            return f"{module}.{name}"
    raise ConfigError(f"{name} cannot be imported; define it, with a name, at the top level of a module")
