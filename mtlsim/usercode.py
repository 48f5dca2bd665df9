"""Users' own learners, measures and families: finding them by dotted path, sending them to workers, noticing edits."""

import ast
import hashlib
import importlib
import inspect
import pickle
import pkgutil
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from mtlsim.validation import ConfigError, suggest

_LIBRARIES = (Path(__file__).resolve().parent, Path(sysconfig.get_path("stdlib")).resolve())
# The users' modules that were imported here, each with the digest that its file had then.
_imported: dict[str, str] = {}
_imported_from: list[str] = []


def find(path: str, folders: Sequence[Path] = ()) -> Any:
    """A class or function by its dotted path. Modules in the working folder and in `folders` are found too."""
    module_name, _, attribute = path.rpartition(".")
    if not module_name:
        raise ConfigError(f"must be a dotted path, such as my_module.{path or 'name'}")
    module = _import(module_name, [str(folder) for folder in (Path.cwd(), *folders)])
    if not hasattr(module, attribute):
        names = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
        raise ConfigError(f"{module_name} has no '{attribute}'; {suggest(attribute, names)}")
    return getattr(module, attribute)


def declared_in(package: str, kind: type) -> list[Any]:
    """Every instance of `kind` that the modules of a package hold, so that a new built-in part is one file."""
    folders = importlib.import_module(package).__path__
    modules = [importlib.import_module(f"{package}.{module.name}") for module in pkgutil.iter_modules(folders)]
    found = {id(value): value for module in modules for value in vars(module).values() if isinstance(value, kind)}
    return list(found.values())


def pack(path: str, found: Any) -> bytes:
    """An object as workers receive it. What is not installed travels by value, since they lack its file."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _own_modules(path, found) if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(found)
    except Exception as error:
        raise ConfigError(f"{path} cannot be sent to a worker: {type(error).__name__}: {error}") from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


unpack = cache(pickle.loads)


def fingerprint(path: str, found: Any) -> dict[str, str]:
    """A digest of each of the user's files behind an object, by file name. Installed code has none."""
    digests = {}
    for module in _own_modules(path, found):
        if module.__name__ != "__main__":
            parts = Path(str(module.__file__)).parts
            depth = module.__name__.count(".") + 1 + hasattr(module, "__path__")
            digests["/".join(parts[-depth:])] = _file_digest(module)
        elif getattr(found, "__module__", None) == "__main__" and (inspect.isclass(found) or inspect.isfunction(found)):
            # The rest of a script also says which study to run, and changes whenever that is extended.
            digests[f"{found.__name__} in the main script"] = _digest(inspect.getsource(found))
    return digests


def _import(name: str, folders: list[str]) -> ModuleType:
    _forget_outdated(name.partition(".")[0], folders)
    search_path, wrote_bytecode, before = sys.path[:], sys.dont_write_bytecode, set(sys.modules)
    sys.path.extend(folders)
    sys.dont_write_bytecode = True  # cached bytecode misses an edit of the same length within a second
    try:
        importlib.invalidate_caches()
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot import {name}: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, wrote_bytecode
        for new in sys.modules.keys() - before:
            if _is_own(sys.modules[new]):
                _imported[new] = _file_digest(sys.modules[new])


def _forget_outdated(top: str, folders: list[str]) -> None:
    """Python imports a name once. Here another folder's module of that name, or an edited one, is read afresh."""
    edited = any(name in sys.modules and _file_digest(sys.modules[name]) != was for name, was in _imported.items())
    if edited or folders != _imported_from:
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()
        _imported_from[:] = folders
    loaded = sys.modules.get(top)
    if top != "__main__" and top not in _imported and loaded is not None and _is_own(loaded):
        wanted = PathFinder.find_spec(top, [*sys.path, *folders])
        if wanted and wanted.origin and Path(wanted.origin).resolve() != Path(str(loaded.__file__)).resolve():
            for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                del sys.modules[name]


def _is_own(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    if not isinstance(file, str) or not file.endswith(".py"):
        return False
    path = Path(file).resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, _LIBRARIES))
    return path.is_file() and not installed


def _own_modules(path: str, found: Any) -> list[ModuleType]:
    """The user's modules that hold an object, and those of theirs that these import."""
    pending = [path.rpartition(".")[0], getattr(found, "__module__", "")]
    modules: dict[str, ModuleType] = {}
    while pending:
        name = pending.pop()
        if name not in modules and _is_own(sys.modules.get(name)):
            modules[name] = sys.modules[name]
            pending += _imports(modules[name])
    return [modules[name] for name in sorted(modules)]


def _imports(module: ModuleType) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(Path(str(module.__file__)).read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    return names


def _file_digest(module: ModuleType) -> str:
    path = Path(str(module.__file__))
    return _digest(path.read_text(encoding="utf-8-sig", errors="replace")) if path.is_file() else ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
