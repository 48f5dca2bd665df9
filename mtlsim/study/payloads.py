"""The code and the data that a study's cells need. Each is read once, so all cells get the recorded version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mtlsim.usercode import digests_of, find, pack


@dataclass
class WorkerPayloads:
    """Packs code for workers. `frames` and `functions` are the objects that a script passed in place of paths."""

    folders: Sequence[Path]
    frames: Sequence[Any] = ()
    functions: Mapping[str, Any] = field(default_factory=dict)
    data: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # where a source keeps what it has packed
    _code: dict[str, bytes] = field(default_factory=dict)

    def code(self, path: str) -> bytes:
        """A class or function as workers receive it."""
        if path not in self._code:
            found = self.functions[path] if path in self.functions else find(path, self.folders)
            self._code[path] = pack(path, found, self.folders)
        return self._code[path]

    @property
    def digests(self) -> dict[str, dict[str, str]]:
        """Those of the user's code that has been packed, by dotted path."""
        return {path: digests for path, packed in self._code.items() if (digests := digests_of(packed))}

    def copy(self) -> "WorkerPayloads":
        return replace(self, _code=dict(self._code))


def take_frames(config: Any, frames: list[Any]) -> Any:
    """A config holds only plain values. Each DataFrame in it moves to `frames`, and leaves its number there, from 1."""
    if isinstance(config, dict):
        return {key: take_frames(entry, frames) for key, entry in config.items()}
    if isinstance(config, list):
        return [take_frames(entry, frames) for entry in config]
    if hasattr(config, "columns") and hasattr(config, "shape"):
        frames.append(config)
        return len(frames)
    return config
