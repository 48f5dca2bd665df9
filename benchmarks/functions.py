"""A study of a user's own functions, against the loop that it replaces."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import function_study
from benchmarks.timing import Options, Row, cpu_ratio, run_python, verdict

REPLICATES = 200


def functions(options: Options) -> Iterator[Row]:
    """Three transfer methods as plain functions: CPU time with start-up, and the lines that the user writes."""
    ways = ("with_mtlsim", "by_hand")
    run_python(function_study.__file__, ways[0], "lasso", "2")  # fills Python's and Numba's caches
    ours, loop = (run_python(function_study.__file__, way, "lasso", str(REPLICATES))[0] for way in ways)
    yield cpu_ratio("a study of functions against a loop by hand", [(ours, loop)], 1.1)
    ours, loop = (_lines(getattr(function_study, way)) for way in ways)
    yield verdict("lines beside the generator and the methods", f"{ours} against {loop}", "fewer", ours < loop)


def _lines(function: Callable[..., Any]) -> int:
    return sum(bool(line.strip()) for line in inspect.getsourcelines(function)[0][1:])
