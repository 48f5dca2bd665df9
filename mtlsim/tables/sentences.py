"""Filling in the templates of `sentences.jinja`. The results are plain text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mtlsim.sentences import Sentences, value_text

NAMED = 3  # a sentence names this many tasks, and counts the rest


def _listed(words: Sequence[str], joint: str) -> str:
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {joint} {words[-1]}"


def _named(names: Sequence[str]) -> str:
    shown = [f"“{name}”" for name in names[:NAMED]]
    if len(names) > NAMED:
        shown.append(f"{len(names) - NAMED:,} more")
    return _listed(shown, "and")


def _rivals(leads: Iterable[Any], label: Callable[[str], str]) -> list[str]:
    return [label(lead.rival) for lead in leads]


def factor(ratio: float) -> str:
    """A ratio of two errors, with the digits that tell it from 1."""
    if ratio > 1e6:
        return value_text(ratio) if ratio < 1e100 else "∞"
    return f"{max(ratio, 0):,.{2 if ratio < 2 else 1 if ratio < 10 else 0}f}"


say = Sentences(
    "mtlsim.tables",
    "sentences.jinja",
    listed=_listed,
    named=_named,
    rivals=_rivals,
    factor=factor,
    count="{:,.0f}".format,
)
