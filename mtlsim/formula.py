"""Users' formulas: vectorised arithmetic, evaluated by simpleeval, with nothing else allowed."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator
from scipy import special
from simpleeval import SimpleEval

from mtlsim.arrays import Array
from mtlsim.validation import ConfigError, suggest, to_number

MAX_CHARACTERS = 5000
MAX_DEPTH = 200
CONSTANTS = {"pi": np.pi, "e": np.e}


def _as_float(function: Callable[..., Any]) -> Callable[..., Array]:
    """Everything is a float: truth values can be subtracted, and 9**9**9 overflows instead of hanging."""
    return lambda *arguments: np.asarray(function(*arguments), dtype=float)


_ONE_ARGUMENT = {
    name: getattr(np, name)
    for name in "abs sign sqrt exp expm1 log log1p log2 log10 floor ceil round sin cos tan sinh cosh tanh".split()  # noqa: SIM905
} | {
    **{f"{prefix}{name}": getattr(np, f"arc{name}") for prefix in ("a", "arc") for name in ("sin", "cos", "tan")},
    **{"int": np.trunc, "sigmoid": special.expit, "erf": special.erf, "Phi": special.ndtr},
}
# Each function with its number of arguments; None is two or more.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    **{name: (function, 1) for name, function in _ONE_ARGUMENT.items()},
    **{name: (lambda *terms: reduce(np.minimum, terms), None) for name in ("min", "minimum")},
    **{name: (lambda *terms: reduce(np.maximum, terms), None) for name in ("max", "maximum")},
    **{"atan2": (np.arctan2, 2), "arctan2": (np.arctan2, 2), "hypot": (np.hypot, 2)},
    **{"where": (np.where, 3), "clip": (np.clip, 3)},
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal},
    **{ast.Not: np.logical_not, ast.And: np.logical_and, ast.Or: np.logical_or},
}
_SYNTAX = (
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.IfExp,
    ast.Call,
    ast.Name,
    ast.Constant,
    ast.Load,
)
# Respelt before parsing, so that each gets the precedence that its writer meant.
_SPELLINGS = {"^": "**", "&": " and ", "|": " or ", "~": " not ", "−": "-", "–": "-", "×": "*"}


class _Evaluator(SimpleEval):
    """simpleeval, with its short-circuiting forms made to work on arrays."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        functions = {name: _as_float(function) for name, (function, _) in _FUNCTIONS.items()}
        super().__init__({kind: _as_float(apply) for kind, apply in _OPERATORS.items()}, functions, dict(names))

    def _eval_constant(self, node: ast.Constant) -> float:
        return to_number(node.value)

    def _eval_boolop(self, node: ast.BoolOp) -> Array:
        return reduce(self.operators[type(node.op)], map(self._eval, node.values))

    def _eval_compare(self, node: ast.Compare) -> Array:
        terms = [self._eval(term) for term in (node.left, *node.comparators)]
        tests = (self.operators[type(op)](terms[k], terms[k + 1]) for k, op in enumerate(node.ops))
        return reduce(self.operators[ast.And], tests)

    def _eval_ifexp(self, node: ast.IfExp) -> Array:
        return np.where(self._eval(node.test), self._eval(node.body), self._eval(node.orelse))


class Formula:
    """A parsed formula. `names` are the variables that it needs."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ConfigError(f"the formula has {len(text):,} characters, past the limit of {MAX_CHARACTERS:,}")
        self.text = " ".join(text.translate(str.maketrans(_SPELLINGS)).split())
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = getattr(error, "msg", "it is nested too deeply")
            raise ConfigError(f"cannot read the formula {text[:60]!r}: {reason}") from None
        self.names: set[str] = set()
        self._check(self.tree, 0)

    def __call__(self, values: Mapping[str, Any]) -> Array:
        floats = {name: float(value) if type(value) is int else value for name, value in values.items()}
        with np.errstate(all="ignore"):
            return np.asarray(_Evaluator({**CONSTANTS, **floats}).eval(self.text, self.tree), dtype=float)

    def require(self, known: Iterable[str]) -> None:
        known = {*known, *CONSTANTS}
        for name in sorted(self.names - known):
            hint = suggest(name, known)
            if re.fullmatch(r"x\d*", name) and "x1" in known:
                last = max(int(other[1:]) for other in known if re.fullmatch(r"x\d+", other))
                hint = "the only coordinate is x1" if last == 1 else f"the coordinates are x1 to x{last}"
            raise ConfigError(f"unknown name '{name}' in the formula; {hint}")

    def _check(self, node: ast.AST, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ConfigError(f"the formula nests more operations than the limit of {MAX_DEPTH}")
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            name, children = node.func.id, children[1:]
            if name not in _FUNCTIONS:
                raise ConfigError(f"unknown function '{name}' in the formula; {suggest(name, _FUNCTIONS)}")
            count = _FUNCTIONS[name][1]
            if len(node.args) < 2 if count is None else len(node.args) != count:
                raise ConfigError(f"{name}() takes {count or 'two or more'} argument(s), not {len(node.args)}")
        elif isinstance(node, ast.Call) or not isinstance(node, (*_SYNTAX, *_OPERATORS)):
            shown = ast.unparse(node)[:40] or type(node).__name__
            raise ConfigError(f"'{shown}' is not allowed: a formula has only arithmetic, comparisons and functions")
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                raise ConfigError(f"text such as {node.value[:40]!r} is not allowed in a formula")
            to_number(node.value)
        elif isinstance(node, ast.Name):
            self.names.add(node.id)
        for child in children:
            self._check(child, depth + 1)


formula = lru_cache(maxsize=4096)(Formula)


def evaluate(value: float | str, names: Mapping[str, Any]) -> float:
    """A number, or the finite value of a formula in these names."""
    if not isinstance(value, str):
        return value
    parsed = formula(value)
    parsed.require(names)
    result = float(parsed(names))
    if not np.isfinite(result):
        raise ConfigError(f"the formula {value!r} gives {result}, not a finite number")
    return result


def number_or_formula(value: Any) -> float | str:
    if isinstance(value, str):
        try:
            float(value)
        except ValueError:
            formula(value)
            return value
    return to_number(value)


NumberOrFormula = Annotated[Any, PlainValidator(number_or_formula)]
