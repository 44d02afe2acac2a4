"""Losses for non-negative targets, which depend on the ratio of target to mean.

Each takes means, as scikit-learn's do, or linear predictors with the `link` that they came through.
"""

from collections.abc import Callable
from typing import Any, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads.arrays import Data, as_array, is_traced
from glmheads.domains import NON_NEGATIVE, POSITIVE, REAL, Domain
from glmheads.links import Link, Linked, Softmax, get_link
from glmheads.losses.catalogue import Kernel, elementwise
from glmheads.losses.rules import Rules
from glmheads.numerics.derivatives import Sloped, branch, with_slopes
from glmheads.numerics.elementary import (
    exp,
    exp_excess,
    exp_remainder,
    half_deviance,
    log,
    log_count,
)


def allow_zero_mean(mean: Linked, y: Array, loss: Callable[..., Array], *rest: Any) -> Array:
    """A count's `loss(mean, y, *rest)`, given its slope of 1 where mean and count are both 0.

    A formula in log(mean) cannot see that slope.
    """
    if not mean.link.range.contains(0.0):
        return loss(mean, y, *rest)
    return branch((mean.value == 0) & (y == 0), lambda mean, *_: mean.value, loss, mean, y, *rest)


@with_slopes
def _poisson(mean: Array, log_mean: Array, y: Array) -> Sloped:
    log_ratio = log_mean - log_count(y)
    return half_deviance(y, mean - y, log_ratio), lambda: (None, mean - y, -log_ratio)


def poisson_half_deviance(mean: Linked, y: Array) -> Array:
    """m - y - y log(m / y)."""
    return allow_zero_mean(mean, y, lambda mean, y: _poisson(mean.value, mean.log, y))


def gamma_half_deviance(mean: Linked, y: Array) -> Array:
    """y / m - 1 - log(y / m)."""
    return exp_excess(mean.log_ratio(y))


def tweedie_half_deviance(
    mean: Linked, y: Array, a: Array, b: Array, log_dispersion: Array | float = 0.0
) -> Array:
    """Half the Tweedie deviance over the dispersion, for a = 2 - power and b = 1 - power."""

    def positive(mean: Linked, y: Array, a: Array, b: Array, log_dispersion: Array) -> Array:
        log_y, t = log(y), -mean.log_ratio(y)
        size = exp(a * log_y - log_dispersion)
        of_a = _box_cox_excess(a, t, size, exp(a * mean.log - log_dispersion))
        return of_a - _box_cox_excess(b, t, size, exp(log_y + b * mean.log - log_dispersion))

    def rest(mean: Linked, y: Array, a: Array, b: Array, log_dispersion: Array) -> Array:
        # Only powers of 0 and below, which have no dispersion here, take negative targets.
        below = branch(
            y < 0, lambda m, y, b: y * exp(b * m) / b, lambda m, y, b: 0 * y, mean.log, y, b
        )
        return exp(a * mean.log - log_dispersion) / a - below

    def zero_mean(mean: Linked, y: Array, a: Array, b: Array, log_dispersion: Array) -> Array:
        limit = jnp.where(b > 0, jnp.maximum(y, 0) ** a / (a * b), jnp.inf)
        return lax.stop_gradient(jnp.where(y == 0, 0, limit))

    def general(*args: Any) -> Array:
        return branch(y > 0, positive, rest, *args)

    log_dispersion = jnp.broadcast_to(jnp.asarray(log_dispersion, y.dtype), y.shape)
    return branch(jnp.isneginf(mean.log), zero_mean, general, mean, y, a, b, log_dispersion)


def _box_cox_excess(c: Array, t: Array, size: Array, grown: Array) -> Array:
    """size * ((exp(c t) - 1) / c - t), given grown = size * exp(c t). It is smooth at c = 0."""
    return branch(
        jnp.abs(c * t) < 1,
        lambda c, t, size, _: size * t * (c * t) * exp_remainder(c * t),
        lambda c, t, size, grown: (grown - size) / c - size * t,
        *(c, t, size, grown),
    )


def _through_link(eta: Array, y: Array, kernel: Kernel, link: Link, *options: Array) -> Array:
    return kernel(Linked(eta, link), y, *options)


def _linked_loss(
    kernel: Kernel,
    link: str | Link,
    predictions: Data,
    targets: Data,
    rules: Rules,
    support: Domain,
    **options: tuple[Data, Domain],
) -> Array:
    link = get_link(link)
    if isinstance(link, Softmax):
        raise ValueError("The softmax link is for classes. For a mean, use 'identity' or 'log'.")
    static = (kernel, link)
    return elementwise(_through_link, predictions, targets, rules, support, static, **options)


def _squared_log_error(mean: Linked, y: Array) -> Array:
    return mean.log_ratio(y) ** 2


def squared_log_error(
    predictions: Data, targets: Data, *, link: str | Link = "identity", **rules: Unpack[Rules]
) -> Array:
    """(log(y) - log(m))^2, for y > 0. It estimates the geometric mean."""
    return _linked_loss(_squared_log_error, link, predictions, targets, rules, POSITIVE)


def _poisson_deviance(mean: Linked, y: Array) -> Array:
    return 2 * poisson_half_deviance(mean, y)


def poisson_deviance(
    predictions: Data, targets: Data, *, link: str | Link = "identity", **rules: Unpack[Rules]
) -> Array:
    """2 (y log(y / m) - y + m), for y >= 0. It estimates the mean."""
    return _linked_loss(_poisson_deviance, link, predictions, targets, rules, NON_NEGATIVE)


def _gamma_deviance(mean: Linked, y: Array) -> Array:
    return 2 * gamma_half_deviance(mean, y)


def gamma_deviance(
    predictions: Data, targets: Data, *, link: str | Link = "identity", **rules: Unpack[Rules]
) -> Array:
    """2 ((y - m) / m - log(y / m)), for y > 0. It estimates the mean."""
    return _linked_loss(_gamma_deviance, link, predictions, targets, rules, POSITIVE)


def _tweedie_deviance(mean: Linked, y: Array, power: Array) -> Array:
    def general(mean: Linked, y: Array, power: Array) -> Array:
        return 2 * tweedie_half_deviance(mean, y, 2 - power, 1 - power)

    def counts(mean: Linked, y: Array, power: Array) -> Array:
        return branch(
            (power == 1) & (mean.value == 0),
            lambda m, y, _: _poisson_deviance(m, y),
            general,
            mean,
            y,
            power,
        )

    squared = (power == 0) & ((mean.value <= 0) | (y < 0))
    values = branch(squared, lambda mean, y, _: (y - mean.value) ** 2, counts, mean, y, power)
    # A traced power is checked here, against the targets that it allows.
    valid = (power <= 0) | ((power >= 1) & ((y > 0) | ((y == 0) & (power < 2))))
    return values * jnp.where(valid, 1, jnp.nan)


def tweedie_deviance(
    predictions: Data,
    targets: Data,
    *,
    power: Data,
    link: str | Link = "identity",
    **rules: Unpack[Rules],
) -> Array:
    """2 (y^(2-p) / ((1-p)(2-p)) - y m^(1-p) / (1-p) + m^(2-p) / (2-p)). It estimates the mean.

    It is continuous through the Poisson deviance at power 1 and the gamma deviance at 2, and is
    the squared error at 0. Targets are positive from power 2 on, and non-negative from power 1.
    No distribution has a power between 0 and 1.
    """
    power, support = as_array(power, "power"), REAL
    if not is_traced(power):
        powers = np.asarray(power)
        if ((powers > 0) & (powers < 1)).any():
            raise ValueError("`power` is at most 0 or at least 1: no distribution lies between.")
        support = POSITIVE if (powers >= 2).all() else NON_NEGATIVE if (powers >= 1).all() else REAL
    options = {"power": (power, REAL)}
    return _linked_loss(_tweedie_deviance, link, predictions, targets, rules, support, **options)
