"""The `mtlsim` command. `mtlsim key=value …` is short for `mtlsim run key=value …`."""

import sys
from importlib import import_module

from mtlsim.cli import guarded

COMMANDS = ("run", "search", "compare", "figures", "preview", "replay", "merge")


def main() -> int:
    arguments = sys.argv[1:]
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "run"
    if sys.argv[1:] in (["-h"], ["--help"]):
        print(f"commands: mtlsim {{{', '.join(COMMANDS)}}}, each with its own --help. The default is run.\n")
    return guarded(import_module(f"mtlsim.cli.{command}").main, arguments)


if __name__ == "__main__":
    sys.exit(main())
