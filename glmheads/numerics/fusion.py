"""Plain arithmetic, spelt so that XLA's CPU backend stores fewer arrays on the way.

Stored arrays dominate the time of a loss, and steeply so once they pass 32 MB, where the allocator
starts to map fresh pages for every call.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads.numerics.derivatives import Sloped, with_slopes

# Below this many values, storing them all costs less than the code that folding adds.
_FOLD_FROM = 2**17
_ONE_CORE_UP_TO = 2**13


def fence(x: Array) -> Array:
    """Returns `x` unchanged, but keeps XLA from merging its arithmetic into a later reduction.

    On CPU that merger splits one fused loop into dozens of passes over memory.
    """
    info = jnp.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp, info.nmant)


@jax.custom_jvp
def _sum_on_one_core(values: Array) -> Array:
    """The sum of so few values that waking other threads would take longer than computing them.

    XLA splits any kernel with more operations than bytes, unless it updates part of an array.
    """
    longer, zero = jnp.zeros_like(values, shape=values.size + 1), lax.optimization_barrier(0)
    return lax.dynamic_update_slice(longer, values.ravel(), [zero]).sum()


_sum_on_one_core.defjvp(lambda values, steps: (_sum_on_one_core(*values), fence(*steps).sum()))


def apart(function: Callable[[], Any], always: Array) -> Any:
    """`function()`, stored before any use. `always` is true, but XLA cannot see that.

    On CPU, arithmetic that is merged into an update of a slice runs on one core.
    """
    if not one_cpu():
        return function()
    function = jax.jit(function)
    return lax.cond(always, function, lambda: jax.tree.map(jnp.zeros_like, function()))


@with_slopes
def reciprocal(x: Array) -> Sloped:
    """1 / x for x > 0, by Newton's method. XLA would store a quotient that is used twice."""
    info = jnp.finfo(x.dtype)
    kind, seed, steps = (
        (jnp.int32, 0x7EF311C7, 3) if info.bits == 32 else (jnp.int64, 0x7FDE623822FC16E6, 4)
    )
    capped = jnp.minimum(x, info.max / 16)
    value = lax.bitcast_convert_type(seed - lax.bitcast_convert_type(capped, kind), x.dtype)
    for _ in range(steps):
        value += value * (1 - capped * value)
    return value, lambda: (-(reciprocal(x) ** 2),)


def _hidden_one(like: Array) -> Array:
    """1, where XLA cannot see it. A quotient by it is stored, and so computed only once."""
    return jnp.where(jnp.isnan(like), 2, 1).astype(like.dtype)


@jax.custom_jvp
def store_gradient(x: Array) -> Array:
    """`x`, whose gradient XLA would otherwise compute again for each array that it came from."""
    return x


@store_gradient.defjvp
def _store_gradient_jvp(primals: tuple[Array], steps: tuple[Array]) -> tuple[Array, Array]:
    return store_gradient(*primals), steps[0] / _hidden_one(*primals)


def _is_narrow(x: Array) -> bool:
    """Whether the last axis is so short that taking its columns one by one beats a reduction."""
    return x.shape[-1] <= 16


def _over_columns(combine: Callable[[Array, Array], Array], x: Array) -> Array:
    value = functools.reduce(combine, (x[..., k : k + 1] for k in range(x.shape[-1])))
    return value / _hidden_one(value)  # XLA would otherwise repeat all this for every column.


def row_max(x: Array) -> Array:
    """The maximum over the last axis, which is kept."""
    return _over_columns(jnp.maximum, x) if _is_narrow(x) else fence(x.max(-1, keepdims=True))


def row_min(x: Array) -> Array:
    """The minimum over the last axis, which is kept."""
    return _over_columns(jnp.minimum, x) if _is_narrow(x) else x.min(-1, keepdims=True)


def row_sum(x: Array) -> Array:
    """The sum over the last axis, which is kept."""
    return _over_columns(jnp.add, x) if _is_narrow(x) else x.sum(-1, keepdims=True)


def row_sums(*terms: Array) -> list[Array]:
    """Several of `row_sum`, in one pass that stores none of the terms."""
    if _is_narrow(terms[0]):
        return [row_sum(x) for x in terms]
    zeros = tuple(jnp.zeros((), x.dtype) for x in terms)
    sums = lax.reduce(terms, zeros, lambda a, b: jax.tree.map(jnp.add, a, b), [terms[0].ndim - 1])
    return [total[..., None] for total in sums]


def total(values: Array, light: bool) -> Array:
    """The sum of all values.

    Storing them is most of the cost of a `light` loss on CPU. Adding four quarters first stores a
    quarter as many, at the price of four copies of the loss's code.
    """

    def plain(values: Array) -> Array:
        return fence(values).sum()

    def folded(values: Array) -> Array:
        quarter = values.size // 4
        *parts, rest = jnp.split(values.ravel(), [quarter * k for k in (1, 2, 3, 4)])
        return plain((parts[0] + parts[1]) + (parts[2] + parts[3])) + plain(rest)

    if one_cpu() and values.size <= _ONE_CORE_UP_TO:
        return _sum_on_one_core(values)
    # Quarters of a sharded array would lie on different devices.
    return (folded if light and values.size >= _FOLD_FROM and one_cpu() else plain)(values)


def one_cpu() -> bool:
    """Whether the only device is a CPU."""
    return jax.default_backend() == "cpu" and jax.device_count() == 1
