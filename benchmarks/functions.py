"""A study of a user's own functions, against the loop that it replaces."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import function_study
from benchmarks.timing import Options, Row, cpu_ratio, run_python, verdict

REPLICATES = {"lasso": 450, "tuned_lasso": 30}  # so that each loop takes ten seconds or more


def functions(options: Options) -> Iterator[Row]:
    """Three transfer methods as plain functions: CPU time with start-up, and the lines that the user writes."""
    ways = ("with_mtlsim", "by_hand")
    run_python(function_study.__file__, ways[0], "lasso", "2")  # fills Python's and Numba's caches
    for fit, replicates in REPLICATES.items():
        seconds = [run_python(function_study.__file__, way, fit, str(replicates))[0] for way in ways]
        yield cpu_ratio(f"{fit}, {18 * replicates:,} rows, against a loop by hand", [(seconds[0], seconds[1])], 1.1)
    ours, loop = (_lines(getattr(function_study, way)) for way in ways)
    yield verdict("lines beside the generator and the methods", f"{ours} against {loop}", "fewer", ours < loop)


def _lines(function: Callable[..., Any]) -> int:
    return sum(bool(line.strip()) for line in inspect.getsourcelines(function)[0][1:])
