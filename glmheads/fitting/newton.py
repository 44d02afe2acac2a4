"""Safeguarded Newton steps, and the diagnosis of a likelihood that has no maximum."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from glmheads.fitting.errors import FitError, SeparationError
from glmheads.fitting.problem import Point, Problem

MOST_COEFFICIENTS = 3000
"""Past this many, the Hessian alone is too costly."""

_MOST_STEPS = 200
# A step this large, in natural units, that gains nothing is on its way to infinity.
_DRIFT = 0.02


class Solution(NamedTuple):
    """A minimum, and the names of the parameters without slopes whose minimum is at infinity."""

    point: Point
    unbounded: list[str]


def check_size(count: int) -> None:
    """Refuses a problem with too many coefficients."""
    if count > MOST_COEFFICIENTS:
        raise FitError(
            f"An exact fit takes at most {MOST_COEFFICIENTS:,} coefficients, and this one has "
            f"{count:,}. Train a head from `make_head` with optax instead."
        )


def solve(problem: Problem, start: np.ndarray, spread: float) -> Solution:
    """Minimises a problem. `spread` is the targets' own, from which a kink's rounding starts."""
    with np.errstate(all="ignore"), _sharing_the_cores():
        try:
            if problem.model.family.kinked:
                return _solve_kinked(problem, start, spread)
            return _solve_large(problem, start) or _minimise(
                problem, problem.evaluate(start), 1e-14
            )
        except FitError:
            # Looking for NaN takes a pass of its own, and any NaN makes the fit fail.
            problem.design.require_finite()
            raise


def _sharing_the_cores() -> Any:
    """Halves BLAS's threads for a while, since idle ones spin and JAX works beside them."""
    threads = min((library["num_threads"] for library in _blas().info()), default=1)
    return _blas().limit(limits=max(threads // 2, 1))


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _solve_large(problem: Problem, start: np.ndarray) -> Solution | None:
    """Lets a sample of many rows do most of the work. It returns None if that does not apply."""
    rows = len(problem.design)
    count = max(20_000, 400 * len(start), rows // 20)
    if rows < 4 * count:
        return None
    share, tolerance = count / rows, 1e-10 * rows
    small = dataclasses.replace(
        problem, design=problem.design.thinned(count), ridge=share * problem.ridge, scoring=False
    )
    # Without restraint, a category that is rare in the sample would land far from its true place.
    restraint = small.restraint(0.7)
    if not restraint[:, 1:][problem.free[:, 1:]].all():
        return None  # The sample misses some category altogether.
    small = dataclasses.replace(small, ridge=small.ridge + restraint)
    try:
        rough = _minimise(small, small.evaluate(start), len(start), most_steps=20).point
    except FitError:
        return None
    assert rough.hessian is not None
    theta = _approach(
        problem,
        rough.theta,
        (rough.hessian - np.diag(restraint[problem.free]) * (1 - share)) / share,
        tolerance * problem.weight / rows,
    )
    point = problem.evaluate(theta)
    return _minimise(problem, point, tolerance) if np.isfinite(point.value) else None


def _solve_kinked(problem: Problem, theta: np.ndarray, spread: float) -> Solution:
    """Follows the minimum as the kink's rounding shrinks to nothing."""
    if not problem.ridge.any():
        problem.design.require_independent()
    widths, losses = spread * 0.1 ** np.arange(10), []
    for width in widths:
        rounded = dataclasses.replace(problem, rounding=width)
        point, unbounded = _minimise(rounded, rounded.evaluate(theta), 1e-11, sharp=width < spread)
        theta = point.theta
        losses.append(point.totals[0])
    # A kink has no curvature to observe. Rounding it at a width that shrinks like n^(-1/3) is a
    # kernel estimate of the information. The loss that rounding adds tells the residuals' scale.
    excess, wanted = (
        (np.array(losses) - losses[-1]) / problem.weight,
        len(problem.design) ** (-2 / 3),
    )
    stage = np.flatnonzero(excess < wanted)[0]
    width = widths[stage] * np.clip(np.sqrt(wanted / max(excess[stage], 1e-300)), 1, 10)
    return Solution(point._replace(hessian=_kernel_information(problem, theta, width)), unbounded)


def _kernel_information(problem: Problem, theta: np.ndarray, width: float) -> np.ndarray | None:
    """The Hessian at a rounding that is widened until some residuals fall within it."""
    narrow = None
    for doubling in range(40):
        wide = dataclasses.replace(problem, rounding=width * 2**doubling).evaluate(theta).hessian
        if wide is None:
            break
        if (
            narrow is not None
            and wide[0, 0] < 1.5 * narrow[0, 0]
            and _direction(problem, narrow, theta)[1] > 1e-14
        ):
            break
        narrow = wide
    return narrow


def _direction(
    problem: Problem, hessian: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, float]:
    """A descent step, and the smallest eigenvalue of the Hessian once scaled to a unit diagonal."""
    size = np.sqrt(np.abs(np.diag(hessian)))
    size = np.where(size > 0, size, 1)
    scaled = hessian / np.outer(size, size)
    values, vectors = np.linalg.eigh(np.nan_to_num(scaled))
    smallest = values[0]
    if smallest < -1e-6:
        # Far from the minimum, each parameter does better on its own curvature.
        owner = np.repeat(
            np.arange(len(problem.model.spans)),
            [span.stop - span.start for span in problem.model.spans.values()],
        )
        owner = np.broadcast_to(owner[:, None], problem.free.shape)[problem.free]
        values, vectors = np.linalg.eigh(scaled * (owner[:, None] == owner))
    values = np.maximum(np.abs(values), 1e-15)
    return -(vectors @ (vectors.T @ (gradient / size) / values)) / size, smallest


def _search(problem: Problem, point: Point, step: np.ndarray) -> Point | None:
    """Shortens a step until it descends. Outside a link's domain the loss is infinite."""
    slope, length = point.gradient @ step, 1.0
    noise = 1e-13 * (abs(point.value) + problem.weight)
    for attempt in range(60):
        trial = problem.evaluate(point.theta + length * step, not attempt)
        gain = point.value - trial.value
        # Where the values are too close to tell apart, the slope along the step decides.
        if gain > max(-1e-4 * length * slope, noise) or (
            gain > -noise and trial.gradient @ step < -0.9 * slope
        ):
            return problem.evaluate(trial.theta) if attempt else trial
        # The minimum of the parabola through what is known, kept within sensible bounds.
        length *= np.clip(np.nan_to_num(0.5 * length * slope / (gain + length * slope)), 0.1, 0.5)
    return None


def _approach(
    problem: Problem, theta: np.ndarray, guide: np.ndarray, tolerance: float
) -> np.ndarray:
    """Takes BFGS steps from an approximate Hessian, for as long as they converge."""
    gradient, before, previous = problem.gradient(theta), np.inf, theta
    for _ in range(15):
        step = _direction(problem, guide, gradient)[0]
        decrement = -gradient @ step
        if not decrement < 2 * before:
            return previous
        # At the present rate, this step is the last that is needed.
        if decrement * min(decrement / before or 1, 1) < tolerance / 3:
            return theta + step
        change = problem.gradient(theta + step) - gradient
        if step @ change > 0:
            guide = (
                guide
                + np.outer(change, change) / (step @ change)
                - np.outer(gradient, gradient) / decrement
            )
        previous, theta, gradient, before = theta, theta + step, gradient + change, decrement
    return theta


def _minimise(
    problem: Problem,
    point: Point,
    tolerance: float,
    most_steps: int = _MOST_STEPS,
    sharp: bool = False,
) -> Solution:
    """Steps until a Newton step would gain less than `tolerance` nats per unit of weight.

    A `sharp` loss is nearly piecewise linear, so a flat direction in it is no sign of trouble.
    """
    scale, start, asked = problem.weight / len(problem.design), point.theta, problem
    checked, drifting, before = sharp or problem.ridge.any(), 0, np.inf
    for _ in range(most_steps):
        if point.hessian is None or not np.isfinite(point.value):
            raise FitError(
                "The likelihood is 0 or undefined at the start. Check the offsets, and prefer a "
                "link that cannot leave the parameter's domain, such as log or logit."
            )
        step, smallest = _direction(problem, point.hessian, point.gradient)
        if smallest < 1e-9 and not checked:
            problem.design.require_independent()
            checked = True
        decrement = -point.gradient @ step / scale
        settled = decrement < tolerance or before / 2 < decrement < (1e-8 if sharp else 1e-11)
        if (decrement < 1e-6 or (settled and smallest < 1e-4)) and not sharp:
            moves = problem.largest_moves(step)
            drifting = drifting + 1 if moves.max() > max(_DRIFT, 30 * decrement**0.5) else 0
            if drifting > 2 and (moves[: problem.model.sloped_width] > _DRIFT).any():
                raise _separation(problem, point, step, moves)
            if drifting > 2 and decrement < 1e-9:
                spans = problem.model.spans.items()
                return Solution(
                    point, [one.name for one, span in spans if moves[span].max() > _DRIFT]
                )
            settled &= not drifting
        if problem.model.classical and before / 100 < decrement < len(start) and not settled:
            # Scoring is sturdier far away, but converges only linearly near the minimum.
            problem = dataclasses.replace(problem, scoring=False)
        moved = None if settled else _search(problem, point, step)
        if moved is None:
            if decrement > max(tolerance, 1e-7) or (smallest < -1e-6 and not sharp):
                break
            # So close to the minimum, the last step needs no pass, unless for another Hessian.
            # Where a sharp loss is flat, that step could be long, and is not worth taking.
            theta = point.theta + (settled and not sharp) * step
            same = problem.scoring == asked.scoring
            return Solution(point._replace(theta=theta) if same else asked.evaluate(theta), [])
        point, before = moved, decrement
    raise _stalled(problem, point.theta - start)


def _separation(
    problem: Problem, point: Point, step: np.ndarray, moves: np.ndarray
) -> SeparationError:
    coordinate = int(moves[: problem.model.sloped_width].argmax())
    name = next(one.name for one, span in problem.model.spans.items() if coordinate < span.stop)
    shares = np.abs(problem.table(step)[coordinate, 1:]) * problem.design.extent()
    order = [j for j in shares.argsort()[::-1][:4] if shares[j] > 0.2 * max(shares.max(), _DRIFT)]
    columns = ", ".join(repr(problem.design.names[j]) for j in order)
    cause = f"by column {columns}" if order else "as some outcome never occurs"
    error = SeparationError(
        f"Perfect separation {cause}: the likelihood keeps rising as the coefficients of `{name}` "
        "go to infinity. Set `l2`, drop the column, or merge rare categories."
    )
    error.complete = abs(point.totals[0]) < 1e-5 * problem.weight
    return error


def _stalled(problem: Problem, travelled: np.ndarray) -> FitError:
    moves = problem.largest_moves(travelled)
    name = next(one.name for one, span in problem.model.spans.items() if moves.argmax() < span.stop)
    if moves.max() > 12:
        cause = (
            f"`{name}` is running off to a limit, as it does when the model fits some targets "
            "exactly"
        )
    else:
        cause = (
            "the maximum may lie on the edge of the link's domain, or the data may not identify "
            "every parameter"
        )
    return FitError(
        f"The fit did not converge: {cause}. Try a simpler family, its default link, or `l2`."
    )
