"""d nll / d eta = (m - y) f'(eta) / (phi V(m)), which is (m - y) / phi under a canonical link."""

import chex
import jax
import mpmath as mp
import numpy as np
import pytest
from absl.testing import parameterized
from scipy import special

import glmheads as gh
from tests.apis import build_linen, build_nnx
from tests.oracles.likelihoods import INVERSE_LINKS

X = np.float32([[1, 0.2], [0.5, 0.9], [0.3, 0.4], [1.2, 0.1]])
POSITIVE, COUNTS = [0.5, 2, 1.25, 3], [0, 2, 1, 5]
VECTORS = [[1, 0, 4], [0, 5, 0], [2, 2, 1], [5, 0, 0]]

# Family, options, targets, the sign of a valid predictor, the mean from the predictor, and phi.
CANONICAL = [
    ("gaussian", {"scale": 2.0}, [-1, 2, 0.5, 3], 1, lambda eta: eta, 4),
    ("bernoulli", {}, [0, 1, 0.3, 1], 1, special.expit, 1),
    ("binomial", {}, COUNTS, 1, lambda eta: 5 * special.expit(eta), 1),
    ("bipolar", {}, [-1, 1, 1, -1], 1, lambda eta: np.tanh(eta / 2), 2),
    ("categorical", {}, np.divide(VECTORS, 5), 1, lambda eta: special.softmax(eta, 1), 1),
    ("multinomial", {}, VECTORS, 1, lambda eta: 5 * special.softmax(eta, 1), 1),
    ("poisson", {}, COUNTS, 1, np.exp, 1),
    ("gamma", {"dispersion": 0.5}, POSITIVE, -1, lambda eta: -1 / eta, 0.5),
    ("exponential", {}, POSITIVE, -1, lambda eta: -1 / eta, 1),
    ("inverse_gaussian", {"dispersion": 3.0}, POSITIVE, -1, lambda eta: (-2 * eta) ** -0.5, 3),
    ("tweedie", {"dispersion": 2.0, "power": 1.25}, COUNTS, -1, lambda eta: (-eta / 4) ** -4, 2),
]


class TestCanonicalLinks(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    @parameterized.named_parameters((case[0], *case) for case in CANONICAL)
    def test_gradient_is_the_scaled_residual(self, name, options, y, sign, mean, phi):
        family, y = gh.get_family(name, "canonical", **options), np.float32(y)
        classes, first = 3 if y.ndim > 1 else None, family.parameter_names[0]
        trials = 5 if family.takes_trials else None
        kernel = sign * np.float32([[0.7, -0.2, 0.1], [1.1, 0.4, 0.6]])[:, : classes or 1]

        eta = (X @ kernel).reshape(y.shape)
        pure = jax.grad(lambda eta: family.nll(family.from_eta(eta, trials=trials), y).sum())
        np.testing.assert_allclose(self.variant(pure)(eta), (mean(eta) - y) / phi, 1e-5, 1e-6)

        for build in (build_nnx, build_linen):
            head = build(family, X, classes)
            params = head.params | {"kernel": {first: kernel}}
            eta = np.asarray(head.predict(params, X).eta)
            residual = ((mean(eta) - y) / phi).reshape(len(X), -1)
            slope = jax.grad(
                lambda w, head=head: family.nll(head.predict(w, X, trials=trials), y).sum()
            )
            slopes = self.variant(slope)(params)
            np.testing.assert_allclose(slopes["kernel"][first], X.T @ residual, 1e-5, 1e-6)
            np.testing.assert_allclose(slopes["bias"][first], residual.sum(0), 1e-5, 1e-6)


POSITIVE_LINKS = [
    "identity",
    "log",
    "softplus",
    "squareplus",
    "relu",
    "sqrt",
    "inverse",
    "inverse_squared",
]
BOUNDED_LINKS = [
    "logit",
    "probit",
    "cloglog",
    "loglog",
    "cauchit",
    "softsign",
    "tanh",
    "bipolar_sigmoid",
]

# Family, options, targets, links, and phi V(m).
GENERAL = [
    ("gaussian", {"scale": 2.0}, POSITIVE, POSITIVE_LINKS, lambda m: 4),
    ("poisson", {}, COUNTS, POSITIVE_LINKS, lambda m: m),
    ("negative_binomial", {"dispersion": 0.5}, COUNTS, POSITIVE_LINKS, lambda m: m + m * m / 2),
    ("geometric", {}, COUNTS, ["log", "softplus"], lambda m: m + m * m),
    ("gamma", {"dispersion": 0.5}, POSITIVE, POSITIVE_LINKS, lambda m: m * m / 2),
    ("exponential", {}, POSITIVE, ["log", "inverse"], lambda m: m * m),
    ("inverse_gaussian", {"dispersion": 3.0}, POSITIVE, ["log", "identity"], lambda m: 3 * m**3),
    ("tweedie", {"dispersion": 2.0, "power": 1.5}, COUNTS, ["log"], lambda m: 2 * m**1.5),
    ("bernoulli", {}, [0, 1, 0.3, 1], [*BOUNDED_LINKS, "identity"], lambda m: m * (1 - m)),
    ("bipolar", {}, [-1, 1, 1, -1], BOUNDED_LINKS[-3:], lambda m: 1 - m * m),
]


@pytest.mark.parametrize(
    ("name", "options", "y", "links", "variance"), GENERAL, ids=[case[0] for case in GENERAL]
)
def test_the_general_formula(name, options, y, links, variance):
    eta = [0.25, 0.5, 0.75, 0.875]
    for link in links:

        def mean(x, link=link):
            value = INVERSE_LINKS[link](mp.mpf(x))
            return (1 + value) / 2 if name == "bernoulli" and link in BOUNDED_LINKS[-3:] else value

        expected = [
            (mean(x) - t) * mp.diff(mean, x) / variance(mean(x))
            for x, t in zip(eta, y, strict=True)
        ]
        nll = gh.get_family(name, link, **options).nll
        actual = jax.jit(jax.grad(lambda x, nll=nll: nll(x, y).sum()))(np.array(eta))
        np.testing.assert_allclose(actual, np.array(expected, float), 2e-5, 1e-6, err_msg=link)
