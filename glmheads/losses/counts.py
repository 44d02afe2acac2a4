"""Losses of counts that are built on the binomial saddle-point form."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import digamma

from glmheads.links import Linked
from glmheads.losses.deviance import allow_zero_mean
from glmheads.numerics.derivatives import Sloped, with_slopes
from glmheads.numerics.elementary import LOG_2PI, log_count, times
from glmheads.numerics.probability import logistic
from glmheads.numerics.saddlepoint import split


@with_slopes
def _negative_binomial(log_mean: Array, log_dispersion: Array, y: Array) -> Sloped:
    """The binomial form with y successes and 1 / dispersion failures."""
    share = logistic(log_mean + log_dispersion)
    counts = split(y, jnp.exp(-log_dispersion), log_count(y), -log_dispersion, share)
    of_y, of_size = counts.deviances()
    width = (LOG_2PI + counts.log_a + (counts.log_n - counts.log_b)) / 2
    value = of_y + of_size + jnp.where(y == 0, 0, counts.remainders() + width)
    return value, lambda: (
        counts.gap,
        -of_size - jnp.where(y == 0, 0, counts.remainder_slopes()[1]),
        digamma(y + 1) - digamma(y + counts.b) - share.log_p,
    )


@with_slopes
def _geometric(log_mean: Array, y: Array) -> Sloped:
    share = logistic(log_mean)
    return -times(y, share.log_p) - share.log_q, lambda: (share.p - y * share.q, -share.log_p)


def negative_binomial_loss(mean: Linked, y: Array, dispersion: Linked) -> Array:
    """The negative log-likelihood of a count with variance m + dispersion * m^2."""

    def loss(mean: Linked, y: Array, dispersion: Linked) -> Array:
        if dispersion.fixed == 1:
            return _geometric(mean.log, y)
        return _negative_binomial(mean.log, dispersion.log, y)

    return allow_zero_mean(mean, y, loss, dispersion)
