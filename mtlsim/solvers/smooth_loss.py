"""Newton's method for a smooth loss under a coupling, on the weights of features or on the dual variables.

Conjugate gradients find each step, as in Lin, Weng and Keerthi, "Trust Region Newton Method for Large-Scale Logistic
Regression". A factorisation becomes their preconditioner once they have cost as much as it does. So an easy problem
never pays for one, and a hard one pays at most twice. Costs are in nanoseconds by a fixed model, so no fit depends
on a clock.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dpotrs

from mtlsim.arrays import Array, Points, chunks
from mtlsim.kernels import TILE_ROWS, Kernel
from mtlsim.losses import SmoothLoss
from mtlsim.solvers.design import Design
from mtlsim.solvers.factor import LARGEST_PRODUCT, Solver, cholesky
from mtlsim.solvers.features import linear_rank
from mtlsim.solvers.lowrank import (
    MAX_BLOCK_ENTRIES,
    FeatureSpace,
    feature_limit,
    has_low_rank,
    rank_limit,
    residual_target,
    solve_on_features,
)
from mtlsim.solvers.newton import TwoCouplings, WeightPenalty, newton_solver
from mtlsim.solvers.problem import Iterate, Problem, Solution
from mtlsim.solvers.warm import WarmStart

MAX_STEPS, MAX_STALLS, FEW_POINTS = 200, 8, 500
MIN_PRODUCTS, MAX_PRODUCTS = 6, 2000  # of conjugate gradients in one Newton step
FEWEST_PRODUCTS, WORTH_FACTORING = 2, 35  # what a step needs at best, and what a quadratic loss needs as a rule
SMALL_PROBLEM, MAX_FACTORED = 1500, 12_000  # points: G is formed at once, and may be formed at all (2 × 1.2 GB)
STORED_ENTRIES = 2.5e8  # of the kernel matrices: 2 GB
PRECONDITIONER_RANK = 1000
SLOW = 0.1  # a step that leaves more than this share of the gap
POINTS_PER_FEATURE = 100  # of each task, which give a factorisation as much as it needs
FLAT = 1e-3  # a point whose curvature is this far below the penalty's hardly bends the objective


class System(ABC):
    """Unknowns u, on which the values f(x_i) depend linearly and the penalty quadratically."""

    def __init__(self) -> None:
        self.spent = 0  # products with the Hessian since the last factorisation
        self.factored: Solver | None = None
        self.factored_at: Array | None = None  # the curvature that it used
        self.exact = False  # whether a factorisation must use every point

    @abstractmethod
    def values(self, u: Array) -> Array:
        """f(x_i) at each point."""

    @abstractmethod
    def inner(self, u: Array, v: Array, values_of_v: Array) -> float:
        """The inner product in which the penalty is the squared norm."""

    @abstractmethod
    def residual(self, u: Array, beta: Array) -> tuple[Array, float]:
        """What u lacks of being the functions that β defines, and the duality gap, which is its squared norm."""

    @abstractmethod
    def equations(self, residual: Array, curvature: Array) -> tuple[Solver, Array, Solver]:
        """The Newton step's symmetric system: its product, its right side, and a preconditioner that is free."""

    @abstractmethod
    def factor_cost(self, curvature: Array) -> float:
        """What the next factorisation costs, in products. It is infinite if none would help."""

    @abstractmethod
    def factor(self, curvature: Array) -> Solver:
        """An approximate inverse of the symmetric system."""

    def step(self, residual: Array, curvature: Array, reduction: float) -> Array:
        """A Newton step, whose squared residual is smaller by this factor unless a factorisation falls due."""
        if self.factor_cost(curvature) <= self.spent + FEWEST_PRODUCTS:
            self.spent, self.factored_at = 0, curvature
            try:
                self.factored = self.factor(curvature)
            except np.linalg.LinAlgError:
                self.factored = None
        product, right, precondition = self.equations(residual, curvature)
        most = int(np.clip(self.factor_cost(curvature) - self.spent, MIN_PRODUCTS, MAX_PRODUCTS))
        step, used = _conjugate_gradients(product, right, self.factored or precondition, reduction, most)
        # Easy steps are forgotten, since the last few of them would not repay a factorisation.
        self.spent = used + (self.spent if used == most else self.spent // 2)
        return step

    def is_factored_at(self, curvature: Array) -> bool:
        return self.factored_at is not None and np.array_equal(curvature, self.factored_at)


class WeightSystem(System):
    """The unknowns are each task's weights on finite features."""

    def __init__(self, design: Design, penalty: WeightPenalty) -> None:
        super().__init__()
        self.design, self.penalty = design, penalty
        product = 1e5 + (4 if sparse.issparse(design.values) else 1) * design.values.size + 10 * design.points
        product += 20 * design.tasks * design.rank
        self.cost = _factor_work(design.points, design.rank, design.tasks, penalty) / product

    def values(self, u: Array) -> Array:
        return self.design.predict(u)

    def inner(self, u: Array, v: Array, values_of_v: Array) -> float:
        return float(np.vdot(u, self.penalty.penalise(v)))

    def residual(self, u: Array, beta: Array) -> tuple[Array, float]:
        residual = self.design.collect(beta) - 2 * self.penalty.penalise(u)
        return residual, 0.25 * float(np.vdot(residual, self.penalty.spread(residual)))

    def equations(self, residual: Array, curvature: Array) -> tuple[Solver, Array, Solver]:
        def product(u: Array) -> Array:
            return 2 * self.penalty.penalise(u) + self.design.collect(curvature * self.design.predict(u))

        return product, residual, self.penalty.spread

    def factor_cost(self, curvature: Array) -> float:
        return np.inf if self.is_factored_at(curvature) else self.cost

    def step(self, residual: Array, curvature: Array, reduction: float) -> Array:
        if self.factor_cost(curvature) <= self.spent + FEWEST_PRODUCTS:  # a new factorisation needs no products
            with suppress(np.linalg.LinAlgError):
                self.factored, self.factored_at, self.spent = self.factor(curvature), curvature, 0
                return self.factored(residual)
        return super().step(residual, curvature, reduction)

    def factor(self, curvature: Array) -> Solver:
        design = self.design
        every = int(np.diff(design.edges).min() // (POINTS_PER_FEATURE * max(design.rank, 10)))
        if every > 1 and not (self.exact or sparse.issparse(design.values)):
            design = Design(design.values[:, ::every], design.task[::every], design.tasks)
            curvature = every * curvature[::every]
        solve = newton_solver(design, self.penalty, curvature)
        return lambda right: solve(0.5 * self.penalty.spread(right))


def _factor_work(points: int, rank: int, tasks: int, penalty: WeightPenalty) -> float:
    """Nanoseconds to factor the Newton system on features; infinite if it does not fit in memory."""
    if isinstance(penalty, TwoCouplings):
        own, shared = (rank if penalty.first.own.any() else rank - penalty.split), 1
    else:
        own, shared = rank, penalty.loadings.shape[1]
    if max(tasks * own * rank, (shared * rank) ** 2) > MAX_BLOCK_ENTRIES:
        return np.inf
    return points * rank * (2 + rank / 25) + tasks * (1e4 + own * rank**2 / 10) + (shared * rank) ** 3 / 15


class KernelSystem(System):
    """The unknowns are the coefficients β of f = ½ G β. The system is (1/curvature + ½ G) Δβ = residual/curvature.

    Its first preconditioner puts features of low rank in the kernel's place, as in Cutajar, Osborne, Cunningham and
    Filippone, "Preconditioning Kernel Matrices". Its second is the Cholesky factor.
    """

    def __init__(self, problem: Problem, tol: float, memory: WarmStart) -> None:
        super().__init__()
        self.problem, self.n = problem, len(problem.y)
        self.half_G = self._whole() if self.n <= SMALL_PROBLEM and not problem.kernel.is_linear else None
        self.products = [] if self.half_G is not None else [_GramProduct(term) for term in problem.terms]
        self.product_work = 5e4 + (sum(product.work for product in self.products) or 0.25 * self.n**2)
        self.rank = min(PRECONDITIONER_RANK, rank_limit(problem), self.n // 10)
        self.features = partial(FeatureSpace, problem, memory, residual_target(problem, tol), self.rank, False)
        self.tried_features = self.n <= 2 * SMALL_PROBLEM

    def values(self, u: Array) -> Array:
        if self.half_G is not None:
            return _symmetric_product(self.half_G, u)
        return 0.5 * np.sum([product(u) for product in self.products], axis=0)

    def inner(self, u: Array, v: Array, values_of_v: Array) -> float:
        return 0.5 * float(u @ values_of_v)

    def residual(self, u: Array, beta: Array) -> tuple[Array, float]:
        return beta - u, abs(self.inner(beta - u, beta - u, self.values(beta - u)))

    def equations(self, residual: Array, curvature: Array) -> tuple[Solver, Array, Solver]:
        return lambda u: u / curvature + self.values(u), residual / curvature, lambda right: curvature * right

    def step(self, residual: Array, curvature: Array, reduction: float) -> Array:
        # Where the loss is flat, the step is the residual. Left in the system, such points would swamp the others.
        known = np.where(curvature * self.problem.diagonal < FLAT, residual, 0)
        if known.any():
            residual = residual - known - curvature * self.values(known)
        return known + super().step(residual, curvature, reduction)

    def factor_cost(self, curvature: Array) -> float:
        if self._next_is_cholesky:
            if self.half_G is not None and self.is_factored_at(curvature):
                return np.inf
            forming = 0 if self.half_G is not None else self.n * max(8 * self.n, self.problem.X.size / 20)
            return (forming + 3 * self.n**2 + self.n**3 / 90) / self.product_work
        if self.is_factored_at(curvature):
            return np.inf
        finding = 0 if self.tried_features else (self.n / 10 + 500) * self.rank**2
        return (
            finding + _factor_work(self.n, self.rank, self.problem.tasks, self.problem.coupling)
        ) / self.product_work

    def factor(self, curvature: Array) -> Solver:
        if self._next_is_cholesky:
            if self.half_G is None:
                self.products, self.half_G, self.product_work = [], self._whole(), 5e4 + 0.25 * self.n**2
            self.factored = None  # frees the last factor
            matrix = self.half_G.copy()
            np.fill_diagonal(matrix, matrix.diagonal() * (1 + 2e-16 * self.n) + 1 / curvature)
            L = cholesky(matrix)
            return lambda right: dpotrs(L, right, lower=True)[0]
        self.tried_features, space = True, self.features()
        solve = newton_solver(space.design, space.penalty, curvature)

        def woodbury(right: Array) -> Array:
            weights = solve(0.5 * space.penalty.spread(space.design.collect(curvature * right)))
            return curvature * (right - space.design.predict(weights))

        return woodbury

    @property
    def _next_is_cholesky(self) -> bool:
        return self.tried_features and self.n <= MAX_FACTORED

    def _whole(self) -> Array:
        problem = self.problem
        if problem.kernel.is_linear and problem.task_kernel is None and self.n * problem.X.size <= LARGEST_PRODUCT:
            whole = problem.kernel(problem.X, problem.X)  # a symmetric product, at half the cost
            whole *= 0.5 * problem.coupling.between(problem.task, problem.task)
            return whole
        return self.problem.gram(np.arange(self.n), np.arange(self.n))


class _GramProduct:
    """β ↦ G β for one kernel: a product within each task, and one over all points for what the tasks share."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.work = problem, 0.0
        self.room = STORED_ENTRIES
        self.whole = self._product(problem.kernel, problem.X) if problem.coupling.loadings.size else None
        self.work *= problem.coupling.loadings.shape[1]
        blocks = zip(problem.blocks, problem.coupling.own, strict=True)
        self.blocks = [(rows, own, self._product(problem.kernel, X)) for (rows, X), own in blocks if own and X.shape[0]]

    def __call__(self, beta: Array) -> Array:
        out, coupling = np.zeros(len(beta)), self.problem.coupling
        if self.whole:
            for loadings, sign in zip(coupling.loadings[self.problem.task].T, coupling.signs, strict=True):
                out += sign * loadings * self.whole(loadings * beta)
        for rows, own, product in self.blocks:
            out[rows] += own * product(beta[rows])
        return out

    def _product(self, kernel: Kernel, X: Points) -> Solver:
        entries = X.shape[0] ** 2
        if kernel.is_linear:
            self.work += 1e4 + 2 * X.size
            return partial(kernel.apply, X, X)
        if entries > self.room:
            self.work += 3 * entries
            return partial(kernel.against(X).combine, X)
        self.room, self.work = self.room - entries, self.work + 3e3 + 0.25 * entries
        K = np.empty((X.shape[0], X.shape[0]))
        for rows in chunks(len(K), 2 * TILE_ROWS):
            kernel.against(X[rows.start :]).block(X[rows], K[rows, rows.start :])
        return partial(_symmetric_product, K)


def _symmetric_product(upper: Array, vector: Array) -> Array:
    """Reading only the upper triangle halves the time, which is that of the memory."""
    return dsymv(1.0, upper.T, vector, lower=True)


def newton(
    system: System, problem: Problem, tol: float, start: Array, offset: Array | float = 0.0, aim: float | None = None
) -> Iterate:
    """Minimise Σ c ℓ(y, offset + f) + Ω(f), until the relative gap is `tol` or rounding stops the progress.

    It goes on towards a smaller `aim` while every step gains. On a few points, where that costs little, the aim is
    tol², which makes f itself accurate to about `tol`.
    """
    loss, y, c = problem.loss, problem.y, problem.c
    aim = aim or (tol**2 if len(y) < FEW_POINTS else tol)
    assert isinstance(loss, SmoothLoss)
    u, best, stalls, caution, primal, previous = start, None, 0, 1e-2, np.inf, np.inf
    values = system.values(u) if u.any() else np.zeros(len(y))
    beta = -c * loss.derivative(y, values + offset)
    if loss.quadratic and system.factored_at is None:  # one factorisation solves it, so it is worth more products
        system.exact, system.spent = True, WORTH_FACTORING
    for steps in range(MAX_STEPS):
        f = values + offset
        residual, gap = system.residual(u, beta)
        if not tol * primal < gap <= SLOW * previous:  # otherwise this iterate is sure to be improved on
            primal = float(c @ loss.value(y, f)) + system.inner(u, u, values)
            if best is None or gap < best.primal - best.dual or primal < best.primal * (1 - 1e-12):
                best = Iterate(u, beta * loss.dual_signs(y), primal, primal - gap, steps)
            if not gap > aim * primal or stalls > (0 if gap <= tol * primal else MAX_STALLS):
                break
        system.exact |= steps > 2 and gap > SLOW * previous
        # Far from the solution, a step for a loss that is not quadratic need not be accurate.
        reduction = max(0.3 * aim * primal / gap, 0 if loss.quadratic else gap / primal)
        curvature = c * np.maximum(loss.curvature(y, f), 1e-12)
        step = system.step(residual, curvature, max(min(reduction, caution), 1e-24))
        change = system.values(step)
        linear, square = 2 * system.inner(u, step, change), 2 * system.inner(step, step, change)
        length, decrease, beta = _line_search(problem, f, beta, change, linear, square)
        if length < 0.1 and gap > tol * primal:  # the step was too rough, or its factorisation too old
            caution, system.spent = 1e-2 * caution, 4 * system.spent + MIN_PRODUCTS
        stalls += not decrease > 1e-15 * primal
        u, values, previous = u + length * step, values + length * change, gap
    assert best is not None
    return best


def _line_search(
    problem: Problem, f: Array, beta: Array, change: Array, linear: float, square: float
) -> tuple[float, float, Array]:
    """A length up to 1 near the minimum, about twice the decrease, and β there. It reads slopes, which round less."""
    assert isinstance(problem.loss, SmoothLoss)
    start = linear - float(beta @ change)
    if not start < 0:
        return 0.0, 0.0, beta
    low, high, length = 0.0, 2.0, 0.0
    for _ in range(60):
        length = (low + high) / 2
        beta = -problem.c * problem.loss.derivative(problem.y, f + length * change)
        end = linear + length * square - float(beta @ change)
        if end <= -0.05 * start and (length == 1 or end >= 0.2 * start):
            break
        low, high = (length, high) if end < 0 else (low, length)
    return length, -start * length, beta


def _conjugate_gradients(
    product: Callable[[Array], Array], right: Array, precondition: Solver, reduction: float, most: int
) -> tuple[Array, int]:
    """The solution and the number of products. The residual is measured in the preconditioner's norm."""
    solution, residual, direction = np.zeros(right.shape), right, precondition(right)
    first = size = float(np.vdot(residual, direction))
    for used in range(1, most + 1):
        pushed = product(direction)
        bend = float(np.vdot(direction, pushed))
        if not (bend > 0 and size > 0):
            break
        solution += size / bend * direction
        residual = residual - size / bend * pushed
        improved = precondition(residual)
        previous, size = size, float(np.vdot(residual, improved))
        if size <= reduction * first:
            return solution, used
        direction = improved + size / previous * direction
    return solution, most


def solve_lowrank(problem: Problem, tol: float, memory: WarmStart) -> Solution:
    """Solve on features, at a cost that is linear in the points and in the tasks."""

    def method(space: FeatureSpace, rtol: float, start: Array | None) -> Iterate:
        start = np.zeros((problem.tasks, space.design.rank)) if start is None else start
        return newton(WeightSystem(space.design, space.penalty), problem, rtol, start)

    return solve_on_features(problem, tol, memory, method, feature_limit(problem), explicit=True)


def solve_dual(problem: Problem, tol: float, memory: WarmStart) -> Solution:
    """Solve on the dual variables, for a kernel of any rank."""
    system, signs = KernelSystem(problem, tol, memory), problem.loss.dual_signs(problem.y)
    start = np.zeros(len(signs))
    if memory.start is not None:  # under another penalty, a multiple of the last β is a better start than β itself
        assert isinstance(problem.loss, SmoothLoss)
        last = memory.start * problem.c * signs
        values = system.values(last)
        at_zero = -problem.c * problem.loss.derivative(problem.y, start)
        start = last * _line_search(problem, start, at_zero, values, 0.0, float(last @ values))[0]
    found = newton(system, problem, tol, start)
    functions = problem.functions(found.weights * signs)
    return Solution(functions, found.alpha, found.primal, max(found.dual, 0.0), "dual", found.iterations)


def solve_auto(problem: Problem, tol: float, memory: WarmStart) -> Solution:
    """Solve on features if they are few; if that path falls short on a small problem, try the other too."""
    n = len(problem.y)
    if all(term.kernel.is_linear for term in problem.terms):
        # Without a factorisation to gain, a step on the weights takes fewer products even if they outnumber the rows.
        most = 3 * n if problem.tasks == 1 and not problem.loss.quadratic else n / problem.tasks ** (1 / 3)
        use_features = n > MAX_FACTORED or sum(linear_rank(term) for term in problem.terms) <= most
    else:
        use_features = has_low_rank(problem, tol, memory, feature_limit(problem))
    first, second = (solve_lowrank, solve_dual) if use_features else (solve_dual, solve_lowrank)
    solution = first(problem, tol, memory)
    if solution.gap <= tol or n > 2 * SMALL_PROBLEM:
        return solution
    return min(solution, second(problem, tol, memory), key=lambda found: found.gap)
