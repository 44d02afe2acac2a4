import pickle
import tracemalloc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from sklearn import linear_model
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glmheads as gh
from glmheads.families import Mixture, Truncated

SM = sm.families


@pytest.fixture
def x(rng):
    return rng.normal(size=(400, 3))


def eta(x):
    return 1 + x[:, :3] @ [0.5, -0.3, 0.1]


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("name", "link", "theirs"),
    [
        ("gamma", "log", SM.Gamma(SM.links.Log())),
        ("inverse_gaussian", "log", SM.InverseGaussian(SM.links.Log())),
        ("poisson", "sqrt", SM.Poisson(SM.links.Sqrt())),
        ("gaussian", "log", SM.Gaussian(SM.links.Log())),
    ],
)
def test_classical_models_match_statsmodels(rng, x, name, link, theirs):
    y, weights = 1 + rng.poisson(np.exp(eta(x))), rng.integers(1, 4, len(x))
    ours = gh.fit(name, x, y, link=link, weights=weights)
    reference = sm.GLM(y, sm.add_constant(x), theirs, freq_weights=weights).fit(tol=1e-13)
    first = ours.family.parameter_names[0]
    np.testing.assert_allclose(ours.coef[first], reference.params, 1e-6)
    np.testing.assert_allclose(ours.covariance[:4, :4], reference.cov_params(), 1e-5, 1e-9)
    assert ours.deviance == pytest.approx(reference.deviance)
    frame = reference.get_prediction(sm.add_constant(x)[:5]).summary_frame()
    np.testing.assert_allclose(ours.band(x[:5]), frame[["mean_ci_lower", "mean_ci_upper"]].T, 1e-5)
    np.testing.assert_allclose(ours.predict(x[:5]).mean(), frame["mean"], 1e-5)
    assert not jax.config.jax_enable_x64


def test_binomial_trials_and_aic(rng, x):
    trials = rng.integers(1, 30, len(x))
    y = rng.binomial(trials, special.expit(eta(x)))
    ours = gh.fit("binomial", x, y, trials=trials, link="cloglog")
    reference = sm.GLM(
        np.c_[y, trials - y], sm.add_constant(x), SM.Binomial(SM.links.CLogLog())
    ).fit(tol=1e-13)
    np.testing.assert_allclose([ours.aic, ours.deviance], [reference.aic, reference.deviance], 1e-9)
    np.testing.assert_allclose(ours.stderr["probs"], reference.bse, 1e-5)


def test_ordinal_standard_errors_are_those_of_the_cutpoints(rng, x):
    y = np.digitize(rng.logistic(eta(x)), [0, 1.5])
    ours, reference = (
        gh.fit("ordinal", x, y),
        OrderedModel(y, x, distr="logit").fit(method="newton", disp=False),
    )
    slope = np.array([1, np.exp(reference.params[-1])])
    second = np.sqrt(slope @ reference.cov_params()[3:, 3:] @ slope)
    np.testing.assert_allclose(ours.stderr["cutpoints"], [reference.bse[3], second], 1e-3)
    assert ours.family.nll(ours.predict(x), y, reduction="sum") == pytest.approx(
        -reference.llf, rel=1e-5
    )


def test_a_band_for_classes(rng, x):
    y = rng.random(len(x)) < special.expit(eta(x))
    low, high = gh.fit("categorical", x, y).band(x[:4])
    reference = (
        sm.GLM(y, sm.add_constant(x), SM.Binomial()).fit().get_prediction(sm.add_constant(x)[:4])
    )
    np.testing.assert_allclose(np.c_[low[:, 1], high[:, 1]], reference.conf_int(), 1e-6)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_the_median_line_matches_a_linear_program(rng, x, size):
    y = eta(x) + rng.laplace(size=len(x))
    expected = linear_model.QuantileRegressor(alpha=0).fit(x, y)
    result = gh.fit("laplace", x, size * y)
    np.testing.assert_allclose(
        result.coef["loc"] / size, [expected.intercept_, *expected.coef_], 1e-6
    )


def test_the_median_lines_standard_errors_are_scale_over_root_n(rng):
    x = rng.normal(size=(40_000, 3))
    result = gh.fit("laplace", x, eta(x) + 2 * rng.laplace(size=len(x)))
    np.testing.assert_allclose(result.stderr["loc"], 2 / 200, 0.1)


def test_the_penalty_is_on_the_summed_loss(rng, x):
    y, wide = x[:, 0] > 0, np.c_[x, x[:, 1]]
    expected = linear_model.LogisticRegression(C=0.5, tol=1e-12, solver="newton-cholesky").fit(
        wide, y
    )
    np.testing.assert_allclose(
        gh.fit("bernoulli", wide, y, l2=2).coef["probs"],
        [*expected.intercept_, *expected.coef_[0]],
        1e-7,
    )


def test_unscaled_and_nearly_collinear_columns(rng, x):
    y = rng.poisson(np.exp(eta(x)))
    mixed = np.c_[1e9 + 1e3 * x[:, 0], 1e-8 * x[:, 1], x[:, 1] + 1e-5 * x[:, 2]]
    reference = sm.GLM(y, sm.add_constant(x), SM.Poisson()).fit(tol=1e-13)
    result = gh.fit("poisson", mixed, y)
    assert result.log_likelihood == pytest.approx(reference.llf, rel=1e-9)
    np.testing.assert_allclose(
        result.stderr["mean"][[1, 3]], reference.bse[[1, 3]] * [1e-3, 1e5], 1e-4
    )


def test_mixtures_and_truncation(rng):
    y = np.r_[rng.normal(-2, 0.5, 300), rng.normal(1, 1, 500)]

    def mixed(t):
        return -np.log(
            special.expit(t[4]) * stats.norm.pdf(y, t[0], t[1])
            + special.expit(-t[4]) * stats.norm.pdf(y, t[2], t[3])
        ).sum()

    def truncated(t):
        return -stats.truncnorm.logpdf(y[y > 0], -t[0] / abs(t[1]), np.inf, t[0], abs(t[1])).sum()

    for result, loss, start in (
        (gh.fit(Mixture("gaussian", 2), None, y), mixed, [-2, 0.5, 1, 1, 0]),
        (gh.fit(Truncated("gaussian", 0), None, y, where=y > 0), truncated, [1, 1]),
    ):
        assert result.log_likelihood == pytest.approx(
            -optimize.minimize(loss, start, method="Nelder-Mead", options={"fatol": 1e-10}).fun,
            rel=1e-8,
        )


def test_many_rows_take_the_fast_path_in_flat_memory(rng):
    x = rng.normal(size=(300_000, 16))
    y = rng.poisson(np.exp(eta(x))).astype(float)
    expected = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y)
    gh.fit("poisson", x[:5000], y[:5000])
    tracemalloc.start()
    result = gh.fit("poisson", x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(
        result.coef["mean"], [expected.intercept_, *expected.coef_], atol=1e-8
    )
    assert peak < x.nbytes / 4

    # Faults that a sample of the rows would miss.
    x[:, 9] = np.arange(len(x)) == np.flatnonzero(y == 0)[-1]
    with pytest.raises(gh.FitError, match="separation by column 'x9'"):
        gh.fit("poisson", x, y)
    x[123_456, 5] = np.inf
    with pytest.raises(ValueError, match="'x5' is inf in row 123456"):
        gh.fit("poisson", x, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(rng, x, frame):
    columns = {"age": x[:, 0], "urban": x[:, 1] > 0, "children": rng.integers(0, 4, len(x))}
    y = rng.poisson(np.exp(eta(x)))
    result = pickle.loads(pickle.dumps(gh.fit("poisson", frame(columns), y)))
    reference = sm.GLM(y, sm.add_constant(np.column_stack([*columns.values()])), SM.Poisson()).fit()
    assert f"{reference.params[2]:.6g}" in next(
        line for line in result.summary().splitlines() if "urban" in line
    )
    shuffled = frame(dict(reversed(columns.items())))
    np.testing.assert_allclose(result.predict(shuffled).mean(), reference.mu, 1e-5)
    with pytest.raises(TypeError, match="town"):
        gh.fit("poisson", frame(columns | {"town": ["a"] * len(x)}), y)


def test_bad_input_names_its_cause(rng, x):
    frame, counts = pd.DataFrame(x, columns=["a", "b", "c"]), rng.poisson(2, len(x))
    rare = np.arange(len(x)) < 3
    cases = [
        (
            "poisson",
            frame.assign(b=np.where(rare, np.nan, 1)),
            counts,
            "'b' is nan in row 0",
        ),
        (
            "poisson",
            frame.assign(d=frame.a - 2 * frame.c),
            counts,
            "'d' is collinear with 'a', 'c'",
        ),
        ("poisson", frame.assign(one=0.1), counts, "'one' is constant"),
        ("laplace", frame.assign(d=frame.a), counts, "'d' is collinear"),
        ("poisson", frame[:3], counts[:3], "Too few rows"),
        ("bernoulli", frame, frame.b > 0.2, "separation by column 'b'"),
        ("categorical", frame, np.digitize(frame.c, [-1, 1]), "separation by column 'c'"),
        ("poisson", frame.assign(rare=rare), counts * ~rare, "separation by column 'rare'"),
        ("poisson", frame, 0 * counts, "never occurs"),
        ("gaussian", frame, 1 + 2 * frame.a, "did not converge: `scale`"),
        ("poisson", np.zeros((len(x), 5000)), counts, "at most 3,000.*optax"),
        ("ordinal", x, 1 + counts % 3, "Class 0 never occurs"),
        ("poisson", x[:, 0], counts, r"X\[:, None\]"),
        ("poisson", x, counts[:9], "9 targets"),
    ]
    for family, features, y, cause in cases:
        with pytest.raises(ValueError, match=cause):
            gh.fit(family, features, y)


def test_a_maximum_at_a_limit_is_flagged(rng, x):
    y = rng.binomial(6, special.expit(eta(x)))
    with pytest.warns(gh.BoundaryWarning, match="dispersion"):
        result = gh.fit("negative_binomial", x, y)
    reference = sm.GLM(y, sm.add_constant(x), SM.Poisson()).fit()
    np.testing.assert_allclose(result.stderr["mean"], reference.bse, 1e-5)
    assert not result.converged
    assert result.stderr["dispersion"] == np.inf


def test_compare_finds_the_truth_and_says_why_others_are_left_out(rng, x):
    y = rng.negative_binomial(2, 1 / (1 + np.exp(eta(x)) / 2))
    found = gh.compare(
        x, y, ["gaussian", "poisson", "negative_binomial", "bernoulli"], progress=False
    )
    assert [row.family.name for row in found.ranking] == ["negative_binomial", "poisson"]
    assert found.best == gh.get_family("negative_binomial")
    assert "Left out gaussian: it gives a density" in repr(found)
    assert "Left out bernoulli: `targets` has" in repr(found)


def test_compare_scores_held_out_rows_and_prefers_the_simpler_family(rng, capsys):
    y = rng.exponential(3, 60)
    found = gh.compare(None, y, ["gamma", "exponential"], folds=60)
    others = (y.sum() - y) / 59
    row = next(row for row in found.ranking if row.family.name == "exponential")
    losses = np.log(others) + y / others
    assert (row.nll, row.stderr) == pytest.approx((losses.mean(), stats.sem(losses)))
    assert found.best.name == "exponential"
    assert "Fitting 2 of 2" in capsys.readouterr().err


def test_compare_picks_its_own_candidates(rng, x):
    found = gh.compare(x, rng.random(len(x)) < special.expit(eta(x)), progress=False)
    assert {row.family.link.name for row in found.ranking} == {"logit", "probit", "cloglog"}


@pytest.mark.parametrize(("tau", "count"), [(0.5, 4), (0.9, 20), (0.99, 200)])
def test_a_quantile_that_is_a_whole_interval(rng, tau, count):
    for y in np.sort(rng.laplace(size=(8, count))):
        result, rank = gh.fit("asymmetric_laplace", None, y, tau=tau), round(tau * count)
        assert y[rank - 1] - 1e-6 <= result.coef["loc"][0] <= y[rank] + 1e-6
        assert 0 < result.stderr["loc"][0] < np.inf


def test_predicted_cutpoints(rng, x):
    y = np.digitize(rng.logistic(eta(x)), [0, 1.5])
    free = gh.fit("ordinal", x, y, cutpoints="predicted")
    assert free.parameter_count == 3 + 1 + 4
    assert (
        0
        < free.log_likelihood - gh.fit("ordinal", x, y).log_likelihood
        < stats.chi2.ppf(0.999, 3) / 2
    )


def test_weights_that_sum_to_one_still_show_the_estimates(x):
    with pytest.warns(UserWarning, match="Weights count rows"):
        result = gh.fit("gaussian", x[:, 1:], x[:, 0], weights=np.full(len(x), 1 / len(x)))
    assert "loc x1" in result.summary()


def test_compare_does_not_depend_on_the_order_of_the_candidates():
    y = [0, 0.5, 1, 1.5, 2, 2.5, 3, 1, 2, 0.5, 4]
    for names in (np.array(["poisson", "gaussian"]), ["gaussian", "poisson"], "gaussian"):
        assert gh.compare(None, y, names, progress=False).best.name == "gaussian"
