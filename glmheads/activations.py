"""Activation functions. Those that JAX already gets right are JAX's own."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.nn import identity, leaky_relu, relu, softmax, softplus
from jax.numpy import arctan
from jax.typing import ArrayLike

from glmheads.numerics import elementary
from glmheads.numerics.derivatives import Sloped, branch, with_slopes
from glmheads.numerics.normal import log_ndtr
from glmheads.numerics.probability import logistic

__all__ = [
    "arctan",
    "bipolar_sigmoid",
    "crelu",
    "delu",
    "elu",
    "gelu",
    "heaviside",
    "identity",
    "leaky_relu",
    "mish",
    "prelu",
    "relu",
    "shifted_relu",
    "sigmoid",
    "softmax",
    "softplus",
    "softsign",
    "squareplus",
    "swish",
    "tanh",
]


def _through_float32(function: Callable[..., Array], z: ArrayLike, *options: ArrayLike) -> Array:
    """Computes in at least float32 and returns z's own float type, as a hidden layer needs."""
    z = jnp.asarray(z)
    dtype = jnp.result_type(z, 1.0)
    wide = jnp.promote_types(dtype, jnp.float32)
    return function(*(jnp.asarray(x, wide) for x in (z, *options))).astype(dtype)


def sigmoid(z: ArrayLike) -> Array:
    """1 / (1 + exp(-z)). Unlike JAX's, its slope does not round to 0 beyond z = 17."""
    return _through_float32(lambda z: logistic(z).p, z)


def tanh(z: ArrayLike) -> Array:
    """tanh(z). Unlike JAX's, its slope does not round to 0 beyond z = 8."""
    return _through_float32(elementary.tanh, z)


def bipolar_sigmoid(z: ArrayLike) -> Array:
    """tanh(z / 2), which is 2 sigmoid(z) - 1."""
    return tanh(jnp.asarray(z) / 2)


def prelu(z: ArrayLike, a: ArrayLike = 0.25) -> Array:
    """z above 0 and a z below, with a slope `a` that may be trained."""
    return leaky_relu(z, a)


def crelu(z: ArrayLike, axis: int = -1) -> Array:
    """relu(z) and relu(-z), joined along an axis, which doubles in length."""
    z = jnp.atleast_1d(jnp.asarray(z))
    return jnp.concatenate([relu(z), relu(-z)], axis)


def shifted_relu(z: ArrayLike, a: ArrayLike = 1.0) -> Array:
    """max(-a, z), with slope 0 at the kink as `relu` has."""
    z, floor = jnp.asarray(z), jnp.negative(a)
    return jnp.where(z <= floor, floor, z)


def elu(z: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """z above 0, and alpha (exp(z) - 1) below. Unlike JAX's, its slope does not round to 0."""

    def compute(z: Array, alpha: Array) -> Array:
        return jnp.where(z > 0, z, alpha * elementary.expm1(z))

    return _through_float32(compute, z, alpha)


def gelu(z: ArrayLike) -> Array:
    """z Phi(z), exactly, not by the tanh approximation that is JAX's default."""
    return _through_float32(lambda z: elementary.times(jnp.exp(log_ndtr(z)), z), z)


def swish(z: ArrayLike, beta: ArrayLike = 1.0) -> Array:
    """z sigmoid(beta z)."""
    return _through_float32(lambda z, beta: elementary.times(logistic(beta * z).p, z), z, beta)


def mish(z: ArrayLike) -> Array:
    """z tanh(softplus(z))."""
    return _through_float32(lambda z: elementary.times(elementary.tanh(-logistic(z).log_q), z), z)


@with_slopes
def _squareplus(z: Array) -> Sloped:
    half_root = jnp.hypot(z / 2, 1)
    large = half_root + jnp.abs(z) / 2
    value = jnp.where(z >= 0, large, 1 / large)
    return value, lambda: (elementary.divide(value, 2 * half_root),)


def squareplus(z: ArrayLike) -> Array:
    """(z + sqrt(z^2 + 4)) / 2, in a form that stays positive for very negative z."""
    return _through_float32(_squareplus, z)


def delu(
    z: ArrayLike, a: ArrayLike = 1.0, b: ArrayLike = 2.0, x_c: ArrayLike = 1.2564312086
) -> Array:
    """z above `x_c`, and (exp(a z) - 1) / b below. The default `x_c` is where the two meet."""

    def compute(z: Array, a: Array, b: Array, x_c: Array) -> Array:
        return branch(
            z > x_c, lambda z, *_: z, lambda z, a, b: elementary.expm1(a * z) / b, z, a, b
        )

    return _through_float32(compute, z, a, b, x_c)


@with_slopes
def _softsign(z: Array) -> Sloped:
    share = 1 / (1 + jnp.abs(z))
    return jnp.where(jnp.abs(z) > 1, jnp.sign(z) * (1 - share), z * share), lambda: (share * share,)


def softsign(z: ArrayLike) -> Array:
    """z / (1 + abs(z)). Unlike JAX's, its slope does not cancel for large z."""
    return _through_float32(_softsign, z)


def heaviside(z: ArrayLike) -> Array:
    """1 above 0, and 0 at and below it."""
    return jnp.heaviside(z, 0)
