"""Links for parameters that are vectors along the last axis."""

import jax.numpy as jnp
from jax import Array

from glmheads.domains import UNIT
from glmheads.links.base import Link
from glmheads.numerics.elementary import exp, expm1, log1mexp
from glmheads.numerics.probability import Probability
from glmheads.numerics.softmax import log_softmax, one_hot


class Softmax(Link):
    """m = softmax(eta)."""

    range = UNIT

    def __call__(self, value: Array) -> Array:
        return jnp.log(value)

    def inverse(self, eta: Array) -> Array:
        return jnp.exp(log_softmax(eta))

    def log_inverse(self, eta: Array) -> Array:
        return log_softmax(eta)

    def probability(self, eta: Array) -> Probability:
        log_p = log_softmax(eta)
        return Probability(jnp.exp(log_p), -expm1(log_p), log_p, log1mexp(log_p))


class Ordered(Link):
    """An increasing vector, whose predictors are its first element and then its log gaps."""

    def __call__(self, value: Array) -> Array:
        return jnp.concatenate([value[..., :1], jnp.log(jnp.diff(value))], -1)

    def inverse(self, eta: Array) -> Array:
        return self.steps(eta).cumsum(-1)

    def steps(self, eta: Array) -> Array:
        """The first element, and then the gaps."""
        return jnp.where(one_hot(jnp.zeros(eta.shape[:-1], int), eta), eta, exp(eta))
