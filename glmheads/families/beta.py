"""The beta family."""

import jax.numpy as jnp
from jax import Array

from glmheads.domains import UNIT
from glmheads.families.base import Family
from glmheads.families.distribution import Params, normal_score
from glmheads.families.parameter import Parameter, probability
from glmheads.families.sample import Guess, Sample
from glmheads.numerics import sampling
from glmheads.numerics.derivatives import Sloped, with_slopes
from glmheads.numerics.elementary import bounded_exp, log, log1p
from glmheads.numerics.incomplete import beta_tails
from glmheads.numerics.probability import Probability, Tails, logistic
from glmheads.numerics.saddlepoint import Split


def _counts(mean: Probability, log_precision: Array, y: Array) -> Split:
    precision, share = (
        bounded_exp(log_precision),
        Probability(y, 1 - y, log(y), log1p(-y)),
    )
    a, b = precision * mean.p, precision * mean.q
    logs = log_precision + mean.log_p, log_precision + mean.log_q, log_precision
    return Split(a, b, *logs, share, b * share.p - a * share.q)


@with_slopes
def _loss(p: Array, q: Array, log_p: Array, log_q: Array, log_precision: Array, y: Array) -> Sloped:
    counts = _counts(Probability(p, q, log_p, log_q), log_precision, y)

    def slopes() -> tuple[Array | None, ...]:
        (of_a, of_b), (rest_a, rest_b) = counts.deviances(), counts.remainder_slopes()
        (ratio_a, ratio_b), a, b, gap = counts.log_ratios(), counts.a, counts.b, counts.gap
        in_a = jnp.where(gap < 2 * a, of_a - gap, -a * ratio_a) + rest_a
        in_b = jnp.where(-gap < 2 * b, of_b + gap, -b * ratio_b) + rest_b
        return (
            None,
            None,
            in_a,
            in_b,
            of_a + of_b + rest_a + rest_b,
            (gap + 1 - 2 * y) / (y * (1 - y)),
        )

    return counts.share.log_p + counts.share.log_q - counts.log_kernel(), slopes


class Beta(Family):
    """Proportions strictly between 0 and 1. Parameters: `mean` and `precision`."""

    name = "beta"
    heavy = True
    support = UNIT
    parameters = (probability("mean"), Parameter("precision", start=4.0))

    def _shapes(self, p: Params) -> tuple[Array, Array]:
        mean = p["mean"].probability
        return p["precision"].value * mean.p, p["precision"].value * mean.q

    def log_density(self, p: Params, y: Array) -> Array:
        return -_loss(*p["mean"].probability, p["precision"].log, y)

    def log_tails(self, p: Params, y: Array) -> Tails:
        return beta_tails(_counts(p["mean"].probability, p["precision"].log, y))

    def rough_quantile(self, p: Params, level: Tails) -> Array:
        a, b = self._shapes(p)
        guess = logistic(jnp.log(a / b) + normal_score(level) * jnp.sqrt(1 / a + 1 / b)).p
        return UNIT.nearest(guess)

    def mean(self, p: Params) -> Array:
        return p["mean"].value

    def variance(self, p: Params) -> Array:
        mean = p["mean"].probability
        return mean.p * mean.q / (1 + p["precision"].value)

    def mode(self, p: Params) -> Array:
        a, b = self._shapes(p)
        return jnp.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), a > b)

    def sample(self, p: Params, key: Array) -> Array:
        mean = p["mean"].probability
        a, b = sampling.log_unit_gamma(key, jnp.stack(self._shapes(p)))
        return logistic(mean.log_p - mean.log_q + a - b).p

    def guess(self, sample: Sample) -> Guess:
        mean = sample.mean()
        return {"mean": mean, "precision": mean * (1 - mean) / sample.variance() - 1}
