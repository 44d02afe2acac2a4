"""Heads trained with Adam from `init_from` find the parameters behind simulated data."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import glmheads as gh
from glmheads.families import Hurdle, Mixture, Truncated, ZeroInflated
from tests.apis import build_linen, build_nnx, train

N = 12_000


def _huber(rng, loc):
    z = np.linspace(-40, 40, 80_001)
    density = np.exp(-special.huber(1, z))
    return loc + 2 * rng.choice(z, N, p=density / density.sum())


def _tweedie(rng, eta, dispersion=2, power=1.3):
    rate, shape = np.exp((2 - power) * eta) / dispersion / (2 - power), (2 - power) / (power - 1)
    return rng.gamma(rng.poisson(rate) * shape, np.exp(eta) / rate / shape)


def _classes(eta):
    return special.softmax(np.outer(eta, [1, 0, -1]), 1)


def _counts(rng, eta):
    return rng.negative_binomial(2, 1 / (1 + np.exp(eta) / 2))


def _sign(rng):
    return rng.choice([-1, 1], N)


# Targets given the first predictor, and the other parameters' true values.
SIMULATIONS = {
    "gaussian": (lambda r, e: r.normal(e, 2), {"scale": 2}),
    "laplace": (lambda r, e: r.laplace(e, 2), {"scale": 2}),
    "cauchy": (lambda r, e: e + 2 * r.standard_cauchy(N), {"scale": 2}),
    "hyperbolic_secant": (lambda r, e: stats.hypsecant.rvs(e, 2, random_state=r), {"scale": 2}),
    "huber": (_huber, {"scale": 2}),
    "asymmetric_laplace": (lambda r, e: r.laplace(e, 2), {"scale": 1}),
    "student_t": (lambda r, e: e + 2 * r.standard_t(3, N), {"scale": 2, "df": 3}),
    "double_pareto": (lambda r, e: e + 2 * r.pareto(2, N) * _sign(r), {"scale": 2, "tail": 2}),
    "lognormal": (lambda r, e: r.lognormal(e, 0.5), {"scale": 0.5}),
    "gamma": (lambda r, e: r.gamma(4, np.exp(e) / 4), {"dispersion": 0.25}),
    "exponential": (lambda r, e: r.exponential(np.exp(e)), {}),
    "inverse_gaussian": (lambda r, e: r.wald(np.exp(e), 5), {"dispersion": 0.2}),
    "weibull": (lambda r, e: np.exp(e) * r.weibull(2.5, N), {"shape": 2.5}),
    "generalized_pareto": (lambda r, e: 2 * np.exp(e) * r.pareto(2, N), {"shape": 0.5}),
    "tweedie": (_tweedie, {"dispersion": 2, "power": 1.3}),
    "poisson": (lambda r, e: r.poisson(np.exp(e)), {}),
    "negative_binomial": (_counts, {"dispersion": 0.5}),
    "geometric": (lambda r, e: r.geometric(special.expit(-e)) - 1, {}),
    "bernoulli": (lambda r, e: r.random(N) < special.expit(e), {}),
    "bipolar": (lambda r, e: np.sign(r.logistic(e)), {}),
    "binomial": (lambda r, e: r.binomial(9, special.expit(e)), {}),
    "beta": (lambda r, e: r.beta(20 * special.expit(e), 20 * special.expit(-e)), {"precision": 20}),
    "categorical": (lambda r, e: r.multinomial(1, _classes(e)).argmax(1), {}),
    "multinomial": (lambda r, e: r.multinomial(9, _classes(e)), {}),
    "dirichlet": (
        lambda r, e: np.stack([r.dirichlet(60 * p) for p in _classes(e)]),
        {"precision": 60},
    ),
    "ordinal": (lambda r, e: np.digitize(r.logistic(e), [0, 2]), {}),
    ZeroInflated("negative_binomial", "learned"): (
        lambda r, e: _counts(r, e) * (r.random(N) > 0.4),
        {"dispersion": 0.5, "zero": 0.4},
    ),
    Hurdle("lognormal"): (
        lambda r, e: r.lognormal(e, 0.5) * (r.random(N) > 0.4),
        {"scale": 0.5, "zero": 0.4},
    ),
    Truncated("gaussian", lower=0): (
        lambda r, e: stats.truncnorm.rvs(-e, np.inf, e, random_state=r),
        {"scale": 1},
    ),
}


def check_recovery(family, build, x, y, eta, others):
    trials = 9 if family.takes_trials else None
    head = build(
        family, x, 3 if family.has_classes else None, init_from=gh.Targets(y, trials=trials)
    )
    params, history = train(
        lambda w: head.nll(w, x, y, trials=trials, reduction="mean"), head.params, 250
    )
    assert np.isfinite(history).all()
    pred = head.predict(params, x)
    found = pred.eta[:, 0] - pred.eta[:, 1] if pred.eta.ndim > 1 else pred.eta
    if family.name == "ordinal":
        found, cuts = found - pred.params["cutpoints"][:, 0], pred.params["cutpoints"][0]
        assert cuts[1] - cuts[0] == pytest.approx(2, abs=0.1)
    assert np.abs(found - eta).mean() < 0.08
    for name, value in others.items():
        assert pred.params[name].mean() == pytest.approx(
            value, abs=0.03 if name == "power" else 0.12 * value
        )


@pytest.mark.parametrize("family", SIMULATIONS, ids=lambda f: getattr(f, "name", f))
def test_the_truth_is_recovered(rng, family):
    x = rng.uniform(-1.5, 1.5, (N, 2))
    eta, (simulate, others) = 1 + x @ [0.6, -0.4], SIMULATIONS[family]
    build = build_nnx if isinstance(family, str) else build_linen
    check_recovery(gh.get_family(family), build, x, simulate(rng, eta), eta, others)


def test_every_family_is_simulated():
    assert SIMULATIONS.keys() >= gh.families.FAMILIES.keys()


def test_a_weibull_head_sees_through_60_percent_censoring(rng):
    x = rng.uniform(-1.5, 1.5, (N, 2))
    eta = 1 + x @ [0.6, -0.4]
    life, study = np.exp(eta) * rng.weibull(2.5, N), rng.exponential(2.3, N)
    assert (life > study).mean() == pytest.approx(0.6, abs=0.03)
    y = gh.Censored.right(np.minimum(life, study), life <= study)
    check_recovery(gh.get_family("weibull"), build_nnx, x, y, eta, {"shape": 2.5})


@pytest.mark.parametrize("use_init_from", [False, True])
def test_a_mixture_separates_two_modes_on_ten_seeds(use_init_from):
    family = Mixture("gaussian", 2)

    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, modes = rng.normal(size=(600, 2)), np.sort(rng.uniform([-4, 1.5], [-1.5, 6]))
        y = rng.choice(modes, 600, p=[0.35, 0.65]) + 0.4 * rng.normal(size=600)
        head = gh.linen.make_head(family).layer(init_from=y if use_init_from else None)
        pred = _fit_mixture(family, head.init(jax.random.key(seed), x), x, y)
        np.testing.assert_allclose(np.sort(pred.params["loc"].mean(0)), modes, atol=0.15)


@jax.jit(static_argnums=(0, 4, 5))
def _fit_mixture(family, variables, x, y, steps=1000, rate=0.05):
    head = gh.linen.make_head(family).layer()

    def predict(params):
        return head.apply(variables | {"params": params}, x)

    params, _ = train(
        lambda w: family.nll(predict(w), y, reduction="mean"), variables["params"], steps, rate
    )
    return predict(params)


@pytest.mark.parametrize("name", ["gaussian", "laplace", "lognormal", "gamma"])
def test_a_component_on_a_repeated_value_stays_finite(rng, name):
    family, x = Mixture(name, 2, "learned"), np.zeros((200, 1))
    y = np.where(
        np.arange(200) < 100,
        0.0 if name in ("gaussian", "laplace") else 1.0,
        rng.uniform(3, 9, 200),
    )
    variables = gh.linen.make_head(family).layer(init_from=y).init(jax.random.key(0), x)
    pred = _fit_mixture(family, variables, x, y, 4000, 0.1)
    assert all(np.isfinite(eta).all() for eta in pred.etas.values())

    # The end of that road: a component exactly on the value, whose width has underflowed.
    first, second = family.parameter_names[:2]

    def loss(width):
        etas = {first: np.array([0, 1.5]), second: width, "mixing": np.zeros(2)}
        return family.nll(family.from_eta(etas), y, reduction="mean")

    value, slope = jax.value_and_grad(loss)(np.array([-200.0, 0]))
    assert np.isfinite([value, *slope]).all()
