"""What the commands share: their config options, and turning errors and signals into an exit status."""

import argparse
import atexit
import gc
import io
import signal
import sqlite3
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from mtlsim.config.files import GROUPS, ConfigFiles
from mtlsim.validation import ConfigError

Arguments = Sequence[str] | None


def config_parser(command: str, description: str | None, arguments: Arguments) -> argparse.ArgumentParser:
    """A parser for overrides and config folders, whose help lists the choices in those folders."""
    folders = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    folders.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of your own, like ./conf",
    )
    folders.add_argument("--config-path", "-cp", metavar="DIR", help="a folder or pkg://package, in place of ./conf")
    wants_help = not {"-h", "--help"}.isdisjoint(sys.argv if arguments is None else arguments)
    known = folders.parse_known_args(arguments if wants_help else [])[0]
    files = ConfigFiles(known.config_dir, known.config_path)
    choices = [f"  {group}={{{', '.join(files.choices(group))}}}" for group in GROUPS]
    choices.append(f"  learners=[{', '.join(files.choices('learner'))}]")
    parser = argparse.ArgumentParser(
        f"mtlsim {command}",
        description=description,
        epilog="\n".join(["choices:", *choices]).replace("%", "%%"),
        parents=[folders],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="a choice below, or any config key")
    parser.add_argument("--config-name", "-cn", metavar="NAME", help="a study file: its path, or its name in a folder")
    return parser


def guarded(command: Callable[[Arguments], int], arguments: Arguments = None) -> int:
    """The exit status: 0 for success, 2 for bad input and 1 otherwise, with no traceback for what we can name."""
    seen: set[str] = set()

    def note(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            print(f"note: {message}", file=sys.stderr)

    atexit.register(gc.freeze)  # collecting the libraries' objects would add a second to every exit
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the symbols that we print
        sys.stdout.reconfigure(errors="backslashreplace")
    stops = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(stop, signal.default_int_handler) for stop in stops]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = note
            return command(arguments)
    except ConfigError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. Finished cells are stored; the same command carries on.", file=sys.stderr)
    except (OSError, sqlite3.OperationalError) as error:
        hint = " (is the disk full?)" if "I/O" in str(error) else ""
        print(
            f"\nerror: {error}{hint}. Finished cells are stored; the same command carries on.",
            file=sys.stderr,
        )
    finally:
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)
    return 1
