import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

from glmheads import activations
from tests.oracles.likelihoods import sigmoid

X_C = 1.2564312086


def _softplus(z):
    return mp.log1p(mp.exp(z))


def _leaky(a):
    return lambda z: z if z >= 0 else a * z, lambda z: 1 if z >= 0 else a


# Each function and its derivative in closed form, with the convention at a kink.
CLOSED_FORMS = {
    "identity": (lambda z: z, lambda z: 1),
    "sigmoid": (sigmoid, lambda z: sigmoid(z) * sigmoid(-z)),
    "tanh": (mp.tanh, lambda z: mp.sech(z) ** 2),
    "bipolar_sigmoid": (lambda z: mp.tanh(z / 2), lambda z: mp.sech(z / 2) ** 2 / 2),
    "softplus": (_softplus, sigmoid),
    "relu": (lambda z: max(z, 0), lambda z: z > 0),
    "leaky_relu": _leaky(0.01),
    "prelu": _leaky(0.25),
    "shifted_relu": (lambda z: max(-1, z), lambda z: z > -1),
    "elu": (lambda z: z if z > 0 else mp.expm1(z), lambda z: mp.exp(min(z, 0))),
    "gelu": (lambda z: z * mp.ncdf(z), lambda z: mp.ncdf(z) + z * mp.npdf(z)),
    "swish": (lambda z: z * sigmoid(z), lambda z: sigmoid(z) * (1 + z * sigmoid(-z))),
    "mish": (
        lambda z: z * mp.tanh(_softplus(z)),
        lambda z: mp.tanh(_softplus(z)) + z * sigmoid(z) * mp.sech(_softplus(z)) ** 2,
    ),
    "squareplus": (lambda z: (z + mp.hypot(z, 2)) / 2, lambda z: (1 + z / mp.hypot(z, 2)) / 2),
    "delu": (
        lambda z: z if z > X_C else mp.expm1(z) / 2,
        lambda z: 1 if z > X_C else mp.exp(z) / 2,
    ),
    "softsign": (lambda z: z / (1 + abs(z)), lambda z: (1 + abs(z)) ** -2),
    "arctan": (mp.atan, lambda z: 1 / (1 + z * z)),
    "heaviside": (lambda z: z > 0, lambda z: 0),
}
Z = np.float32([0, 1e-10, -1e-10, 0.4, -0.4, -1, 1.3, 3, -3, 9, -9, 30, -30, 200, -200, 1e4, -1e4])


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_value_and_derivative_match_the_closed_form(name):
    function = getattr(activations, name)
    for actual, closed in zip(
        jax.jit(jax.vmap(jax.value_and_grad(function)))(Z), CLOSED_FORMS[name], strict=True
    ):
        with mp.workdps(40):
            np.testing.assert_allclose(
                actual, [float(closed(mp.mpf(z))) for z in Z.tolist()], 2e-5, 1e-37
            )
    assert jax.eval_shape(function, jnp.ones(2, jnp.bfloat16)).dtype == jnp.bfloat16


def test_softmax_and_crelu():
    z, p = np.log([0.2, 0.3, 0.5]), np.array([0.2, 0.3, 0.5])
    np.testing.assert_allclose(
        jax.jacobian(activations.softmax)(z), np.diag(p) - np.outer(p, p), 1e-5
    )
    z = np.array([2.0, 0, -3])
    np.testing.assert_array_equal(activations.crelu(z), [2, 0, 0, 0, 0, 3])
    np.testing.assert_array_equal(jax.jacobian(activations.crelu)(z).sum(1), [1, 0, 0, 0, 0, -1])
    assert {*CLOSED_FORMS, "softmax", "crelu"} == set(activations.__all__)


def test_check_values_and_options():
    assert jax.grad(activations.mish)(0.0) == pytest.approx(0.6)
    assert activations.delu(X_C) == pytest.approx(X_C)
    assert activations.swish(1, beta=2) == pytest.approx(float(sigmoid(2)))
    assert jax.grad(functools.partial(activations.prelu, -3.0))(0.25) == -3
