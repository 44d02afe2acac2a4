"""Safeguarded Newton steps, and the diagnosis of a likelihood that has no maximum."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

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
    with np.errstate(all="ignore"):
        if problem.model.family.kinked:
            return _solve_kinked(problem, start, spread)
        count = max(20_000, 400 * len(start))
        if len(problem.design) > 4 * count:
            # A sample's solution is close, and its Hessian steers nearly as well as the true one.
            # It may fail where the whole does not, as when it misses a rare category.
            with contextlib.suppress(FitError):
                share = count / len(problem.design)
                small = dataclasses.replace(
                    problem, design=problem.design.thinned(count), ridge=share * problem.ridge
                )
                rough = _minimise(small, start, 1e-2, most_steps=20).point
                if rough.hessian is not None:
                    return _minimise(
                        problem, rough.theta, 1e-10 * len(problem.design), rough.hessian / share
                    )
        return _minimise(problem, start, 1e-14)


def _solve_kinked(problem: Problem, theta: np.ndarray, spread: float) -> Solution:
    """Follows the minimum as the kink's rounding shrinks to nothing."""
    if not problem.ridge.any():
        problem.design.require_independent()
    widths, losses = spread * 0.1 ** np.arange(10), []
    for width in widths:
        rounded = dataclasses.replace(problem, rounding=width)
        point, unbounded = _minimise(rounded, theta, 1e-11, sharp=width < spread)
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
    hessian = dataclasses.replace(problem, rounding=width).evaluate(theta, True).hessian
    return Solution(point._replace(hessian=hessian), unbounded)


def _direction(
    problem: Problem, hessian: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, float]:
    """A descent step, and the smallest eigenvalue of the Hessian once scaled to a unit diagonal."""
    size = np.sqrt(np.abs(np.diag(hessian)))
    size = np.where(size > 0, size, 1)
    scaled = hessian / np.outer(size, size)
    values, vectors = np.linalg.eigh(scaled)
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


def _search(problem: Problem, point: Point, step: np.ndarray, with_hessian: bool) -> Point | None:
    """Shortens a step until it descends. Outside a link's domain the loss is infinite."""
    slope, length = point.gradient @ step, 1.0
    noise = 1e-13 * (abs(point.value) + problem.weight)
    for attempt in range(60):
        trial = problem.evaluate(point.theta + length * step, with_hessian and not attempt)
        gain = point.value - trial.value
        # Where the values are too close to tell apart, the slope along the step decides.
        if gain > max(-1e-4 * length * slope, noise) or (
            gain > -noise and trial.gradient @ step < -0.9 * slope
        ):
            return (
                trial
                if trial.hessian is not None or not with_hessian
                else problem.evaluate(trial.theta, True)
            )
        # The minimum of the parabola through what is known, kept within sensible bounds.
        length *= np.clip(np.nan_to_num(0.5 * length * slope / (gain + length * slope)), 0.1, 0.5)
    return None


def _approach(problem: Problem, theta: np.ndarray, guide: np.ndarray, tolerance: float) -> Point:
    """Takes cheap steps on an approximate Hessian for as long as they converge quickly."""
    point, before = problem.evaluate(theta, False), np.inf
    while np.isfinite(point.value):
        step = _direction(problem, guide, point.gradient)[0]
        decrement = -point.gradient @ step
        last = decrement * min(decrement / before or 1, 1) < tolerance / 3 or decrement > before / 3
        moved = _search(problem, point, step, last)
        if moved is None:
            break
        if last:
            return moved
        # A BFGS update.
        taken, change = moved.theta - point.theta, moved.gradient - point.gradient
        if taken @ change > 0:
            bent = guide @ taken
            guide = (
                guide
                + np.outer(change, change) / (taken @ change)
                - np.outer(bent, bent) / (taken @ bent)
            )
        point, before = moved, decrement
    return problem.evaluate(point.theta, True)


def _minimise(
    problem: Problem,
    theta: np.ndarray,
    tolerance: float,
    guide: np.ndarray | None = None,
    most_steps: int = _MOST_STEPS,
    sharp: bool = False,
) -> Solution:
    """Steps until a Newton step would gain less than `tolerance` nats per unit of weight.

    A `sharp` loss is nearly piecewise linear, so a flat direction in it is no sign of trouble.
    """
    scale, start = problem.weight / len(problem.design), theta
    point = (
        problem.evaluate(theta, True)
        if guide is None
        else _approach(problem, theta, guide, tolerance * scale)
    )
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
        if decrement < max(tolerance, 1e-6) and not sharp:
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
        moved = None if settled else _search(problem, point, step, True)
        if moved is None:
            if decrement > max(tolerance, 1e-7) or (smallest < -1e-6 and not sharp):
                break
            # So close to the minimum, the last step needs no pass of its own.
            return Solution(point._replace(theta=point.theta + settled * step), [])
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
