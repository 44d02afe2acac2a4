"""What a link is, and a linear predictor seen through one."""

import abc
import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from glmheads._values import Value
from glmheads.domains import REAL, Domain
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import divide, log, log_quotient
from glmheads.numerics.probability import Probability


class Link(Value, abc.ABC):
    """Maps a parameter to its linear predictor, eta, and back.

    A new link sets `range` and defines `__call__` and `inverse`. Overriding `log_inverse` or
    `probability` keeps the likelihood accurate where the parameter itself rounds to 0 or 1.

    Attributes:
        range: The values that `inverse` can return.
    """

    range: Domain = REAL

    @property
    def name(self) -> str:
        """The link's name, as errors and summaries show it."""
        return type(self).__name__.lower()

    @abc.abstractmethod
    def __call__(self, value: Array) -> Array:
        """The linear predictor of a parameter value."""

    @abc.abstractmethod
    def inverse(self, eta: Array) -> Array:
        """The parameter value of a linear predictor."""

    def log_inverse(self, eta: Array) -> Array:
        """The logarithm of `inverse(eta)`."""
        return log(self.inverse(eta))

    def probability(self, eta: Array) -> Probability:
        """`inverse(eta)` as a probability, after rescaling a bounded range to (0, 1)."""
        low, high = (self.range.low, self.range.high) if self.bounded else (0, 1)
        value = self.inverse(eta)
        p, q = (value - low) / (high - low), (high - value) / (high - low)
        log_q = branch(p < 0.5, lambda p, _: jnp.log1p(-p), lambda _, q: log(q), p, q)
        return Probability(p, q, log(p), log_q)

    def log_ratio(self, y: Array, eta: Array) -> Array:
        """log(y / inverse(eta)), to full relative accuracy where the two are close."""

        def direct(y: Array, eta: Array) -> Array:
            value = self.inverse(eta)
            return log_quotient(value, y - value, log(divide(y, value)))

        ratio, tiny = y / self.inverse(eta), jnp.finfo(eta.dtype).tiny ** 0.5
        representable = (ratio > tiny) & (ratio < 1 / tiny)
        return branch(representable, direct, lambda y, eta: log(y) - self.log_inverse(eta), y, eta)

    def unit(self, eta: Array) -> Array:
        """A step in the linear predictor that changes the parameter by about its own size."""
        return jnp.ones_like(eta)

    @property
    def bounded(self) -> bool:
        """Whether the range has two finite ends, so that the link suits a probability."""
        return math.isfinite(self.range.high - self.range.low)

    def __repr__(self) -> str:
        return self.name


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Linked:
    """A linear predictor with its link: a parameter, in whichever form a formula needs.

    Attributes:
        fixed: The parameter's value, if that is the same constant for every example.
    """

    eta: Array
    link: Link = dataclasses.field(metadata={"static": True})
    fixed: Any = dataclasses.field(default=None, metadata={"static": True})

    @property
    def value(self) -> Array:
        """The parameter on its natural scale."""
        return self.link.inverse(self.eta)

    @property
    def log(self) -> Array:
        """Its logarithm, which stays finite where the value underflows."""
        return self.link.log_inverse(self.eta)

    @property
    def probability(self) -> Probability:
        """The parameter as a probability, with its complement and both logarithms."""
        return self.link.probability(self.eta)

    def log_ratio(self, y: Array) -> Array:
        """log(y / value)."""
        return self.link.log_ratio(y, self.eta)
