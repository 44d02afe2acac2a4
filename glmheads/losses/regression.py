"""Losses of the residual r = targets - predictions."""

import math
from typing import Unpack

import jax
import jax.numpy as jnp
from jax import Array

from glmheads.arrays import Data
from glmheads.domains import CLOSED_UNIT, NON_NEGATIVE, POSITIVE, REAL, Domain
from glmheads.losses.catalogue import Kernel, elementwise
from glmheads.losses.routes import Effort
from glmheads.losses.rules import Rules
from glmheads.numerics import elementary
from glmheads.numerics.derivatives import Sloped, branch, with_slopes
from glmheads.numerics.elementary import divide, half_deviance, log1p, log1p_square, magnitude

_UP_TO_INFINITY = Domain(0, math.inf, "(]")


def _of_residual(predictions: Array, targets: Array, rho: Kernel, *options: Array) -> Array:
    return rho(targets - predictions, *options)


def _residual_loss(
    rho: Kernel, predictions: Data, targets: Data, rules: Rules, **options: tuple[Data, Domain]
) -> Array:
    light = rho in (jnp.square, magnitude, huber_rho, pinball_rho, _excess, _squared_excess)
    effort: Effort = "light" if light else "medium"
    return elementwise(_of_residual, predictions, targets, rules, REAL, (rho,), effort, **options)


def squared_error(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """r^2. It estimates the mean."""
    return _residual_loss(jnp.square, predictions, targets, rules)


def absolute_error(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """abs(r), with gradient 0 at r = 0. It estimates the median."""
    return _residual_loss(magnitude, predictions, targets, rules)


@with_slopes
def _huber(r: Array, delta: Array) -> Sloped:
    inner = jnp.clip(r, -delta, delta)
    return inner * (r - inner / 2), lambda: (inner, jnp.abs(r - inner))


def huber_rho(r: Array, delta: Array | float) -> Array:
    """The Huber loss of a residual."""
    return _huber(r, jnp.asarray(delta, r.dtype))


def huber(predictions: Data, targets: Data, *, delta: Data = 1.0, **rules: Unpack[Rules]) -> Array:
    """r^2 / 2 within `delta` of 0, and delta (abs(r) - delta / 2) beyond."""
    return _residual_loss(huber_rho, predictions, targets, rules, delta=(delta, _UP_TO_INFINITY))


def log_cosh(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """log(cosh(r)): r^2 / 2 near 0 and abs(r) - log(2) far from it."""
    return _residual_loss(elementary.log_cosh, predictions, targets, rules)


def pinball_rho(r: Array, tau: Array | float) -> Array:
    """The pinball loss of a residual."""
    return r * jnp.where(r > 0, tau, jnp.where(r < 0, tau - 1, 0))


def pinball(predictions: Data, targets: Data, *, tau: Data = 0.5, **rules: Unpack[Rules]) -> Array:
    """max(tau r, (tau - 1) r), with gradient 0 at r = 0. It estimates the `tau` quantile."""
    return _residual_loss(pinball_rho, predictions, targets, rules, tau=(tau, CLOSED_UNIT))


def _excess(r: Array, epsilon: Array) -> Array:
    return jax.nn.relu(magnitude(r) - epsilon)


def epsilon_insensitive(
    predictions: Data, targets: Data, *, epsilon: Data, **rules: Unpack[Rules]
) -> Array:
    """u = max(0, abs(r) - epsilon): the loss of support vector regression."""
    return _residual_loss(_excess, predictions, targets, rules, epsilon=(epsilon, NON_NEGATIVE))


def _squared_excess(r: Array, epsilon: Array) -> Array:
    return _excess(r, epsilon) ** 2


def squared_epsilon_insensitive(
    predictions: Data, targets: Data, *, epsilon: Data, **rules: Unpack[Rules]
) -> Array:
    """u^2, for u = max(0, abs(r) - epsilon)."""
    options = {"epsilon": (epsilon, NON_NEGATIVE)}
    return _residual_loss(_squared_excess, predictions, targets, rules, **options)


def _huberized_excess(r: Array, epsilon: Array, delta: Array) -> Array:
    u = _excess(r, epsilon)
    return branch(u > delta, lambda u, d: u - d / 2, lambda u, d: u * divide(u, 2 * d), u, delta)


def huberized_epsilon_insensitive(
    predictions: Data, targets: Data, *, epsilon: Data, delta: Data, **rules: Unpack[Rules]
) -> Array:
    """u^2 / (2 delta) up to `delta` and u - delta / 2 beyond, for u = max(0, abs(r) - epsilon)."""
    options = {"epsilon": (epsilon, NON_NEGATIVE), "delta": (delta, POSITIVE)}
    return _residual_loss(_huberized_excess, predictions, targets, rules, **options)


def _logarithmic(r: Array, scale: Array) -> Array:
    return log1p(divide(magnitude(r), scale))


def logarithmic(
    predictions: Data, targets: Data, *, scale: Data = 1.0, **rules: Unpack[Rules]
) -> Array:
    """log(1 + abs(r) / scale). It is not convex, and has a kink at 0."""
    return _residual_loss(_logarithmic, predictions, targets, rules, scale=(scale, POSITIVE))


def _cauchy(r: Array, scale: Array) -> Array:
    return log1p_square(divide(r, scale))


def cauchy(predictions: Data, targets: Data, *, scale: Data = 1.0, **rules: Unpack[Rules]) -> Array:
    """log(1 + (r / scale)^2). It is not convex."""
    return _residual_loss(_cauchy, predictions, targets, rules, scale=(scale, POSITIVE))


def _student_t(r: Array, df: Array, scale: Array) -> Array:
    z = divide(r, scale)
    return branch(
        # Here z^2 / df could underflow although the loss does not.
        z * z < df * jnp.finfo(z.dtype).eps,
        lambda z, df: (1 + 1 / df) / 2 * z * z * (1 - z * z / (2 * df)),
        lambda z, df: (df + 1) / 2 * log1p_square(z / jnp.sqrt(df)),
        *(z, df),
    )


def student_t(
    predictions: Data, targets: Data, *, df: Data, scale: Data = 1.0, **rules: Unpack[Rules]
) -> Array:
    """(df + 1) / 2 * log(1 + r^2 / (df scale^2)). It is not convex."""
    options = {"df": (df, _UP_TO_INFINITY), "scale": (scale, POSITIVE)}
    return _residual_loss(_student_t, predictions, targets, rules, **options)


@with_slopes
def _fair(r: Array, scale: Array) -> Sloped:
    a = jnp.abs(r) / scale
    value = half_deviance(scale * scale, scale * jnp.abs(r), log1p(a))
    slope = r / (1 + a)
    return value, lambda: (slope, (2 * value - r * slope) / scale)


def fair(predictions: Data, targets: Data, *, scale: Data = 1.0, **rules: Unpack[Rules]) -> Array:
    """scale^2 (a - log(1 + a)), for a = abs(r) / scale."""
    return _residual_loss(_fair, predictions, targets, rules, scale=(scale, POSITIVE))


@with_slopes
def _tukey(r: Array, scale: Array) -> Sloped:
    inner = jnp.where(jnp.abs(r) > scale, scale, r)
    u = (inner / scale) ** 2
    rest = (scale - inner) / scale * ((scale + inner) / scale)
    value = inner * inner / 2 * (rest + u * u / 3)
    return value, lambda: (inner * rest * rest, scale * u * u * (1 - 2 / 3 * u))


def tukey(
    predictions: Data, targets: Data, *, scale: Data = 4.685, **rules: Unpack[Rules]
) -> Array:
    """scale^2 / 6 * (1 - (1 - (r / scale)^2)^3) within `scale` of 0, and scale^2 / 6 beyond."""
    return _residual_loss(_tukey, predictions, targets, rules, scale=(scale, POSITIVE))
