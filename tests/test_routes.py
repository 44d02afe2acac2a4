"""Large batches, which a CPU takes in a grid, by columns or in slices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import glmheads as gh

FAMILY = gh.get_family("negative_binomial")
# It never applies, but its loop sends a large batch through slices.
SLICED = gh.families.Truncated(FAMILY, upper=1e4)


@pytest.mark.parametrize(
    ("family", "shape", "shared"),
    [
        (FAMILY, (1_100_003,), ()),
        (FAMILY, (4096,), ()),
        (FAMILY, (3, 4001), (3, 1)),
        (FAMILY, (4001, 3), (1, 3)),
        (FAMILY, (70, 99), (1, 99)),
        (SLICED, (3, 400_001), ()),
    ],
)
def test_value_and_gradients_match_scipy(rng, family, shape, shared):
    eta, y = np.float32(rng.normal(1, 0.5, shape)), np.float32(rng.poisson(4, shape))
    weights, where = np.float32(rng.random(shape)), rng.random(shape) < 0.7
    log_dispersion = np.float32(rng.uniform(-1.5, -0.5, shared))

    def loss(eta, log_dispersion, weights):
        pred = family.from_eta({"mean": eta, "dispersion": log_dispersion})
        hidden = np.where(where, y, np.nan)
        return family.nll(pred, hidden, weights=weights, where=where, reduction="mean")

    value, slopes = jax.value_and_grad(loss, (0, 1, 2))(eta, log_dispersion, weights)
    mean, size = np.exp(np.float64(eta)), np.exp(-np.float64(log_dispersion))
    w, p, y = np.float64(weights * where), size / (size + mean), np.float64(y)
    each, share = -stats.nbinom.logpmf(y, size, p), w / w.sum()
    in_size = special.digamma(y + size) - special.digamma(size) + np.log(p) + (mean - y) * p / size
    axes = tuple(np.flatnonzero(np.equal(shared, 1))) or None
    np.testing.assert_allclose(value, (share * each).sum(), 1e-5)
    np.testing.assert_allclose(slopes[0], share * (mean - y) * p, 1e-4, 1e-5 / y.size)
    np.testing.assert_allclose(
        slopes[1].ravel(), (share * size * in_size).sum(axes).ravel(), 1e-4, 1e-7
    )
    np.testing.assert_allclose(
        slopes[2] * w.sum(), where * (each - (share * each).sum()), 1e-4, 1e-4
    )


@pytest.mark.parametrize(("family", "size"), [(FAMILY, 1009), (SLICED, 1_100_003)])
def test_a_traced_bad_target_spoils_the_loss(family, size):
    y = np.ones(size, np.float32)
    y[-1] = -1
    pred = family.from_eta({"mean": 0 * y, "dispersion": 0.0})
    assert np.isnan(jax.jit(lambda y: family.nll(pred, y, reduction="sum"))(y))


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_forward_mode_second_derivatives_and_vmap(rng, reduction):
    size, family = 8209, gh.get_family("poisson")
    eta, step = np.float32(rng.normal(size=(2, 2, size)))
    y, where = np.float32(rng.poisson(2, size)), rng.random(size) < 0.7

    def loss(eta):
        return family.nll(eta, np.where(where, y, np.nan), where=where, reduction=reduction).sum()

    def derivatives(eta, step):
        return jax.jvp(loss, (eta,), (step,))[1], jax.jvp(jax.grad(loss), (eta,), (step,))[1]

    # Nothing under the mask counts, not even a step of NaN.
    first, second = jax.jit(jax.vmap(derivatives))(*np.where(where, [eta, step], np.nan))
    mean = np.exp(np.float64(eta))
    np.testing.assert_allclose(first, (where * (mean - y) * step).sum(1), 1e-4)
    np.testing.assert_allclose(second, where * mean * step, 1e-5)


def test_an_infinite_loss_in_a_repeated_cell_stays_infinite():
    eta = np.zeros(8209, np.float32)
    eta[-100:] = -np.inf
    total = jax.value_and_grad(gh.losses.binary_cross_entropy)(eta, 1, reduction="sum")[0]
    assert total == np.inf


@pytest.mark.parametrize(("size", "classes"), [(8209, 2), (3000, 12), (450_001, 10)])
def test_few_classes_keep_the_digits_of_a_small_loss(rng, size, classes):
    logits = np.float32(rng.normal(size=(size, classes)) * rng.choice([1, 20], (size, 1)))
    y = np.where(rng.random(size) < 0.5, logits.argmax(1), rng.integers(0, classes, size))
    true = np.eye(classes, dtype=bool)[y]
    odds = np.where(true, 0, np.exp(np.float64(logits) - logits[true][:, None]))
    rest = odds.sum(1, keepdims=True)
    each, slope = np.log1p(rest[:, 0]), np.where(true, -rest, odds) / (1 + rest)
    loss = gh.losses.categorical_cross_entropy
    for targets in (y, np.float32(true)):
        value, found = jax.value_and_grad(loss)(logits, targets, reduction="sum")
        np.testing.assert_allclose(loss(logits, targets), each, 3e-5, 1e-36)
        np.testing.assert_allclose(value, each.sum(), 1e-5)
        np.testing.assert_allclose(found, slope, 3e-5, 1e-36)


def test_a_caller_may_weight_the_losses_of_few_classes(rng):
    size = 8209
    logits, weights = np.float32(rng.normal(size=(size, 3))), np.float32(rng.random(size))
    y = np.float32(rng.dirichlet(np.ones(3), size))
    each, pull_back = jax.vjp(gh.losses.categorical_cross_entropy, logits, y)
    log_p, weight = special.log_softmax(np.float64(logits), 1), weights[:, None]
    of_logits, of_y = pull_back(weights)
    np.testing.assert_allclose(each, -(y * log_p).sum(1), 1e-5)
    np.testing.assert_allclose(of_logits, weight * (np.exp(log_p) - y), 1e-5, 1e-6)
    np.testing.assert_allclose(of_y, -weight * log_p, 1e-5)


def test_a_large_prediction_matches_scipy(rng):
    mean, y, q = np.float32(rng.uniform([[1], [0.1], [0.01]], [[5], [9], [0.99]], (3, 1009)))
    family, exact = gh.get_family("gamma"), stats.gamma(4, scale=np.float64(mean) / 4)
    pred = family.from_params(mean=mean, dispersion=0.25)
    np.testing.assert_allclose(pred.quantile(q), exact.ppf(q), 2e-5)
    np.testing.assert_allclose(pred.interval(0.9), exact.interval(0.9), 2e-5)
    cdf, density = jax.jvp(pred.cdf, (y,), (np.ones_like(y),))
    np.testing.assert_allclose(cdf, exact.cdf(y), 2e-5)
    np.testing.assert_allclose(density, exact.pdf(y), 1e-4)


def test_a_gradient_alone_does_not_pay_for_the_value():
    def flops(transform):
        loss = transform(lambda eta, y: gh.get_family("poisson").nll(eta, y, reduction="mean"))
        return jax.jit(loss).lower(*jnp.ones((2, 2**14))).compile().cost_analysis()["flops"]

    assert flops(jax.grad) < flops(jax.value_and_grad) / 2
