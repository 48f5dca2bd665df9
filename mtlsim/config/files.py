"""Finding and reading config files: the user's folders first, then the built-in one."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from mtlsim.validation import ConfigError, suggest

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has conf/ inside the package; a checkout has it alongside.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
MAX_VALUES = 2_000_000  # aliases can make a small file huge


def merge(base: Any, change: Any) -> Any:
    """Mappings merge key by key, unless the change picks another `kind`, `rule` or `estimator`."""
    if not (isinstance(base, Mapping) and isinstance(change, Mapping)):
        return change
    if any(tag in change and change[tag] != base.get(tag, change[tag]) for tag in ("kind", "rule", "estimator")):
        return dict(change)
    return {**base, **{key: merge(base.get(key), value) for key, value in change.items()}}


def parse_yaml(text: str) -> Any:
    """YAML 1.2, in which `1e5`, `-.5` and `010` are the numbers that they look like."""
    try:
        data = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause, lines = f"invalid YAML: {error.problem}", text.splitlines()
        for blank, name in (("\t", "tabs"), ("\xa0", "non-breaking spaces")):
            # The parser may only notice on the line after.
            if culprits := [k for k in (line, line - 1) if 0 <= k < len(lines) and blank in lines[k]]:
                line, cause = culprits[0], f"YAML does not allow {name} here; use plain spaces"
        raise ConfigError(f"line {line + 1}: {cause}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise ConfigError(f"invalid YAML: {str(error).splitlines()[0]}; is it plain UTF-8, and not UTF-16?") from None
    pending, count = [data], 0
    while pending:
        value, count = pending.pop(), count + 1
        if count + len(pending) > MAX_VALUES:
            raise ConfigError(f"holds more values than the limit of {MAX_VALUES:,}")
        pending.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
    return plain(data)


def plain(value: Any) -> Any:
    """Only mappings with text keys, lists, numbers, text, truth values and null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if value is None or isinstance(value, str | int | float):
        return value
    return [plain(entry) for entry in value] if isinstance(value, Sequence) else str(value)


class ConfigFiles:
    """The search path. `read` lists the files used so far, with the key that each one fills."""

    def __init__(self, folders: Sequence[str | Path] = ()) -> None:
        for folder in folders:
            if not Path(folder).expanduser().is_dir():
                raise ConfigError("no such folder", "--config-dir", str(folder))
        users = [Path(folder).expanduser().resolve() for folder in (*folders, "conf")]
        self.folders = [*dict.fromkeys(f for f in users if f.is_dir() and f != BUILT_IN), BUILT_IN]
        self.read: list[tuple[str, Path, Any]] = []

    def choices(self, group: str) -> list[str]:
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def find(self, group: str, name: str) -> list[Path]:
        """Every file of this name, the one that wins first."""
        stem, found = name.removesuffix(".yaml").removesuffix(".yml"), []
        for folder in self.folders:
            if os.path.isfile(path := folder / group / f"{stem}.yaml"):  # False, too, for a name no file can have
                found.append(path)
            elif os.path.isfile(path := folder / group / f"{stem}.yml"):
                raise ConfigError(f"the ending must be .yaml, not .yml; rename it to {stem}.yaml", group, shown(path))
        return found

    def load(self, group: str, name: str, key: str, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
        """A file's content, on top of the files of its own group that its `defaults` name."""
        paths = [path for path in self.find(group, name) if path not in extending]
        if not paths:
            hint = suggest(name, self.choices(group))
            if self.find(group, name):
                hint = "files cannot extend each other in a circle"
            elif group and (stray := self.find("", name)):
                hint = f"move {shown(stray[0])} into a folder named {group}"
            source = (f"{key}.defaults".lstrip("."), shown(extending[-1])) if extending else (key,)
            raise ConfigError(f"no {group or 'config'} file named '{name}'; {hint}", *source)
        if len(paths) > 1 and paths[0].read_bytes() != paths[-1].read_bytes():
            warnings.warn(f"using {shown(paths[0])} in place of {shown(paths[-1])}", stacklevel=2)
        return self.load_path(paths[0], group, key, extending)

    def load_path(self, path: Path, group: str, key: str, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
        own = _read(path, key)
        defaults = own.pop("defaults", [])
        defaults = defaults if isinstance(defaults, list) else [defaults]
        data: dict[str, Any] = {}
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                self.read.append((key, path, own))
                data = merge(data, own)
            elif isinstance(entry, dict) and not group:  # a choice of group, for Hydra
                data["defaults"] = data.get("defaults", {}) | {
                    name.removeprefix("override").strip(" /"): choice for name, choice in entry.items()
                }
            elif not isinstance(entry, str):
                raise ConfigError(f"must list names of {group or 'config'} files, not {entry}", "defaults", shown(path))
            elif group or entry != "config" or path.stem == "config":  # every study starts from config.yaml anyway
                name = entry.removeprefix(f"/{group}/").removesuffix("@_here_")
                data = merge(data, self.load(group, name, key, (*extending, path)))
        return data

    def blame(self, key: str) -> str:
        """The file that set most of this key, the latest if several did."""
        best, file = 0, ""
        for prefix, path, data in self.read:
            depth = _depth_reached({prefix: data} if prefix else data, key)
            if depth >= max(best, 1):
                best, file = depth, shown(path)
        return file


def _depth_reached(data: Any, key: str) -> int:
    """How many parts of a dotted key exist in `data`, whose own keys may hold dots."""
    entries = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    depths = (
        str(name).count(".") + 1 + _depth_reached(value, key[len(str(name)) + 1 :])
        for name, value in entries
        if f"{key}.".startswith(f"{name}.")
    )
    return max(depths, default=0)


def shown(path: Path) -> str:
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return f"the built-in {path.relative_to(BUILT_IN)}" if path.is_relative_to(BUILT_IN) else str(path)


def _read(path: Path, key: str) -> dict[str, Any]:
    try:
        data = parse_yaml(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError("the file is not UTF-8 (it may be UTF-16); save it as UTF-8", key, shown(path)) from None
    except OSError as error:
        raise ConfigError(f"cannot read the file: {error.strerror}", key, shown(path)) from None
    except ConfigError as error:
        raise ConfigError(error.cause, key, shown(path)) from None
    if not data or not isinstance(data, dict):
        raise ConfigError("the file must hold `key: value` lines" if data else "the file is empty", key, shown(path))
    return data
