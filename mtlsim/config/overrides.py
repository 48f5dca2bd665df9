"""`key=value` arguments: reading them with Hydra's parser, and writing them in its grammar.

Users may leave out the `+` of a new key, and the quotes that Hydra wants around formulas and accents.
"""

import itertools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser import types as hydra_types
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from mtlsim.config.changes import Change, Delete, TypedEmpty
from mtlsim.config.files import GROUPS, ConfigFiles, is_hydra_key
from mtlsim.config.values import check_size, parse_yaml
from mtlsim.validation import ConfigError, at_key, in_file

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

    `files` is where `glob(…)` looks, and `place` is what an error calls the arguments. A key keeps its `+`.
    """
    with in_file(place):
        options = [_options(argument, multirun, files) for argument in arguments]
    if math.prod(map(len, options)) > MAX_JOBS:
        raise ConfigError(f"--multirun would start more studies than the limit of {MAX_JOBS:,}; use sweep.axes")
    return [list(job) for job in itertools.product(*options)]


def _options(argument: str, multirun: bool, files: ConfigFiles | None) -> list[Override]:
    if not isinstance(argument, str):
        raise ConfigError(f"expected text such as 'key=value', or a mapping, not {argument!r:.60}")
    typed, equals, text = argument.partition("=")
    key, deleting = typed.strip().lstrip("+~"), typed.startswith("~")
    if not (all(key.split(".")) and (equals or deleting)):
        raise ConfigError(f"expected key=value, not '{argument}'; quote a value that has spaces")
    with at_key(key):
        if deleting:
            return [(key, Delete(_values(key, text, False, files)[0] if equals else None))]
        if key == "out" and text != "null":  # a path, whatever it looks like
            return [(key, _unquoted(text))]
        values = list({repr(value): value for value in _values(key, text, multirun, files)}.values())
        if len(values) > 1 and is_hydra_key(key):
            raise ConfigError("Hydra cannot sweep over its own settings")
        return [(typed.strip(), value) for value in values]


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
        files, group = files or ConfigFiles(), "learner" if key == "learners" else key.partition("@")[0]
        if not files.is_group(group):
            raise ConfigError(f"glob(…) matches the files of a group, such as {', '.join(GROUPS)} or learners")
        names = value.filter(files.choices(group))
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


def hydra_argument(change: Change) -> str:
    """An override as Hydra's command line has it."""
    if not isinstance(change.value, Delete):
        return f"{change.key}={written(change.value)}"
    return f"~{change.key}" if change.value.expected is None else f"~{change.key}={written(change.value.expected)}"


def written(value: Any) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{written(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, str):
        is_word = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z_]\w*", value, re.ASCII | re.IGNORECASE)
        return value if is_word else hydra_types.QuotedString(value, hydra_types.Quote.single).with_quotes()
    return repr(value) if isinstance(value, float) else json.dumps(value)
