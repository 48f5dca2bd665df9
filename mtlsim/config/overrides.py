"""`key=value` arguments. Hydra parses them; formulas and accents, which its grammar lacks, stay text."""

import itertools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser import types as hydra_types
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from mtlsim.config.changes import Delete, TypedEmpty
from mtlsim.config.files import GROUPS, ConfigFiles
from mtlsim.config.values import check_size, parse_yaml
from mtlsim.validation import ConfigError, at_key

Override = tuple[str, Any]
COMMAND_LINE = "command line"
MAX_JOBS = 1000
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Hydra's functions, except `int`, which formulas have too.
_HYDRA_CALL = re.compile(r"(?:^|\[)\s*(choice|range|interval|glob|sort|shuffle|tag|float|bool|str)\s*\(")
_OUTER_COMMA = re.compile(r",(?![^()]*\))")


def parse_overrides(
    arguments: Sequence[str], multirun: bool = False, files: ConfigFiles | None = None, place: str = COMMAND_LINE
) -> list[list[Override]]:
    """The overrides of each job: one job, or with `multirun` one for each combination of listed values.

    Parameters
    ----------
    arguments : sequence of str
        Such as ``key=value``, ``+key=value`` and ``~key``.
    multirun : bool
        Whether a value may be a sweep, such as ``a,b`` or ``range(1,4)``.
    files : ConfigFiles, optional
        Where ``glob(…)`` looks.
    place : str
        What an error calls the arguments.
    """
    try:
        options = [_options(argument, multirun, files) for argument in arguments]
    except ConfigError as error:
        raise ConfigError(error.cause, error.key, place) from None
    if math.prod(map(len, options)) > MAX_JOBS:
        raise ConfigError(f"--multirun would start more studies than the limit of {MAX_JOBS:,}; use sweep.axes")
    return [list(job) for job in itertools.product(*options)]


def _options(argument: str, multirun: bool, files: ConfigFiles | None) -> list[Override]:
    if not isinstance(argument, str):
        raise ConfigError(f"expected text such as 'key=value', or a mapping, not {argument!r:.60}")
    written, equals, text = argument.partition("=")
    key, deleting = written.strip().lstrip("+~"), written.startswith("~")
    if not (all(key.split(".")) and (equals or deleting)):
        raise ConfigError(f"expected key=value, not '{argument}'; quote a value that has spaces")
    with at_key(key):
        if "@" in key and key.partition("@")[0] in GROUPS:
            raise ConfigError("a group cannot be moved to another package; leave out the @")
        if re.match(r"hydra[./]", key):
            raise ConfigError("Hydra's own settings are not used; `out` names the folder, and `backend` the workers")
        if deleting:
            return [(key, Delete(_values(key, text, False, files)[0] if equals else None))]
        if key == "out" and text != "null":  # a path, whatever it looks like
            return [(key, _unquoted(text))]
        return [(key, value) for value in _values(key, text, multirun, files)]


def _values(key: str, text: str, multirun: bool, files: ConfigFiles | None) -> list[Any]:
    if re.search(r"\b(sort|shuffle)\s*\(", text):
        # Hydra reverses a range by swapping its ends, which gives other values unless the step divides the span.
        text = re.sub(r"\brange\s*\([^()]*\)", lambda call: f"choice({','.join(_swept(_parsed(call[0])))})", text)
    override = _parsed(text)
    if override is None:
        if text.startswith(("[", "{")):
            return [parse_yaml(text)] if not multirun else parse_yaml(f"[{text}]")
        parts = _OUTER_COMMA.split(text) if multirun and _unquoted(text) == text else [text]
        return [_values(key, part, False, files)[0] for part in parts] if parts[1:] else [_unquoted(text)]
    value = override.value()
    if not override.is_sweep_override():
        check_size(value)
        return [TypedEmpty() if value == {} else _with_numbers(value, text)]
    if isinstance(value, hydra_types.Glob):
        if key not in (*GROUPS, "learners"):
            raise ConfigError(f"glob(…) matches the files of a group: {', '.join(GROUPS)} or learners")
        names = value.filter((files or ConfigFiles()).choices("learner" if key == "learners" else key))
        texts = [json.dumps(name, ensure_ascii=False) for name in names]
    else:
        texts = _swept(override)
    if not texts:
        raise ConfigError(f"{text} has no values")
    if not multirun:
        shown = ",".join(texts if len(texts) < 9 else [*texts[:3], "…", texts[-1]])
        raise ConfigError(f"write a list as [{shown}], quote text, or add --multirun to run one study for each value")
    return [_values(key, entry, False, files)[0] for entry in texts]


def _parsed(text: str) -> Any:
    """Hydra's reading of a value, or None if it is not in Hydra's grammar."""
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, RecursionError) as error:
        if call := _HYDRA_CALL.search(text):
            reason = str(error).partition("\n")[0]
            raise ConfigError(f"cannot use Hydra's {call[1]}(…) like this: {reason:.200}") from None
        return None


def _swept(override: Any) -> list[str]:
    if override.is_interval_sweep():
        raise ConfigError("interval(…) is for Hydra's optimising sweepers; list the values, or use range(…)")
    try:
        texts = list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    except (HydraException, ArithmeticError) as error:
        raise ConfigError(f"cannot list the values: {error}") from None
    if len(texts) > MAX_JOBS:
        raise ConfigError(f"has more values than the limit of {MAX_JOBS:,}")
    return texts


def _with_numbers(value: Any, text: str) -> Any:
    """Hydra leaves `-.5` and `010` as text. They are numbers, unless they were quoted or cast."""
    if isinstance(value, dict):
        return {key: _with_numbers(entry, text) for key, entry in value.items()}
    if isinstance(value, list):
        return [_with_numbers(entry, text) for entry in value]
    if isinstance(value, hydra_types.Sweep | hydra_types.Glob):
        raise ConfigError("a sweep cannot stand inside a list or a mapping; write its values out")
    if isinstance(value, str) and _NUMBER.fullmatch(value) and not re.search(rf"['\"]{re.escape(value)}|str\(", text):
        return parse_yaml(value)
    return value


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
