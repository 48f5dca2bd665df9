"""From a learner's definition to an estimator: built in, scikit-learn's, or the user's own."""

import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from mtlsim.formula import evaluate
from mtlsim.learners import CurriculumSVC, MultiTaskSVC, PooledSVC, SingleTaskSVC
from mtlsim.validation import ConfigError, at_key, suggest

BUILT_IN = {
    "multitask": MultiTaskSVC,
    "single": SingleTaskSVC,
    "pooled": PooledSVC,
    "curriculum": CurriculumSVC,
}
_FORMULA = re.compile(r"\b[NTd]\b|^[\w\s.]*\(.*\)|^[\d\s.(]+[-+*/^]")
_WHOLE = re.compile(r"\b(round|ceil|floor|int)\s*\(")


def find_class(name: str, folders: Sequence[Path] = ()) -> type:
    """A class by its dotted path. Modules in `folders` are found too."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    module_name, _, attribute = name.rpartition(".")
    if not module_name:
        raise ConfigError(f"must be a path such as sklearn.svm.SVC, or a built-in; {suggest(name, BUILT_IN)}")
    search_path = sys.path[:]
    sys.path.extend(str(folder) for folder in (Path.cwd(), *folders))
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
    except Exception as error:
        raise ConfigError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:] = search_path
    found = getattr(module, attribute, None)
    if found is None:
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise ConfigError(f"{module_name} has no '{attribute}'; {suggest(attribute, classes)}")
    if not (isinstance(found, type) and hasattr(found, "fit") and hasattr(found, "predict")):
        raise ConfigError(f"{name} is not a classifier: it must be a class with fit and predict")
    return found


def pack_class(kind: type) -> bytes:
    """A class as workers receive it. One that is not installed travels by value, since they lack its file."""
    module = sys.modules[kind.__module__]
    parts = set(Path(getattr(module, "__file__", None) or "").parts)
    installed = kind.__module__.startswith("mtlsim.") or parts & {"site-packages", "dist-packages"}
    if installed or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        return cloudpickle.dumps(kind)
    cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(kind)
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def resolve(params: Mapping[str, Any], n: int, tasks: int, dim: int) -> dict[str, Any]:
    """Parameters with their formulas in N, T and d worked out. A formula that rounds gives an integer."""
    resolved = dict(params)
    for key, text in params.items():
        if isinstance(text, str) and _FORMULA.search(text):
            with at_key(key):
                number = evaluate(text, {"N": float(n), "T": float(tasks), "d": float(dim)})
            whole = number.is_integer() and (_WHOLE.search(text) or text.strip() in ("N", "T", "d"))
            resolved[key] = int(number) if whole else number
    return resolved
