"""From a learner's definition to an estimator: built in, scikit-learn's, or the user's own."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mtlsim.formula import evaluate
from mtlsim.study.kinds import built_in_kinds
from mtlsim.usercode import find
from mtlsim.validation import ConfigError, at_key, suggest

_FORMULA = re.compile(r"\b[NTd]\b|^[\w\s.]*\(.*\)|^[\d\s.(]+[-+*/^]")
_WHOLE = re.compile(r"\b(round|ceil|floor|int)\s*\(")


def find_class(name: str, folders: Sequence[Path] = ()) -> type:
    """A class by its dotted path. Modules in `folders` are found too."""
    kinds = built_in_kinds()
    if name in kinds:
        return kinds[name].estimator
    if "." not in name:
        raise ConfigError(f"must be a path such as sklearn.svm.SVC, or a built-in; {suggest(name, kinds)}")
    found = find(name, folders)
    if not (isinstance(found, type) and hasattr(found, "fit") and hasattr(found, "predict")):
        raise ConfigError(f"{name} is not a classifier: it must be a class with fit and predict")
    return found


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
