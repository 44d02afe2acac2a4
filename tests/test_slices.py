"""Large batches, whose reduced loss is summed in slices on a CPU."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import glmheads as gh

FAMILY = gh.get_family("negative_binomial")


@pytest.mark.parametrize("shape", [(1_100_003,), (3, 400_001)])
def test_value_and_gradients_match_scipy(rng, shape):
    eta, y = np.float32(rng.normal(1, 0.5, shape)), np.float32(rng.poisson(4, shape))
    weights, where = np.float32(rng.random(shape)), rng.random(shape) < 0.7

    def loss(eta, log_dispersion):
        pred = FAMILY.from_eta({"mean": eta, "dispersion": log_dispersion})
        hidden = np.where(where, y, np.nan)
        return FAMILY.nll(pred, hidden, weights=weights, where=where, reduction="mean")

    value, (of_eta, of_dispersion) = jax.value_and_grad(loss, (0, 1))(eta, np.float32(-1))
    mean, size, w = np.exp(np.float64(eta)), np.e, np.float64(weights * where)
    w, p, y = w / w.sum(), size / (size + mean), np.float64(y)
    in_size = special.digamma(y + size) - special.digamma(size) + np.log(p) + (mean - y) * p / size
    np.testing.assert_allclose(value, -(w * stats.nbinom.logpmf(y, size, p)).sum(), 1e-5)
    np.testing.assert_allclose(of_eta, w * (mean - y) * p, 1e-4, 1e-11)
    np.testing.assert_allclose(of_dispersion, (w * size * in_size).sum(), 1e-4)


def test_a_traced_bad_target_spoils_the_loss():
    y = np.ones(1_100_003, np.float32)
    y[-1] = -1
    pred = FAMILY.from_eta({"mean": 0 * y, "dispersion": 0.0})
    assert np.isnan(jax.jit(lambda y: FAMILY.nll(pred, y, reduction="sum"))(y))
