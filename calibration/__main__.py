"""Measure how often verdicts and intervals are right, where the truth is known, for docs/verdicts.md."""

import argparse

from calibration import intervals, levels, rates, search, tables

PARTS = ("rates", "levels", "intervals", "tables", "search")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--studies", type=int, default=200, help="for each kind of curve; more for quicker parts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=-1)
    options = parser.parse_args()
    studies, seed = options.studies, options.seed
    parts = {
        "rates": lambda: rates.main(studies, seed, options.workers),
        "levels": lambda: levels.main(5 * studies, seed),
        "intervals": lambda: intervals.main(2 * studies, seed),
        "tables": lambda: tables.main(2 * studies, seed) == 0,
        "search": lambda: search.main(studies // 2, seed, options.workers),
    }
    met = [parts[name]() for name in options.only]
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
