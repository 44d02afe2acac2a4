"""Distribution functions, quantiles and samplers that need iteration, and the Tweedie density."""

from collections.abc import Iterator

import jax
import numpy as np
from scipy import stats
from statsmodels.genmod import families

import glmheads as gh
from benchmarks import peers, problems
from benchmarks.harness import US, Result, installed, jitted, race

# SciPy's distribution, with its arguments from our natural parameters.
_SCIPY = {
    "gamma": (stats.gamma, lambda m, d: (1 / d, 0, m * d)),
    "beta": (stats.beta, lambda m, k: (m * k, (1 - m) * k)),
    "student_t": (stats.t, lambda loc, scale, df: (df, loc, scale)),
    "inverse_gaussian": (stats.invgauss, lambda m, d: (m * d, 0, 1 / d)),
    "poisson": (stats.poisson, lambda m: (m,)),
    "negative_binomial": (stats.nbinom, lambda m, d: (1 / d, 1 / (1 + m * d))),
    "binomial": (stats.binom, lambda p, n: (n, p)),
}


def methods(name: str, size: int = 100_000) -> Iterator[Result]:
    """Races `cdf` and `quantile` against SciPy, and `sample` against NumPyro."""
    problem, (theirs, convert) = problems.simulate(name, size), _SCIPY[name]
    pred, extra = (
        problem.predict(problem.etas, problem.trials),
        [] if problem.trials is None else [problem.trials],
    )
    args = convert(*(np.asarray(x, float) for x in [*pred.params.values(), *extra]))
    q = np.float32(np.random.default_rng(0).uniform(0.001, 0.999, size))
    for method, scipy_method, x in (("cdf", theirs.cdf, problem.y), ("quantile", theirs.ppf, q)):
        ours = jitted(getattr(gh.Prediction, method), pred, x)
        contenders = {US: ours, "SciPy": lambda f=scipy_method, x=x: f(np.float64(x), *args)}
        yield race(f"{name} {method}", size, contenders, rounds=3)
    if build := peers.distributions(name).get("NumPyro"):
        key = jax.random.key(0)
        sample = jitted(
            lambda key, *etas: build(*etas).sample(key), key, *problem.etas, *map(np.int32, extra)
        )
        yield race(
            f"{name} sample",
            size,
            {US: jitted(gh.Prediction.sample, pred, key), "NumPyro": sample},
            None,
            rounds=3,
        )


def tweedie_density(size: int, dispersion: float, power: float) -> Result:
    """Races the summed log density. The peers take one dispersion and one power."""
    mean = np.exp(np.random.default_rng(0).normal(size=size))
    pred = gh.get_family("tweedie").from_params(mean=mean, dispersion=dispersion, power=power)
    y = np.asarray(pred.sample(jax.random.key(0)), float)
    contenders = {
        US: jitted(lambda pred, y: pred.log_prob(y).sum(), pred, y),
        "statsmodels": lambda: families.Tweedie(var_power=power).loglike(y, mean, scale=dispersion),
    }
    if glum := installed("glum"):
        contenders["glum"] = lambda: glum.TweedieDistribution(power).log_likelihood(
            y, mean, dispersion=dispersion
        )
    if tweedie := installed("tweedie"):
        contenders["tweedie"] = lambda: (
            tweedie.tweedie(mu=mean, p=power, phi=dispersion).logpdf(y).sum()
        )
    return race(
        f"power {power}, dispersion {dispersion}", size, contenders, budget=0, rounds=3, slowest=2.5
    )


def results() -> Iterator[Result]:
    """Every method of every family here."""
    for name in _SCIPY:
        yield from methods(name)
