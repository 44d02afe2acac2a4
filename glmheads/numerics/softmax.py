"""Softmax over the last axis, accurate for a class whose probability is close to 1.

The normaliser is held as 1 + rest, and a small rest is never added to the 1. On CPU the cost is
mostly that of storing examples-by-classes arrays, so each function stores only one. The
cross-entropy works on a list of blocks of classes: the whole array, or its few columns in one loop.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import differentiate_as, gate
from glmheads.numerics.elementary import divide, exp, log, log1p, times
from glmheads.numerics.fusion import blocks, fence, row_max, row_sum, row_sums, stored, together

Term = Callable[[Array, Array, Array], Array]
"""A class's part of a loss, from its target, its probability and the logarithm of that."""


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


def _sum_of(parts: Iterable[Array]) -> Array:
    return functools.reduce(jnp.add, parts)


def _peak(parts: list[Array]) -> Array:
    return fence(functools.reduce(jnp.maximum, map(row_max, parts)))


def _below_peak(parts: list[Array]) -> tuple[list[Array], list[Array]]:
    """Blocks of logits shifted, and their exponentials with those at the peak left out."""
    peak = _peak(parts)
    shifted = [shift(x, peak) for x in parts]
    return shifted, [exp(jnp.where(x == 0, -jnp.inf, x)) for x in shifted]


def _rest(shifted: list[Array], lesser: list[Array], *others: list[Array]) -> list[Array]:
    """The normaliser minus 1, and then the sums of any other terms."""
    at_peak = [(x == 0).astype(x.dtype) for x in shifted]
    ties, *sums = map(_sum_of, zip(*map(row_sums, at_peak, *others), strict=True))
    return [_sum_of(map(row_sum, lesser)) + (ties - 1), *sums]


@jax.custom_jvp
def log_softmax(logits: Array) -> Array:
    """The log-probabilities, to full relative accuracy in value and first derivative."""
    shifted, lesser = _below_peak([logits])
    return shifted[0] - stored(log1p(*_rest(shifted, lesser)))


def _fenced_sum(x: Array) -> Array:
    return fence(fence(x).sum(-1, keepdims=True))


@log_softmax.defjvp
def _log_softmax_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (logits,), (step,) = primals, tangents
    log_p = log_softmax(logits)
    leader = log_p > math.log(0.6)
    # Measured against the step of a class that holds most of the mass, no slope is formed as 1 - p.
    step = jnp.where(leader, 0, step - _fenced_sum(jnp.where(leader, step, 0)))
    return log_p, step - _fenced_sum(jnp.exp(log_p) * step)


def label_loss(own: Array, rest: Array) -> tuple[Array, Array]:
    """The cross-entropy and the normaliser, from the label's shifted logit and the others' sum."""
    total = rest + exp(own)
    plain = log(total) - own
    return differentiate_as(jnp.where(own == 0, log1p(rest), plain), plain), total


def _joined(value: Array, slopes: list[Array]) -> tuple[Array, Array]:
    """The value and the whole gradient, which one loop computes if it comes in columns."""
    if len(slopes) == 1:
        return value, slopes[0]
    value, *slopes = together([value, *(x[..., 0] for x in slopes)])
    return value, jnp.stack(slopes, -1)


def _of_labels(logits: Array, y: Array) -> tuple[Array, list[Array]]:
    """The cross-entropy and its gradient's blocks, for labels."""
    parts = blocks(logits)
    peak, true = _peak(parts), [one_hot(y - k, x) for k, x in enumerate(parts)]
    wrong = [exp(jnp.where(t, -jnp.inf, shift(x, peak))) for t, x in zip(true, parts, strict=True)]
    rest = _sum_of(x.sum(-1, keepdims=True) for x in wrong)
    value, total = label_loss(shift(pick(logits, y)[..., None], peak), rest)
    share = divide(1, total)
    return value[..., 0], [jnp.where(t, -rest, x) * share for t, x in zip(true, wrong, strict=True)]


def _of_vectors(logits: Array, y: Array, term: Term | None) -> tuple[Array, list[Array]]:
    """The cross-entropy and its gradient's blocks, for probabilities or counts."""
    (shifted, lesser), targets = _below_peak(blocks(logits)), blocks(y)
    rest, gain, mass = _rest(shifted, lesser, list(map(times, targets, shifted)), targets)
    share = divide(mass, 1 + rest)

    def slope(shifted: Array, lesser: Array, y: Array) -> Array:
        at_peak = jnp.where(rest < 1, (mass - y) - share * rest, share - y)
        return jnp.where(shifted == 0, at_peak, share * lesser - y)

    if term is None:
        value = mass * log1p(rest) - gain
    else:
        unit, log_total = divide(1, 1 + rest), log1p(rest)
        value = _sum_of(
            row_sum(term(y, jnp.where(x == 0, 1, rival) * unit, x - log_total))
            for x, rival, y in zip(shifted, lesser, targets, strict=True)
        )
    return value[..., 0], list(map(slope, shifted, lesser, targets))


def _value_and_slopes(logits: Array, y: Array, term: Term | None) -> tuple[Array, list[Array]]:
    return _of_vectors(logits, y, term) if y.ndim == logits.ndim else _of_labels(logits, y)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def softmax_cross_entropy(logits: Array, y: Array, term: Term | None = None) -> Array:
    """-sum(y log softmax(logits)), where y is vectors, or labels of the logits' float type.

    For vectors, a `term` replaces the value by its own sum and leaves the derivatives as they are.
    """
    return _value_and_slopes(logits, y, term)[0]


def _softmax_cross_entropy_jvp(
    term: Term | None, primals: Any, tangents: Any
) -> tuple[Array, Array]:
    (logits, y), (of_logits, of_y) = primals, tangents
    log_p, vectors = log_softmax(logits), y.ndim == logits.ndim
    value, slopes = _value_and_slopes(lax.stop_gradient(logits), lax.stop_gradient(y), term)
    value, slope = _joined(value, slopes)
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
