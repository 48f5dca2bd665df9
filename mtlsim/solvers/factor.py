"""Dense factorisations in pieces. One call to LAPACK cannot be interrupted, so none may run for long."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dgetrf, dgetrs, dpotrf

from mtlsim.arrays import Array

WHOLE = 3000  # the largest matrix that is factored in one call
PANEL = 768
LARGEST_PRODUCT = 5_000_000_000  # multiplications in one matrix product
Solver = Callable[[Array], Array]


def cholesky(A: Array) -> Array:
    """The factor of the positive definite matrix in A's upper triangle, as the lower triangle of A.T, in place."""
    L = A.T  # in LAPACK's order, so nothing is copied
    if len(L) <= WHOLE:
        L = _cholesky(L)
    else:
        for start in range(0, len(L), PANEL):
            panel, below = slice(start, start + PANEL), slice(start + PANEL, None)
            for first in range(0, start, 2 * PANEL):
                done = slice(first, min(first + 2 * PANEL, start))
                L[start:, panel] -= (L[panel, done] @ L[start:, done].T).T
            L[panel, panel] = corner = _cholesky(L[panel, panel])
            L[below, panel] = dtrsm(1.0, corner, L[below, panel], side=1, lower=True, trans_a=True)
    return L


def _cholesky(A: Array) -> Array:
    L, info = dpotrf(A, lower=True, overwrite_a=True, clean=False)
    if info:
        raise np.linalg.LinAlgError("the Newton system lost definiteness to rounding")
    return L


def lu_solver(A: Array) -> Solver:
    """A solver for a symmetric matrix whose leading blocks are regular. It overwrites A."""
    if len(A) <= 2 * WHOLE // 3:
        lu, order, _ = dgetrf(A)
        return lambda rhs: dgetrs(lu, order, rhs)[0]
    solve_corner, rest = lu_solver(A[:PANEL, :PANEL]), A[PANEL:, PANEL:]
    reduced = solve_corner(A[:PANEL, PANEL:])
    for start in range(0, len(rest), PANEL):
        rest[start : start + PANEL] -= A[PANEL + start : 2 * PANEL + start, :PANEL] @ reduced
    solve_rest = lu_solver(rest)

    def solve(rhs: Array) -> Array:
        tail = solve_rest(rhs[PANEL:] - reduced.T @ rhs[:PANEL])
        return np.concatenate([solve_corner(rhs[:PANEL]) - reduced @ tail, tail])

    return solve
