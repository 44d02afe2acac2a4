"""Links for real and for positive parameters."""

import math

import jax.numpy as jnp
from jax import Array

from glmheads import activations
from glmheads.domains import NON_NEGATIVE, POSITIVE, REAL
from glmheads.links.base import Link
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import asinh, exp, expm1, log, log1mexp
from glmheads.numerics.probability import Probability, softplus


class Identity(Link):
    """m = eta."""

    def __call__(self, value: Array) -> Array:
        return value

    def inverse(self, eta: Array) -> Array:
        return eta

    def unit(self, eta: Array) -> Array:
        return jnp.abs(eta)


class Log(Link):
    """m = exp(eta)."""

    range = POSITIVE

    def __call__(self, value: Array) -> Array:
        return jnp.log(value)

    def inverse(self, eta: Array) -> Array:
        return exp(eta)

    def log_inverse(self, eta: Array) -> Array:
        return eta

    def probability(self, eta: Array) -> Probability:
        return Probability(exp(eta), -expm1(eta), eta, log1mexp(eta))

    def log_ratio(self, y: Array, eta: Array) -> Array:
        return log(y) - eta


class Softplus(Link):
    """m = log(1 + exp(eta))."""

    range = POSITIVE

    def __call__(self, value: Array) -> Array:
        return value + log1mexp(-value)

    def inverse(self, eta: Array) -> Array:
        return softplus(eta)

    def log_inverse(self, eta: Array) -> Array:
        far = eta < math.log(jnp.finfo(jnp.result_type(eta)).eps) / 2
        return branch(far, lambda eta: eta - jnp.exp(eta) / 2, lambda eta: log(softplus(eta)), eta)

    def unit(self, eta: Array) -> Array:
        return jnp.maximum(eta, 1)


class Squareplus(Link):
    """m = (eta + sqrt(eta^2 + 4)) / 2."""

    range = POSITIVE

    def __call__(self, value: Array) -> Array:
        return value - 1 / value

    def inverse(self, eta: Array) -> Array:
        return activations.squareplus(eta)

    def log_inverse(self, eta: Array) -> Array:
        return asinh(eta / 2)

    def unit(self, eta: Array) -> Array:
        return jnp.maximum(jnp.abs(eta), 1)


class Relu(Identity):
    """m = max(eta, 0)."""

    range = NON_NEGATIVE

    def inverse(self, eta: Array) -> Array:
        return activations.relu(eta)


class Power(Link):
    """eta = factor * m^k.

    Args:
        k: The exponent. It is not 0, whose limit is the log link.
        factor: A constant multiplier, such as the -1 of the gamma's canonical link.
    """

    def __init__(self, k: float, factor: float = 1.0) -> None:
        if k == 0 or not math.isfinite(k):
            raise ValueError(f"Power needs a finite k other than 0, got {k}. For 0, use 'log'.")
        self._set(k=float(k), factor=float(factor), range=REAL if abs(k) == 1 else NON_NEGATIVE)

    k: float
    factor: float

    @property
    def name(self) -> str:
        if self.factor != 1:
            return f"Power({self.k:g}, factor={self.factor:g})"
        named = {0.5: "sqrt", -1.0: "inverse", -2.0: "inverse_squared"}
        return named.get(self.k, f"Power({self.k:g})")

    def __call__(self, value: Array) -> Array:
        return self.factor * _power(value, self.k)

    def inverse(self, eta: Array) -> Array:
        return _power(eta / self.factor, 1 / self.k)

    def log_inverse(self, eta: Array) -> Array:
        base = eta / self.factor
        return log(jnp.abs(base) if (1 / self.k) % 2 == 0 else base) / self.k

    def unit(self, eta: Array) -> Array:
        return jnp.abs(eta)


def _power(x: Array, exponent: float) -> Array:
    # A whole exponent becomes multiplications, and accepts a negative base.
    return jnp.power(x, int(exponent) if exponent.is_integer() else exponent)
