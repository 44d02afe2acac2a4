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

# Below this many values, storing them all costs less than the code that folding adds.
_FOLD_FROM = 2**17
_ONE_CORE_UP_TO = 2**13
NARROW = 16
# XLA breaks up a loop that has more than about 15 results.
_MOST_COLUMNS = 12


def fence(x: Array) -> Array:
    """Returns `x` unchanged, but keeps XLA from merging its arithmetic into a later reduction.

    On CPU that merger splits one fused loop into dozens of passes over memory. Older XLA also
    breaks up a loop at an exponential or quotient that has two users, and its fence is only one.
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


@jax.custom_jvp
def together(arrays: list[Array]) -> list[Array]:
    """The arrays unchanged, with all of the first one's shape computed in a single loop.

    On CPU only a reduction can have several results, so each element is summed with a zero.
    """
    alike = {i: x for i, x in enumerate(arrays) if x.shape == arrays[0].shape}
    if len(alike) == 1 or not one_cpu():
        return arrays
    zeros = {i: jnp.zeros((), x.dtype) for i, x in alike.items()}
    # LLVM removes the sum only if XLA inlines the padding, so that is a constant of its own.
    pairs = {
        i: jnp.pad(x[..., None], [(0, 0)] * x.ndim + [(0, 1)], constant_values=-0.0)
        for i, x in alike.items()
    }
    sums = lax.reduce(pairs, zeros, functools.partial(jax.tree.map, jnp.add), [arrays[0].ndim])
    return [sums.get(i, x) for i, x in enumerate(arrays)]


together.defjvp(lambda arrays, steps: (together(arrays[0]), steps[0]))


def apart(function: Callable[[], Any]) -> Any:
    """`function()`, stored before any use, since XLA merges nothing across a branch."""
    function, always = jax.jit(function), lax.optimization_barrier(True)
    return lax.cond(always, function, lambda: jax.tree.map(jnp.zeros_like, function()))


def _hidden_one(like: Array) -> Array:
    """1, where XLA cannot see it. A quotient by it is stored, and so computed only once."""
    return jnp.where(jnp.isnan(like), 2, 1).astype(like.dtype)


def stored(x: Array) -> Array:
    """`x`, which XLA would otherwise compute again for every column that it is broadcast to."""
    return x / _hidden_one(x)


@jax.custom_jvp
def store_gradient(x: Array) -> Array:
    """`x`, whose gradient XLA would otherwise compute again for each array that it came from."""
    return x


@store_gradient.defjvp
def _store_gradient_jvp(primals: tuple[Array], steps: tuple[Array]) -> tuple[Array, Array]:
    return store_gradient(*primals), steps[0] / _hidden_one(*primals)


def _is_narrow(x: Array) -> bool:
    """Whether the last axis is so short that taking its columns one by one beats a reduction."""
    return x.shape[-1] <= NARROW


def _over_columns(combine: Callable[[Array, Array], Array], x: Array) -> Array:
    if x.shape[-1] == 1:
        return x
    return stored(functools.reduce(combine, (x[..., k : k + 1] for k in range(x.shape[-1]))))


def blocks(x: Array) -> list[Array]:
    """An array as its columns, if one CPU can compute so many `together`, and otherwise whole."""
    few = x.shape[-1] <= _MOST_COLUMNS and x.size > 2**14 and one_cpu()
    return jnp.split(x, x.shape[-1], -1) if few else [x]


def row_max(x: Array) -> Array:
    """The maximum over the last axis, which is kept."""
    return _over_columns(jnp.maximum, x) if _is_narrow(x) else fence(x.max(-1, keepdims=True))


def row_min(x: Array) -> Array:
    """The minimum over the last axis, which is kept."""
    return _over_columns(jnp.minimum, x) if _is_narrow(x) else x.min(-1, keepdims=True)


@jax.custom_jvp
def row_sum(x: Array) -> Array:
    """The sum over the last axis, which is kept."""
    return _over_columns(jnp.add, x) if _is_narrow(x) else x.sum(-1, keepdims=True)


@row_sum.defjvp
def _row_sum_jvp(primals: tuple[Array], steps: tuple[Array]) -> tuple[Array, Array]:
    # Backwards, a plain sum is a broadcast, where columns would be padded and added one by one.
    value = row_sum(*primals)
    return value, steps[0].sum(-1, keepdims=True) / _hidden_one(value)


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
