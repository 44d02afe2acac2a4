"""Softmax over the last axis, accurate for a class whose probability is close to 1.

The normaliser is held as 1 + rest, and a small rest is never added to the 1. On CPU the cost is
mostly that of storing examples-by-classes arrays, so each function stores only one.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import differentiate_as, gate
from glmheads.numerics.elementary import times
from glmheads.numerics.fusion import fence, row_max, row_sum, row_sums


def shift(logits: Array, peak: Array) -> Array:
    """logits - peak, where an infinite logit ties with the peak."""
    return jnp.where(jnp.isposinf(logits), 0, logits - peak)


def one_hot(labels: Array, like: Array) -> Array:
    """Marks each label's place along the last axis of `like`."""
    return labels[..., None] == lax.broadcasted_iota(labels.dtype, like.shape, like.ndim - 1)


@jax.custom_jvp
def pick(vectors: Array, labels: Array) -> Array:
    """Each label's element of its vector. Its gradient is a fused select, not a scatter."""
    index = labels.astype(jnp.int32)[..., None]
    return jnp.take_along_axis(vectors, index, -1, mode="clip")[..., 0]


@pick.defjvp
def _pick_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    vectors, labels = primals
    return pick(vectors, labels), jnp.where(one_hot(labels, vectors), tangents[0], 0).sum(-1)


def _below_peak(logits: Array) -> tuple[Array, Array]:
    """The shifted logits, and their exponentials with those at the peak left out."""
    shifted = shift(logits, row_max(logits))
    return shifted, jnp.exp(jnp.where(shifted == 0, -jnp.inf, shifted))


def _rest(shifted: Array, lesser: Array, *others: Array) -> list[Array]:
    """The normaliser minus 1, and then the sums of any other terms."""
    ties, *sums = row_sums((shifted == 0).astype(shifted.dtype), *others)
    return [row_sum(lesser) + (ties - 1), *sums]


def softmax_with_log(logits: Array) -> tuple[Array, Array]:
    """The probabilities and their logarithms, from one exponential. Not for differentiating."""
    shifted, lesser = _below_peak(logits)
    (rest,) = _rest(shifted, lesser)
    return jnp.where(shifted == 0, 1, lesser) * (1 / (1 + rest)), shifted - jnp.log1p(rest)


@jax.custom_jvp
def log_softmax(logits: Array) -> Array:
    """The log-probabilities, to full relative accuracy in value and first derivative."""
    return softmax_with_log(logits)[1]


@log_softmax.defjvp
def _log_softmax_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (logits,), (step,) = primals, tangents
    log_p = log_softmax(logits)
    leader = log_p > math.log(0.6)
    # Measured against the step of a class that holds most of the mass, no slope is formed as 1 - p.
    step = jnp.where(leader, 0, step - jnp.where(leader, step, 0).sum(-1, keepdims=True))
    return log_p, step - (jnp.exp(log_p) * step).sum(-1, keepdims=True)


def label_loss(own: Array, rest: Array) -> tuple[Array, Array]:
    """The cross-entropy and the normaliser, from the label's shifted logit and the others' sum."""
    total = rest + jnp.exp(own)
    plain = jnp.log(total) - own
    return differentiate_as(jnp.where(own == 0, jnp.log1p(rest), plain), plain), total


def _of_labels(logits: Array, y: Array) -> tuple[Array, Array]:
    """The cross-entropy and its gradient, for labels."""
    peak, true = fence(logits.max(-1, keepdims=True)), one_hot(y, logits)
    wrong = jnp.exp(jnp.where(true, -jnp.inf, shift(logits, peak)))
    rest = wrong.sum(-1, keepdims=True)
    own = shift(pick(logits, y)[..., None], peak)
    value, total = label_loss(own, rest)
    return value[..., 0], jnp.where(true, -rest, wrong) * (1 / total)


def _of_vectors(logits: Array, y: Array) -> tuple[Array, Array]:
    """The cross-entropy and its gradient, for probabilities or counts."""
    shifted, lesser = _below_peak(logits)
    rest, gain, mass = _rest(shifted, lesser, times(y, shifted), y)
    share = mass / (1 + rest)
    at_peak = jnp.where(rest < 1, (mass - y) - share * rest, share - y)
    value = mass * jnp.log1p(rest) - gain
    return value[..., 0], jnp.where(shifted == 0, at_peak, share * lesser - y)


@jax.custom_jvp
def softmax_cross_entropy(logits: Array, y: Array) -> Array:
    """-sum(y log softmax(logits)), where y is vectors, or labels of the logits' float type."""
    return (_of_vectors if y.ndim == logits.ndim else _of_labels)(logits, y)[0]


def _softmax_cross_entropy_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (logits, y), (of_logits, of_y) = primals, tangents
    log_p, vectors = log_softmax(logits), y.ndim == logits.ndim
    value, slope = (_of_vectors if vectors else _of_labels)(*lax.stop_gradient(primals))
    value, step = differentiate_as(value, softmax_cross_entropy(logits, y)), jnp.zeros_like(value)
    if isinstance(of_logits, Array):
        plain = y.sum(-1, keepdims=True) * jnp.exp(log_p) - y if vectors else jnp.exp(log_p)
        step = (differentiate_as(slope, plain) * of_logits).sum(-1)
    if isinstance(of_y, Array) and vectors:
        step -= (jnp.where((y == 0) & jnp.isneginf(log_p), 0, log_p) * of_y).sum(-1)
    return value, step


softmax_cross_entropy.defjvp(_softmax_cross_entropy_jvp, symbolic_zeros=True)


def log_sum(terms: Array, axis: int = -1) -> Array:
    """log(sum(exp(terms))), with derivatives of 0 where every term is -inf."""
    empty = jnp.isneginf(terms).all(axis, keepdims=True)
    return jax.nn.logsumexp(gate(~empty, terms), axis)
