"""Users' own learners, measures and families: finding them by path, hashing them, and sending them to workers."""

import dis
import importlib
import io
import pickle
import pkgutil
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from mtlsim.usercode.sources import (
    SourceFile,
    SourceLoader,
    importable,
    is_own,
    own_sources,
    search_folders,
    text_digest,
)
from mtlsim.validation import ConfigError, suggest


class _Packed(NamedTuple):
    pickled: bytes
    sources: dict[str, SourceFile]
    digests: dict[str, str]


def find(path: str, folders: Sequence[Path] = ()) -> Any:
    """A class or function by its dotted path. Modules in the working folder and in `folders` are found too."""
    module_name, _, attribute = path.rpartition(".")
    if "@" in path or (module_name == "__main__" and not hasattr(sys.modules["__main__"], attribute)):
        raise ConfigError(f"{path} belongs to a script or notebook; run or replay its study from there")
    if not module_name:
        raise ConfigError(f"must be a dotted path, such as my_module.{path or 'name'}")
    search_path = sys.path[:]
    sys.path.extend(search_folders(folders))
    try:
        importlib.invalidate_caches()
        module = _import_current(module_name, own_sources([module_name], folders))
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:] = search_path
    if not hasattr(module, attribute):
        names = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
        raise ConfigError(f"{module_name} has no '{attribute}'; {suggest(attribute, names)}")
    return getattr(module, attribute)


def _import_current(name: str, sources: dict[str, SourceFile]) -> ModuleType:
    """Python imports a name once. Here another folder's module of that name, or an edited one, is read afresh."""
    loaded = {each: _loaded_from(each, source) for each, source in sources.items() if each in sys.modules}
    if any(was.path != sources[each].path for each, was in loaded.items()):
        _forget(sources)
        loaded = {}
    with importable(sources):
        if edited := [was.path.name for each, was in loaded.items() if was.digest != sources[each].digest]:
            warnings.warn(f"{edited[0]} was edited after it was imported, so it is reloaded", stacklevel=2)
            try:
                for each in loaded:
                    importlib.reload(sys.modules[each])
            except BaseException:
                _forget(sources)  # or the old code would pass for the new
                raise
        return importlib.import_module(name)


def _loaded_from(name: str, now: SourceFile) -> SourceFile:
    """A module that the user imported is taken to match its file when it is first seen."""
    module = sys.modules[name]
    if not isinstance(module.__loader__, SourceLoader):
        module.__loader__ = SourceLoader(name, now._replace(path=Path(str(getattr(module, "__file__", ""))).resolve()))
    return module.__loader__.source


def _forget(names: Iterable[str]) -> None:
    packages = {name.partition(".")[0] for name in names}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


def declared_in(package: str, kind: type) -> list[Any]:
    """Every instance of `kind` that the modules of a package hold, so that a new built-in part is one file."""
    folders = importlib.import_module(package).__path__
    modules = [importlib.import_module(f"{package}.{module.name}") for module in pkgutil.iter_modules(folders)]
    found = {id(value): value for module in modules for value in vars(module).values() if isinstance(value, kind)}
    return list(found.values())


def pack(path: str, found: Any, folders: Sequence[Path] = ()) -> bytes:
    """An object as workers receive it. What is not installed travels by value, since they lack its file."""
    registered = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    own = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and is_own(vars(module).get("__file__")) and module.__name__ == name
        if name not in registered
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    pickler = _Pickler(file := io.BytesIO())
    try:
        pickler.dump(found)
    except Exception as error:
        raise ConfigError(f"{path} cannot be sent to a worker: {type(error).__name__}: {error}") from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    sources = own_sources([path.rpartition(".")[0], *sorted(pickler.modules)], folders)
    digests = {f"the function {name}": text_digest(repr(sorted(code))) for name, code in pickler.main.items()}
    for name, source in sources.items():
        depth = name.count(".") + 1 + (source.path.stem == "__init__")
        digests["/".join(source.path.parts[-depth:])] = source.digest
    return pickle.dumps(_Packed(file.getvalue(), sources, digests))


class _Pickler(cloudpickle.Pickler):
    """Notes the modules that an object reaches, and the instructions of its functions in the main script.

    That script also says which study to run, and changes whenever the study is extended. So its file has no digest.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self.main: dict[str, set[str]] = defaultdict(set)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType | FunctionType | type):
            self.modules.add(value.__name__ if isinstance(value, ModuleType) else str(value.__module__))
        if isinstance(value, FunctionType) and value.__module__ == "__main__":
            steps = list(_instructions(value.__code__))
            self.main[value.__qualname__].add(repr(steps))
            self.modules.update(argument for operation, argument in steps if operation == "IMPORT_NAME")
        # cloudpickle sends a function under `functools.cache` by name, and a worker has no main script to look in.
        if isinstance(value, type(_load)) and value.__module__ == "__main__":
            return _with_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        else:
            yield step.opname, sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else step.argval


def _with_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


_load = cache(pickle.loads)


def unpack(packed: bytes) -> Any:
    """What `pack` or `pickle.dumps` was given. Each process loads it once."""
    loaded = _load(packed)
    return _load(loaded.pickled) if isinstance(loaded, _Packed) else loaded


def digests_of(packed: bytes) -> dict[str, str]:
    """A digest of each of the user's files, and functions in the main script, behind what `pack` was given."""
    return _load(packed).digests


def helpers_importable(code: Iterable[bytes]) -> AbstractContextManager[None]:
    """Let packed functions import the user's modules as they were when packed."""
    packs = [loaded for loaded in map(_load, code) if isinstance(loaded, _Packed)]
    return importable({name: source for each in packs for name, source in each.sources.items()})
