"""What every case shares: its options, and a clock."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Options:
    """`draw` seeds every generated problem; `landmine` is the path of that table, if there is one."""

    draw: int
    landmine: Path | None


def timed(work: Callable[[], Any]) -> float:
    """Seconds of CPU time: the best of up to seven runs, as many as fit in 0.4 s."""
    best, total = math.inf, 0.0
    for _ in range(7):
        start = time.process_time()
        work()
        seconds = time.process_time() - start
        best, total = min(best, seconds), total + seconds
        if total > 0.4:
            break
    return best


def verdict(case: str, measured: str, target: str, met: bool) -> Row:
    """A row for a case that has a target of its own."""
    return {"case": case, "measured": measured, "target": target, "met": bool(met)}
