"""Each loss against mpmath at the edges: relative accuracy, and no needless NaN."""

import functools
import itertools

import jax
import mpmath as mp
import numpy as np
import pytest

import glmheads as gh
from glmheads.numerics import elementary
from tests.oracles import losses as oracle

TINY, HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
INF = np.inf


def reference(function, prediction, target):
    """The value and the gradient in the prediction, which is a number or a vector."""
    point, target = (
        np.atleast_1d(prediction).tolist(),
        np.vectorize(mp.mpf)(target.tolist()).tolist(),
    )

    def at(index=0, step=0):
        moved = [mp.mpf(x) + (step if i == index else 0) for i, x in enumerate(point)]
        try:
            return function(moved if np.ndim(prediction) else moved[0], target)
        except ZeroDivisionError:
            return mp.inf

    step = mp.mpf(10) ** -120
    slopes = [(at(i, step) - at(i, -step)) / (2 * step) for i in range(len(point))]
    return float(at()), np.reshape(np.array(slopes, float), np.shape(prediction))


def check(loss, function, predictions, targets, labels=None, tolerance=2e-5):
    predictions, targets = np.float32(predictions), np.float32(targets)
    with mp.workdps(300):
        values, slopes = map(
            np.array,
            zip(*map(functools.partial(reference, function), predictions, targets), strict=True),
        )
    given = targets if labels is None else labels

    @jax.jit
    def ours(x):
        forward = jax.jvp(lambda x: loss(x, given), (x,), (np.ones_like(predictions),))
        return *forward, jax.grad(lambda x: loss(x, given).sum())(x)

    value, forward, slope = map(np.asarray, ours(predictions))
    finite = (np.abs(values) < HUGE) & (np.abs(slopes) < HUGE).reshape(len(values), -1).all(-1)
    np.testing.assert_allclose(value[finite], values[finite], tolerance, 2 * TINY)
    assert np.isposinf(value[values > HUGE]).all()
    assert np.isfinite(forward[finite]).all()
    # Slopes are accurate against the largest of them, or for classes against a small loss.
    size = np.abs(slopes).max(tuple(range(1, slopes.ndim)), keepdims=True)
    size = size + 0.01 * values.clip(0, 1)[:, None] if slopes.ndim > 1 else size
    error = np.abs(slope - slopes) / (5 * tolerance * size + 1e3 * TINY)
    assert (error[finite] <= 1).all(), predictions[finite][
        ~(error[finite] <= 1).reshape(finite.sum(), -1).all(-1)
    ]


def named(name, table):
    options, function = table[name]
    return functools.partial(getattr(gh.losses, name), **options), function


@pytest.mark.parametrize("name", oracle.OF_RESIDUAL)
def test_residuals_from_tiny_to_huge(name):
    sizes = np.r_[10.0 ** np.arange(-20, 19), 2e-19, 0.3, 0.7, 0.99, 1.01, 1.9, 3, 17]
    residuals = np.r_[sizes, -sizes, [] if name == "pinball" else 0]
    loss, function = named(name, oracle.OF_RESIDUAL)
    check(loss, lambda m, y: function(y - m), -residuals, 0 * residuals)


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("name", oracle.OF_MEAN)
def test_means_near_and_far(name, link):
    loss, function = named(name, oracle.OF_MEAN)
    ratios = [1e-12, 0.01, 0.3, 0.6, 1.9, 3.1, 50, 1e12]
    # Through a log link, the rounding of the predictor itself would swamp a close ratio.
    ratios += [1, 1 + 1e-6, 1 - 1e-4, 1.01] * (link == "identity")
    y, ratio = np.array(list(itertools.product([1e-12, 0.7, 1000, 1e12], ratios))).T
    mean = y * ratio
    if name in ("poisson_deviance", "tweedie_deviance"):
        y, mean = np.r_[y, 0, 0, 0], np.r_[mean, 1e-30, 2, 1e18]
    if link == "identity":
        check(loss, function, mean, y)
    else:
        check(
            functools.partial(loss, link=link), lambda x, y: function(mp.exp(x), y), np.log(mean), y
        )


@pytest.mark.parametrize("power", [-1, 0, 1 + 2**-20, 1.25, 2 - 2**-20, 2 + 2**-20, 3])
def test_tweedie_deviance_at_every_power(power):
    y, mean = np.array(list(itertools.product([0.01, 3, 500], [0.02, 2, 3.001, 1e4]))).T
    if power <= 0:
        y, mean = np.r_[y, -2, 0], np.r_[mean, 3, 3]
    loss = functools.partial(gh.losses.tweedie_deviance, power=power)
    function = functools.partial(oracle.tweedie, p=power) if power else lambda m, y: (y - m) ** 2
    check(loss, function, mean, y)


SCORES = [0, 1e-20, -1e-3, 0.5, -2, 17, -17, 50, -50, 85, -85, 200, -200, 1e18, -1e18]


@pytest.mark.parametrize("name", oracle.OF_LOGIT)
def test_logits(name):
    cases = [*itertools.product(SCORES, [0, 1, 0.25]), (INF, 1), (-INF, 0)]
    loss, function = named(name, oracle.OF_LOGIT)
    check(loss, function, *zip(*cases, strict=True))
    assert (loss(np.array([INF, -INF]), np.array([0, 1])) == INF).all()


@pytest.mark.parametrize("name", oracle.OF_SCORE)
def test_scores(name):
    cases = [*itertools.product(SCORES, [-1, 1]), (INF, 1), (-INF, -1)]
    check(*named(name, oracle.OF_SCORE), *zip(*cases, strict=True))


LOGITS = [
    (0.3, -1.2, 0.9),
    (20, 0.5, -3),
    (70, 0.25, -5),
    (-60, 0.5, 2),
    (300, 0.5, -300),
    (1e4 + 0.5, 1e4, 1e4 - 1.75),
    (2, 0.5, -INF),
    (0, -INF, -INF),
]


@pytest.mark.parametrize("name", oracle.OF_CLASSES)
def test_class_scores(name):
    loss, function = named(name, oracle.OF_CLASSES)
    targets = [(1, 0, 0), (0.25, 0.75, 0), (0.125, 0.25, 0.625)]
    # A class ruled out by the scores, yet in the target, has no well-defined margin.
    cases = [
        (s, p)
        for s in LOGITS
        for p in targets
        if name not in MARGINS or np.isfinite(np.array(s)[np.array(p) > 0]).all()
    ]
    check(loss, function, *zip(*cases, strict=True))
    check(loss, function, LOGITS, [targets[0]] * len(LOGITS), labels=np.zeros(len(LOGITS), int))


MARGINS = ("crammer_singer", "weston_watkins")


@pytest.mark.parametrize("name", oracle.OF_CLASSES)
def test_an_infinite_logit_on_the_true_class_is_an_exact_fit(name):
    loss, _ = named(name, oracle.OF_CLASSES)
    for target in (np.array(1), np.array([0.0, 1, 0])):
        value, slope = jax.value_and_grad(loss)(np.array([0, INF, -INF], np.float32), target)
        assert value == 0
        assert not np.asarray(slope).any()


@pytest.mark.parametrize("alpha", [0, 1e-2, 0.5, 1 - 2**-20, 1, 1 + 2**-20, 40, INF])
def test_renyi_at_every_order(alpha):
    def function(s, p):
        pairs = [(a, mp.exp(x) / sum(map(mp.exp, s))) for a, x in zip(p, s, strict=True)]
        if alpha == INF:
            return max(mp.log(a / q) for a, q in pairs if a)
        return oracle.renyi(pairs, mp.mpf(float(np.float32(alpha))) + mp.mpf(10) ** -80)

    cases = itertools.product(LOGITS[:4] + LOGITS[6:7], [(1, 0, 0), (0.25, 0.75, 0)])
    cases = [(s, p) for s, p in cases if alpha or np.isfinite(s).all()]
    check(
        functools.partial(gh.losses.renyi, alpha=alpha),
        function,
        *zip(*cases, strict=True),
        tolerance=1e-4,
    )


def test_every_loss_is_covered():
    tables = (
        oracle.OF_RESIDUAL | oracle.OF_MEAN | oracle.OF_LOGIT | oracle.OF_SCORE | oracle.OF_CLASSES
    )
    assert {*tables, "zero_one"} == set(gh.losses.__all__) - {"linear_cross_entropy"}


def test_the_logarithm_of_a_large_array_is_within_one_rounding():
    near_one = np.arange(0x3F000000, 0x40000000, 101, dtype=np.int32)
    anywhere = np.arange(0x00800000, 0x7F800000, 10_007, dtype=np.int32)
    x = np.concatenate([near_one, anywhere]).view(np.float32)
    np.testing.assert_allclose(elementary.log(x), np.log(np.float64(x)), 2**-23)
    edges = np.resize(np.float32([0, -0.0, -1, np.inf, -np.inf, np.nan, 1]), 7000)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(elementary.log(edges), np.log(edges))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_batches_are_as_accurate(dtype):
    """They take other code: a polynomial for log1p, and a folded sum."""
    x = np.linspace(-80, 80, 2**17 + 3).astype(dtype)
    eps, exact = np.finfo(dtype).eps, x.astype(np.longdouble)
    with jax.enable_x64(dtype == np.float64):
        each, total = (
            gh.losses.binary_cross_entropy(x, 0),
            gh.losses.log_cosh(x, 0, reduction="sum"),
        )
    np.testing.assert_allclose(each, np.logaddexp(0, exact), 4 * eps)
    np.testing.assert_allclose(total, np.log(np.cosh(exact)).sum(), 20 * eps)
