"""Modified families and ensembles against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import integrate, special, stats

import glmheads as gh
from glmheads.families import Hurdle, Mixture, Truncated, ZeroInflated

LEVELS = np.array([0.001, 0.2, 0.45, 0.7, 0.999])
K = np.arange(400)
BASE = stats.nbinom(2, 0.25).pmf(K)
PARAMS = {"mean": 6, "dispersion": 0.5}


def _within(low, high):
    kept = BASE * (low <= K) * (high >= K)
    return kept / kept.sum()


@pytest.mark.parametrize(
    ("family", "params", "mass"),
    [
        (ZeroInflated("negbin"), PARAMS | {"zero": 0.3}, 0.3 * (K == 0) + 0.7 * BASE),
        (Hurdle("negbin", zero=0.01), PARAMS, 0.01 * (K == 0) + 0.99 * _within(1, 400)),
        (
            Truncated("poisson", 3, 40),
            {"mean": 30},
            stats.poisson(30).pmf(K) * (K >= 3) * (K <= 40),
        ),
    ],
    ids=["zero_inflated", "hurdle", "truncated"],
)
def test_modified_counts(family, params, mass):
    pred, mass = family.from_params(**params), mass / mass.sum()
    np.testing.assert_allclose(np.exp(pred.log_prob(K[:60])), mass[:60], 2e-5)
    np.testing.assert_array_equal(pred.quantile(LEVELS), mass.cumsum().searchsorted(LEVELS))
    assert pred.mean() == pytest.approx(mass @ K, rel=1e-5)
    assert pred.variance() == pytest.approx(mass @ (K - mass @ K) ** 2, rel=1e-4)
    assert mass[int(pred.mode())] == pytest.approx(mass.max())


def test_a_hurdle_survives_a_vanishing_mean():
    family = Hurdle("poisson", zero=0.5)
    value, slope = jax.value_and_grad(family.nll)(-120.0, 2)
    assert (value, slope) == (pytest.approx(120 + 2 * np.log(2)), pytest.approx(-1))
    assert family.from_eta(-120.0).mean() == 0.5


def test_a_truncated_gaussian_far_in_the_tail():
    loc = np.array([0.5, -8, -40, 30])
    pred, frozen = (
        Truncated("gaussian", 0, 2).from_params(loc=loc, scale=1),
        stats.truncnorm(-loc, 2 - loc, loc),
    )
    y = frozen.ppf(LEVELS[:, None])
    np.testing.assert_allclose(pred.quantile(LEVELS[:, None]), y, 2e-3, 2e-6)
    np.testing.assert_allclose(pred.log_prob(y), frozen.logpdf(y), atol=3e-4)
    np.testing.assert_allclose([pred.mean(), pred.stddev()], [frozen.mean(), frozen.std()], 1e-3)
    np.testing.assert_array_equal(pred.mode(), [0.5, 0, 0, 2])


def test_an_ensemble_mixes_into_one_prediction(rng):
    loc, scale = rng.normal(0, 3, (5, 4)), rng.uniform(0.2, 1, (5, 4))
    stacked = gh.get_family("gaussian").from_params(loc=loc, scale=scale)
    pred, members = stacked.mix(), stats.norm(loc, scale)
    y = np.asarray(pred.quantile(LEVELS[:, None]), float)
    np.testing.assert_allclose(members.cdf(y[:, None]).mean(1), LEVELS[:, None] + 0 * y, 1e-4)
    np.testing.assert_allclose(
        pred.family.nll(pred, y[1]), -np.log(members.pdf(y[1]).mean(0)), 1e-5
    )
    np.testing.assert_allclose(pred.variance(), (scale**2).mean(0) + loc.var(0), 1e-5)
    grid = np.linspace(-10, 10, 20_001)
    np.testing.assert_allclose(
        pred.mode(), grid[members.pdf(grid[:, None, None]).mean(1).argmax(0)], atol=2e-3
    )
    np.testing.assert_allclose(stacked.mix(-1).mean(), loc.mean(1), 1e-5)


def test_an_ensemble_of_mixtures_from_stacked_heads(rng):
    layer, x = gh.make_head(Mixture("gaussian", 2)).layer, rng.normal(size=(3, 2))
    noise = jax.nn.initializers.normal(1)
    members = [
        layer(2, rngs=nnx.Rngs(seed), kernel_init=noise)(x, offset=x[:, 0]) for seed in range(4)
    ]
    pred = jax.tree.map(lambda *leaves: jnp.stack(leaves), *members).mix()
    p = jax.tree.map(np.asarray, pred.params)
    expected = (p["mixing"] * stats.norm.cdf(0.5, p["loc"], p["scale"])).sum(1).mean(1)
    np.testing.assert_allclose(pred.cdf(0.5), expected, 1e-5)
    total = integrate.trapezoid(
        np.exp(pred.log_prob(np.linspace(-15, 15, 301)[:, None])), dx=0.1, axis=0
    )
    np.testing.assert_allclose(total, 1, 1e-5)


def test_an_ensemble_of_classifiers_scores_its_mean_probabilities(rng):
    logits, target = rng.normal(size=(3, 2, 4)), rng.dirichlet(np.ones(4), 2)
    pred, probs = (
        gh.get_family("categorical").from_eta(logits).mix(),
        special.softmax(logits, -1).mean(0),
    )
    np.testing.assert_allclose(pred.mean(), probs, 1e-5)
    np.testing.assert_allclose(
        pred.family.nll(pred, target), -(target * np.log(probs)).sum(1), 1e-5
    )
    np.testing.assert_allclose(pred.family.nll(pred, [3, 1]), -np.log(probs[[0, 1], [3, 1]]), 1e-5)


def test_mixture_components_start_apart_on_tied_targets():
    y = np.r_[np.zeros(90), np.arange(1, 11)]
    head = gh.make_head(Mixture("poisson", 3)).layer(1, rngs=nnx.Rngs(0), init_from=y)
    assert (np.diff(head.shift["mean"][...]) > 0.1).all()


def test_mixture_components_start_on_rates_and_respect_fixed_weights(rng):
    def start(family, data):
        return gh.make_head(family).layer(1, rngs=nnx.Rngs(0), init_from=data)(np.zeros(1))

    offset = rng.uniform(-3, 3, 1000)
    rates = start(
        Mixture("poisson", 2), gh.Targets(rng.poisson(20 * np.exp(offset)), offset=offset)
    )
    np.testing.assert_allclose(rates.params["mean"], 20, 0.15)
    assert abs(start(Mixture("gaussian", 2, [0.05, 0.95]), rng.normal(size=1000)).mean()) < 0.15
    life = rng.lognormal(0, 0.5, 1000)
    censored = start(Mixture("lognormal", 3), gh.Censored.right(life.clip(max=0.88), life < 0.88))
    np.testing.assert_allclose(
        censored.cdf([0.5, 0.87]), (life[:, None] < [0.5, 0.87]).mean(0), atol=0.02
    )


def test_members_need_the_same_trials():
    with pytest.raises(ValueError, match="same `trials`"):
        gh.get_family("binomial").from_eta(np.zeros(2), trials=[2, 10]).mix()
