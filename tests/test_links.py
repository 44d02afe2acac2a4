import pickle

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import glmheads as gh
from tests.oracles.likelihoods import INVERSE_LINKS, TAILS


def derivatives(function, eta):
    first = jax.grad(function)
    return jax.jit(jax.vmap(lambda x: jnp.stack([function(x), first(x), jax.grad(first)(x)])))(eta)


def reference(function, eta):
    # One-sided, since softsign's second derivative jumps at 0.
    with mp.workdps(60):
        return np.array(
            [
                [mp.diff(function, mp.mpf(x), n, direction=1) for n in range(3)]
                for x in eta.tolist()
            ],
            float,
        )


@pytest.mark.parametrize("name", INVERSE_LINKS)
def test_inverse_and_round_trip(name):
    link, eta = gh.get_link(name), np.float32([0.01, 0.5, 1.5])
    value = np.array([INVERSE_LINKS[name](mp.mpf(x)) for x in eta.tolist()], float)
    np.testing.assert_allclose(link.inverse(jnp.array(eta)), value, 1e-6)
    np.testing.assert_allclose(link(jnp.array(value)), eta, 1e-5, 1e-6)
    assert pickle.loads(pickle.dumps(link)) == link


@pytest.mark.parametrize("name", ["log", "softplus", "squareplus", "sqrt"])
def test_logarithms_in_both_tails(name):
    eta = np.float32([-1e6, -120, -20, -7, -0.5, 0.5, 20, 120, 1e6])
    expected = reference(lambda x: mp.log(INVERSE_LINKS[name](x)), eta)
    actual = derivatives(gh.get_link(name).log_inverse, eta)
    np.testing.assert_allclose(actual[:, :2], expected[:, :2], 2e-6)
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], 1e-5, 3e-7)


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("side", [0, 1])
def test_probabilities_in_both_tails(name, side):
    far = 30 if "loglog" in name else 1e9
    eta = np.float32([-far, -28, -6, -0.7, 0, 0.7, 6, 28, far])

    def log_tail(x):
        tails = TAILS[name](x)
        return mp.log(tails[side]) if tails[side] < 0.5 else mp.log1p(-tails[1 - side])

    actual = derivatives(lambda x: gh.get_link(name).probability(x).tails[side], eta)
    expected = reference(log_tail, eta)
    np.testing.assert_allclose(actual[:, :2], expected[:, :2], 5e-5, 1e-37)
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], 1e-4, 1e-7)


def test_power_links():
    assert gh.Power(0.5) == gh.get_link("sqrt")
    assert gh.Power(-2) == gh.get_link("Inverse Squared")
    assert gh.Power(1 / 3).inverse(jnp.array(2.0)) == pytest.approx(8)
    with pytest.raises(ValueError, match="use 'log'"):
        gh.Power(0)


def test_signed_links_are_rescaled_for_a_probability():
    assert gh.get_family("bernoulli", "tanh").from_eta(0.5).mean() == pytest.approx(
        (1 + np.tanh(0.5)) / 2
    )
    assert gh.get_family("bipolar", "probit").from_eta(0.5).mean() == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1
    )


class Asinh(gh.Link):
    def __call__(self, value):
        return jnp.arcsinh(value)

    def inverse(self, eta):
        return jnp.sinh(eta)


def test_a_link_of_ones_own():
    family = gh.get_family("poisson", Asinh())
    assert family == gh.get_family("poisson", Asinh())
    assert family.nll(1.5, 3) == pytest.approx(-stats.poisson.logpmf(3, np.sinh(1.5)), rel=1e-6)
