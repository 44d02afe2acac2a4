"""Each sampler's branches against SciPy's distribution, and the slope of a gamma draw."""

import jax
import numpy as np
import pytest
from scipy import stats

import glmheads as gh
from glmheads.numerics import sampling

A = np.array
CASES = {
    "poisson": ({"mean": [0, 0.02, 7, 63.9, 64, 500.5, 1e5]}, stats.poisson),
    "binomial": (
        {"probs": [0, 1, 0.3, 0.97, 0.5, 0.5, 1e-5], "trials": [5, 5, 0, 40, 63, 65, 1e6]},
        lambda p, n: stats.binom(n.astype(int), p),
    ),
    "geometric": ({"mean": [0.01, 1, 300]}, lambda m: stats.geom(1 / (1 + m), loc=-1)),
    "gamma": (
        {"mean": [1, 1, 1, 1, 1], "dispersion": [8, 1.01, 0.99, 0.1, 1e-6]},
        lambda m, d: stats.gamma(1 / d, scale=m * d),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_draws_have_the_right_distribution(name):
    params, frozen = CASES[name]
    frozen, count = frozen(*(A(v, float) for v in params.values())), 400_000
    draws = np.asarray(gh.get_family(name).from_params(**params).sample(jax.random.key(0), count))
    points = frozen.ppf(A([1e-4, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.9999])[:, None])
    expected, found = frozen.cdf(points), (draws[:, None] <= points[None]).mean(0)
    assert (np.abs(found - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / count)).all()


def test_uniform_draws_are_independent():
    """Neighbours come from one call of the generator."""
    draws = np.asarray(sampling.uniform(jax.random.key(0), np.zeros(200_001, np.float32)))
    assert 0 < draws.min() < draws.max() < 1
    for lag in (1, 2):
        cells = np.histogram2d(draws[lag::3][:66_000], draws[::3][:66_000], 16, [[0, 1]] * 2)[0]
        assert stats.chisquare(cells.ravel()).pvalue > 1e-3


@pytest.mark.parametrize("classes", [4, 40])
def test_labels_follow_their_probabilities(classes):
    probs = np.r_[0, np.arange(1.0, classes - 1), 0]
    probs /= probs.sum()
    draws = gh.get_family("categorical").from_params(probs=probs).sample(jax.random.key(0), 50_000)
    counts = np.bincount(draws, minlength=classes)
    assert counts[0] == counts[-1] == 0
    assert stats.chisquare(counts[1:-1], 50_000 * probs[1:-1]).pvalue > 1e-3


@pytest.mark.parametrize("name", ["poisson", "gamma", "bernoulli", "geometric", "binomial"])
def test_a_nan_parameter_gives_nan_draws(name):
    family = gh.get_family(name)
    etas = {one.name: A([np.nan, 0]) for one in family.parameters if one.mode != "fixed"}
    pred = family.from_eta(etas, trials=5 if family.takes_trials else None)
    np.testing.assert_array_equal(np.isnan(pred.sample(jax.random.key(0))), [True, False])


def test_a_gamma_draw_moves_as_its_quantile_does():
    def draw(dispersion):
        pred = gh.get_family("gamma").from_params(mean=1, dispersion=dispersion)
        return pred.sample(jax.random.key(0))

    d = np.float32(np.geomspace(0.01, 4, 50))
    y, slope = jax.jvp(draw, (d,), (d,))
    d = np.float64(d)
    level = stats.gamma.cdf(y, 1 / d, scale=d)
    high, low = (stats.gamma.ppf(level, 1 / (d * f), scale=d * f) for f in np.exp([1e-5, -1e-5]))
    np.testing.assert_allclose(slope / y, (high - low) / 2e-5 / y, 1e-3, 2e-5)
