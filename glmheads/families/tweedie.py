"""The Tweedie family."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads import links
from glmheads.domains import NON_NEGATIVE, POSITIVE, Domain
from glmheads.families.base import Family, LinkChoice
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.sample import Guess, Sample
from glmheads.losses.deviance import tweedie_half_deviance
from glmheads.numerics import sampling, tweedie
from glmheads.numerics.derivatives import branch
from glmheads.numerics.elementary import cap_exponent, exp, log, log_add
from glmheads.numerics.probability import Tails, hazard_tails, tails_from

_POWERS = Domain(1, 2)


class Tweedie(Family):
    """Exact zeros and positive amounts, with variance dispersion * mean^power.

    Parameters: `mean`, `dispersion` and `power`. The density is the true one, so all three can
    be learned.
    """

    name = "tweedie"
    heavy = iterates = True
    support = NON_NEGATIVE
    atom = True
    parameters = (
        Parameter("mean"),
        Parameter("dispersion"),
        Parameter(
            "power",
            _POWERS,
            links.Rescaled(links.Logit(), _POWERS),
            limits=(1.05, 1.95),
            fixable=Domain(1.01, 1.999, "[]"),
        ),
    )

    def __init__(self, link: LinkChoice = None, **options: Any) -> None:
        power = type(self).parameters[2].with_setting(options.get("power", "learned")).fixed
        if isinstance(power, float):
            self._set(canonical=links.Power(1 - power, factor=1 / (1 - power)))
        super().__init__(link, **options)

    def _log_dispersion(self, p: Params) -> Array:
        """Held above where the series would overflow. The distribution is a spike well before."""
        return -cap_exponent(-p["dispersion"].log, 0.5)

    def _log_rate(self, p: Params, log_mean: Array) -> Array:
        """The logarithm of the expected number of claims, at a given mean."""
        power = p["power"].probability  # Its p is power - 1, and its q is 2 - power.
        return power.q * log_mean - self._log_dispersion(p) - power.log_q

    def _log_alpha(self, p: Params) -> Array:
        """The logarithm of each claim's gamma shape."""
        power = p["power"].probability
        return power.log_q - power.log_p

    def log_density(self, p: Params, y: Array) -> Array:
        def normaliser(p: Params, y: Array) -> Array:
            # A centre of NaN ends the series at once for the targets that do not need it.
            log_y = jnp.where(y > 0, log(y), jnp.nan)
            return tweedie.log_normaliser(self._log_rate(p, log_y), self._log_alpha(p)) - log_y

        power = p["power"].probability
        loss = tweedie_half_deviance(p["mean"], y, power.q, -power.p, self._log_dispersion(p))
        return branch(y > 0, normaliser, lambda _, y: jnp.zeros_like(y), p, y) - loss

    def log_tails(self, p: Params, y: Array) -> Tails:
        def positive(p: Params, y: Array) -> Tails:
            t, log_rate = p["mean"].log_ratio(y), self._log_rate(p, p["mean"].log)
            upper = (t > 0) | (log_rate < 0)
            centre = self._log_rate(p, jnp.where(y > 0, log(y), jnp.nan))
            tail = tweedie.log_tail(upper.astype(y.dtype), centre, self._log_alpha(p), t)
            return tails_from(
                upper, jnp.minimum(jnp.where(upper, tail, log_add(tail, -exp(log_rate))), 0)
            )

        def zero(p: Params, y: Array) -> Tails:
            return hazard_tails(self._log_rate(p, p["mean"].log))[::-1]

        return branch(y == 0, zero, positive, p, y)

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        return jnp.exp(p["dispersion"].log + p["power"].value * p["mean"].log)

    def mode(self, p: Params) -> Array:
        return self.blank(p)

    def sample(self, p: Params, key: Array) -> Array:
        (first, second), log_rate = jax.random.split(key), self._log_rate(p, p["mean"].log)
        claims = sampling.poisson(first, jnp.exp(log_rate))
        noise = sampling.log_unit_gamma(
            second, jnp.maximum(claims, 1) * jnp.exp(self._log_alpha(p))
        )
        total = POSITIVE.nearest(claims * jnp.exp(p["mean"].log - log_rate + noise))
        return jnp.where(claims == 0, 0, total)

    def dispersion(self, p: Params) -> Array:
        return p["dispersion"].value

    def guess(self, sample: Sample) -> Guess:
        mean, power = sample.positive(sample.mean()), self.parameters[2].fixed or 1.5
        return {"mean": mean, "dispersion": sample.variance() / mean ** np.asarray(power)}
