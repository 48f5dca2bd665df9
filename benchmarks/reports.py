"""Running a finished study again, against the earlier release whose Python `--earlier` names."""

import sys
import tempfile
from collections.abc import Iterator

from benchmarks.timing import Options, Row, cpu_ratio, run_python, verdict

# The default study's sizes, learners, claims and figures. Its replicates hardly change the time of a second run.
STUDY = ("-m", "mtlsim.run", "sweep.replicates=5", "sweep.outlook=1e6", "n_jobs=1")
EDITS = 3


def run_again(options: Options) -> Iterator[Row]:
    """The whole command's CPU time after one figure's title has been edited."""
    pythons = [sys.executable, *([str(options.earlier)] if options.earlier else [])]
    with tempfile.TemporaryDirectory() as folder:

        def seconds(side: int, edit: int) -> float:
            overrides = (f"out={folder}/{side}", f"figures.ratios.title=edit{edit}")
            return run_python(*STUDY, *overrides, python=pythons[side])[0]

        _, *times = ([seconds(side, edit) for side in range(len(pythons))] for edit in range(1 + EDITS))
    case = "the default study again, with one figure edited"
    if options.earlier:
        yield cpu_ratio(case, [(ours, earlier) for ours, earlier in times], 0.5)
    else:
        yield verdict(case, f"{min(times)[0]:.2g} s", "none", True)
