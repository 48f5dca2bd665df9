"""Compiling loops with Numba, which is imported when the first of them runs. Checking a config runs none."""

import functools
import os
import pickle
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import platformdirs

from mtlsim.collector import collector_paused
from mtlsim.intrinsics import register_intrinsics

Function = TypeVar("Function", bound=Callable[..., Any])
LONGEST_CALL = 1e8  # nanoseconds of work in one call to compiled code, which Ctrl-C cannot interrupt
_cache_setting = threading.Lock()


class _Deferred:
    """A Numba function that is made when Python, or another such function, first calls it."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._has_run = functools.cache(make), False

    def __call__(self, *arguments: Any) -> Any:
        if self._has_run:
            return self._make()(*arguments)
        self._has_run = True
        with collector_paused():
            return self._make()(*arguments)

    @property
    def _numba_type_(self) -> Any:
        return self._make()._numba_type_


def compiled(function: Function) -> Function:
    """Compile with Numba, caching in the user's cache folder and not in the installed package.

    The function must write arrays through its arguments and not return them: Numba builds a returned array by calling
    Python, and a Ctrl-C that lands there comes out as a SystemError.
    """
    return cast(Function, _Deferred(lambda: _cached(function)))


def compiled_in_place(function: Function) -> Function:
    """The same for a function that makes no array. Without reference counts, it compiles sooner."""
    return cast(Function, _Deferred(lambda: _cached(function, _nrt=False)))


def inlined(function: Function) -> Function:
    """A part of compiled functions that makes no array, and that Python never calls. It is cached within them."""
    return cast(Function, _Deferred(lambda: _dispatcher(function, no_cpython_wrapper=True, _nrt=False)))


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    import numba

    register_intrinsics()
    # These flags let sums and maxima vectorise; infinities keep their meaning.
    flags = {"reassoc", "contract", "nsz", "arcp"}
    # Without inlining, a call reaches one copy of a loop when just compiled, and another, which rounds differently,
    # when read from the cache. A first run would then differ from every later one.
    options |= {"forceinline": True, "no_cfunc_wrapper": True}
    return numba.njit(fastmath=flags, error_model="numpy", **options)(function)


def _cached(function: Callable[..., Any], **options: bool) -> Any:
    """The cache only saves time, so the function is compiled afresh if it is damaged or cannot be written."""
    import numba
    from numba.core.caching import FunctionCache

    class ForgivingCache(FunctionCache):
        def load_overload(self, *arguments: Any) -> Any:
            try:
                return super().load_overload(*arguments)
            except Exception:  # unpickling a damaged file can raise nearly anything
                with suppress(OSError):
                    self.flush()
                return None

        def save_overload(self, *arguments: Any) -> None:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                super().save_overload(*arguments)

    dispatcher = _dispatcher(function, **options)
    if dispatcher is function:  # the compiler is turned off
        return function
    # Two kinds of processor that write one cache at once can leave each other's machine code under their own names.
    processor = f"{zlib.crc32(repr(dispatcher.targetctx.codegen().magic_tuple()).encode()):08x}"
    config: Any = numba.config
    with _cache_setting:
        previous = config.CACHE_DIR
        config.CACHE_DIR = os.path.join(previous or platformdirs.user_cache_dir("mtlsim"), processor)
        try:
            with suppress(RuntimeError):  # no folder can be written
                dispatcher._cache = ForgivingCache(function)
        finally:
            config.CACHE_DIR = previous
    return dispatcher
