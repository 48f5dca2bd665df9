"""`${…}` in a config. OmegaConf does the work; this keeps LaTeX as text, and a run's clock and environment fixed."""

import re
from collections.abc import Callable
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError, InterpolationKeyError, OmegaConfBaseException

from mtlsim.config.values import plain
from mtlsim.validation import ConfigError

_LATEX = re.compile(r"(?<!\\)\$\{(?=[\\}])")  # no interpolation starts with ${} or ${\
# A call to a resolver that does not read the config, with nothing but such calls inside it.
_OPENING = r"\$\{\s*(?!oc\.(?:select|dict|deprecated))[\w.]+\s*:"
_OUTSIDE_CALL = re.compile(rf"(?<!\\){_OPENING}(?:[^${{}}]|{_OPENING}[^${{}}]*\}})*\}}")


def resolve(data: dict[str, Any], only: str | None = None) -> Any:
    """The config, or just one of its top-level keys, with every interpolation worked out."""
    wanted = data if only is None else data.get(only)
    if "${" not in repr(wanted):
        return wanted
    if not OmegaConf.has_resolver("now"):
        setup_globals()
    try:
        config = OmegaConf.create(escape_latex(data))
        node = config if only is None else config[only]
        return plain(OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node)
    except OmegaConfBaseException as error:
        raise explained(error) from None
    except RecursionError:
        raise ConfigError("interpolations refer to each other in a circle", only or "") from None


def explained(error: OmegaConfBaseException, place: str = "") -> ConfigError:
    """OmegaConf's complaint as one of ours."""
    key, cause = re.sub(r"\[(\d+)\]", r".\1", str(error.full_key or "")), str(error).partition("\n")[0]
    if isinstance(error, GrammarParseError):
        cause = "cannot read the interpolation"
    if isinstance(error, GrammarParseError | InterpolationKeyError):
        cause += r"; to keep ${ as text, write \${"
    return ConfigError(cause, key, place)


def is_read(key: str, data: dict[str, Any]) -> bool:
    """Whether an interpolation reads this top-level key."""
    return bool(re.search(rf"\$\{{\s*(oc\.select:\s*)?{re.escape(key)}\b", repr(data)))


def escape_latex(value: Any) -> Any:
    """A value in which LaTeX such as `${}^2$` is escaped, since OmegaConf would refuse it as an interpolation."""
    return _map_text(value, lambda text, _: _LATEX.sub(r"\\${", text))


def pin(data: dict[str, Any], known: dict[Any, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Replace `${now:…}`, `${oc.env:…}` and the like by their values, which `known` remembers for one command.

    They are then the same at every point of a study, and in its saved config. Outside a job of Hydra's, `${hydra:…}`
    reads `settings`.
    """
    in_job = HydraConfig.initialized()

    def value(call: str, key: str) -> Any:
        entry = (call, in_job, settings["job"].get("num")) if "hydra:" in call else call
        if entry not in known:
            text = call if in_job else re.sub(r"\$\{\s*hydra:\s*", "${hydra.", call)
            try:
                known[entry] = escaped(resolve({**data, "hydra": settings, "_call": text}, "_call"))
            except ConfigError as error:
                raise ConfigError(error.cause, key) from None
        return known[entry]

    def pin_text(text: str, key: str) -> Any:
        if text == "???":
            raise ConfigError("is marked ??? and needs a value", key)
        if _OUTSIDE_CALL.fullmatch(text):
            return value(text, key)
        return _OUTSIDE_CALL.sub(lambda call: str(value(call[0], key)), text)

    return _map_text(data, pin_text)


def escaped(value: Any) -> Any:
    """A value escaped, so that resolving gives it back."""
    return _map_text(value, lambda text, _: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def _map_text(value: Any, change: Callable[[str, str], Any], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _map_text(entry, change, f"{key}.{name}".lstrip(".")) for name, entry in value.items()}
    if isinstance(value, list):
        return [_map_text(entry, change, f"{key}.{index}") for index, entry in enumerate(value)]
    return change(value, key) if isinstance(value, str) else value
