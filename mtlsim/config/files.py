"""Finding and reading config files: the user's folders first, then the built-in one."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from mtlsim.config.values import parse_yaml
from mtlsim.validation import ConfigError, listed, suggest

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel has conf/ inside the package; a checkout has it alongside.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
# Each built-in group, with the key that only a whole definition of it has.
GROUPS = {"family": "kind", "frequencies": "kind", "sweep": "n", "backend": "name"}
_parsed = lru_cache(maxsize=256)(parse_yaml)


@dataclass(frozen=True)
class File:
    """A config file: what messages call it, its keys, and its `defaults` list."""

    place: str
    content: dict[Any, Any]
    defaults: Sequence[Any] = ()
    package: str | None = None  # from the header `# @package`, which says where the keys go
    path: Path | None = None
    hides_header: bool = False  # whether that follows a comment or a byte order mark, so that Hydra misses it

    @property
    def built_in(self) -> bool:
        return self.path is not None and self.path.is_relative_to(BUILT_IN)


def is_hydra_key(key: str) -> bool:
    """Whether a key is one of Hydra's own settings, such as `hydra.run.dir` or `hydra/launcher`."""
    return bool(re.match(r"\+*hydra([./]|$)", key))


class ConfigFiles:
    """The search path: the given folders, ./conf, and the built-in one.

    `main` is Hydra's `--config-path`. It comes first, and ./conf is then left out.
    """

    def __init__(self, folders: Sequence[str | Path] = (), main: str | None = None) -> None:
        users = [_folder(folder, "--config-dir") for folder in folders]
        users = [_folder(main, "--config-path"), *users] if main else [*users, Path("conf").resolve()]
        self.folders = [*dict.fromkeys(f for f in users if f.is_dir() and f != BUILT_IN), BUILT_IN]

    def choices(self, group: str) -> list[str]:
        """The names of a group's files."""
        return sorted({path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")})

    def is_group(self, name: str) -> bool:
        """Whether a subfolder holds files to choose among. A study's folder, with only its config.yaml, does not."""
        exists = any(os.path.isdir(folder / name) for folder in self.folders)
        return exists and self.choices(name) not in ([], ["config"])

    def read(self, group: str, name: str, place: str = "") -> File:
        """The file of this name that wins. `place` is where it was asked for."""
        found = self.find(group, name)
        if not found:
            stray = self.find("", name)
            hint = (
                f"move {shown(stray[0])} into a folder named {group}" if stray else suggest(name, self.choices(group))
            )
            raise ConfigError(f"no {group or 'config'} file named '{name}'; {hint}", group, place)
        if found[1:] and found[0].read_bytes() != found[-1].read_bytes():
            warnings.warn(f"using {shown(found[0])} in place of {shown(found[-1])}", stacklevel=2)
        elif found[-1].is_relative_to(BUILT_IN):  # an unchanged copy, such as a clone's, holds nothing of the user's
            return read_file(found[-1], group)
        return read_file(found[0], group)

    def find(self, group: str, name: str) -> list[Path]:
        """Every file of this name, the one that wins first."""
        stem, found = name.removesuffix(".yaml").removesuffix(".yml"), []
        for folder in self.folders:
            if os.path.isfile(path := folder / group / f"{stem}.yaml"):  # False, too, for a name no file can have
                found.append(path)
            elif os.path.isfile(path := folder / group / f"{stem}.yml"):
                raise ConfigError(f"the ending must be .yaml, not .yml; rename it to {stem}.yaml", group, shown(path))
        return found


def _folder(given: str | Path, option: str) -> Path:
    name = str(given).removeprefix("file://")
    if name.startswith("pkg://"):
        try:
            name = str(package_files(name.removeprefix("pkg://").replace("/", ".")))
        except ModuleNotFoundError:
            raise ConfigError("no such package", option, str(given)) from None
    if not os.path.isdir(os.path.expanduser(name)):
        raise ConfigError("no such folder", option, str(given))
    return Path(name).expanduser().resolve()


def shown(path: Path) -> str:
    """A path as messages give it."""
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return f"the built-in {path.relative_to(BUILT_IN)}" if path.is_relative_to(BUILT_IN) else str(path)


def read_file(path: Path, key: str = "") -> File:
    """A file as it was written. `key` is the group that an error names."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        data = _parsed(text)
    except UnicodeDecodeError:
        raise ConfigError("the file is not UTF-8 (it may be UTF-16); save it as UTF-8", key, shown(path)) from None
    except OSError as error:
        raise ConfigError(f"cannot read the file: {error.strerror}", key, shown(path)) from None
    except ConfigError as error:
        raise ConfigError(error.cause, key, shown(path)) from None
    if not data or not isinstance(data, dict):
        raise ConfigError("the file must hold `key: value` lines" if data else "the file is empty", key, shown(path))
    header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package\s+([\w.]+)", text)
    package = header[1] if header and header[1] != "_group_" else None
    hides_header = bool(package) and not re.match(rb"\s*#\s*@", path.read_bytes())
    content = {name: value for name, value in data.items() if name != "defaults"}
    return File(shown(path), content, listed(data.get("defaults") or []), package, path, hides_header)
