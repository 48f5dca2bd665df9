"""Methods that meet a penalty only through its proximal map, so that its zeros are exact.

Any β gives a lower bound, so each method stops on a duality gap.
"""

from collections import deque
from itertools import pairwise

import numpy as np

from mtlsim.arrays import Array
from mtlsim.losses import SmoothLoss
from mtlsim.solvers.coupling import Coupling
from mtlsim.solvers.design import Design
from mtlsim.solvers.interior import interior_point
from mtlsim.solvers.lowrank import MAX_BLOCK_ENTRIES
from mtlsim.solvers.problem import Iterate, Problem
from mtlsim.solvers.selective.penalties import Penalty, Shrunk, spectrum
from mtlsim.solvers.smooth_loss import STORED_ENTRIES, WeightSystem, newton

GRADIENT_STEPS, MAX_GRADIENT_STEPS = 300, 20_000  # before ADMM takes over, and where it cannot
GAP_EVERY = 5
MAX_ADMM_STEPS, PATIENCE = 2000, 100  # in all, and without a smaller gap
ANDERSON_MEMORY = 10
MIN_WORKING_SET, MAX_ROUNDS = 30, 50


class Coordinates:
    """Functions as their weights on features, with a row for each task."""

    def __init__(self, design: Design) -> None:
        self.predict, self.collect, self.shape = design.predict, design.collect, (design.tasks, design.rank)

    def inner(self, U: Array, V: Array) -> float:
        return float(np.vdot(U, V))

    def orthonormal(self, V: Array) -> Array:
        """The functions' coordinates in an orthonormal basis."""
        return V

    def shrink(self, penalty: Penalty, V: Array, rho: float) -> Shrunk:
        return penalty.shrink(V, rho)


class KernelSections:
    """The same for a kernel of high rank: a function is its coefficients on the points, and then its values there."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n = problem, len(problem.y)
        self.shape, self.kernel_rows = (problem.tasks, 2 * self.n), problem.kernel.against(problem.X)
        self.K = self.kernel_rows.block(problem.X) if self.n**2 <= STORED_ENTRIES else None
        self.rows = [slice(*pair) for pair in pairwise(np.searchsorted(problem.task, np.arange(problem.tasks + 1)))]

    def predict(self, V: Array) -> Array:
        return V[self.problem.task, self.n + np.arange(self.n)]

    def collect(self, beta: Array) -> Array:
        Z = np.zeros(self.shape)
        for z, rows in zip(Z, self.rows, strict=True):
            z[rows] = own = beta[rows]
            z[self.n :] = self.kernel_rows.combine(self.problem.X[rows], own) if self.K is None else own @ self.K[rows]
        return Z

    def inner(self, U: Array, V: Array) -> float:
        return float(np.vdot(U[:, : self.n], V[:, self.n :]))

    def orthonormal(self, V: Array) -> Array:
        sigma, vectors = spectrum(V[:, : self.n] @ V[:, self.n :].T)
        return vectors * sigma

    def shrink(self, penalty: Penalty, V: Array, rho: float) -> Shrunk:
        coordinates = self.orthonormal(V)
        shrunk = penalty.shrink(coordinates, rho)  # it stays in the span of V's functions
        inverse = (coordinates / np.maximum(np.sum(coordinates**2, axis=0), 1e-300)).T
        return shrunk._replace(weights=shrunk.weights @ inverse @ V)


class Record:
    """The best primal point and the best dual point so far."""

    def __init__(self, problem: Problem, penalty: Penalty, start: Shrunk, values: Array) -> None:
        self.problem, self.penalty, self.steps = problem, penalty, 0
        self.point, self.primal = start, float(problem.c @ problem.losses(values)) + start.value
        self.beta, self.dual = np.zeros(len(values)), 0.0

    def offer_primal(self, point: Shrunk, values: Array) -> None:
        primal = float(self.problem.c @ self.problem.losses(values)) + point.value
        if primal <= self.primal:
            self.point, self.primal = point, primal

    def offer_dual(self, beta: Array, Z: Array) -> None:
        """Under a small ridge, Ω* rises steeply past μ, so a multiple of β that stays below μ may be better."""
        largest = self.penalty.norms(Z).max(initial=0)
        for scale in (1.0, self.penalty.mu / largest) if largest > self.penalty.mu else (1.0,):
            dual = self.problem.dual_loss(scale * beta) - self.penalty.conjugate(scale * Z)
            if dual > self.dual:
                self.beta, self.dual = scale * beta, dual

    @property
    def gap(self) -> float:
        return (self.primal - self.dual) / self.primal

    def iterate(self) -> Iterate:
        alpha = self.beta * self.problem.loss.dual_signs(self.problem.y)
        return Iterate(self.point.weights, alpha, self.primal, self.dual, self.steps, self.point.sizes)


def start_record(
    space: Coordinates | KernelSections, problem: Problem, penalty: Penalty, start: Array | None
) -> Record:
    """A record that holds zero, or nearly these weights."""
    point = space.shrink(penalty, np.zeros(space.shape) if start is None else start, 1e12 * (1 + penalty.mu))
    return Record(problem, penalty, point, space.predict(point.weights))


def accelerated_gradient(space: Coordinates | KernelSections, record: Record, tol: float, steps: int) -> None:
    """Improve the record for a smooth loss, with a step size that adapts and momentum that restarts.

    See Beck and Teboulle, "A Fast Iterative Shrinkage-Thresholding Algorithm for Linear Inverse Problems", and
    O'Donoghue and Candès, "Adaptive Restart for Accelerated Gradient Schemes".
    """
    problem, penalty, loss = record.problem, record.penalty, record.problem.loss
    assert isinstance(loss, SmoothLoss)
    ahead = last = record.point.weights
    values_ahead = last_values = space.predict(last)
    rho, age = 0.0, 0
    for step in range(steps):
        beta = -problem.c * loss.derivative(problem.y, values_ahead)
        Z = space.collect(beta)
        if step % GAP_EVERY == 0:
            record.offer_dual(beta, space.orthonormal(Z))
            if record.gap <= tol:
                return
        # ρ is half the loss's curvature along the step, which starts from that along the gradient.
        rho = 0.9 * rho or 0.5 * loss.max_curvature * float(problem.c @ space.predict(Z) ** 2) / space.inner(Z, Z)
        for _ in range(50):
            point = space.shrink(penalty, ahead + Z / (2 * rho), rho)
            values, move = space.predict(point.weights), point.weights - ahead
            bend = float((beta + problem.c * loss.derivative(problem.y, values)) @ (values - values_ahead))
            length = space.inner(move, move)
            if not bend > 2 * rho * length > 0:
                break
            rho = min(max(1.5 * rho, bend / (2 * length)), 100 * rho)
        record.steps += 1
        if record.steps % GAP_EVERY == 0 or step == 0:
            record.offer_primal(point, values)
        advance = point.weights - last
        age = age + 1 if space.inner(move, advance) >= 0 else 0
        momentum = age / (age + 3)
        ahead, values_ahead = point.weights + momentum * advance, values + momentum * (values - last_values)
        last, last_values = point.weights, values


def admm(design: Design, record: Record, tol: float) -> None:
    """Improve the record for any loss, by turns between the penalty's proximal map and the loss's.

    The loss's map is a fit of independent tasks by a Newton method, so ill-conditioned features do no harm. See Fu,
    Zhang and Boyd, "Anderson Accelerated Douglas-Rachford Splitting".
    """
    problem, penalty = record.problem, record.penalty
    rho = float(np.mean(1 / penalty.quadratic_part(design.tasks).own)) + penalty.mu / 2
    fit, mixer = _LossMap(design, problem, rho), _Anderson()
    centre = fitted = record.point.weights
    least, waited, accuracy = np.inf, 0, 1e-3
    for step in range(1, MAX_ADMM_STEPS):
        fitted, beta = fit(centre, fitted if step > 1 else None, accuracy)
        point = penalty.shrink(2 * fitted - centre, rho)
        record.steps += 1
        record.offer_primal(point, design.predict(point.weights))
        record.offer_dual(beta, design.collect(beta))
        least, waited = (record.gap, 0) if record.gap < 0.9 * least else (least, waited + 1)
        if record.gap <= tol or waited > PATIENCE:
            return
        size, residual = np.linalg.norm(fitted) + 1e-300, point.weights - fitted
        accuracy = min(0.01 * record.gap, 0.01 * np.linalg.norm(residual) / size, accuracy)
        # The method is quickest when the primal point and the scaled dual point are of one size.
        balance = np.clip(np.linalg.norm(fitted - centre) / size, 0.01, 100)
        if step.bit_count() == 1 and not 0.5 < balance < 2:
            rho, centre = rho * balance, fitted - (fitted - centre) / balance
            fit, mixer = _LossMap(design, problem, rho), _Anderson()
        else:
            centre = mixer.next(centre, residual)


class _LossMap:
    """The W that minimises the loss plus ρ‖W − centre‖², with its β."""

    def __init__(self, design: Design, problem: Problem, rho: float) -> None:
        self.design, self.problem, self.coupling = design, problem, Coupling.independent(np.full(design.tasks, rho))
        self.system = WeightSystem(design, self.coupling)

    def __call__(self, centre: Array, near: Array | None, tol: float) -> tuple[Array, Array]:
        problem, offset, start = self.problem, self.design.predict(centre), None if near is None else near - centre
        if problem.loss.smooth:
            tol, start = max(tol, 1e-11), 0 * centre if start is None else start
            found = newton(self.system, problem, tol, start, offset, aim=tol**2)
        else:
            margins = problem.b - problem.y * offset
            found = interior_point(self.design, problem.y, problem.c, margins, self.coupling, max(tol, 1e-12), start)
        return centre + found.weights, found.alpha * problem.loss.dual_signs(problem.y)


class _Anderson:
    """Extrapolates the iteration x ← x + residual from its last steps, and goes back if that did harm."""

    def __init__(self) -> None:
        self.history: deque[tuple[Array, Array]] = deque(maxlen=ANDERSON_MEMORY)  # plain next points, and residuals

    def next(self, x: Array, residual: Array) -> Array:
        if len(self.history) > 1 and np.linalg.norm(residual) > 1.5 * np.linalg.norm(self.history[-1][1]):
            plain = self.history[-1][0]
            self.history.clear()
            return plain
        self.history.append((x + residual, residual.ravel()))
        points, residuals = (np.array(column) for column in zip(*self.history, strict=True))
        gram = residuals @ residuals.T
        weights = np.linalg.solve(gram + (1e-10 * gram.trace() + 1e-300) * np.eye(len(gram)), np.ones(len(gram)))
        return np.tensordot(weights / weights.sum(), points, 1)


def on_features(design: Design, problem: Problem, penalty: Penalty, tol: float, start: Array | None) -> Iterate:
    """Gradient steps are cheap and often enough. ADMM takes the hinge, and what they leave unsolved."""
    space = Coordinates(design)
    record = start_record(space, problem, penalty, start)
    can_factor = design.tasks * design.rank**2 <= MAX_BLOCK_ENTRIES
    if problem.loss.smooth:
        accelerated_gradient(space, record, tol, GRADIENT_STEPS if can_factor else MAX_GRADIENT_STEPS)
    if record.gap > tol and (can_factor or not problem.loss.smooth):
        admm(design, record, tol)
    return record.iterate()


def on_working_sets(design: Design, problem: Problem, penalty: Penalty, tol: float, start: Array | None) -> Iterate:
    """For a penalty with a term for each feature: solve on the features in use, and those most likely to join them.

    See Bertrand, Klopfenstein, Bannier, Gidel and Massias, "Beyond L1: Faster and Better Sparse Models with skglm".
    """
    record = start_record(Coordinates(design), problem, penalty, start)
    values, size = design.predict(record.point.weights), MIN_WORKING_SET
    if isinstance(problem.loss, SmoothLoss):
        beta = -problem.c * problem.loss.derivative(problem.y, values)
    else:
        beta = problem.c * problem.y * (problem.losses(values) > 0)
    for _ in range(MAX_ROUNDS):
        Z = design.collect(beta)
        record.offer_dual(beta, Z)
        if record.gap <= tol:
            break
        used, norms = record.point.sizes > 0, penalty.norms(Z)
        missing = np.count_nonzero(~used & (norms > penalty.mu))
        size = max(size, used.sum() + min(used.sum(), missing + MIN_WORKING_SET))
        chosen = np.sort(np.argsort(np.where(used, -np.inf, -norms))[:size])
        part = design.take(chosen)
        complete = size >= min(used.sum() + missing, design.rank)
        part_tol = 0.5 * tol if complete else max(0.5 * tol, min(0.1 * record.gap, 0.01))
        found = on_features(part, problem, penalty, part_tol, record.point.weights[:, chosen])
        weights, sizes, before = np.zeros(Z.shape), np.zeros(design.rank), record.primal
        weights[:, chosen], sizes[chosen] = found.weights, found.sizes
        record.point, record.primal = Shrunk(weights, np.nan, sizes), found.primal
        beta, record.steps = found.alpha * problem.loss.dual_signs(problem.y), record.steps + found.iterations
        if complete and found.primal >= before and found.primal - found.dual > tol * found.primal:
            break  # rounding allows no more
    return record.iterate()
