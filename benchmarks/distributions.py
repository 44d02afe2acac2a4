"""Distribution functions, quantiles, samplers and CRPS, and the Tweedie density."""

import jax
import numpy as np
from scipy import stats
from statsmodels.genmod import families

import glmheads as gh
from benchmarks import peers, problems
from benchmarks.harness import US, Result, bound, floor, installed, jitted, race

# SciPy's distribution, with its arguments from our natural parameters.
ITERATED = {
    "gamma": (stats.gamma, lambda m, d: (1 / d, 0, m * d)),
    "beta": (stats.beta, lambda m, k: (m * k, (1 - m) * k)),
    "student_t": (stats.t, lambda loc, scale, df: (df, loc, scale)),
    "inverse_gaussian": (stats.invgauss, lambda m, d: (m * d, 0, 1 / d)),
    "poisson": (stats.poisson, lambda m: (m,)),
    "negative_binomial": (stats.nbinom, lambda m, d: (1 / d, 1 / (1 + m * d))),
    "binomial": (stats.binom, lambda p, n: (n, p)),
}
_SCIPY = ITERATED | {
    "gaussian": (stats.norm, lambda loc, scale: (loc, scale)),
    "laplace": (stats.laplace, lambda loc, scale: (loc, scale)),
    "cauchy": (stats.cauchy, lambda loc, scale: (loc, scale)),
    "hyperbolic_secant": (stats.hypsecant, lambda loc, scale: (loc, scale)),
    "asymmetric_laplace": (stats.laplace_asymmetric, lambda loc, scale: (1, loc, 2 * scale)),
    "lognormal": (stats.lognorm, lambda m, s: (s, 0, m)),
    "exponential": (stats.expon, lambda m, _: (0, m)),
    "weibull": (stats.weibull_min, lambda s, k: (k, 0, s)),
    "generalized_pareto": (stats.genpareto, lambda s, k: (k, 0, s)),
    "geometric": (stats.geom, lambda m, _: (1 / (1 + m), -1)),
    "bernoulli": (stats.bernoulli, lambda p: (p,)),
}
METHODS = {
    "cdf": gh.Prediction.cdf,
    "quantile": gh.Prediction.quantile,
    "sample": gh.Prediction.sample,
    "crps": gh.metrics.crps,
}


def methods_of(name: str) -> list[str]:
    """The methods that have a meaning for a family."""
    return list(METHODS) if problems.build(name).ordered else ["sample"]


def measure(name: str, size: int, method: str, jit: bool = True) -> Result:
    """Races `cdf` and `quantile` against SciPy, and `sample` against NumPyro."""
    problem = problems.simulate(name, size)
    pred, contenders = problem.predict(problem.etas, problem.trials), {}
    levels = np.float32(np.random.default_rng(0).uniform(0.001, 0.999, size))
    x = {"quantile": levels, "sample": jax.random.key(0)}.get(method, problem.y)
    if method in ("cdf", "quantile") and name in _SCIPY:
        theirs, convert = _SCIPY[name]
        args = convert(*(np.asarray(v, float) for v in [*pred.params.values(), *problem.extra]))
        function, exact = theirs.cdf if method == "cdf" else theirs.ppf, np.float64(x)
        contenders["SciPy"] = lambda: function(exact, *args)
    elif method == "sample" and (build := peers.distributions(name).get("NumPyro")):
        # NumPyro's multinomial needs a static bound on its trials.
        options = {"total_count_max": int(problem.trials.max())} if name == "multinomial" else {}
        args = *problem.etas, *map(np.int32, problem.extra)
        contenders["NumPyro"] = jitted(lambda k, *a: build(*a, **options).sample(k), x, *args)
    ours = (jitted if jit else bound)(METHODS[method], pred, x)
    contenders = {US: ours} | (contenders or floor(problem.etas, problem.y))
    result = race(name, size, contenders, None if method == "sample" else 1e-3, slowest=4)
    result.variant = method + ", no jit" * (not jit)
    return result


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
    return race(f"power {power}, dispersion {dispersion}", size, contenders, slowest=2.5)
