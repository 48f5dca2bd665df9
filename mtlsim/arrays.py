"""Array types, and the decorator that compiles loops over them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import platformdirs
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Points = Any  # a row for each point: an Array, or a SciPy sparse matrix or array in CSR format
Function = TypeVar("Function", bound=Callable[..., Any])
LONGEST_CALL = 1e8  # nanoseconds of work in one call to compiled code, which Ctrl-C cannot interrupt


def compiled(function: Function) -> Function:
    """Compile with Numba, caching in the user's cache folder and not in the installed package.

    The function must write arrays through its arguments and not return them: Numba builds a returned array by calling
    Python, and a Ctrl-C that lands there comes out as a SystemError.
    """
    import numba  # not above, since checking a config needs only the types here

    config: Any = numba.config
    previous = config.CACHE_DIR
    config.CACHE_DIR = previous or platformdirs.user_cache_dir("mtlsim")
    try:
        # These flags let sums and maxima vectorise; infinities keep their meaning.
        flags = {"reassoc", "contract", "nsz", "arcp"}
        # Without inlining, a call reaches one copy of a loop when just compiled, and another, which rounds
        # differently, when read from the cache. A first run would then differ from every later one.
        return cast(Function, numba.njit(cache=True, fastmath=flags, error_model="numpy", forceinline=True)(function))
    finally:
        config.CACHE_DIR = previous


def dense(X: Points) -> Array:
    """X as an ordinary array."""
    return X.toarray() if sparse.issparse(X) else X


def squared_norms(X: Points) -> Array:
    """‖x‖² for each row."""
    return np.asarray(X.power(2).sum(axis=1)).ravel() if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
