"""The multinomial family."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads import links
from glmheads.domains import COUNTS, Vectors
from glmheads.families import distribution
from glmheads.families.base import Family
from glmheads.families.binomial import Binomial
from glmheads.families.distribution import Params
from glmheads.families.parameter import class_probabilities
from glmheads.families.sample import Guess, Sample
from glmheads.losses.counts import multinomial_loss
from glmheads.numerics.softmax import one_hot


class Multinomial(Family):
    """A vector of counts. Parameter: `probs`.

    The likelihood takes the total from the target. Moments and samples need `trials`.
    """

    name = "multinomial"
    heavy = True
    support = Vectors(COUNTS)
    parameters = (class_probabilities("probs"),)
    canonical = links.Softmax()
    takes_trials = True
    exact_guess = True

    def _trials(self, p: Params) -> Array:
        return self.require_trials(distribution.trials_of(p))

    def log_density(self, p: Params, y: Array) -> Array:
        return -multinomial_loss(p["probs"].eta, y)

    def mean(self, p: Params) -> Array:
        return self._trials(p)[..., None] * p["probs"].value

    def variance(self, p: Params) -> Array:
        return self.mean(p) * p["probs"].probability.q

    def mode(self, p: Params) -> Array:
        # No count of the mode is below its mean's floor; the rest go where each gains most.
        probs, trials = p["probs"].value, self._trials(p)

        def add(_: int, counts: Array) -> Array:
            best = one_hot((probs / (counts + 1)).argmax(-1), counts)
            return counts + (best & (counts.sum(-1) < trials)[..., None])

        return lax.fori_loop(0, probs.shape[-1], add, jnp.floor(self.mean(p)))

    def sample(self, p: Params, key: Array) -> Array:
        # Each class takes a binomial share of the trials that are left.
        log_p = jnp.moveaxis(p["probs"].log, -1, 0)
        # `lax.cumlogsumexp` takes time in the square of the classes on CPU.
        later = lax.associative_scan(jnp.logaddexp, log_p[1:], reverse=True)
        logits = jnp.where(jnp.isneginf(log_p[:-1]), -jnp.inf, log_p[:-1] - later)

        def draw(left: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            count = Binomial().from_eta(step[0], trials=left).sample(step[1])
            return left - count, count

        last, counts = lax.scan(draw, self._trials(p), (logits, jax.random.split(key, len(logits))))
        return jnp.moveaxis(jnp.concatenate([counts, last[None]]), 0, -1)

    def guess(self, sample: Sample) -> Guess:
        return {"probs": sample.frequencies()}
