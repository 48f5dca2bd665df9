"""The records that cells produce and the store keeps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

MAX_WARNINGS = 3  # from one fit or measure
OUTLOOK = -1  # in place of a replicate: a cell beyond the last sampled N, in which nothing is drawn or trained
FROM_LEARNER = "(learner)"  # stands beside the measures in `Row.measured`, for the columns that a method returned


@dataclass
class Row:
    """One learner's result in one cell. `tasks`, `orders` and `estimates` are tables, each a list by column."""

    learner: str
    run: dict[str, Any] = field(default_factory=lambda: {"status": "ok"})
    tasks: dict[str, list[Any]] = field(default_factory=dict)
    orders: dict[str, list[Any]] = field(default_factory=dict)
    # The columns that each of the user's measures gave, or None if it failed.
    measured: dict[str, list[str] | None] = field(default_factory=dict)
    picture: bytes | None = None
    seconds: float = 0.0
    estimates: dict[str, list[Any]] = field(default_factory=dict)  # a line for each component of each `Estimate`
    fit_seconds: float | None = None  # the CPU time of the fit and its tuning

    def add(self, part: "Row") -> None:
        """Take over the columns and the estimates of a part of this row."""
        self.run |= part.run
        self.tasks |= part.tasks
        for column, values in part.estimates.items():
            self.estimates.setdefault(column, []).extend(values)

    def say(self, message: str) -> None:
        """Add to the row's `message`, on one line and once."""
        message, earlier = " ".join(message.split())[:1000], self.run.get("message", "")
        if message not in earlier:
            self.run["message"] = f"{earlier}; {message}" if earlier else message

    def warn(self, texts: Iterable[str]) -> None:
        """Add the first few of these warnings to the row's `message`."""
        for text in list(texts)[:MAX_WARNINGS]:
            self.say(text)


@dataclass(frozen=True)
class CellResult:
    point: str
    n: int
    replicate: int
    rows: list[Row]


@dataclass(frozen=True)
class StoredRow:
    """A row as it is read back. Its tables are still JSON, which takes far less memory."""

    point: str
    learner: str
    n: int
    replicate: int
    seconds: float
    run: str
    tasks: str
    orders: str
    measured: str
    estimates: str = "{}"
    fit_seconds: float | None = None
