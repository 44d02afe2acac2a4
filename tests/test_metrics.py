import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as reference

import glmheads as gh
from glmheads import metrics

KEY = jax.random.key(0)


def predict(name, **params):
    return gh.get_family(name).from_params(**params)


def test_crps_of_a_gaussian_and_of_their_mixture(rng):
    def distance(mean, scale):
        return stats.foldnorm(np.abs(mean) / scale, scale=scale).mean()

    y, loc, scale = np.array([0.3, -2, 40]), rng.normal(0, 5, (4, 3)), rng.uniform(0.1, 2, (4, 3))
    pred = predict("gaussian", loc=loc, scale=scale)
    np.testing.assert_allclose(
        metrics.crps(pred[0], y), distance(y - loc[0], scale[0]) - scale[0] / np.sqrt(np.pi), 1e-5
    )
    apart = distance(loc - loc[:, None], np.hypot(scale, scale[:, None])).mean((0, 1))
    np.testing.assert_allclose(
        metrics.crps(pred.mix(), y), distance(y - loc, scale).mean(0) - apart / 2, 1e-5
    )


def test_crps_of_counts():
    mean, y, k = np.array([0.2, 4, 4, 900]), np.array([0, 9, 2.5, 880]), np.arange(1300)[:, None]
    mass, cdf = stats.poisson.pmf(k, mean), stats.poisson.cdf(k, mean)
    expected = (mass * np.abs(k - y)).sum(0) - (cdf * (1 - cdf)).sum(0)
    np.testing.assert_allclose(metrics.crps(predict("poisson", mean=mean), y), expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "power", "others"),
    [
        ("gaussian", 0, {"scale": 3}),
        ("poisson", 1, {}),
        ("tweedie", 1.5, {"dispersion": 2, "power": 1.5}),
        ("gamma", 2, {"dispersion": 0.5}),
    ],
)
def test_deviances_match_scikit_learn(rng, name, power, others):
    mean, weights = rng.gamma(2, 2, 200), rng.random(200)
    y = rng.poisson(mean) + (power == 2)
    pred = predict(name, **{gh.get_family(name).parameter_names[0]: mean}, **others)
    theirs = {"y_true": y, "y_pred": mean, "power": power, "sample_weight": weights}
    assert metrics.deviance(pred, y, weights=weights, reduction="mean") == pytest.approx(
        reference.mean_tweedie_deviance(**theirs), rel=1e-4
    )
    assert metrics.deviance_explained(pred, y, weights=weights) == pytest.approx(
        reference.d2_tweedie_score(**theirs), rel=1e-4
    )


def test_class_scores(rng):
    probs, y = rng.dirichlet(np.ones(3), 500), rng.integers(0, 3, 500)
    pred = predict("categorical", probs=probs)
    assert metrics.calibration_error(pred, y, where=False) == 0
    assert jax.jit(lambda pred: metrics.deviance_explained(pred, y))(pred) == pytest.approx(
        reference.d2_log_loss_score(y, probs), rel=1e-4
    )
    top, right = probs.max(1), probs.argmax(1) == y
    expected = np.abs(np.bincount((top * 15).astype(int), top - right)).sum() / 500
    assert metrics.calibration_error(pred, y) == pytest.approx(expected, rel=1e-5)
    binary = predict("bernoulli", probs=[0.9, 0.9, 0.1, 0.1])
    assert metrics.calibration_error(binary, [1, 0, 0, 0]) == pytest.approx(0.15)


def test_pit_and_residuals_are_uniform_and_normal_when_the_model_is_right(rng):
    mean = rng.gamma(2, 1, 5000)
    pred, y = predict("poisson", mean=mean), rng.poisson(mean)
    values = metrics.pit(pred, y, KEY)
    assert stats.kstest(values, "uniform").pvalue > 0.01
    assert (stats.poisson.cdf(y - 1, mean) - 1e-6 <= values).all()
    assert (values <= stats.poisson.cdf(y, mean) + 1e-6).all()
    censored = gh.Censored.right(np.minimum(y, 3), y < 3)
    assert stats.kstest(metrics.quantile_residuals(pred, censored, KEY), "norm").pvalue > 0.01
    np.testing.assert_allclose(
        metrics.quantile_residuals(predict("gaussian", loc=1, scale=2), [-21, 2, 19]),
        [-11, 0.5, 9],
        1e-5,
    )
    with pytest.raises(ValueError, match="`key`"):
        metrics.pit(pred, y)


def test_coverage_counts_both_ends(rng):
    mean, y = rng.gamma(2, 2, 2000), rng.poisson(4, 2000)
    low, high = stats.poisson.interval(0.8, mean)
    assert metrics.coverage(predict("poisson", mean=mean), y, 0.8) == pytest.approx(
        ((low <= y) & (y <= high)).mean()
    )


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("gaussian", ["PIT histogram", "Q-Q plot", "Residuals"]),
        ("poisson", ["PIT histogram", "Q-Q plot", "Residuals", "Hanging rootogram"]),
        ("bernoulli", ["Residuals", "Reliability"]),
        ("categorical", ["Reliability"]),
    ],
)
def test_the_diagnostic_panel_suits_the_target(rng, name, titles):
    family = gh.get_family(name, **({"scale": 1.0} if name == "gaussian" else {}))
    pred = family.from_eta(rng.normal(size=(300, 3) if family.has_classes else 300))
    figure = gh.plot.diagnostics(pred, pred.sample(KEY))
    assert [ax.get_title() for ax in figure.axes] == titles
    plt.close(figure)


def test_bands_span_the_intervals():
    x = np.array([2.0, 0, 1])
    ax = gh.plot.bands(x, predict("gaussian", loc=x, scale=1), x, masses=[0.9])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        2 + special.ndtri(0.95)
    )
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0, 1, 2], atol=1e-6)
    plt.close(ax.figure)
