"""Every `Prediction` method against SciPy, or mpmath where SciPy has no such distribution."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import glmheads as gh
from tests.oracles import likelihoods as oracle

LEVELS = np.float32([0.001, 0.01, 0.13, 0.5, 0.77, 0.99, 0.999])
LOCATED = {"loc": [0, -3, 200], "scale": [1, 0.25, 40]}
A = np.array


def _two_sided(outer):
    """A symmetric distribution from a SciPy distribution of its absolute value."""

    class TwoSided(stats.rv_continuous):
        def _pdf(self, x, a):
            return outer.pdf(abs(x), a) / 2

        def _sf(self, x, a):
            return np.where(x > 0, outer.sf(abs(x), a) / 2, 1 - outer.sf(abs(x), a) / 2)

        def _cdf(self, x, a):
            return self._sf(-x, a)

        def _ppf(self, q, a):
            return np.sign(q - 0.5) * outer.isf(2 * np.minimum(q, 1 - q), a)

        def _isf(self, q, a):
            return -self._ppf(q, a)

        def _stats(self, a):
            return 0 * a, outer.var(a) + outer.mean(a) ** 2, None, None

    return TwoSided()


# Family, natural parameters, and the same distribution in SciPy.
CASES = {
    "gaussian": (LOCATED, stats.norm),
    "laplace": (LOCATED, stats.laplace),
    "cauchy": (LOCATED, stats.cauchy),
    "hyperbolic_secant": (LOCATED, stats.hypsecant),
    "asymmetric_laplace": (LOCATED, lambda loc, scale: stats.laplace_asymmetric(1, loc, 2 * scale)),
    "student_t": (LOCATED | {"df": [2.5, 1e7, 9]}, lambda loc, scale, df: stats.t(df, loc, scale)),
    "double_pareto": (
        LOCATED | {"tail": [2.5, 300, 9]},
        lambda loc, scale, tail: _two_sided(stats.lomax)(tail, loc, scale),
    ),
    "lognormal": (
        {"median": [1, 1e5, 0.1], "scale": [1, 0.05, 2]},
        lambda m, s: stats.lognorm(s, scale=m),
    ),
    "gamma": (
        {"mean": [1, 1e5, 0.1, 2], "dispersion": [0.5, 1e-3, 8, 1e-4]},
        lambda m, d: stats.gamma(1 / d, scale=m * d),
    ),
    "exponential": ({"mean": [1, 1e5, 0.01]}, lambda m: stats.expon(scale=m)),
    "inverse_gaussian": (
        {"mean": [1, 100, 0.1], "dispersion": [0.5, 2, 0.01]},
        lambda m, d: stats.invgauss(m * d, scale=1 / d),
    ),
    "weibull": (
        {"scale": [1, 1e4, 0.1], "shape": [1.5, 0.4, 30]},
        lambda s, k: stats.weibull_min(k, scale=s),
    ),
    "generalized_pareto": (
        {"scale": [1, 1e4, 0.1], "shape": [0.25, 1e-6, 0.45]},
        lambda s, k: stats.genpareto(k, scale=s),
    ),
    "poisson": ({"mean": [0.01, 3, 250, 1e5]}, stats.poisson),
    "negative_binomial": (
        {"mean": [0.1, 3, 250, 2000], "dispersion": [30, 1e-6, 0.5, 0.01]},
        lambda m, d: stats.nbinom(1 / d, 1 / (1 + m * d)),
    ),
    "geometric": ({"mean": [0.1, 1, 50]}, lambda m: stats.geom(1 / (1 + m), loc=-1)),
    "bernoulli": ({"probs": [0.005, 0.5, 0.9]}, stats.bernoulli),
    "binomial": (
        {"probs": [0.5, 1e-5, 0.97, 0.25], "trials": [7, 1e7, 40, 1e5]},
        lambda p, n: stats.binom(n.astype(int), p),
    ),
    "beta": (
        {"mean": [0.5, 0.01, 0.125, 0.25], "precision": [3, 60, 20, 1e4]},
        lambda m, k: stats.beta(m * k, (1 - m) * k),
    ),
}


def both(name):
    params, frozen = CASES[name]
    return gh.get_family(name).from_params(**params), frozen(
        *(A(v, float) for v in params.values())
    )


@pytest.mark.parametrize("name", CASES)
def test_methods_match_scipy(name):
    pred, frozen = both(name)
    discrete, levels = pred.family.support.step, LEVELS[:, None].astype(float)
    expected = frozen.ppf(levels)
    if discrete:
        np.testing.assert_array_equal(pred.quantile(LEVELS[:, None]), expected)
    else:
        slack = 1e-6 * A(CASES[name][0].get("scale", 0)) * (pred.family.support.low < 0)
        assert (
            np.abs(pred.quantile(LEVELS[:, None]) - expected) <= 3e-5 * np.abs(expected) + slack
        ).all()

    y = np.float32(expected).astype(float)
    np.testing.assert_allclose(pred.cdf(y), frozen.cdf(y), 5e-4 if discrete else 1e-4)
    np.testing.assert_allclose(pred.mean(), frozen.mean(), 1e-5)
    np.testing.assert_allclose(pred.stddev(), frozen.std(), 2e-5)


@pytest.mark.parametrize("name", [name for name in CASES if name != "bernoulli"])
def test_both_tails_at_a_mass_of_1e_14(name):
    pred, frozen = both(name)
    # Seven rows, as above, so that the compiled code is shared.
    mass = np.full((len(LEVELS), 1), 1e-14)
    for y, ours, theirs in (
        (frozen.isf(mass), pred.log_survival, frozen.sf),
        (frozen.ppf(mass), pred.log_cdf, frozen.cdf),
    ):
        y = np.float32(y).astype(float)
        y[np.abs(y) < 1e-37] = 0
        with np.errstate(divide="ignore"):
            np.testing.assert_allclose(ours(y), np.log(theirs(y)), 1e-4, 1e-30)


def test_huber_against_its_integral():
    pred = gh.get_family("huber", delta=1.25).from_params(loc=0, scale=1)
    y = np.float32([-30, -2, -0.5, 0, 1, 26])

    def density(z):
        return mp.exp(-oracle.NLL["huber", "identity"](z, 0, 0))

    with mp.workdps(30):
        survival = A(
            [
                mp.quad(density, sorted({z, *(k for k in (-1.25, 1.25) if k > z), z + 40, z + 90}))
                for z in y.tolist()
            ],
            float,
        )
    np.testing.assert_allclose(pred.log_survival(y), np.log(survival), 1e-5, 1e-12)
    np.testing.assert_allclose(pred.quantile(1 - survival[1:-1]), y[1:-1], 1e-5, 1e-6)


def test_tweedie_against_its_compound_sum():
    mean, dispersion, power = (
        A([2, 2, 0.01, 300, 5]),
        A([1, 0.3, 5, 0.01, 0.5]),
        A([1.5, 1.01, 1.7, 1.2, 1.999]),
    )
    pred = gh.get_family("tweedie").from_params(mean=mean, dispersion=dispersion, power=power)
    rate, shape = mean ** (2 - power) / dispersion / (2 - power), (2 - power) / (power - 1)
    n = np.arange(1, 20_000)[:, None, None]

    def survival(y):
        return (
            stats.poisson.pmf(n, rate) * special.gammaincc(n * shape, y * rate * shape / mean)
        ).sum(0)

    y = np.asarray(pred.quantile(LEVELS[:, None]), float)
    np.testing.assert_array_equal(y == 0, LEVELS[:, None] <= np.exp(-rate))
    np.testing.assert_allclose(survival(y), np.minimum(1 - LEVELS[:, None], -np.expm1(-rate)), 3e-4)
    y = np.float32(A([80, 13, 60, 325, 90]) * np.linspace(0.01, 1, 7)[:, None]).astype(float)
    assert survival(y)[-1].max() < 1e-13
    np.testing.assert_allclose(pred.log_survival(y), np.log(survival(y)), 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("poisson", {"mean": 1e9}),
        ("poisson", {"mean": 900}),
        ("gamma", {"mean": 1, "dispersion": 1e-8}),
        ("negative_binomial", {"mean": 1e7, "dispersion": 1e-7}),
        ("binomial", {"probs": 1e-5, "trials": 1e7}),
    ],
)
def test_samples_at_extreme_parameters(name, params):
    pred = gh.get_family(name).from_params(**params)
    frozen = CASES[name][1](*(A(v, float) for v in (params | pred.params).values()))
    draws = np.asarray(pred.sample(jax.random.key(0), 40_000), float)
    cuts = frozen.ppf([0.01, 0.2, 0.5, 0.8, 0.99])
    np.testing.assert_allclose((draws[:, None] <= cuts).mean(0), frozen.cdf(cuts), atol=0.008)


def test_moments_that_do_not_exist():
    pred = gh.get_family("student_t").from_params(loc=0, scale=1, df=[0.5, 1.5])
    np.testing.assert_array_equal([pred.mean(), pred.variance()], [[np.nan, 0], [np.nan, np.inf]])
    assert gh.get_family("generalized_pareto").from_params(scale=1, shape=1.5).mean() == np.inf


@pytest.mark.parametrize("name", ["gaussian", "gamma", "poisson", "beta"])
def test_outside_the_support(name):
    family = gh.get_family(name)
    pred, ends = (
        family.from_eta(dict.fromkeys(family.parameter_names, 0.5)),
        [family.support.low, family.support.high],
    )
    y = A([-np.inf, ends[0] - 1, ends[1] + 1, np.inf, np.nan])
    np.testing.assert_array_equal(pred.log_prob(y), [-np.inf] * 4 + [np.nan])
    np.testing.assert_array_equal(pred.cdf(y), [0, 0, 1, 1, np.nan])
    quantile = jax.jit(pred.quantile)
    np.testing.assert_array_equal(
        quantile(A([0, 1, np.nan, 2, -1])), [*ends, np.nan, np.nan, np.nan]
    )
    with pytest.raises(ValueError, match=r"`mass` takes numbers in \[0, 1\]"):
        pred.interval(90)


def test_a_solved_quantile_is_differentiable(x64):
    def ours(dispersion):
        return gh.get_family("gamma").from_params(mean=2.0, dispersion=dispersion).quantile(0.9)

    up, down = (stats.gamma(1 / d, scale=2 * d).ppf(0.9) for d in (0.5 + 1e-6, 0.5 - 1e-6))
    assert jax.grad(ours)(0.5) == pytest.approx((up - down) / 2e-6, rel=1e-6)


def test_a_prediction_passes_through_transformations_and_indexes():
    mean = np.arange(1.0, 7).reshape(2, 3)
    pred = gh.get_family("negative_binomial").from_params(mean=mean, dispersion=0.5)
    expected = stats.nbinom(2, 1 / (1 + mean / 2))
    np.testing.assert_array_equal(
        jax.vmap(lambda row: row.interval(0.9))(pred), expected.interval(0.9)
    )
    np.testing.assert_allclose(jax.lax.map(lambda row: row.variance(), pred), expected.var(), 1e-5)
    for index in (1, np.s_[..., 0], np.s_[:, None, ::2], mean > 2, ([0, 1], [2, 0])):
        np.testing.assert_allclose(pred[index].mean(), mean[index], 1e-6)
    assert [row.shape for row in pred] == [(3,), (3,)]
    assert pred.replace(mean=0 * mean).params["mean"].sum() == 6
    assert pred.sample(jax.random.key(0), (5, 4)).shape == (5, 4, 2, 3)
    with pytest.raises(ValueError, match=r"q\[:, None, None\]"):
        pred.quantile(A([0.1, 0.5, 0.9]))


def test_class_predictions():
    probs = A([[0.2, 0.7, 0.1], [0.5, 0.25, 0.25]])
    pred = gh.get_family("categorical").from_params(probs=probs)
    np.testing.assert_array_equal(pred.mode(), [1, 0])
    np.testing.assert_allclose(pred[..., 1].mean(), probs[1], 1e-6)
    np.testing.assert_allclose(pred.log_prob(np.arange(3)[:, None]), np.log(probs.T), 1e-6)
    np.testing.assert_allclose(pred[0].log_prob(np.arange(3)), np.log(probs[0]), 1e-6)
    np.testing.assert_allclose(pred.log_prob(probs), -stats.entropy(probs, axis=1), 1e-6)
    assert pred.sample(jax.random.key(0)).dtype == jnp.int32
    with pytest.raises(TypeError, match="no order"):
        pred.median()


def test_draws_stay_labels_when_their_shape_is_that_of_the_logits():
    pred = gh.get_family("categorical").from_eta(np.zeros((3, 3)))
    draws, vectors = pred.sample(jax.random.key(0), 3), np.full((5, 3, 3), 1 / 3)
    np.testing.assert_allclose(pred.log_prob(draws), np.full((3, 3), -np.log(3)), 1e-6)
    assert pred.log_prob(vectors).shape == (5, 3)
    assert pred[pd.Series([True, False, True])].shape == (2,)
