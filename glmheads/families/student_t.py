"""Student's t family."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from glmheads import links
from glmheads.families import distribution
from glmheads.families.distribution import Params, normal_score
from glmheads.families.location_scale import LocationScale
from glmheads.families.parameter import Parameter
from glmheads.numerics import sampling
from glmheads.numerics.derivatives import Sloped, with_slopes
from glmheads.numerics.elementary import (
    LOG_2,
    LOG_2PI,
    asinh,
    cap_exponent,
    exp,
    log1p_lag,
    log1p_square,
    over_1p_square,
    tanh,
)
from glmheads.numerics.incomplete import beta_tails
from glmheads.numerics.probability import Tails, logistic
from glmheads.numerics.saddlepoint import Split
from glmheads.numerics.stirling import student_normaliser


@with_slopes
def _standard_loss(z: Array, log_df: Array) -> Sloped:
    df, shrink = exp(log_df), exp(-log_df / 2)
    x = z * shrink
    growth = log1p_square(x)
    normaliser, its_slope = student_normaliser(df, log_df, shrink * shrink)

    def slopes() -> tuple[Array, Array]:
        pull = over_1p_square(x)
        lag = log1p_lag(x * pull, growth)
        return (df + 1) * shrink * pull, df / 2 * lag - x * pull / 2 - its_slope

    return (df + 1) / 2 * growth + LOG_2PI / 2 - normaliser, slopes


class StudentT(LocationScale):
    """Heavy tails whose weight can be learned. Parameters: `loc`, `scale` and `df`."""

    name = "student_t"
    heavy = True
    parameters = (*LocationScale.parameters, Parameter("df", start=8.0, limits=(0.5, 50.0)))

    def standard_log_density(self, p: Params, z: Array) -> Array:
        return -_standard_loss(z, cap_exponent(p["df"].log, 0.5))

    def standard_tails(self, p: Params, z: Array) -> Tails:
        # The symmetric beta form, unlike the usual one, is smooth through z = 0.
        log_df = cap_exponent(p["df"].log, 0.5)
        log_half, angle = log_df - LOG_2, asinh(z * jnp.exp(-log_df / 2))
        half = jnp.exp(log_half)
        return beta_tails(
            Split(half, half, log_half, log_half, log_df, logistic(2 * angle), half * tanh(angle))
        )

    def standard_quantile(self, p: Params, level: Tails) -> Array:
        standard = {name: links.Linked(self.blank(p), link) for name, link in _STANDARD.items()}
        z = distribution.solved_quantile(self, p | standard, level)
        return z - lax.stop_gradient(jnp.where(level[0] == level[1], z, 0))

    def rough_quantile(self, p: Params, level: Tails) -> Array:
        # Wallace's (1959) normal approximation, inverted.
        df = p["df"].value
        z = normal_score(level) * (8 * df + 3) / (8 * df + 1)
        return p["loc"].value + p["scale"].value * jnp.sign(z) * jnp.sqrt(
            df * jnp.expm1(z * z / df)
        )

    def standard_moments(self, p: Params) -> tuple[Array, Array]:
        df = p["df"].value
        variance = jnp.where(df > 2, 1 + 2 / (df - 2), jnp.inf)
        return jnp.where(df > 1, 0.0, jnp.nan), jnp.where(df > 1, variance, jnp.nan)

    def sample(self, p: Params, key: Array) -> Array:
        (first, second), half = jax.random.split(key), p["df"].value / 2
        z = sampling.normal(first, half)
        return p["loc"].value + p["scale"].value * z * jnp.exp(
            -sampling.log_unit_gamma(second, half) / 2
        )


# At a predictor of 0, these links give a location of 0 and a scale of 1.
_STANDARD = {"loc": links.Identity(), "scale": links.Log()}
