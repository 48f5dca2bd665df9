"""Finding and reading config files: the user's folders first, then the built-in one.

Hydra's `compose` cannot do this job. It takes over the one Hydra instance of the user's program, reads `010` as 8 and
`-.5` as text, cannot let a file extend the one that it hides, and merges a mapping into one of another `kind`.
"""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtlsim.config.values import parse_yaml
from mtlsim.validation import ConfigError, listed, suggest

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has conf/ inside the package; a checkout has it alongside.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# Each group, with the key that only a whole definition of it has.
GROUPS = {"family": "kind", "frequencies": "kind", "sweep": "n", "backend": "name"}


@dataclass(frozen=True)
class File:
    """One file's own content, the groups that its `defaults` choose, and its `# @package` header."""

    place: str
    content: dict[Any, Any]
    choices: dict[str, Any]
    package: str | None
    built_in: bool


class ConfigFiles:
    """The search path: the given folders, ./conf, and the built-in one."""

    def __init__(self, folders: Sequence[str | Path] = ()) -> None:
        for folder in folders:
            if not os.path.isdir(os.path.expanduser(folder)):
                raise ConfigError("no such folder", "--config-dir", str(folder))
        users = [Path(folder).expanduser().resolve() for folder in (*folders, "conf")]
        self.folders = [*dict.fromkeys(f for f in users if f.is_dir() and f != BUILT_IN), BUILT_IN]

    def choices(self, group: str) -> list[str]:
        """The names of a group's files."""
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

    def load(self, group: str, name: str, key: str, extending: tuple[Path, ...] = ()) -> list[File]:
        """A file and those of its group that its `defaults` name, in the order in which they apply."""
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

    def load_path(self, path: Path, group: str, key: str, extending: tuple[Path, ...] = ()) -> list[File]:
        """As `load`, for a file that is already found."""
        content, package = _read(path, key)
        defaults = listed(content.pop("defaults", []))
        own, files = File(shown(path), content, {}, package, path.is_relative_to(BUILT_IN)), []
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                files.append(own)
            elif isinstance(entry, dict) and not group:
                own.choices.update({_chosen_group(str(name), own.place): choice for name, choice in entry.items()})
            elif not isinstance(entry, str):
                raise ConfigError(f"must list names of {group or 'config'} files, not {entry}", "defaults", own.place)
            elif group or entry != "config" or path.stem == "config":  # every study starts from config.yaml anyway
                name = entry.removeprefix(f"/{group}/").removesuffix("@_here_")
                files += self.load(group, name, key, (*extending, path))
        return files


def shown(path: Path) -> str:
    """A path as messages give it."""
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return f"the built-in {path.relative_to(BUILT_IN)}" if path.is_relative_to(BUILT_IN) else str(path)


def _chosen_group(entry: str, place: str) -> str:
    group = entry.removeprefix("override").strip(" /")
    if group not in GROUPS:
        raise ConfigError(f"unknown group '{group}'; {suggest(group, GROUPS)}", "defaults", place)
    return group


def _read(path: Path, key: str) -> tuple[dict[Any, Any], str | None]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = parse_yaml(text)
    except UnicodeDecodeError:
        raise ConfigError("the file is not UTF-8 (it may be UTF-16); save it as UTF-8", key, shown(path)) from None
    except OSError as error:
        raise ConfigError(f"cannot read the file: {error.strerror}", key, shown(path)) from None
    except ConfigError as error:
        raise ConfigError(error.cause, key, shown(path)) from None
    if not data or not isinstance(data, dict):
        raise ConfigError("the file must hold `key: value` lines" if data else "the file is empty", key, shown(path))
    header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package\s+([\w.]+)", text)
    return data, header[1] if header and header[1] != "_group_" else None
