"""Speed and memory, as ratios to a peer in the same run. Run it alone: `make bench`, or name some cases."""

import argparse
import inspect
import os
import platform
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm

from benchmarks import (
    estimators,
    functions,
    growth,
    hierarchical,
    losses,
    measures,
    peers,
    releases,
    reports,
    sampling,
    search,
    settling,
    studies,
    tables,
    tuning,
)
from benchmarks.problems import wavy
from benchmarks.timing import Options
from mtlsim import MultiTaskSVC

# A case is a public function of these modules that takes the options, and yields the rows of its table.
MODULES = (
    *(peers, losses, estimators, tuning, growth, hierarchical, tables, sampling, measures),
    *(studies, functions, settling, search, reports, releases),
)
CASES = {
    name: case
    for module in MODULES
    for name, case in vars(module).items()
    if inspect.isfunction(case) and case.__module__ == module.__name__ and not name.startswith("_")
    if list(case.__annotations__.values())[:1] == [Options]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--draw", type=int, default=0, help="the data's seed: tune on 0, and publish another")
    parser.add_argument("--landmine", type=Path, help="the landmine table, as CSV with `label` and `task` columns")
    parser.add_argument(
        "--table", action="append", default=[], metavar="FILE,TASK,OUTCOME[,UNUSED…]", help="a table for `hierarchical`"
    )
    parser.add_argument("--earlier", type=Path, metavar="PYTHON", help="one with an earlier release, to time against")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark"), help="where each case's CSV goes")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no case is called {unknown[0]}; choose from {', '.join(CASES)}")
    if arguments.landmine and not arguments.landmine.is_file():
        parser.error(f"there is no file {arguments.landmine}")
    arguments.out.mkdir(parents=True, exist_ok=True)

    earlier = arguments.earlier and arguments.earlier.absolute()
    options = Options(arguments.draw, arguments.landmine, tuple(arguments.table), earlier)

    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = ", ".join({f"{pool['internal_api']} ({pool.get('architecture')})" for pool in pools})
    print(f"{platform.machine()}, {os.cpu_count()} cores, {blas}, scikit-learn {sklearn.__version__}")
    with threadpool_limits(1):
        for kernel in ("rbf", "linear"):  # compiling is reported apart
            for solver in ("lowrank", "dual"):
                MultiTaskSVC(0.001, 0.001, kernel, solver=solver).fit(*wavy(1000, 2))
        for name in arguments.cases or CASES:
            rows = CASES[name](options)
            table = pd.DataFrame(list(tqdm(rows, name, leave=False, disable=None)))
            table.to_csv(arguments.out / f"{name}.csv", index=False, float_format="%.4g")
            print(f"\n{name}: {CASES[name].__doc__}\n{table.to_string(index=False, float_format='{:.3g}'.format)}")
            if "C" in table:
                speeds = table.groupby("C")["speed"]
                summary = speeds.agg(
                    cases="size", geometric_mean=lambda speed: np.exp(np.log(speed).mean()), least="min"
                )
                print(summary.round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
