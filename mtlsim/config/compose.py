"""Composing a study's config from Hydra's groups, a study file and overrides."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mtlsim.config.files import BUILT_IN, ConfigFiles, merge, plain
from mtlsim.config.overrides import COMMAND_LINE, Override, apply
from mtlsim.validation import ConfigError, listed, suggest

GROUPS = ("family", "frequencies", "sweep", "backend")


class _Source(FileConfigSource):
    """Serves Hydra through `ConfigFiles`, which checks each file and lets users' files win."""

    def __init__(self, files: ConfigFiles, primary: dict[str, Any]) -> None:
        super().__init__("main", str(BUILT_IN))
        self.files, self.primary = files, primary

    def __deepcopy__(self, memo: Any) -> "_Source":
        return self

    def is_config(self, config_path: str) -> bool:
        return config_path.partition("/")[0] in ("config", *GROUPS)

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, name = config_path.partition("/")
        data = self.files.load(group, name, group) if name else self.primary
        text = self.files.find(group, name)[0].read_text(encoding="utf-8-sig") if name else ""
        package = re.match(r"\s*#\s*@package\s+(\w+)", text)
        header = {"package": package[1] if package and package[1] != "_group_" else None}
        return ConfigResult(self.provider, self.path, OmegaConf.create(data), header)


class Request:
    """What the user asked for, from which the config at any point of the sweep's axes is composed."""

    def __init__(
        self,
        overrides: Sequence[Override] = (),
        folders: Sequence[str | Path] = (),
        config_name: str | None = None,
    ) -> None:
        path = Path(config_name) if config_name and Path(config_name).is_file() else None
        self.files = ConfigFiles([*folders, *([path.parent] if path else [])])
        self.overrides = list(overrides)
        self._composed: dict[str, dict[str, Any]] = {}
        self._learner_files: dict[str, dict[str, Any]] = {}

        self._root = self.files.load_path(BUILT_IN / "config.yaml", "", "")
        self.choices: dict[str, str] = self._root.pop("defaults")
        self.path = path  # of the study file, if it was given as one
        self.name = Path(config_name).stem if config_name else None
        study: dict[str, Any] = {}
        if path:
            study = self.files.load_path(path.resolve(), "", "")
        elif config_name or self._has_own_config():
            study = self.files.load("", config_name or "config", "")
        self._values: list[Override] = []
        for group in study.get("defaults", {}).keys() - set(GROUPS):
            raise ConfigError(
                f"unknown group '{group}'; {suggest(group, GROUPS)}", "defaults", self.files.blame("defaults")
            )
        for key, value in [*study.pop("defaults", {}).items(), *study.items(), *overrides]:
            if key in GROUPS and isinstance(value, str | int):
                self.choices[key] = str(value).removesuffix(".yaml")
            else:
                self._values.append((key, value))

    def _has_own_config(self) -> bool:
        return self.files.find("", "config")[0].read_bytes() != (BUILT_IN / "config.yaml").read_bytes()

    def compose(self, point: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The plain config, with these axis values set and interpolations resolved."""
        point = dict(point or {})
        choices = self.choices | {key: point.pop(key) for key in GROUPS if isinstance(point.get(key), str)}
        changes = [*self._values, *point.items()]
        try:
            data = self._groups(choices)
            # Learners' files go in underneath the overrides, which in turn say which learners there are.
            named = listed(self._apply(data, changes).get("learners"))
            files = {name: self._learner_file(name) for name in map(str, named) if self.files.find("learner", name)}
            data = self._apply(data | {"learner": merge(files, data["learner"])}, changes)
            if "${" in json.dumps(data):
                data = plain(OmegaConf.to_container(OmegaConf.create(data), resolve=True))
        except OmegaConfBaseException as error:
            raise ConfigError(str(error).splitlines()[0], str(error.full_key or "")) from None
        return data

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Add to any config error the place where its key was set."""
        try:
            yield
        except ConfigError as error:
            key = f"{error.key}."
            typed = any(
                key.startswith(f"{given}.") or given.startswith(key)
                for given, value in self.overrides
                if given not in GROUPS or isinstance(value, dict) or given == error.key
            )
            file = error.file or (COMMAND_LINE if typed else self.files.blame(error.key))
            raise ConfigError(error.cause, error.key, file) from None

    @staticmethod
    def _apply(data: dict[str, Any], changes: Sequence[Override]) -> dict[str, Any]:
        for key, value in changes:
            data = apply(data, key, value)
        return data

    def _learner_file(self, name: str) -> dict[str, Any]:
        if name not in self._learner_files:
            self._learner_files[name] = self.files.load("learner", name, f"learner.{name}")
        return self._learner_files[name]

    def _groups(self, choices: dict[str, str]) -> dict[str, Any]:
        key = json.dumps(choices)
        if key not in self._composed:
            # A loader of our own leaves Hydra's global instance to the user's program.
            loader = ConfigLoaderImpl(create_config_search_path(None))
            primary = {
                "defaults": ["_self_", *({group: name} for group, name in choices.items())],
                **self._root,
            }
            loader.repository.sources.insert(0, _Source(self.files, primary))
            composed = plain(OmegaConf.to_container(loader.load_configuration("config", [], RunMode.RUN)))
            self._composed[key] = {name: value for name, value in composed.items() if name != "hydra"}
        return self._composed[key]
