"""Divergences of the target distribution p from the prediction q = softmax(predictions).

Log-probabilities are logits too, and a label stands for all mass on one class. Each is a sum of
terms that cannot be negative, so a small divergence keeps its digits.
"""

import math
from typing import NamedTuple, Unpack

import jax.numpy as jnp
from jax import Array, lax

from glmheads.arrays import Data
from glmheads.domains import Domain
from glmheads.losses.catalogue import Kernel, as_probabilities, by_class
from glmheads.losses.routes import cellwise
from glmheads.losses.rules import Rules
from glmheads.numerics.derivatives import branch, differentiate_as
from glmheads.numerics.elementary import (
    LOG_2,
    divide,
    exp,
    exp_remainder,
    expm1,
    half_deviance,
    log,
    log_add,
    log_count,
    log_quotient,
    magnitude,
    times,
)
from glmheads.numerics.softmax import log_softmax, log_sum, softmax_cross_entropy


class _Pair(NamedTuple):
    p: Array
    log_q: Array
    gap: Array
    """q - p, accurate also where both are close to 1."""


def _pair(s: Array, y: Array) -> _Pair:
    p, log_q = as_probabilities(y, s), log_softmax(s)
    return _Pair(p, log_q, jnp.where(log_q > -LOG_2, (1 - p) + expm1(log_q), jnp.exp(log_q) - p))


def _of_pair(s: Array, y: Array, divergence: Kernel, *options: Array) -> Array:
    return divergence(_pair(s, y), *options)


def _divergence(
    kernel: Kernel, predictions: Data, targets: Data, rules: Rules, **options: tuple[Data, Domain]
) -> Array:
    return by_class(_of_pair, predictions, targets, rules, (kernel,), "heavy", **options)


def _root(x: Array, degree: Array | float) -> Array:
    """x^(1 / degree), with slope 0 at 0."""
    degree = jnp.full_like(x, degree)
    return branch(x == 0, lambda x, _: 0 * x, lambda x, d: x ** (1 / d), x, degree)


def _kl_term(p: Array, q: Array, log_q: Array) -> Array:
    t = log_q - log_count(p)
    return jnp.where((jnp.abs(t) < 1) & (p > 0), p * t * t * exp_remainder(t), q - p - times(p, t))


def _kl(s: Array, y: Array) -> Array:
    value = softmax_cross_entropy(s, y, _kl_term)
    return value if y.ndim < s.ndim else differentiate_as(value, value + (y * log_count(y)).sum(-1))


def kl_divergence(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """sum(p log(p / q))."""
    return by_class(_kl, predictions, targets, rules)


def _jensen_shannon_term(p: Array, log_q: Array, gap: Array) -> Array:
    log_middle, q = log_add(log(p), log_q) - LOG_2, jnp.exp(log_q)
    from_p = half_deviance(p, gap / 2, log_middle - log_count(p))
    from_q = half_deviance(q, -gap / 2, jnp.where(q == 0, 0, log_middle - log_q))
    return (from_p + from_q) / 2


def _jensen_shannon(pair: _Pair) -> Array:
    return cellwise(_jensen_shannon_term, "heavy", *pair).sum(-1)


def jensen_shannon(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """(KL(p, M) + KL(q, M)) / 2, for M = (p + q) / 2."""
    return _divergence(_jensen_shannon, predictions, targets, rules)


def _hellinger(pair: _Pair) -> Array:
    root_q = jnp.exp(pair.log_q / 2)
    apart = branch(
        pair.p == 0,
        lambda gap, p, root_q: root_q,
        lambda gap, p, root_q: divide(gap, jnp.sqrt(p) + root_q),
        *(pair.gap, pair.p, root_q),
    )
    # Squares of tiny differences would underflow, so they are taken relative to the largest.
    size = lax.stop_gradient(jnp.abs(apart)).max(-1, keepdims=True)
    relative = apart / jnp.where(size == 0, 1, size)
    return size[..., 0] * _root((relative * relative).sum(-1) / 2, 2)


def hellinger(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """sqrt(sum((sqrt(p) - sqrt(q))^2) / 2), with gradient 0 at p = q."""
    return _divergence(_hellinger, predictions, targets, rules)


def _total_variation(pair: _Pair) -> Array:
    return magnitude(pair.gap).sum(-1) / 2


def total_variation(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """sum(abs(p - q)) / 2."""
    return _divergence(_total_variation, predictions, targets, rules)


def _renyi_terms(pair: _Pair, beta: Array) -> Array:
    """Terms that sum to (1 - sum(p^alpha q^beta)) / beta, for beta = 1 - alpha."""

    def near(x: Array, log_x: Array, gap: Array, t: Array, c: Array) -> Array:
        return half_deviance(x, gap, t) - x * t * (c * t) * exp_remainder(c * t)

    def far(x: Array, log_x: Array, gap: Array, t: Array, c: Array) -> Array:
        return gap - (exp(log_x + c * t) - x) / c

    def present(pair: _Pair, beta: Array) -> Array:
        p, log_q, gap = pair
        t = log_quotient(p, gap, log_q - jnp.log(p))
        lost = jnp.isneginf(t)
        t, log_q = jnp.where(lost, -1, t), jnp.where(lost, 0, log_q)
        # Expanding from q when alpha is small keeps the two parts of a term from cancelling.
        flip = beta > 0.5
        from_q, from_p = (jnp.exp(log_q), log_q, -gap, -t, 1 - beta), (p, jnp.log(p), gap, t, beta)
        args = [jnp.where(flip, *forms) for forms in zip(from_q, from_p, strict=True)]
        factor = jnp.where(flip, (1 - beta) / jnp.where(flip, beta, 1), 1)
        terms = factor * branch(jnp.abs(args[3] * args[4]) < 1, near, far, *args)
        return branch(lost, _lost_term, lambda p, beta, terms: terms, pair.p, beta, terms)

    beta = jnp.broadcast_to(beta[..., None], pair.p.shape)
    return branch(pair.p == 0, lambda pair, _: pair.gap, present, pair, beta)


def _lost_term(p: Array, beta: Array, _: Array) -> Array:
    """The term of a class that q rules out."""
    return jnp.where(beta > 0, p * (1 - beta) / beta, jnp.inf)


def _renyi(pair: _Pair, alpha: Array) -> Array:
    def log_ratios(pair: _Pair) -> Array:
        t = log_quotient(pair.p, pair.gap, pair.log_q - log_count(pair.p))
        return jnp.where(pair.p == 0, 0, t)

    def close(pair: _Pair, beta: Array) -> Array:
        total = _renyi_terms(pair, beta).sum(-1)
        return branch(
            jnp.abs(times(beta, total)) < jnp.finfo(total.dtype).eps ** 0.5,
            lambda total, beta: total * (1 + times(beta, total) / 2),
            lambda total, beta: -jnp.log1p(-beta * total) / beta,
            *(total, beta),
        )

    def distant(pair: _Pair, beta: Array) -> Array:
        t = log_ratios(pair)
        lost = jnp.isneginf(t)
        powered = jnp.where(
            lost, -beta[..., None] * jnp.inf, beta[..., None] * jnp.where(lost, 0, t)
        )
        return -log_sum(log(pair.p) + jnp.where(lost, lax.stop_gradient(powered), powered)) / beta

    def finite(pair: _Pair, alpha: Array) -> Array:
        beta = 1 - alpha
        small = jnp.abs(times(beta, _renyi_terms(pair, beta).sum(-1))) < 0.5
        return branch(small, close, distant, pair, beta)

    def infinite(pair: _Pair, _: Array) -> Array:
        return -jnp.where(pair.p == 0, jnp.inf, log_ratios(pair)).min(-1)

    return branch(jnp.isposinf(alpha), infinite, finite, pair, alpha)


def renyi(predictions: Data, targets: Data, *, alpha: Data, **rules: Unpack[Rules]) -> Array:
    """log(sum(p^alpha q^(1 - alpha))) / (alpha - 1), with its limits at 0, 1 and infinity."""
    options = {"alpha": (alpha, Domain(0, math.inf, "[]"))}
    return _divergence(_renyi, predictions, targets, rules, **options)


def _bhattacharyya(pair: _Pair) -> Array:
    return _renyi(pair, jnp.full(pair.p.shape[:-1], 0.5, pair.p.dtype)) / 2


def bhattacharyya(predictions: Data, targets: Data, **rules: Unpack[Rules]) -> Array:
    """-log(sum(sqrt(p q)))."""
    return _divergence(_bhattacharyya, predictions, targets, rules)


def _earth_mover(pair: _Pair) -> Array:
    return magnitude(pair.gap.cumsum(-1)[..., :-1]).sum(-1)


def _wasserstein(pair: _Pair, order: Array) -> Array:
    def lower_half(p: Array, q: Array) -> Array:
        """The integral over levels up to 1/2 of the distance between the quantiles, to `order`."""
        levels = jnp.concatenate([p.cumsum(-1), q.cumsum(-1)], -1)
        jumps = jnp.concatenate([jnp.ones_like(p), -jnp.ones_like(q)], -1)
        levels, jumps = lax.sort_key_val(jnp.where(levels < 0.5, levels, 0.5), jumps)
        distance = jnp.abs(jumps.cumsum(-1))[..., :-1]
        cost = jnp.where(distance == 0, 0, jnp.maximum(distance, 1) ** order[..., None])
        return times(jnp.diff(levels), cost).sum(-1)

    # Each half is summed from its own end, where small masses are not rounded against 1.
    p, q = pair.p, jnp.exp(pair.log_q)
    return _root(lower_half(p, q) + lower_half(p[..., ::-1], q[..., ::-1]), order)


def wasserstein(
    predictions: Data, targets: Data, *, order: Data = 1, **rules: Unpack[Rules]
) -> Array:
    """The distance over ordered bins of unit width: sum(abs(cumsum(p - q))) at order 1."""
    if isinstance(order, float | int) and order == 1:
        return _divergence(_earth_mover, predictions, targets, rules)
    options = {"order": (order, Domain(1, brackets="[)"))}
    return _divergence(_wasserstein, predictions, targets, rules, **options)
