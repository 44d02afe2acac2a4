"""Tools for writing functions whose derivatives are as sound as their values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero


def align(per_example: Any, x: Any) -> Any:
    """Appends axes to a JAX or NumPy array until it broadcasts against `x` from the left."""
    return per_example.reshape(per_example.shape + (1,) * (jnp.ndim(x) - per_example.ndim))


def gate(keep: Array, tree: Any) -> Any:
    """Returns `tree` unchanged, with its derivatives cut off where `keep` is false.

    A NaN or infinity computed from a gated element cannot reach any gradient. The value costs
    nothing, since XLA folds a choice between equal arrays. `keep` lines up with leading axes.
    """
    return jax.tree.map(lambda x: jnp.where(align(keep, x), x, lax.stop_gradient(x)), tree)


def branch(
    condition: Array, if_true: Callable[..., Any], if_false: Callable[..., Any], *args: Any
) -> Any:
    """An elementwise `if` whose untaken side cannot spoil a derivative of any order.

    Each side must receive through `args` everything that it is differentiated in.
    """
    return jax.tree.map(
        functools.partial(jnp.where, condition),
        if_true(*gate(condition, args)),
        if_false(*gate(~condition, args)),
    )


def _chain(slopes: Sequence[Array | None], tangents: Sequence[Any], like: Array) -> Array:
    terms = [
        slope * tangent
        for slope, tangent in zip(slopes, tangents, strict=True)
        if slope is not None and not isinstance(tangent, SymbolicZero)
    ]
    if not terms:
        return jnp.zeros_like(like)
    return jnp.broadcast_to(sum(terms[1:], terms[0]), like.shape).astype(like.dtype)


Sloped = tuple[Array, Callable[[], Sequence[Array | None]]]
"""A value, and a function that gives its slope in each argument."""


def with_slopes(function: Callable[..., Sloped]) -> Callable[..., Array]:
    """Turns an elementwise function that returns `(value, slopes)` into one that returns `value`.

    The slopes, one per argument, become its derivative rule in both modes, and share their
    arithmetic with the value. Where two arguments are forms of one quantity, such as `x` and
    `log_x`, one carries the whole slope and the other has `None`.
    """

    @jax.custom_jvp
    @functools.wraps(function)
    def value(*args: Array) -> Array:
        return function(*args)[0]

    def rule(args: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
        # Calling `value` again keeps the rule at higher orders; XLA merges the repeated work.
        out = value(*args)
        return out, _chain(function(*args)[1](), tangents, out)

    value.defjvp(rule, symbolic_zeros=True)
    return jax.jit(value)


@with_slopes
def differentiate_as(value: Array, surrogate: Array) -> Sloped:
    """`value`, with the derivatives of `surrogate`: a form of it that is simpler but less exact."""
    return value, lambda: (None, jnp.ones((), value.dtype))


def pointwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Differentiates an elementwise function of equally shaped arrays by forward mode alone.

    Reverse mode then works through `while_loop`, to any order, and stores one slope per
    argument instead of every iteration.
    """

    @jax.custom_jvp
    @functools.wraps(function)
    def value(*args: Array) -> Any:
        return function(*args)

    def rule(args: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        moving = [i for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)]

        @pointwise
        def value_and_slopes(*at: Array) -> tuple[Any, Any]:
            def of_moving(*moved: Array) -> Any:
                replaced = dict(zip(moving, moved, strict=True))
                return function(*(replaced.get(i, x) for i, x in enumerate(at)))

            def along(direction: Array) -> tuple[Any, Any]:
                steps = [jnp.full_like(at[i], direction[k]) for k, i in enumerate(moving)]
                return jax.jvp(of_moving, [at[i] for i in moving], steps)

            out, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(moving)))
            return out, jax.tree.map(list, slopes)

        out, slopes = value_and_slopes(*args)
        moved = [tangents[i] for i in moving]
        return out, jax.tree.map(lambda leaf, rows: _chain(rows, moved, leaf), out, slopes)

    value.defjvp(rule, symbolic_zeros=True)
    return value
