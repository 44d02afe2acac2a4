"""The categorical family."""

import jax
from jax import Array

from glmheads.domains import COUNTS, PROBABILITIES
from glmheads.families.base import Family
from glmheads.families.distribution import Params
from glmheads.families.parameter import class_probabilities
from glmheads.families.sample import Guess, Sample
from glmheads.links import Softmax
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
        return jax.random.categorical(key, logits, mode="high").astype(logits.dtype)

    def guess(self, sample: Sample) -> Guess:
        return {"probs": sample.frequencies()}
