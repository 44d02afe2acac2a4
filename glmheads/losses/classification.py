"""Losses of logits or raw scores s. Class targets are labels or probabilities."""

from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads.arrays import Data, as_array
from glmheads.domains import CLOSED_UNIT, NON_NEGATIVE, SIGNS, Domain
from glmheads.links import BipolarSigmoid, Linked, Logit
from glmheads.losses.catalogue import Kernel, as_probabilities, by_class, elementwise
from glmheads.losses.rules import Rules
from glmheads.numerics.derivatives import Sloped, branch, differentiate_as, with_slopes
from glmheads.numerics.elementary import log1mexp, log1p_unit, times
from glmheads.numerics.probability import logistic
from glmheads.numerics.softmax import log_softmax, one_hot, pick, softmax_cross_entropy


@with_slopes
def logit_cross_entropy(s: Array, y: Array) -> Sloped:
    """softplus(s) - y s, counted from the side that s favours so that nothing cancels."""
    size, against = jnp.abs(s), jnp.where(s >= 0, 1 - y, y)
    small = jnp.exp(-size)

    def slopes() -> tuple[Array, Array]:
        pull = against - small / (1 + small)
        return jnp.where(s >= 0, pull, -pull), -s

    return times(against, size) + log1p_unit(small), slopes


def link_cross_entropy(success: Linked, y: Array) -> Array:
    """-y log(p) - (1 - y) log(1 - p), for a probability under any link."""
    if isinstance(success.link, Logit | BipolarSigmoid):
        return logit_cross_entropy(success.eta, y)
    log_p, log_q = success.probability.tails
    return -times(y, log_p) - times(1 - y, log_q)


def binary_cross_entropy(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """softplus(s) - y s, for y from 0 to 1. It estimates the log-odds."""
    return elementwise(logit_cross_entropy, predictions, targets, rules, CLOSED_UNIT)


def _bipolar_cross_entropy(s: Array, y: Array) -> Array:
    return logit_cross_entropy(y * s, jnp.ones_like(y))


def bipolar_cross_entropy(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """softplus(-y s), for y = -1 or +1. It estimates the log-odds."""
    return elementwise(_bipolar_cross_entropy, predictions, targets, rules, SIGNS)


def smoothed_cross_entropy(s: Array, y: Array, smoothing: Array) -> Array:
    """The cross-entropy against targets with a share spread evenly over all classes."""
    smoothing = smoothing[..., None]
    return softmax_cross_entropy(
        s, (1 - smoothing) * as_probabilities(y, s) + smoothing / s.shape[-1]
    )


def categorical_cross_entropy(
    predictions: Data, targets: Data, *, label_smoothing: Data = 0.0, **rules: Unpack[Rules]
) -> Array:
    """-sum(y log softmax(s)). It estimates the class probabilities.

    `label_smoothing` is the share of each target that is spread evenly over all classes.
    """
    if isinstance(label_smoothing, float | int) and label_smoothing == 0:
        return by_class(softmax_cross_entropy, predictions, targets, rules)
    options = {"label_smoothing": (label_smoothing, CLOSED_UNIT)}
    return by_class(smoothed_cross_entropy, predictions, targets, rules, **options)


def _focal_term(y: Array, log_q: Array, log_rest: Array, gamma: Array) -> Array:
    """-y (1 - q)^gamma log(q), given log_rest = log(1 - q)."""
    damping = branch(
        jnp.isneginf(log_rest),
        lambda _, gamma: (gamma == 0).astype(gamma.dtype),
        lambda log_rest, gamma: jnp.exp(gamma * log_rest),
        *(log_rest, gamma),
    )
    return times(y * damping, -log_q)


def _focal(s: Array, y: Array, gamma: Array) -> Array:
    if y.ndim < s.ndim:
        log_q = -softmax_cross_entropy(s, y)
        return _focal_term(jnp.ones_like(y), log_q, log1mexp(log_q), gamma)
    log_q = log_softmax(s)
    return _focal_term(y, log_q, log1mexp(log_q), gamma[..., None]).sum(-1)


def focal(predictions: Data, targets: Data, *, gamma: Data = 2.0, **rules: Unpack[Rules]) -> Array:
    """-sum(y (1 - q)^gamma log(q)), for q = softmax(s). At gamma = 0 it is the cross-entropy."""
    return by_class(_focal, predictions, targets, rules, gamma=(gamma, NON_NEGATIVE))


def _binary_focal(s: Array, y: Array, gamma: Array, alpha: Array | None = None) -> Array:
    log_p, log_q = logistic(s).tails
    yes, no = (y, 1 - y) if alpha is None else (alpha * y, (1 - alpha) * (1 - y))
    return _focal_term(yes, log_p, log_q, gamma) + _focal_term(no, log_q, log_p, gamma)


def binary_focal(
    predictions: Data,
    targets: Data,
    *,
    gamma: Data = 2.0,
    alpha: Data | None = None,
    **rules: Unpack[Rules],
) -> Array:
    """The focal loss of one logit. `alpha` weights the positives, and 1 - alpha the negatives."""
    options = {"gamma": (gamma, NON_NEGATIVE)}
    if alpha is not None:
        options["alpha"] = (alpha, CLOSED_UNIT)
    return elementwise(_binary_focal, predictions, targets, rules, CLOSED_UNIT, **options)


def _hinge(s: Array, y: Array) -> Array:
    return jax.nn.relu(1 - y * s)


def hinge(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """max(0, 1 - y s), for y = -1 or +1. It estimates the likelier class, not a probability."""
    return elementwise(_hinge, predictions, targets, rules, SIGNS, (), "light")


def _squared_hinge(s: Array, y: Array) -> Array:
    return _hinge(s, y) ** 2


def squared_hinge(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """max(0, 1 - y s)^2, for y = -1 or +1."""
    return elementwise(_squared_hinge, predictions, targets, rules, SIGNS, (), "light")


def _expected(s: Array, y: Array, of_label: Kernel) -> Array:
    """A loss of labels, or its expectation under probabilities, taken one class at a time."""
    if y.ndim < s.ndim:
        return of_label(s, y)

    @jax.checkpoint
    def term(label: Array, share: Array) -> Array:
        return times(share, of_label(s, jnp.full_like(share, label)))

    classes = jnp.arange(s.shape[-1], dtype=s.dtype), jnp.moveaxis(y, -1, 0)
    return lax.map(lambda pair: term(*pair), classes).sum(0)


def _margin(s: Array, own: Array) -> Array:
    return jax.nn.relu(jnp.where(jnp.isneginf(s), 0, 1 + (s - own)))


def _crammer_singer(s: Array, y: Array) -> Array:
    rival = jnp.where(one_hot(y, s), -jnp.inf, s).argmax(-1).astype(y.dtype)
    return jnp.where(rival == y, 0, _margin(pick(s, rival), pick(s, y)))


def crammer_singer(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """The largest max(0, 1 + s_k - s_c) over the classes k other than the true class c."""
    return by_class(_expected, predictions, targets, rules, (_crammer_singer,))


def _weston_watkins(s: Array, y: Array) -> Array:
    return jnp.where(one_hot(y, s), 0, _margin(s, pick(s, y)[..., None])).sum(-1)


def weston_watkins(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """The sum of max(0, 1 + s_k - s_c) over the classes k other than the true class c."""
    return by_class(_expected, predictions, targets, rules, (_weston_watkins,))


def _flat(wrong: Array, summary: Array) -> Array:
    """0 or 1, with a slope of 0 through which the NaN of a bad target can still pass."""
    value = jnp.where(jnp.isnan(summary), jnp.nan, wrong).astype(summary.dtype)
    return differentiate_as(value, 0 * summary)


def _wrong_sign(s: Array, y: Array) -> Array:
    return _flat((s > 0) != (y > 0), s)


def _wrong_class(s: Array, y: Array) -> Array:
    return _flat(s.argmax(-1) != y, jnp.abs(s).sum(-1))


def zero_one(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """1 where the predicted class is wrong. It has no gradient, and is for evaluation.

    Labels have one axis fewer than the scores. Targets of the same rank are binary, from -1 to 1,
    and are wrong where (s > 0) != (y > 0).
    """
    predictions, targets = as_array(predictions, "predictions"), as_array(targets, "targets")
    if np.ndim(targets) < np.ndim(predictions):
        return by_class(_wrong_class, predictions, targets, rules)
    return elementwise(_wrong_sign, predictions, targets, rules, Domain(-1, 1, "[]"))
