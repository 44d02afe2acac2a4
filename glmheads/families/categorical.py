"""The categorical family."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array

from glmheads.domains import COUNTS, PROBABILITIES
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import class_probabilities
from glmheads.families.sample import Guess, Sample
from glmheads.links import Softmax
from glmheads.numerics import sampling
from glmheads.numerics.softmax import softmax_cross_entropy


class Categorical(Family):
    """The likelihood of the cross-entropy, for labels or probabilities. Parameter: `probs`."""

    name = "categorical"
    support = COUNTS
    targets = PROBABILITIES
    parameters = (class_probabilities("probs"),)
    canonical = Softmax()
    exact_guess = True
    plain_softmax = True

    def log_density(self, p: Params, y: Array) -> Array:
        return -softmax_cross_entropy(p["probs"].eta, y)

    def log_classes(self, p: Params) -> Array:
        return p["probs"].log

    def mean(self, p: Params) -> Array:
        return p["probs"].value

    def variance(self, p: Params) -> Array:
        share = p["probs"].probability
        return share.p * share.q

    def mode(self, p: Params) -> Array:
        return p["probs"].eta.argmax(-1)

    def sample(self, p: Params, key: Array) -> Array:
        logits = p["probs"].log
        if logits.shape[-1] > 32:
            # One uniform draw is too coarse to tell apart the rare classes of a vocabulary.
            return jax.random.categorical(key, logits, mode="high").astype(logits.dtype)
        running = list(itertools.accumulate(jnp.unstack(p["probs"].value, axis=-1)))
        level = sampling.uniform(key, running[-1]) * running[-1]
        return sum((total < level for total in running[:-1]), self.blank(p))

    def guess(self, sample: Sample) -> Guess:
        return {"probs": sample.frequencies()}
