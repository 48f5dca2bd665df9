"""`key=value` arguments, in Hydra's grammar, and their effect on a config."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from mtlsim.config.files import merge, parse_yaml, plain
from mtlsim.validation import ConfigError, at_key

Override = tuple[str, Any]
COMMAND_LINE = "command line"
DELETE = object()
MAX_JOBS = 1000
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")


def parse_overrides(arguments: Sequence[str], multirun: bool = False) -> list[list[Override]]:
    """The overrides of each job: one job, or with `multirun` one for each combination of listed values."""
    options = []
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if key.startswith("~"):
            options.append([(key[1:], DELETE)])
            continue
        key = key.lstrip("+")
        if not (equals and key):
            raise ConfigError(f"expected key=value, not '{argument}'; quote a value that has spaces", file=COMMAND_LINE)
        try:
            with at_key(key):
                values = [_unquoted(text)] if key == "out" and text != "null" else _values(text, multirun)
        except ConfigError as error:
            raise ConfigError(error.cause, error.key, COMMAND_LINE) from None
        options.append([(key, value) for value in values])
    if (jobs := math.prod(map(len, options))) > MAX_JOBS:
        raise ConfigError(
            f"--multirun would start more studies ({jobs:,}) than the limit of {MAX_JOBS:,}; use sweep.axes"
        )
    return [list(job) for job in itertools.product(*options)]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _values(text: str, multirun: bool) -> list[Any]:
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:  # the grammar has no room for accents or formulas
        if text.startswith(("[", "{")):
            return [parse_yaml(text)]
        return text.split(",") if multirun and "(" not in text else [_unquoted(text)]
    if not override.is_sweep_override():
        return [_numbers(override.value())]
    if not multirun:
        raise ConfigError(f"write a list as [{text}], or add --multirun to run one study for each value")
    strings = itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1)
    return [_values(string, False)[0] for string in strings]


def _numbers(value: Any) -> Any:
    """Hydra leaves `-.5` as text."""
    if isinstance(value, dict):
        return {str(key): _numbers(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_numbers(entry) for entry in value]
    return parse_yaml(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else plain(value)


def apply(data: Any, key: str, value: Any, done: str = "") -> Any:
    """A copy of `data` with a dotted key set. Unknown keys are let in, for the schema to name."""
    if not key:
        # A mapping that states its kind is a whole definition.
        return value if isinstance(value, dict) and "kind" in value and done == "family" else merge(data, value)
    head, _, rest = key.partition(".")
    here = f"{done}.{head}".lstrip(".")
    if isinstance(data, list):
        if not (head.isdecimal() and int(head) < len(data)):
            raise ConfigError(f"{done} is a list of {len(data)}, numbered from 0, with no key '{head}'", here)
        return [apply(old, rest, value, here) if k == int(head) else old for k, old in enumerate(data)]
    if data is not None and not isinstance(data, dict):
        raise ConfigError(f"{done} is a single value, with no key '{head}'", here)
    data = dict(data or {})
    if done == "sweep.axes":  # an axis is named by a whole dotted key
        head, rest = key, ""
    if value is DELETE and not rest:
        data.pop(head, None)
    else:
        data[head] = apply(data.get(head), rest, value, here)
    return data
