"""Check values that tell each loss from its usual misprint, known inequalities, and the peers."""

import functools

import jax
import numpy as np
import optax
import pytest
from scipy import optimize, special, stats
from sklearn import metrics

import glmheads as gh
from glmheads import losses

P, Q = [0.5, 0.5], np.log([0.25, 0.75])

CHECKS = [
    ("huber", 0, 3, {"delta": np.inf}, 4.5),
    ("log_cosh", 0, 1e-4, {}, 5e-9),
    ("log_cosh", 0, 200, {}, 199.3068528),
    ("pinball", 0, -1, {"tau": 0.9}, 0.1),
    ("fair", 0, 0.01, {}, 4.96691e-5),
    ("student_t", 0, 3, {"df": np.inf}, 4.5),
    ("poisson_deviance", 3, 3, {}, 0),
    ("poisson_deviance", 2, 3, {}, 0.4327906),
    ("gamma_deviance", 0.5, 1, {}, 0.613706),
    ("tweedie_deviance", 4, 1, {"power": 1.5}, 2),
    ("tweedie_deviance", 2, 3, {"power": 1}, 0.4327906),
    ("tweedie_deviance", 0.5, 1, {"power": 2}, 0.613706),
    ("tweedie_deviance", -1, 2, {"power": 0}, 9),
    ("tweedie_deviance", 0, 0, {"power": 1.5}, 0),
    ("tweedie_deviance", 0, 1, {"power": 1.5}, np.inf),
    ("categorical_cross_entropy", np.log([0.3, 0.6, 0.1]), 1, {}, 0.5108256),
    ("crammer_singer", [1, 2, 0.5], 0, {}, 2),
    ("weston_watkins", [1, 2, 0.5], 0, {}, 2.5),
    ("zero_one", [[1, 2], [2, 1]], [1, 1], {}, [0, 1]),
    ("zero_one", [1, 1, -1, -1, 0], [1, -1, 0, 1, 0], {}, [0, 1, 0, 1, 0]),
    ("kl_divergence", Q, P, {}, 0.1438410),
    ("jensen_shannon", Q, P, {}, 0.0338221),
    ("hellinger", Q, P, {}, 0.1845919),
    ("total_variation", Q, P, {}, 0.25),
    ("bhattacharyya", Q, P, {}, 0.0346682),
    ("renyi", Q, P, {"alpha": 0.5}, 0.0693365),
    ("renyi", Q, P, {"alpha": 2}, 0.2876821),
    ("renyi", Q, P, {"alpha": np.inf}, 0.6931472),
    ("renyi", [0, -np.inf], P, {"alpha": 0}, 0),
    ("wasserstein", Q, P, {}, 0.25),
    ("wasserstein", Q, P, {"order": 2}, 0.5),
    ("wasserstein", [-np.inf, -np.inf, 0], [1, 0, 0], {"order": 2}, 2),
]


@pytest.mark.parametrize(("name", "prediction", "target", "options", "value"), CHECKS)
def test_check_values(name, prediction, target, options, value):
    np.testing.assert_allclose(getattr(losses, name)(prediction, target, **options), value, 2e-6)


@pytest.mark.parametrize(
    "name", ["hellinger", "jensen_shannon", "kl_divergence", "total_variation"]
)
def test_an_exact_fit_has_a_zero_gradient(name):
    value, slope = jax.value_and_grad(getattr(losses, name))(np.zeros(2), np.array(P))
    assert value == 0
    np.testing.assert_array_equal(slope, 0)


def test_divergences_obey_their_inequalities(rng):
    p, s = rng.dirichlet(np.ones(5), 300), rng.normal(0, 2, (300, 5))
    kl, tv, h = (
        np.asarray(f(s, p))
        for f in (losses.kl_divergence, losses.total_variation, losses.hellinger)
    )
    assert (tv <= np.sqrt(kl / 2)).all()
    assert (h**2 <= tv).all()
    assert (tv <= np.sqrt(2) * h).all()
    np.testing.assert_allclose(h**2, -np.expm1(-losses.bhattacharyya(s, p)), 1e-5)
    orders = [losses.renyi(s, p, alpha=alpha) for alpha in (0.0, 0.3, 0.5, 1.0, 2.0, 9.0, np.inf)]
    assert (np.diff(orders, axis=0) >= 0).all()
    np.testing.assert_allclose(
        orders[2], -2 * np.log(np.sqrt(p * special.softmax(s, 1)).sum(1)), 1e-5
    )
    np.testing.assert_allclose(orders[3], kl, 1e-5)
    cross_entropy = losses.categorical_cross_entropy(s, p)
    np.testing.assert_allclose(cross_entropy, stats.entropy(p, axis=1) + kl, 1e-5)
    np.testing.assert_allclose(losses.focal(s, p, gamma=0), cross_entropy, 1e-5)
    moved = [
        stats.wasserstein_distance(range(5), range(5), a, special.softmax(b))
        for a, b in zip(p, s, strict=True)
    ]
    np.testing.assert_allclose(losses.wasserstein(s, p), moved, 1e-5)
    np.testing.assert_allclose(losses.wasserstein(s, p, order=np.array(1.0)), moved, 1e-5)


def test_two_classes_give_the_binary_loss(rng):
    s, y = rng.normal(0, 3, 50), rng.integers(0, 2, 50)
    both = np.stack([0 * s, s], 1)
    for of_classes, binary in (
        (losses.categorical_cross_entropy, losses.binary_cross_entropy),
        (losses.focal, losses.binary_focal),
    ):
        np.testing.assert_allclose(of_classes(both, y), binary(s, y), 1e-5)
    np.testing.assert_allclose(
        losses.bipolar_cross_entropy(s, 2 * y - 1), np.logaddexp(0, s) - y * s, 1e-5
    )


@pytest.mark.parametrize(
    ("name", "options", "minimiser"),
    [
        ("squared_error", {}, 1),
        ("poisson_deviance", {}, 1),
        ("absolute_error", {}, np.log(2)),
        ("pinball", {"tau": 0.9}, np.log(10)),
        ("logarithmic", {}, 0.571043),
    ],
)
def test_what_each_loss_estimates_of_an_exponential(x64, name, options, minimiser):
    y = stats.expon.ppf((np.arange(100_000) + 0.5) / 100_000)
    slope = jax.jit(jax.grad(lambda m: getattr(losses, name)(m, y, reduction="mean", **options)))
    assert optimize.brentq(slope, 0.1, 5) == pytest.approx(minimiser, abs=1e-4)


def test_cross_entropy_is_minimised_by_the_true_probabilities():
    y = np.repeat([0, 1, 2], [1, 3, 6])
    slope = jax.grad(lambda s: losses.categorical_cross_entropy(s, y, reduction="mean"))
    np.testing.assert_allclose(slope(np.log([[0.1, 0.3, 0.6]])), 0, atol=1e-7)


@pytest.mark.parametrize(
    ("loss", "line"),
    [(losses.squared_error, (-1.7852119, 0.6843151)), (losses.huber, (-0.4989838, 0.3108853))],
)
def test_one_outlier_tilts_least_squares_but_not_huber(loss, line):
    x = np.array([0.5, 1.8, 2.4, 3.5, 4.2, 4.8, 5.8, 6.1, 7.2, 8.7, 10])
    y = np.array([0.1, 0.2, 0.3, 0.4, 0.7, 1, 0.9, 1.2, 1.4, 1.8, 10])
    optimizer = optax.sgd(0.02, momentum=0.9)

    def step(_, state):
        slope = jax.grad(lambda w: loss(w[0] + w[1] * x, y, reduction="mean"))(state[0])
        update, memory = optimizer.update(slope, state[1])
        return state[0] + update, memory

    start = np.zeros(2, np.float32)
    np.testing.assert_allclose(
        jax.lax.fori_loop(0, 2000, step, (start, optimizer.init(start)))[0], line, atol=1e-5
    )


def _peer_cases():
    rng, peer = np.random.default_rng(0), optax.losses
    x, y = rng.normal(0, 2, (2, 20))
    s, p, labels = rng.normal(size=(20, 4)), rng.dirichlet(np.ones(4), 20), rng.integers(0, 4, 20)
    smoothed = functools.partial(losses.categorical_cross_entropy, label_smoothing=0.1)
    focal = functools.partial(losses.binary_focal, alpha=0.3)
    return [
        (losses.squared_error, peer.squared_error, x, y),
        (losses.huber, peer.huber_loss, x, y),
        (losses.log_cosh, peer.log_cosh, x, y),
        (losses.hinge, peer.hinge_loss, x, np.sign(y)),
        (losses.binary_cross_entropy, peer.sigmoid_binary_cross_entropy, x, special.expit(y)),
        (focal, functools.partial(peer.sigmoid_focal_loss, alpha=0.3), x, 1.0 * (y > 0)),
        (losses.categorical_cross_entropy, peer.softmax_cross_entropy, s, p),
        (
            smoothed,
            lambda s, y: peer.softmax_cross_entropy(s, 0.9 * np.eye(4)[y] + 0.025),
            s,
            labels,
        ),
        (losses.crammer_singer, peer.multiclass_hinge_loss, s, labels),
        (losses.kl_divergence, lambda s, p: peer.kl_divergence(jax.nn.log_softmax(s), p), s, p),
    ]


@pytest.mark.parametrize(("ours", "theirs", "x", "y"), _peer_cases())
def test_values_and_gradients_agree_with_optax(lenient_ranks, ours, theirs, x, y):
    x, y = jax.device_put((x, y))
    np.testing.assert_allclose(ours(x, y), theirs(x, y), 1e-4, 1e-6)
    slopes = [jax.grad(lambda x, f=f: f(x, y).sum())(x) for f in (ours, theirs)]
    np.testing.assert_allclose(*slopes, 1e-4, 1e-6)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.3, 2, 3])
def test_deviances_agree_with_scikit_learn(rng, power):
    mean, y = rng.gamma(2, 1, (2, 50))
    ours = losses.tweedie_deviance(mean, y, power=power, reduction="mean")
    assert ours == pytest.approx(metrics.mean_tweedie_deviance(y, mean, power=power), rel=1e-5)


OPTIONS = [
    ("huber", "delta", {}),
    ("pinball", "tau", {}),
    ("epsilon_insensitive", "epsilon", {}),
    ("huberized_epsilon_insensitive", "delta", {"epsilon": 0.1}),
    ("logarithmic", "scale", {}),
    ("cauchy", "scale", {}),
    ("student_t", "df", {}),
    ("fair", "scale", {}),
    ("tukey", "scale", {}),
    ("tweedie_deviance", "power", {}),
    ("binary_focal", "gamma", {}),
    ("binary_focal", "alpha", {}),
    ("focal", "gamma", {}),
    ("categorical_cross_entropy", "label_smoothing", {}),
    ("renyi", "alpha", {}),
    ("wasserstein", "order", {}),
]


@pytest.mark.parametrize(("name", "option", "others"), OPTIONS)
def test_options_and_targets_are_differentiable_and_checked(x64, name, option, others):
    x, y = np.array([0.4, 1.9, 0.8]), np.array([0.25, 0.15, 0.6])
    at, toward = 1.6 if option in ("power", "order") else 0.6, np.array([1, -3, 2])

    def loss(value, t=0.0):
        return getattr(losses, name)(x, y + t * toward, **{option: value}, **others).sum()

    both = jax.jit(jax.value_and_grad(loss, (0, 1)))
    for slope, step in zip(both(at, 0.0)[1], 1e-6 * np.eye(2), strict=True):
        difference = both(at + step[0], step[1])[0] - both(at - step[0], -step[1])[0]
        assert slope == pytest.approx(float(difference) / 2e-6, rel=1e-6, abs=1e-8)
    wrong = 0.5 if option == "power" else -1
    with pytest.raises(ValueError, match=option):
        loss(wrong)
    assert np.isnan(both(float(wrong), 0.0)[0])


@pytest.mark.parametrize(
    "name", ["poisson", "negative_binomial", "gamma", "beta", "binomial", "tweedie"]
)
def test_likelihoods_are_differentiable_in_their_targets(x64, name):
    family = gh.get_family(name)
    pred = family.from_eta(
        dict.fromkeys(family.parameter_names, 0.3), trials=5 if family.takes_trials else None
    )
    y, density = (
        0.4 if name == "beta" else 2.0,
        jax.jit(lambda y: pred.apply(type(family).log_density, y)),
    )
    assert jax.grad(density)(y) == pytest.approx(
        float(density(y + 1e-6) - density(y - 1e-6)) / 2e-6, rel=1e-6
    )
