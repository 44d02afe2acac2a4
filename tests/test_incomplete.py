"""Tails over the whole range of shapes, which the continued fraction and the quadrature share."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import glmheads as gh


def smaller_tail(pred, y, lower):
    return np.where(lower, pred.log_cdf(y), pred.log_survival(y))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-10)])
def test_negative_binomial_and_gamma_tails_match_scipy(rng, dtype, tolerance):
    def exact(x):
        return np.asarray(x, dtype).astype(float)

    log_mean, log_size = exact(rng.uniform(-3, 9, 4000)), exact(rng.uniform(-3, 9, 4000))
    mean, size, q = np.exp(log_mean), np.exp(log_size), special.ndtr(rng.normal(0, 1.2, 4000))
    cases = {
        "negative_binomial": stats.nbinom(size, size / (size + mean)),
        "gamma": stats.gamma(size, scale=mean / size),
    }
    with jax.enable_x64(dtype is np.float64):
        for name, frozen in cases.items():
            etas = {"mean": dtype(log_mean), "dispersion": dtype(-log_size)}
            y = exact(np.maximum(frozen.ppf(q), 1e-30 * (name == "gamma")))
            lower = frozen.cdf(y) < 0.5
            expected = np.where(lower, frozen.logcdf(y), frozen.logsf(y))
            found = smaller_tail(gh.get_family(name).from_eta(etas), dtype(y), lower)
            # Rounding the mean moves a narrow distribution by this many standard deviations.
            moved = 40 * np.finfo(dtype).eps * mean / frozen.std()
            assert (np.abs(found - expected) < tolerance + moved).all()


def test_a_tail_does_not_depend_on_its_neighbours():
    family, y = gh.get_family("poisson"), np.float32([3, 40, 1e8])
    together = family.from_params(mean=[2.5, 44, 1e8]).cdf(y)
    np.testing.assert_allclose(together[:2], stats.poisson.cdf(y[:2], [2.5, 44]), 2e-6)
    np.testing.assert_allclose(together[2], 0.5, 0.05)
    np.testing.assert_allclose(family.from_params(mean=2.5).cdf(3), together[0], 3e-7)
