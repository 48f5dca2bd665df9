"""Array types, and the decorator that compiles loops over them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile with Numba, caching in the user's cache folder and not in the installed package."""
    config: Any = numba.config
    previous = config.CACHE_DIR
    config.CACHE_DIR = previous or platformdirs.user_cache_dir("mtlsim")
    try:
        # These flags let sums and maxima vectorise; infinities keep their meaning.
        flags = {"reassoc", "contract", "nsz", "arcp"}
        return cast(Function, numba.njit(cache=True, fastmath=flags, error_model="numpy")(function))
    finally:
        config.CACHE_DIR = previous
