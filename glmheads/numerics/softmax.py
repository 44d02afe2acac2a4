"""Softmax over the last axis, accurate for a class whose probability is close to 1.

The normaliser is held as 1 + rest, and a small rest is never added to the 1. On CPU the cost is
mostly that of storing examples-by-classes arrays, so each function stores only one.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import differentiate_as, gate
from glmheads.numerics.elementary import times


def _shift(logits: Array, peak: Array) -> Array:
    """logits - peak, where an infinite logit ties with the peak."""
    return jnp.where(jnp.isposinf(logits), 0, logits - peak)


def row_sums(*terms: Array) -> list[Array]:
    """Several sums over the last axis, which is kept, in one pass that stores none of the terms."""
    zeros = tuple(jnp.zeros((), x.dtype) for x in terms)
    sums = lax.reduce(terms, zeros, lambda a, b: jax.tree.map(jnp.add, a, b), [terms[0].ndim - 1])
    return [total[..., None] for total in sums]


def one_hot(labels: Array, like: Array) -> Array:
    """Marks each label's place along the last axis of `like`."""
    return labels[..., None] == lax.broadcasted_iota(labels.dtype, like.shape, like.ndim - 1)


def _below_peak(logits: Array) -> tuple[Array, Array]:
    """The shifted logits, and their exponentials with those at the peak left out."""
    shifted = _shift(logits, logits.max(-1, keepdims=True))
    return shifted, jnp.exp(jnp.where(shifted == 0, -jnp.inf, shifted))


def _log_softmax(logits: Array) -> tuple[Array, Array]:
    """The log-probabilities, and a mark on the class that holds over half, if there is one."""
    shifted, lesser = _below_peak(logits)
    ties = (shifted == 0).sum(-1, keepdims=True, dtype=jnp.int32).astype(logits.dtype)
    rest = lesser.sum(-1, keepdims=True) + (ties - 1)
    return shifted - jnp.log1p(rest), (shifted == 0) & (rest < 1)


@jax.custom_jvp
def log_softmax(logits: Array) -> Array:
    """The log-probabilities, to full relative accuracy in value and first derivative."""
    return _log_softmax(logits)[0]


@log_softmax.defjvp
def _log_softmax_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (logits,), (step,) = primals, tangents
    log_p, leader = log_softmax(logits), _log_softmax(lax.stop_gradient(logits))[1]
    # Measured against the leader's step, no slope is formed as 1 - p.
    step = jnp.where(leader, 0, step - jnp.where(leader, step, 0).sum(-1, keepdims=True))
    return log_p, step - (jnp.exp(log_p) * step).sum(-1, keepdims=True)


def _of_labels(logits: Array, y: Array) -> tuple[Array, Array]:
    """The cross-entropy and its gradient, for labels."""
    peak, true = logits.max(-1, keepdims=True), one_hot(y, logits)
    wrong = jnp.exp(jnp.where(true, -jnp.inf, _shift(logits, peak)))
    rest = wrong.sum(-1, keepdims=True)
    own = _shift(jnp.take_along_axis(logits, y.astype(jnp.int32)[..., None], -1, mode="clip"), peak)
    total = rest + jnp.exp(own)
    value = jnp.where(own == 0, jnp.log1p(rest), jnp.log(total) - own)
    return value[..., 0], jnp.where(true, -rest, wrong) * (1 / total)


def _of_vectors(logits: Array, y: Array) -> tuple[Array, Array]:
    """The cross-entropy and its gradient, for probabilities or counts."""
    (shifted, lesser), mass = _below_peak(logits), y.sum(-1)[..., None]
    gain, ties = row_sums(times(y, shifted), (shifted == 0).astype(y.dtype))
    rest = lesser.sum(-1, keepdims=True) + (ties - 1)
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
    value, log_p, vectors = (
        softmax_cross_entropy(logits, y),
        log_softmax(logits),
        y.ndim == logits.ndim,
    )
    step = jnp.zeros_like(value)
    if isinstance(of_logits, Array):
        slope = (_of_vectors if vectors else _of_labels)(*lax.stop_gradient(primals))[1]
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
