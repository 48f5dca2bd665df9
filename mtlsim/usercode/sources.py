"""Which files are the user's own, which of them a module imports, and importing them as they were when read."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

_LIBRARIES = (Path(__file__).resolve().parents[1], Path(sysconfig.get_path("stdlib")).resolve())


class SourceFile(NamedTuple):
    """The file of one of the user's modules, as it was when read."""

    path: Path
    content: bytes

    @property
    def digest(self) -> str:
        return text_digest(self.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def is_own(file: str | None) -> bool:
    """Whether a module's file is Python source that is neither installed nor mtlsim's."""
    if (
        not isinstance(file, str)
        or not file.endswith(".py")
        or {"site-packages", "dist-packages"} & {*Path(file).parts}
    ):
        return False
    return not any(map(Path(file).resolve().is_relative_to, _LIBRARIES))


def search_folders(folders: Sequence[Path]) -> list[str]:
    return [str(folder) for folder in (Path.cwd(), *folders)]


def own_sources(roots: Iterable[str], folders: Sequence[Path]) -> dict[str, SourceFile]:
    """The user's modules among these, and all of theirs that these import anywhere, with the imported ones first."""
    sources: dict[str, SourceFile] = {}
    visited = {"", "__main__"}

    def visit(name: str) -> None:
        if name in visited:
            return
        visited.add(name)
        visit(name.rpartition(".")[0])
        spec = _locate(name, folders)
        if spec and is_own(spec.origin) and (path := Path(str(spec.origin))).is_file():
            source = SourceFile(path.resolve(), path.read_bytes())
            for imported in _imports(source.content, name if path.stem == "__init__" else name.rpartition(".")[0]):
                visit(imported)
            sources[name] = source

    for root in roots:
        visit(root)
    return sources


def _locate(name: str, folders: Sequence[Path]) -> ModuleSpec | None:
    """Where a module would be imported from, if it is not a library that is loaded. Nothing is imported."""
    loaded = getattr(sys.modules.get(name), "__spec__", None)
    if loaded and loaded.origin and not is_own(loaded.origin):
        return None
    parent, _, last = name.rpartition(".")
    if not parent:
        found = PathFinder.find_spec(name, [*sys.path, *search_folders(folders)])
        return found or (loaded if name in sys.modules else find_spec(name))
    package = _locate(parent, folders)
    return PathFinder.find_spec(last, list(package.submodule_search_locations or ())) if package else None


@lru_cache(maxsize=256)
def _imports(content: bytes, package: str) -> list[str]:
    """The names that may be modules in a file's imports, those inside functions included."""
    names = []
    with suppress(SyntaxError):  # Python reports it when the file is imported
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                names += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
                names += [str(name.value).lstrip(".") for name in node.args[:1] if isinstance(name, ast.Constant)]
    return names


@contextmanager
def importable(sources: Mapping[str, SourceFile]) -> Iterator[None]:
    """Import these modules from the text that was read, whatever has become of their files and cached bytecode."""
    sys.meta_path.insert(0, finder := _Finder(sources))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, sources: Mapping[str, SourceFile]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if source := self.sources.get(name):
            return spec_from_file_location(name, source.path, loader=SourceLoader(name, source))
        if any(known.startswith(f"{name}.") for known in self.sources):  # a folder without __init__.py
            return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        return None


class SourceLoader(SourceFileLoader):
    """Runs a file as it was read. As a module's `__loader__`, it tells which text the module came from."""

    def __init__(self, name: str, source: SourceFile) -> None:
        super().__init__(name, str(source.path))
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source.content, self.path, "exec", dont_inherit=True)
