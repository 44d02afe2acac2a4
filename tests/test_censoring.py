"""Interval probabilities and their gradients against mpmath."""

import jax
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glmheads as gh
from glmheads.families import Hurdle, Mixture
from tests.oracles import likelihoods as oracle

INF = np.inf
REAL = [
    (-INF, INF),
    (-INF, -30),
    (40, INF),
    (-31, -30),
    (30, 30.5),
    (1, 1 + 2**-20),
    (-1e-4, 3e-4),
    (-1, 2),
    (25, 25 + 2**-15),
]
POSITIVE = [
    (0, INF),
    (-INF, 1e-6),
    (0, 1),
    (60, INF),
    (60, 61),
    (1e-7, 2e-7),
    (1, 1 + 2**-20),
    (0.5, 2),
    (50, 50 + 2**-14),
]


def _gamma_cdf(y, m, d):
    return mp.gammainc(mp.exp(-d), 0, y * mp.exp(-d - m), regularized=True)


def _student_cdf(y, loc, s, df):
    z, df = (y - loc) / mp.exp(s), mp.exp(df)
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return tail if z < 0 else 1 - tail


def _laplace_cdf(y, loc, s):
    tail = mp.exp(-abs(y - loc) / mp.exp(s)) / 2
    return tail if y < loc else 1 - tail


CONTINUOUS = {
    "gaussian": (REAL, [0, 0.25], lambda y, loc, s: mp.ncdf((y - loc) / mp.exp(s))),
    "laplace": (REAL, [0, 0.25], _laplace_cdf),
    "student_t": (REAL, [0, 0.25, 1.5], _student_cdf),
    "weibull": (POSITIVE, [0.5, 0.25], lambda y, s, k: -mp.expm1(-((y / mp.exp(s)) ** mp.exp(k)))),
    "gamma": (POSITIVE, [0.5, -1], _gamma_cdf),
}


def check(family, etas, intervals, log_mass, digits=300):
    lower, upper = np.float32(intervals).T
    columns = np.float32(etas)[:, None] + 0 * np.isnan(lower)

    def loss(columns):
        pred = family.from_eta(dict(zip(family.parameter_names, columns, strict=True)))
        each = family.nll(pred, gh.Censored(lower, upper))
        return each.sum(), each

    slopes, values = jax.jit(jax.grad(loss, has_aux=True))(np.float32(columns))
    for i, ends in enumerate(zip(lower.tolist(), upper.tolist(), strict=True)):

        def expected(*point, ends=ends):
            return -log_mass(*map(mp.mpf, ends), *point)

        with mp.workdps(digits):
            point = list(map(mp.mpf, etas))
            truth = [
                expected(*point),
                *(oracle.slope(expected, point, k) for k in range(len(etas))),
            ]
        np.testing.assert_allclose(
            [values[i], *slopes[:, i]], np.array(truth, float), 1e-4, 2e-5, err_msg=str(ends)
        )


@pytest.mark.parametrize("name", CONTINUOUS)
def test_far_narrow_and_open_intervals(name):
    (intervals, etas, cdf), family = CONTINUOUS[name], gh.get_family(name)

    def log_mass(lower, upper, *point):
        below = 0 if lower <= family.support.low else cdf(lower, *point)
        return mp.log((1 if upper == INF else cdf(upper, *point)) - below)

    check(family, etas, intervals, log_mass)


@pytest.mark.parametrize(
    ("name", "etas", "intervals"),
    [
        ("poisson", [1], [(3, INF), (-INF, 0), (0, INF), (2.5, 4.5), (3, 3), (60, 62), (-2, 1)]),
        ("poisson", [10], [(22000, 22001), (22000, 22004), (22020, 22031), (21000, 21050)]),
        ("negative_binomial", [1, -0.5], [(3, INF), (-INF, 0), (2, 5), (200, 203)]),
    ],
)
def test_count_intervals_include_both_ends(name, etas, intervals):
    def mass(first, last, point):
        return sum(mp.exp(-oracle.NLL[name, "log"](k, *point)) for k in range(first, last + 1))

    def log_mass(lower, upper, *point):
        first = int(mp.ceil(max(lower, 0)))
        return mp.log(
            1 - mass(0, first - 1, point) if upper == INF else mass(first, int(upper), point)
        )

    if etas == [10]:  # Rounding exp(10) to float32 moves the slope by 1e-3.
        lower, upper = np.transpose(intervals)
        actual = gh.get_family(name).nll(10.0, gh.Censored(lower, upper))
        np.testing.assert_allclose(actual, [float(-log_mass(a, b, 10)) for a, b in intervals], 1e-5)
    else:
        check(gh.get_family(name), etas, intervals, log_mass, 60)


def test_a_point_mass_counts_when_it_is_inside():
    pred = Hurdle("lognormal").from_params(median=1, scale=1, zero=0.25)
    y = gh.Censored([0, 0, -INF, 1e-30, 0], [0, 1, 0, 1, INF])
    np.testing.assert_allclose(np.exp(pred.log_prob(y)), [0.25, 0.625, 0.25, 0.375, 1], 1e-6)


def test_an_interval_in_the_valley_between_two_modes():
    pred = Mixture("gaussian", 2).from_params(loc=[-10, 10], scale=1, mixing=[0.5, 0.5])
    assert pred.log_prob(gh.Censored(-1, 1)) == pytest.approx(
        np.log(stats.norm.sf(9) - stats.norm.sf(11))
    )


def test_constructors_indexing_and_masks():
    value, observed = pd.Series([1, 2, np.nan]), pd.Series([True, False, True])
    nll, keep = gh.get_family("gaussian", scale=1.0).nll, [True, True, False]
    right, left = gh.Censored.right(value, observed), gh.Censored.left(value, observed)
    np.testing.assert_allclose(
        nll(0.0, right, where=keep), [-stats.norm.logpdf(1), -stats.norm.logsf(2), 0], 1e-6
    )
    np.testing.assert_allclose(
        jax.jit(nll)(0.0, left[:2]), [-stats.norm.logpdf(1), -stats.norm.logcdf(2)], 1e-5
    )
    assert np.isnan(jax.jit(nll)(0.0, gh.Censored(2.0, 1.0)))
