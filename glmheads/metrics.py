"""Scores and residuals of a `Prediction`.

The scores take `weights`, `where` and `reduction` as the losses do, and work under `jit`.
"""

import dataclasses
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, as_array, check_range, is_traced
from glmheads.domains import CLOSED_UNIT
from glmheads.families import Censored, Family, Prediction, Sample, distribution
from glmheads.families.censored import as_targets
from glmheads.families.distribution import Params
from glmheads.families.integrals import integrate_tails
from glmheads.families.likelihood import score_prediction
from glmheads.losses.rules import Rules, average
from glmheads.numerics.elementary import log_add
from glmheads.numerics.probability import Tails
from glmheads.numerics.sampling import uniform_tails

__all__ = [
    "calibration_error",
    "coverage",
    "crps",
    "deviance",
    "deviance_explained",
    "pit",
    "quantile_residuals",
    "reliability",
]


def _exact(y: Data, score: str) -> Any:
    if isinstance(y, Censored):
        raise TypeError(f"{score} needs exact targets. For censored ones, use `nll` or `pit`.")
    return as_array(y, "y")


def _crps(family: Family, p: Params, y: Array) -> Array:
    support = distribution.number_line(family)
    pivot = distribution.ceil_to(support, y)
    score = integrate_tails(family, p, pivot, lambda _, tail: tail * tail)
    if not support.step:
        return score
    # From a fractional target up to the next point, the upper tail counts instead of the lower.
    return score + (pivot - y) * (1 - 2 * jnp.exp(distribution.log_tails(family, p, y)[0]))


def crps(pred: Prediction, y: Data, **rules: Unpack[Rules]) -> Array:
    """The continuous ranked probability score, in the targets' units. Lower is better.

    Unlike a likelihood, it can compare a discrete prediction with a continuous one.
    """
    return score_prediction(_crps, pred, _exact(y, "CRPS"), rules)


def _deviance(family: Family, p: Params, y: Array) -> Array:
    values = distribution.unit_deviance(family, p, y)
    if values is None:
        raise TypeError(f"{family.name} has no saturated model, and so no deviance. Use its `nll`.")
    return values


def deviance(pred: Prediction, y: Data, **rules: Unpack[Rules]) -> Array:
    """The unit deviance: the squared error for a Gaussian, and its analogue for other families."""
    return score_prediction(_deviance, pred, _exact(y, "The deviance"), rules)


def deviance_explained(
    pred: Prediction,
    y: Data,
    *,
    null: Prediction | None = None,
    weights: Data | None = None,
    where: Data | None = None,
) -> Array:
    """1 - deviance / null deviance, which is R^2 for a Gaussian.

    Args:
        pred: The prediction to score.
        y: The targets.
        null: The prediction to beat. By default its first parameter is a constant that suits `y`,
            which must then be concrete. With offsets, pass an intercept-only model's prediction.
        weights: As for the losses.
        where: As for the losses.
    """
    y, rules = _exact(y, "The deviance"), Rules(weights=weights, where=where, reduction="sum")
    own = deviance(pred, y, **rules)
    if null is None:
        eta = jnp.broadcast_to(_constant_eta(pred, y, weights, where), pred.eta.shape)
        null = pred.replace(**{pred.family.parameters[0].name: eta})
    return 1 - own / deviance(null, y, **rules)


def _ones(family: Family, p: Params, y: Any) -> Array:
    return family.blank(p) + 1


@jax.core.eval_context()
def _constant_eta(pred: Prediction, y: Any, weights: Data | None, where: Data | None) -> Array:
    """The constant first predictor that suits the targets, for each output."""
    if is_traced(y, weights, where, pred.trials):
        raise TypeError("With traced targets, give `deviance_explained` a `null` prediction.")
    blank = dataclasses.replace(
        pred, stored=jax.tree.map(lambda eta: jnp.zeros(eta.shape, eta.dtype), pred.stored)
    )
    shares = np.asarray(
        score_prediction(_ones, blank, y, Rules(weights=weights, where=where)), float
    )
    first, outputs = (
        pred.family.parameters[0],
        shares.shape[-1] if shares.ndim > 1 and not pred.classes else 1,
    )

    def column(x: Any) -> np.ndarray:
        x = np.broadcast_to(np.asarray(x, float), shares.shape + np.shape(x)[shares.ndim :])
        return x.reshape(-1, outputs, *x.shape[shares.ndim :])

    sample = Sample(
        column(y),
        column(shares),
        None if pred.trials is None else column(pred.trials),
        pred.classes,
    )
    with np.errstate(all="ignore"):
        eta = first.to_eta(jnp.asarray(pred.family.guess(sample)[first.name], pred.eta.dtype))
    return eta if outputs > 1 else eta[0]


@dataclasses.dataclass(frozen=True)
class _Covered:
    mass: float

    def __call__(self, family: Family, p: Params, y: Array) -> Array:
        # Comparing tails needs no quantiles: y is inside unless a tail beyond it is too small.
        before, through = _tails_around(family, p, y)
        tail = jnp.log((1 - self.mass) / 2)
        return ((through[0] >= tail) & (before[1] > tail)) + 0 * jnp.exp(through[0])


def coverage(
    pred: Prediction,
    y: Data,
    mass: float = 0.9,
    *,
    weights: Data | None = None,
    where: Data | None = None,
) -> Array:
    """The share of targets inside `pred.interval(mass)`. For counts, a sound one exceeds `mass`."""
    check_range("mass", mass, CLOSED_UNIT)
    rules = Rules(weights=weights, where=where, reduction="mean")
    return score_prediction(_Covered(float(mass)), pred, _exact(y, "Coverage"), rules)


def _tails_around(family: Family, p: Params, y: Any) -> tuple[Tails, Tails]:
    """The log tails just below a target, and at it. For a censored one, at its two ends."""
    lower, upper = (y.lower, y.upper) if isinstance(y, Censored) else (y, y)
    return distribution.tails_at_ends(family, p, lower, upper)


@jax.jit
def _randomised(pred: Prediction, y: Any, key: Array) -> Tails:
    before, through = pred.apply(_tails_around, y)
    log_u, log_rest = uniform_tails(key, before[0])
    lower, upper = (log_add(before[side] + log_rest, through[side] + log_u) for side in (0, 1))
    return lower, upper


def _uniform(pred: Prediction, y: Data, key: Array | None) -> Tails:
    y, family = as_targets(y), pred.family
    if key is None and (
        distribution.number_line(family).step or family.atom or isinstance(y, Censored)
    ):
        raise ValueError("Discrete and censored targets are spread at random, so give a `key`.")
    # This checks the targets, and is NaN for a traced bad one.
    valid = score_prediction(_ones, pred, y, Rules())
    y = jax.tree.map(lambda x: x if isinstance(x, Array) else np.asarray(x, valid.dtype), y)
    lower, upper = _randomised(pred, y, jax.random.key(0) if key is None else key)
    return lower * valid, upper * valid


def pit(pred: Prediction, y: Data, key: Array | None = None) -> Array:
    """The probability integral transform, which is uniform if the predictions are right.

    A discrete or censored target is spread at random over its share of (0, 1), which needs a `key`.
    """
    return jnp.exp(_uniform(pred, y, key)[0])


def quantile_residuals(pred: Prediction, y: Data, key: Array | None = None) -> Array:
    """`pit` on the normal scale: standard normal if the predictions are right."""
    return distribution.normal_score(_uniform(pred, y, key))


def _log_classes(family: Family, p: Params) -> Array:
    log_classes = family.log_classes(p)
    if log_classes is None:
        raise TypeError(f"{family.name} does not predict classes. Use `pit` or `coverage`.")
    return log_classes


def _hit(family: Family, p: Params, y: Array) -> Array:
    best = _log_classes(family, p).argmax(-1)
    if y.ndim > best.ndim:
        return jnp.take_along_axis(y, best[..., None], -1)[..., 0]
    if family.has_classes:
        return (best == y).astype(y.dtype)
    share = distribution.share_of_second(family, y)
    return jnp.where(best == 1, share, 1 - share)


def _confidence(family: Family, p: Params) -> Array:
    return jnp.exp(_log_classes(family, p).max(-1))


def reliability(
    pred: Prediction,
    y: Data,
    bins: int = 15,
    *,
    weights: Data | None = None,
    where: Data | None = None,
) -> tuple[Array, Array, Array]:
    """For equal bins of the top class's probability: the weight, mean probability and accuracy."""
    rules, y = Rules(weights=weights, where=where), _exact(y, "Calibration")
    shares, hits = (score_prediction(formula, pred, y, rules) for formula in (_ones, _hit))
    confidence = jnp.where(shares == 0, 0, pred.apply(_confidence))
    index = jnp.minimum((confidence * bins).astype(jnp.int32), bins - 1).ravel()
    weight, stated, right = (
        jax.ops.segment_sum(x.ravel(), index, bins) for x in (shares, shares * confidence, hits)
    )
    return weight, stated / weight, right / weight


def calibration_error(
    pred: Prediction,
    y: Data,
    bins: int = 15,
    *,
    weights: Data | None = None,
    where: Data | None = None,
) -> Array:
    """The expected calibration error: the mean gap between confidence and accuracy, over bins."""
    weight, stated, right = reliability(pred, y, bins, weights=weights, where=where)
    return average(jnp.where(weight == 0, 0, weight * jnp.abs(stated - right)).sum(), weight.sum())
