"""Compute one cell of a study again, alone. A learner that fails there shows its traceback.

For example: mtlsim replay results/mine learner=multitask n=1024 replicate=3 lambda1=0.1
"""

import argparse
import sys

from mtlsim.api import load_study
from mtlsim.cli import Arguments, guarded
from mtlsim.config.overrides import parse_overrides
from mtlsim.validation import ConfigError


def main(arguments: Arguments = None) -> int:
    parser = argparse.ArgumentParser("mtlsim replay", description=__doc__)
    parser.add_argument("folder", help="a study's folder")
    parser.add_argument("cell", nargs="+", metavar="key=value", help="learner, n, replicate, and each axis")
    parser.add_argument("--config-dir", "-cd", action="append", default=[], help="where your own estimator is")
    options = parser.parse_intermixed_args(arguments)
    # A learner's name is text, whatever it looks like.
    names = [word.removeprefix("learner=") for word in options.cell if word.startswith("learner=")]
    at = dict(parse_overrides([word for word in options.cell if not word.startswith("learner=")])[0])
    if not (names and "n" in at and "replicate" in at):
        raise ConfigError("name the cell with learner=, n= and replicate=")
    n, replicate = at.pop("n"), at.pop("replicate")
    replay = load_study(options.folder).replay(names[-1], n, replicate, at, options.config_dir)
    print(replay.model)
    for column, value in replay.row.items():
        print(f"{column}: {value}")
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
