"""The families with two outcomes."""

import jax.numpy as jnp
from jax import Array, lax

from glmheads import links
from glmheads.domains import CLOSED_UNIT, SIGNED_UNIT, SIGNS, Domain, labels
from glmheads.families.base import Family
from glmheads.families.distribution import Params, share_of_second
from glmheads.families.parameter import Parameter, probability
from glmheads.families.sample import Guess, Sample
from glmheads.losses.classification import link_cross_entropy
from glmheads.numerics import sampling
from glmheads.numerics.probability import Probability, Tails
from glmheads.numerics.roots import reaches


class _TwoOutcomes(Family):
    """The ends of the support are the outcomes, and the parameter is their mean."""

    support: Domain
    exact_guess = True

    def _success(self, p: Params) -> Probability:
        return p[self.parameters[0].name].probability

    def log_density(self, p: Params, y: Array) -> Array:
        share = share_of_second(self, y)
        return -link_cross_entropy(p[self.parameters[0].name], share)

    def log_classes(self, p: Params) -> Array:
        return jnp.stack(self._success(p).tails[::-1], -1)

    def log_tails(self, p: Params, y: Array) -> Tails:
        success = self._success(p)
        return success.log_q + 0 * y, success.log_p + 0 * y

    def log_between(self, p: Params, lower: Array, upper: Array) -> Array:
        success = self._success(p)
        low, high = ((lower <= end) & (end <= upper) for end in (self.support.low, 1))
        return jnp.where(
            low, jnp.where(high, 0, success.log_q), jnp.where(high, success.log_p, -jnp.inf)
        )

    def quantile(self, p: Params, level: Tails) -> Array:
        blank = self.blank(p)
        return blank + jnp.where(reaches(self.log_tails(p, blank), level), self.support.low, 1)

    def mean(self, p: Params) -> Array:
        return p[self.parameters[0].name].value

    def variance(self, p: Params) -> Array:
        success = self._success(p)
        return self.support.step**2 * success.p * success.q

    def mode(self, p: Params) -> Array:
        success = self._success(p)
        return self.blank(p) + jnp.where(success.p > success.q, 1, self.support.low)

    def sample(self, p: Params, key: Array) -> Array:
        success = self._success(p).p
        drawn = jnp.where(sampling.uniform(key, success) < success, 1, self.support.low)
        return drawn + 0 * lax.stop_gradient(success)

    def saturated(self, p: Params, y: Array) -> Params:
        share = share_of_second(self, y)
        return {self.parameters[0].name: links.Linked(share, links.Identity())}

    def guess(self, sample: Sample) -> Guess:
        low, step = self.support.low, self.support.step
        return {
            self.parameters[0].name: low + step * sample.proportion((sample.mean() - low) / step)
        }


class Bernoulli(_TwoOutcomes):
    """The likelihood of the binary cross-entropy, with soft labels too. Parameter: `probs`."""

    name = "bernoulli"
    support = labels(2)
    targets = CLOSED_UNIT
    parameters = (probability("probs"),)
    canonical = links.Logit()


class Bipolar(_TwoOutcomes):
    """Outcomes of -1 and +1. Parameter: `mean`."""

    name = "bipolar"
    support = SIGNS
    parameters = (Parameter("mean", SIGNED_UNIT, links.BipolarSigmoid()),)
    canonical = links.BipolarSigmoid()
