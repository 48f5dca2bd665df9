"""Labels and sentences hold mathematics between dollar signs. This writes it, and keeps users' words out of it."""

import ast
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from mtlsim.formula import formula
from mtlsim.sentences import RAISED, value_text

GREEK = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|psi|omega"
    "|Gamma|Delta|Theta|Lambda|Sigma|Phi|Psi|Omega"
)
MATHEMATICS = re.compile(r"(?<!\\)\$(.+?)(?<!\\)\$", re.DOTALL)
_RAISED = str.maketrans(RAISED)
_AS_TEX = str.maketrans({high: low for low, high in RAISED.items()} | {"×": r"{\times}", "−": "-"})
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# Each operator with its sign, and how tightly it binds.
_OPERATORS = {ast.Add: (" + ", 1), ast.Sub: (" - ", 1), ast.Mult: (r"\,", 2), ast.Div: ("/", 2)}
_RELATIONS = {ast.Eq: "=", ast.NotEq: r"\neq", ast.Lt: "<", ast.LtE: r"\leq", ast.Gt: ">", ast.GtE: r"\geq"}
_PLAIN = {r"{\times}": "×", r"\times": "×", r"\cdot": "·", r"\mid": "|", r"\,": " ", "\\ ": " "}
_PLAIN |= {r"\neq": "≠", r"\leq": "≤", r"\geq": "≥"}
_NEGATED, _APPLIED, _POWER, _ATOM = 1.5, 2.5, 3, 4


def literal(value: object) -> str:
    """A user's words on one line, safe from being read as mathematics."""
    return " ".join(str(value).split()).replace("$", r"\$")


def pieces(text: str) -> list[tuple[str, bool]]:
    """The stretches of a text, each with whether it is mathematics."""
    parts = enumerate(MATHEMATICS.split(text))
    return [(part, True) if k % 2 else (part.replace(r"\$", "$"), False) for k, part in parts if part]


def plain(text: str) -> str:
    """A text for the terminal, with its mathematics in ordinary characters."""
    return "".join(_plain_mathematics(part) if is_mathematics else part for part, is_mathematics in pieces(text))


def _plain_mathematics(tex: str) -> str:
    tex = re.sub(rf"\\({GREEK})(?![a-zA-Z])", lambda name: _greek_letter(name[1]), tex)
    for command, sign in _PLAIN.items():
        tex = tex.replace(command, sign)
    tex = re.sub(r"\\math[a-z]+\{([^{}]*)\}", r"\1", tex)
    tex = re.sub(r"(?<=10)\^\{(-?\d+)\}", lambda power: power[1].translate(_RAISED), tex)
    tex = re.sub(r"_(?:\{(\d+)\}|(\d))", lambda index: (index[1] or index[2]).translate(_LOWERED), tex)
    tex = re.sub(r"([_^])\{(\w)\}", r"\1\2", tex)
    return tex.replace("{", "(").replace("}", ")").replace("\\", "").replace("^*", "*")


def _greek_letter(name: str) -> str:
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


def wrapped(text: str, width: float, most_lines: int = 3) -> str:
    """A label in lines of about `width` characters. Too long a label loses its middle, but never part of a formula."""
    lines, width = [], max(int(width), 8)
    for paragraph in text.split("\n"):
        own: list[str] = []
        for word in re.findall(r"(?:(?<!\\)\$.+?(?<!\\)\$| = |\S)+", paragraph):  # "name = value" is one
            for part in [word] if "$" in word else textwrap.wrap(word, width):
                if own and len(plain(f"{own[-1]} {part}")) <= width:
                    own[-1] += f" {part}"
                else:
                    own.append(part)
        lines += own if len(own) <= most_lines else [*own[: most_lines - 1], f"…{own[-1]}"]
    return "\n".join(lines)


def number(value: float, digits: int = 3) -> str:
    """A number as a person would write it: 65,536, 0.0049, or a power of ten as mathematics."""
    text = value_text(value, digits)
    power = re.fullmatch(f"(.*10)([{''.join(RAISED.values())}]+)", text)
    return f"${power[1]}^{{{power[2]}}}$".translate(_AS_TEX) if power else text


def axis_value(value: Any) -> str:
    """One value of an axis."""
    return literal(value) if isinstance(value, str) else number(value, 6)


def capital(sentence: str) -> str:
    """With its first letter in upper case, and the rest left alone."""
    return sentence[:1].upper() + sentence[1:]


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 task" and "2,000 tasks"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def joined(words: list[str], most: int = 6) -> str:
    """Such as "a, b and c", or "a, b and 5 more"."""
    shown = words if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)


def span(first: float, last: float) -> str:
    """Such as "256", or "256 to 4,096"."""
    return number(first) if first == last else f"{number(first)} to {number(last)}"


def stretches(chosen: Collection[float], among: Iterable[float]) -> str:
    """Some of the values of a sequence, with neighbours run together, such as "1 to 4, 7 and 8"."""
    runs = (list(run) for is_chosen, run in itertools.groupby(among, lambda value: value in chosen) if is_chosen)
    return joined([text for run in runs for text in (map(number, run) if len(run) < 3 else [span(run[0], run[-1])])], 8)


def symbol(name: str) -> str | None:
    """A name such as lambda1, gamma or q as mathematics, without dollar signs; None for an ordinary word."""
    if match := re.fullmatch(rf"({GREEK}|[A-Za-z])(?:_?(\d+)|_([a-zA-Z]))?", name):
        letter, index = match[1] if len(match[1]) == 1 else f"\\{match[1]}", match[2] or match[3]
        return f"{letter}_{{{index}}}" if index else letter
    return None


def as_formula(text: str | float) -> str:
    """A rate as papers print it, with log N, in the syntax of a formula."""
    return re.sub(r"log (\w+)", r"log(\1)", str(text))


def typeset(text: str | float) -> str:
    """A formula as mathematics, with its dollar signs. One that has no such form stays as it was typed."""
    try:
        return f"${_tex(formula(as_formula(text)).tree)[0]}$"
    except ValueError:
        return literal(text)


def _tex(node: ast.AST) -> tuple[str, float]:
    """A formula's TeX, and how tightly it binds."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return (f"{value:g}", _ATOM) if 1e-4 <= value < 1e6 or value == 0 else (number(value).strip("$"), 2)
        case ast.Name(id=name):
            return symbol(name) or _upright(name), _ATOM
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return f"-{_bound(operand, 2)}", _NEGATED
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return f"{_bound(left, _ATOM)}^{{{_tex(right)[0]}}}", _POWER
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            sign, strength = _OPERATORS[type(op)]
            second = _bound(right, strength + 0.1 if isinstance(op, ast.Div) else 2)
            first = _bound(left, min(strength, _NEGATED))
            if strength == 2 and re.search(r"\\log\\,[^()]*$", first):  # log n/n would read as log(n/n)
                first = f"({first})"
            if isinstance(op, ast.Mult) and (second[0].isdigit() or "/" in _tex(left)[0]):
                sign = r" \cdot "
            return f"{first}{sign}{second}", strength
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _RELATIONS:
            return f"{_tex(left)[0]} {_RELATIONS[type(op)]} {_tex(right)[0]}", 0.5
        case ast.Call(func=ast.Name(id="where"), args=[condition, then, otherwise]):
            return rf"{_bound(then, 1)}\ \mathrm{{if}}\ {_tex(condition)[0]},\ \mathrm{{else}}\ {_tex(otherwise)[0]}", 0
        case ast.Call(func=ast.Name(id="sqrt"), args=[argument]):
            return rf"\sqrt{{{_tex(argument)[0]}}}", _POWER
        case ast.Call(func=ast.Name(id="abs"), args=[argument]):
            return f"|{_tex(argument)[0]}|", _ATOM
        case ast.Call(func=ast.Name(id="log"), args=[ast.Name() as argument]):
            return rf"\log\,{_tex(argument)[0]}", _APPLIED
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return f"{_upright(name)}({', '.join(_tex(argument)[0] for argument in arguments)})", _POWER
    raise ValueError("has no short form as mathematics")


def _bound(node: ast.AST, strength: float) -> str:
    tex, own = _tex(node)
    return tex if own >= strength else f"({tex})"


def _upright(name: str) -> str:
    return r"\mathrm{" + name.replace("_", r"\_") + "}"
