"""Samplers that stay right at parameters where float32 rejection tests are only noise."""

import jax
import jax.numpy as jnp
from jax import Array

from glmheads.numerics.probability import Tails


def uniform_tails(key: Array, like: Array) -> Tails:
    """The log tails of uniform draws, which are never exactly 0 or 1."""
    u = jax.random.uniform(key, like.shape, like.dtype) + jnp.finfo(like.dtype).eps / 2
    return jnp.log(u), jnp.log1p(-u)


def log_unit_gamma(key: Array, shape: Array) -> Array:
    """Logarithms of gamma draws with mean 1."""
    keys = jax.random.split(key)
    large = shape > 0.01 / jnp.finfo(shape.dtype).eps ** 0.8
    small, big = jnp.where(large, 1, shape), jnp.where(large, shape, 1e4)
    exact = jax.random.loggamma(keys[0], small, dtype=shape.dtype) - jnp.log(small)
    # Wilson and Hilferty's cube, whose distribution function is off by about 0.005 / shape.
    z = jax.random.normal(keys[1], shape.shape, shape.dtype)
    return jnp.where(large, 3 * jnp.log1p(z / (3 * jnp.sqrt(big)) - 1 / (9 * big)), exact)


def poisson(key: Array, mean: Array) -> Array:
    """Poisson draws, as floats so that they cannot overflow."""
    keys = jax.random.split(key)
    mean = jax.lax.stop_gradient(mean)
    small = (mean >= 0) & (mean < 1000)
    exact = jax.random.poisson(keys[0], jnp.where(small, mean, 0))
    # Cornish and Fisher's expansion, whose distribution function is off by under 1e-6 here.
    z, spread = jax.random.normal(keys[1], mean.shape, mean.dtype), jnp.sqrt(mean)
    expansion = mean + (spread * z + (z * z - 1) / 6 - z * (z * z + 2) / (72 * spread))
    return jnp.where(small, exact, jnp.round(expansion))
