"""Links for probabilities and other parameters that lie between two bounds."""

import abc
import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from glmheads import activations
from glmheads.domains import SIGNED_UNIT, UNIT, Domain
from glmheads.links.base import Link
from glmheads.numerics.elementary import LOG_2
from glmheads.numerics.normal import log_ndtr
from glmheads.numerics.probability import (
    Probability,
    cauchy_log_outer,
    hazard_tails,
    logistic,
    symmetric_tails,
)


class _Sigmoid(Link):
    """A link whose inverse is a distribution function, defined by its two log tails."""

    range = UNIT

    @abc.abstractmethod
    def probability(self, eta: Array) -> Probability: ...

    def inverse(self, eta: Array) -> Array:
        return self.probability(eta).p

    def log_inverse(self, eta: Array) -> Array:
        return self.probability(eta).log_p


class Logit(_Sigmoid):
    """m = sigmoid(eta)."""

    def __call__(self, value: Array) -> Array:
        return jnp.log(value / (1 - value))

    def probability(self, eta: Array) -> Probability:
        return logistic(eta)


class Probit(_Sigmoid):
    """m = Phi(eta)."""

    def __call__(self, value: Array) -> Array:
        return ndtri(value)

    def probability(self, eta: Array) -> Probability:
        return Probability.from_logs(log_ndtr(eta), log_ndtr(-eta))


class CLogLog(_Sigmoid):
    """m = 1 - exp(-exp(eta))."""

    def __call__(self, value: Array) -> Array:
        return jnp.log(-jnp.log1p(-value))

    def probability(self, eta: Array) -> Probability:
        return Probability.from_logs(*hazard_tails(eta))


class LogLog(_Sigmoid):
    """m = exp(-exp(-eta))."""

    def __call__(self, value: Array) -> Array:
        return -jnp.log(-jnp.log(value))

    def probability(self, eta: Array) -> Probability:
        return Probability.from_logs(*hazard_tails(-eta)[::-1])


class Cauchit(_Sigmoid):
    """m = 1/2 + arctan(eta) / pi."""

    def __call__(self, value: Array) -> Array:
        return jnp.sign(value - 0.5) / jnp.tan(math.pi * jnp.minimum(value, 1 - value))

    def probability(self, eta: Array) -> Probability:
        return Probability.from_logs(*symmetric_tails(eta, cauchy_log_outer))


class Tanh(Link):
    """m = tanh(eta)."""

    range = SIGNED_UNIT

    def __call__(self, value: Array) -> Array:
        return jnp.arctanh(value)

    def inverse(self, eta: Array) -> Array:
        return activations.tanh(eta)

    def probability(self, eta: Array) -> Probability:
        return logistic(2 * eta)


class BipolarSigmoid(Link):
    """m = tanh(eta / 2)."""

    name = "bipolar_sigmoid"
    range = SIGNED_UNIT

    def __call__(self, value: Array) -> Array:
        return 2 * jnp.arctanh(value)

    def inverse(self, eta: Array) -> Array:
        return activations.bipolar_sigmoid(eta)

    def probability(self, eta: Array) -> Probability:
        return logistic(eta)


class Softsign(Link):
    """m = eta / (1 + abs(eta))."""

    range = SIGNED_UNIT

    def __call__(self, value: Array) -> Array:
        return value / (1 - jnp.abs(value))

    def inverse(self, eta: Array) -> Array:
        return activations.softsign(eta)

    def probability(self, eta: Array) -> Probability:
        return Probability.from_logs(*symmetric_tails(eta, lambda x: -LOG_2 - jnp.log1p(x)))


class Rescaled(Link):
    """A bounded link stretched over another interval, such as tanh over (0, 1)."""

    def __init__(self, base: Link, onto: Domain) -> None:
        self._set(base=base, range=onto)

    base: Link

    @property
    def name(self) -> str:
        return self.base.name

    def __call__(self, value: Array) -> Array:
        share = (value - self.range.low) / (self.range.high - self.range.low)
        return self.base(self.base.range.low + share * (self.base.range.high - self.base.range.low))

    def inverse(self, eta: Array) -> Array:
        return self.range.low + (self.range.high - self.range.low) * self.probability(eta).p

    def probability(self, eta: Array) -> Probability:
        return self.base.probability(eta)
