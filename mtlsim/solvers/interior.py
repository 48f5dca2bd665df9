"""A primal-dual path-following method for the hinge problem on finite features.

With z = b − y f(x), the hinge is replaced by (z + R)/2, where R = √(z² + ε²), and ε is driven to zero.
The slope a = (1 + z/R)/2 of that curve is α/c, so the path runs through the interior of the dual's box.
Newton steps treat a as a variable of its own, as Chan, Golub and Mulet do for total variation. The
weights take a line search on the smooth objective, and each a is kept inside the box by itself. No one
point can then block a step, and the number of steps hardly grows with the number of points.
"""

import numpy as np

from mtlsim.arrays import Array
from mtlsim.compiling import compiled_in_place, inlined
from mtlsim.solvers.design import Design
from mtlsim.solvers.newton import WeightPenalty, newton_solver
from mtlsim.solvers.problem import Iterate

MAX_ITERATIONS = 400
MAX_STALLS = 8
# ε shrinks by at most these factors, once a step finds less to gain than the smoothing costs.
REDUCTION, WARM_REDUCTION = 0.3, 0.2
AIM = 0.6  # the smoothing's share of the allowed gap; a smaller ε than that needs only slows Newton's steps
WARM_WIDTH = 0.015  # the first ε from a nearby solution, relative to the first from zero
# Rough curvature serves a problem that ends in a few steps, so the effort on it grows with the steps taken.
LEAST_EFFORT, STEPS_TO_FULL_EFFORT = 0.25, 20
KEEP = 0.01  # a step leaves at least this much of a point's distance to the edge of the box


def interior_point(
    design: Design, y: Array, c: Array, b: Array, penalty: WeightPenalty, rtol: float, start: Array | None = None
) -> Iterate:
    """Iterate until primal − dual ≤ rtol·primal, or until rounding stops the progress. `start` is a nearby solution."""
    n, w = len(y), np.zeros((design.tasks, design.rank))
    best = Iterate(w, np.zeros(n), float(c @ np.maximum(b, 0)), 0.0)
    if design.rank == 0 or best.primal == 0:
        return Iterate(w, c * (b > 0), best.primal, best.primal)
    z, a, v = b.copy(), np.full(n, 0.5), np.full(n, 0.5)  # v = 1 − a, kept apart for its precision
    width, reduction = float(b.max()), REDUCTION
    if start is not None:
        w, width, reduction = start, WARM_WIDTH * width, WARM_REDUCTION
        z = b - y * design.predict(w)
        a, v = (0.5 + sign * 0.5 * z / np.hypot(z, 2 * width) for sign in (1, -1))
    curvature, pull, minus_y = np.empty(n), np.empty(n), -y

    def record() -> float:
        alpha = c * np.minimum(a, 1)
        sums = design.collect(alpha * y)
        primal = float(c @ np.maximum(z, 0) + np.vdot(w, penalty.penalise(w)))
        dual = float(alpha @ b - 0.25 * np.vdot(sums, penalty.spread(sums)))
        if primal < best.primal:
            best.weights, best.primal = w, primal
        if dual > best.dual:
            best.alpha, best.dual = alpha, dual
        return best.primal - best.dual

    gap, stalls = np.inf, 0
    while best.iterations < MAX_ITERATIONS:
        best.iterations += 1
        _linearise(z, a, v, c, y, width, curvature, pull)
        effort = min(max(best.iterations / STEPS_TO_FULL_EFFORT, LEAST_EFFORT), 1)
        try:
            solve = newton_solver(design, penalty, curvature, effort)
        except np.linalg.LinAlgError:
            break
        change = solve(0.5 * penalty.spread(design.collect(pull)) - w)
        if not np.isfinite(change).all():
            break
        moved, bent = design.predict(change), penalty.penalise(change)
        linear, square = 2 * float(np.vdot(w, bent)), 2 * float(np.vdot(change, bent))
        dz, start_slope = minus_y * moved, linear - float(pull @ moved)
        length, decrease = _line_search(z, dz, c, width, linear, square, start_slope)
        w = w + length * change
        spread, loss = _advance(z, dz, a, v, c, width, length)
        allowed = rtol * (loss + np.vdot(w, penalty.penalise(w)))
        # The true gap costs a pass over the features, so it waits until it can be small enough.
        if spread <= allowed:
            previous, gap = gap, record()
            stalls += gap > 0.9 * previous and decrease < 1e-3 * allowed
            if gap <= rtol * best.primal or stalls > MAX_STALLS:
                break
        if decrease <= spread and spread > 1.3 * AIM * allowed:
            width *= max(np.sqrt(AIM * allowed / spread), reduction)  # the smoothing costs about ε²
    if gap > rtol * best.primal:
        record()
    # z has been updated step by step, so the value that is reported is computed afresh.
    w = best.weights
    best.primal = float(c @ np.maximum(b - y * design.predict(w), 0) + np.vdot(w, penalty.penalise(w)))
    return best


@inlined
def _slopes(z: float, width: float) -> tuple[float, float, float]:
    """1/R, with the smoothed hinge's slope and one minus it, free of cancellation."""
    R = np.sqrt(z * z + width * width)
    inverse = 1 / (R * (R + abs(z)))  # divisions take most of the time, so one serves both results
    small = 0.5 * width * width * inverse
    return inverse * (R + abs(z)), (1 - small if z > 0 else small), (small if z > 0 else 1 - small)


@compiled_in_place
def _linearise(z: Array, a: Array, v: Array, c: Array, y: Array, width: float, curvature: Array, pull: Array) -> None:
    """Fill each point's weight in the Hessian and in the gradient."""
    for i in range(len(z)):
        inverse, up, down = _slopes(z[i], width)
        curvature[i] = c[i] * (up * v[i] + down * a[i]) * inverse
        pull[i] = c[i] * y[i] * up


@compiled_in_place
def _line_search(
    z: Array, dz: Array, c: Array, width: float, linear: float, square: float, start: float
) -> tuple[float, float]:
    """A step near the minimum along a direction whose first slope is `start`, and the rate of decrease there."""

    def derivative(length: float) -> float:
        total = linear + length * square
        for i in range(len(z)):
            total += c[i] * dz[i] * _slopes(z[i] + length * dz[i], width)[1]
        return total

    end = derivative(1.0)
    if start >= 0:
        return 0.0, 0.0
    low, high, at_low, at_high, length = 0.0, 1.0, start, end, 1.0
    for _ in range(40):
        if end <= -0.1 * start and (length == 1.0 or end >= 0.3 * start):
            break
        share = min(max(at_low / (at_low - at_high), 0.2), 0.8)
        length = low + share * (high - low)
        end = derivative(length)
        if end < 0:
            low, at_low = length, end
        else:
            high, at_high = length, end
    return length, -start


@compiled_in_place
def _advance(z: Array, dz: Array, a: Array, v: Array, c: Array, width: float, length: float) -> tuple[float, float]:
    """Take the step. Returns the complementarity, which is the gap once w matches α, and the loss."""
    spread = loss = 0.0
    for i in range(len(z)):
        inverse, up, down = _slopes(z[i], width)
        shift = (up * v[i] + down * a[i]) * inverse * dz[i]
        new_a, new_v = max(up + shift, KEEP * a[i]), max(down - shift, KEEP * v[i])
        a[i], v[i] = (new_a, 1 - new_a) if new_a < new_v else (1 - new_v, new_v)
        z[i] += length * dz[i]
        spread += c[i] * (z[i] * v[i] if z[i] > 0 else -z[i] * a[i])
        loss += c[i] * max(z[i], 0.0)
    return spread, loss
