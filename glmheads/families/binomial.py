"""The binomial family."""

import jax.numpy as jnp
from jax import Array, lax

from glmheads import links
from glmheads.domains import COUNTS
from glmheads.families import distribution
from glmheads.families.base import Family
from glmheads.families.distribution import Params, normal_score
from glmheads.families.parameter import probability
from glmheads.families.sample import Guess, Sample
from glmheads.losses.counts import binomial_loss
from glmheads.numerics import sampling
from glmheads.numerics.incomplete import beta_tails
from glmheads.numerics.probability import Tails, swap
from glmheads.numerics.saddlepoint import split


class Binomial(Family):
    """Successes out of `trials`, which go with the inputs as an offset does. Parameter: `probs`."""

    name = "binomial"
    heavy = True
    support = COUNTS
    parameters = (probability("probs"),)
    canonical = links.Logit()
    takes_trials = True
    exact_guess = True

    def largest(self, classes: int | None, trials: Array | None) -> Array:
        return self.require_trials(trials)

    def _trials(self, p: Params) -> Array:
        return self.require_trials(distribution.trials_of(p))

    def log_density(self, p: Params, y: Array) -> Array:
        return -binomial_loss(p["probs"].probability, y, self._trials(p))

    def log_tails(self, p: Params, y: Array) -> Tails:
        # Where y has reached the trials the result is dropped, but a shape of 0 would be slow.
        a, b = y + 1, jnp.maximum(self._trials(p) - y, 1)
        return beta_tails(split(a, b, jnp.log(a), jnp.log(b), p["probs"].probability))[::-1]

    def rough_quantile(self, p: Params, level: Tails) -> Array:
        z, share = normal_score(level), p["probs"].probability
        return self.mean(p) + z * jnp.sqrt(self.variance(p)) + (share.q - share.p) * (z * z - 1) / 6

    def mean(self, p: Params) -> Array:
        return self._trials(p) * p["probs"].probability.p

    def variance(self, p: Params) -> Array:
        return self.mean(p) * p["probs"].probability.q

    def mode(self, p: Params) -> Array:
        return jnp.minimum(
            jnp.floor((self._trials(p) + 1) * p["probs"].probability.p), self._trials(p)
        )

    def sample(self, p: Params, key: Array) -> Array:
        trials, share = lax.stop_gradient((self._trials(p), p["probs"].probability))
        u, flip = sampling.uniform(key, trials), share.p > 0.5
        log_rare, log_common = swap(flip, *share.tails)
        odds, mean = jnp.exp(log_rare - log_common), trials * jnp.exp(log_rare)
        # Few of the rarer outcome are counted one by one, and the root-finder skips those.
        few = mean < 32
        first = jnp.where(few, jnp.exp(trials * log_common), 1)
        rare = sampling.count_masses(u, first, lambda k: (trials - k) * odds, mean)
        many = jnp.where(few, jnp.nan, u)
        solved = distribution.quantile(self, p, (jnp.log(many), jnp.log1p(-many)))
        return jnp.where(few, jnp.where(flip, trials - rare, rare), solved)

    def guess(self, sample: Sample) -> Guess:
        share = sample.mean() / sample.mean(self.require_trials(sample.trials))
        return {"probs": sample.proportion(share)}
