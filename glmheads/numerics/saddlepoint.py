"""Saddle-point forms: one for the gamma, and one for the binomial, negative binomial and beta."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from glmheads.numerics.elementary import LOG_2PI, divide, half_deviance, log_count
from glmheads.numerics.probability import Probability
from glmheads.numerics.stirling import remainder, remainder_slope


def gamma_log_kernel(a: Array, log_a: Array, gap: Array, log_ratio: Array) -> Array:
    """log(x^a exp(-x) / Gamma(a)), from gap = x - a and log_ratio = log(x / a)."""
    return (log_a - LOG_2PI) / 2 - remainder(a, log_a) - half_deviance(a, gap, log_ratio)


class Split(NamedTuple):
    """Two counts, a and b, set against the shares p and q of their total n."""

    a: Array
    b: Array
    log_a: Array
    log_b: Array
    log_n: Array
    share: Probability
    gap: Array
    """n p - a, which is also b - n q."""

    def log_ratios(self) -> tuple[Array, Array]:
        """log(n p / a) and log(n q / b)."""
        return (
            self.log_n - self.log_a + self.share.log_p,
            self.log_n - self.log_b + self.share.log_q,
        )

    def deviances(self) -> tuple[Array, Array]:
        """The half deviance of each count from its share. Neither is negative."""
        of_a, of_b = self.log_ratios()
        return half_deviance(self.a, self.gap, of_a), half_deviance(self.b, -self.gap, of_b)

    def remainders(self) -> Array:
        """The part of log B(a, b) that Stirling's formula leaves out."""
        parts = remainder(self.a, self.log_a) + remainder(self.b, self.log_b)
        return parts - remainder(self.a + self.b, self.log_n)

    def remainder_slopes(self) -> tuple[Array, Array]:
        """The slopes in log(a) and log(b) of `remainders() - log(a b / n) / 2`."""
        n = self.a + self.b
        total, inverse = remainder_slope(n, self.log_n), divide(1, n)
        return (
            remainder_slope(self.a, self.log_a) - (self.a * total + self.b / 2) * inverse,
            remainder_slope(self.b, self.log_b) - (self.b * total + self.a / 2) * inverse,
        )

    def log_kernel(self) -> Array:
        """log(p^a q^b / B(a, b))."""
        width = (self.log_a + self.log_b - self.log_n - LOG_2PI) / 2
        return width - self.remainders() - jnp.add(*self.deviances())


def split(a: Array, b: Array, log_a: Array, log_b: Array, share: Probability) -> Split:
    """Sets counts a and b against a probability."""
    return Split(a, b, log_a, log_b, log_count(a + b), share, b * share.p - a * share.q)
