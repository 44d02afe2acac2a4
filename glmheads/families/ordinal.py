"""The ordinal family."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads import links
from glmheads.domains import COUNTS, REAL
from glmheads.families.assembly import by_parameter
from glmheads.families.base import Family, LinkChoice
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter, probability, real
from glmheads.families.sample import Guess, Sample
from glmheads.numerics import sampling
from glmheads.numerics.elementary import exp, log
from glmheads.numerics.fusion import row_sum
from glmheads.numerics.intervals import log_interval, three_point_rule
from glmheads.numerics.probability import Tails, hazard_tails
from glmheads.numerics.roots import reaches
from glmheads.numerics.softmax import one_hot


class Ordinal(Family):
    """Ordered labels, with P(Y <= k) = F(cutpoints[k] - loc). Parameters: `loc` and `cutpoints`.

    The link picks F, by default the logit. The cutpoints' predictors are the first cutpoint and
    then the logarithms of the gaps.
    """

    name = "ordinal"
    heavy = True
    support = COUNTS
    parameters = (real("loc"), Parameter("cutpoints", REAL, links.Ordered(), vector="cutpoints"))
    cumulative: links.Link

    def __init__(self, link: LinkChoice = None, **options: Any) -> None:
        chosen = by_parameter(self, link, "`link`")
        cumulative = chosen.pop("loc", "logit")
        if cumulative == "canonical" or not _is_cdf(links.get_link(cumulative)):
            valid = [name for name, named in links.LINKS.items() if _is_cdf(named)]
            raise ValueError(
                f"The {cumulative} link makes no sense for ordinal, whose link is a distribution "
                f"function. The valid links are: {', '.join(valid)}."
            )
        self._set(cumulative=probability("loc").with_link(cumulative, self.name).link)
        super().__init__(chosen, **options)
        free = self.parameters[1].mode != "fixed"
        self._set(exact_guess=free, redundant_intercept=free)

    @property
    def link(self) -> links.Link:
        """The link whose inverse is F."""
        return self.cumulative

    def _thresholds(self, p: Params) -> Array:
        return p["cutpoints"].value - p["loc"].value[..., None]

    def _threshold(self, p: Params, label: Array) -> Array:
        """One of `_thresholds`, without a running sum for every example."""
        steps = links.Ordered().steps(p["cutpoints"].eta)
        place = lax.broadcasted_iota(label.dtype, steps.shape, steps.ndim - 1)
        passed = jnp.where(place <= jnp.maximum(label, 0)[..., None], steps, 0)
        return row_sum(passed)[..., 0] - p["loc"].value

    def log_density(self, p: Params, y: Array) -> Array:
        eta = p["cutpoints"].eta
        first, last = y == 0, y == eta.shape[-1]
        lower, upper = self._threshold(p, y - 1), self._threshold(p, y)
        before, through = (self.cumulative.probability(x).tails for x in (lower, upper))
        # The gap's own predictor keeps digits that a difference of cutpoints would lose.
        # It is selected, since the gather in `pick` would make a CPU's loop scalar.
        log_gap = row_sum(jnp.where(one_hot(jnp.where(first, -1, y), eta), eta, 0))[..., 0]
        if self.cumulative == links.Logit():
            middle = before[1] + through[0] + hazard_tails(log_gap)[0]
        else:
            middle = log_interval(
                before,
                through,
                self._log_slope,
                _rule,
                (lower, jnp.where(first | last, 1, exp(log_gap))),
            )
        return jnp.where(first, through[0], jnp.where(last, before[1], middle))

    def _log_slope(self, _: Any, x: Array) -> Array:
        """The logarithm of F's density."""

        def smaller(x: Array) -> Array:
            log_p, log_q = self.cumulative.probability(x).tails
            return jnp.where(log_p < log_q, log_p, log_q)

        log_tail, slope = jax.jvp(smaller, (x,), (jnp.ones_like(x),))
        return log_tail + log(jnp.abs(slope))

    def log_tails(self, p: Params, y: Array) -> Tails:
        return self.cumulative.probability(self._threshold(p, y)).tails

    def quantile(self, p: Params, level: Tails) -> Array:
        tails = self.cumulative.probability(self._thresholds(p)).tails
        short = ~reaches(tails, (level[0][..., None], level[1][..., None]))
        return short.sum(-1).astype(level[0].dtype)

    def sample(self, p: Params, key: Array) -> Array:
        thresholds = self._thresholds(p)
        noise = self.cumulative(sampling.uniform(key, self.blank(p)))[..., None]
        passed = jnp.where(jnp.isnan(thresholds), jnp.nan, thresholds < noise)
        return lax.stop_gradient(row_sum(passed.astype(noise.dtype))[..., 0])

    def _log_masses(self, p: Params) -> tuple[Array, Array]:
        """Every label, and its log-probability, on a new first axis."""
        blank, count = self.blank(p), p["cutpoints"].eta.shape[-1] + 1
        labels = jax.vmap(lambda k: k + blank)(jnp.arange(count, dtype=blank.dtype))
        return labels, jax.vmap(self.log_density, (None, 0))(p, labels)

    def mean(self, p: Params) -> Array:
        return self.cumulative.probability(self._thresholds(p)).q.sum(-1)

    def variance(self, p: Params) -> Array:
        labels, log_masses = self._log_masses(p)
        return (jnp.exp(log_masses) * (labels - self.mean(p)[None]) ** 2).sum(0)

    def mode(self, p: Params) -> Array:
        return self._log_masses(p)[1].argmax(0).astype(self.blank(p).dtype)

    def _cutpoints(self, shares: np.ndarray) -> np.ndarray:
        return np.asarray(self.cumulative(jnp.asarray(shares.cumsum(-1)[..., :-1])))

    def start(self, classes: int | None) -> dict[str, np.ndarray]:
        assert classes is not None
        even = self._cutpoints(np.full(classes, 1 / classes))
        return {"loc": np.zeros(()), "cutpoints": np.asarray(links.Ordered()(jnp.asarray(even)))}

    def saturated(self, p: Params, y: Array) -> None:
        return None

    def guess(self, sample: Sample) -> Guess:
        return {"cutpoints": self._cutpoints(sample.frequencies())}

    def spread(self, sample: Sample) -> np.ndarray:
        return np.ones(sample.y.shape[1])


def _is_cdf(link: links.Link) -> bool:
    return link.bounded and link != links.Softmax()


def _rule(args: tuple[Array, Array]) -> tuple[Array, Array]:
    return three_point_rule(*args)
