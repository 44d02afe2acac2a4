"""Losses of counts that are built on the binomial saddle-point form."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import digamma, gammaln

from glmheads.links import Linked
from glmheads.losses.deviance import allow_zero_mean
from glmheads.losses.routes import cellwise
from glmheads.numerics.derivatives import Sloped, differentiate_as, with_slopes
from glmheads.numerics.elementary import LOG_2PI, cap_exponent, exp, half_deviance, log_count, times
from glmheads.numerics.fusion import fence, row_sum, stored
from glmheads.numerics.probability import Probability, logistic
from glmheads.numerics.saddlepoint import split
from glmheads.numerics.softmax import log_softmax
from glmheads.numerics.stirling import poisson_normaliser


@with_slopes
def _negative_binomial(log_mean: Array, log_dispersion: Array, y: Array) -> Sloped:
    """The binomial form with y successes and 1 / dispersion failures."""
    share = logistic(log_mean + log_dispersion)
    counts = split(y, exp(-log_dispersion), log_count(y), -log_dispersion, share)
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


def log_size(dispersion: Linked) -> Array:
    """log(1 / dispersion), short of overflow: by then the distribution is the Poisson."""
    return cap_exponent(-dispersion.log, 0.6)


def negative_binomial_loss(mean: Linked, y: Array, dispersion: Linked) -> Array:
    """The negative log-likelihood of a count with variance m + dispersion * m^2."""

    def loss(mean: Linked, y: Array, dispersion: Linked) -> Array:
        if dispersion.fixed == 1:
            return _geometric(mean.log, y)
        return _negative_binomial(mean.log, -log_size(dispersion), y)

    return allow_zero_mean(mean, y, loss, dispersion)


@with_slopes
def _binomial(p: Array, q: Array, log_p: Array, log_q: Array, y: Array, misses: Array) -> Sloped:
    counts = split(y, misses, log_count(y), log_count(misses), Probability(p, q, log_p, log_q))
    width = (LOG_2PI + counts.log_a + counts.log_b - counts.log_n) / 2
    normaliser = jnp.where((y == 0) | (misses == 0), 0, counts.remainders() + width)
    value = jnp.where(y + misses == 0, 0, jnp.add(*counts.deviances()) + normaliser)

    def in_count(count: Array, log_share: Array) -> Array:
        return digamma(count + 1) - digamma(y + misses + 1) - log_share

    return value, lambda: (None, None, -y, -misses, in_count(y, log_p), in_count(misses, log_q))


def binomial_loss(success: Probability, y: Array, trials: Array) -> Array:
    """The negative log-likelihood of y successes."""
    return _binomial(*success, y, trials - y)


def _class_loss(count: Array, log_p: Array, total: Array, log_total: Array) -> Array:
    """The Poisson loss of one class's count, at its share of the total."""
    log_ratio = log_total - log_count(count) + log_p
    return half_deviance(count, total * exp(log_p) - count, log_ratio) + poisson_normaliser(count)


def multinomial_loss(logits: Array, y: Array) -> Array:
    """The negative log-likelihood of a vector of counts, given their total."""
    log_p, counts = log_softmax(lax.stop_gradient(logits)), lax.stop_gradient(y)
    total = row_sum(counts)
    parts = cellwise(_class_loss, "medium", counts, log_p, total, stored(log_count(total)))
    value = fence(parts).sum(-1) - poisson_normaliser(total[..., 0])
    plain = (gammaln(y + 1) - times(y, log_softmax(logits))).sum(-1) - gammaln(y.sum(-1) + 1)
    return differentiate_as(value, plain)
