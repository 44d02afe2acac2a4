"""Exact fits beside glum, scikit-learn and statsmodels, and `compare` on simulated families."""

import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import statsmodels.api as sm
from scipy import special
from sklearn import linear_model

import glmheads as gh
from benchmarks import fremtpl2, problems
from benchmarks.harness import US, Result, installed, race

FAMILIES = ("poisson", "bernoulli", "gamma")
COMPARED = [
    *("gaussian", "laplace", "student_t", "lognormal", "gamma", "weibull", "tweedie"),
    *("poisson", "negative_binomial", "zero_inflated_negative_binomial"),
]


def correlated(name: str, rows: int, columns: int = 64) -> tuple[np.ndarray, np.ndarray]:
    """Unit-variance columns whose neighbours correlate at 0.9, and targets drawn from the model."""
    rng, index = np.random.default_rng(0), np.arange(columns)
    x = rng.normal(size=(rows, columns)) @ np.linalg.cholesky(0.9 ** abs(index - index[:, None])).T
    eta = x @ rng.normal(0, 0.5 / columns**0.5, columns)
    if name == "bernoulli":
        return x, 1.0 * (rng.random(rows) < special.expit(eta))
    return x, 1.0 * rng.poisson(np.exp(eta)) if name == "poisson" else rng.gamma(2, np.exp(eta) / 2)


def _contenders(name: str, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> dict:
    """Each returns the coefficients. The tolerances give at least five digits of them."""

    def coefficients(model):
        model = model.fit(x, y, sample_weight=weights)
        return np.r_[model.intercept_, model.coef_.ravel()]

    def scikit_learn(solver, tol):
        if name == "bernoulli":
            return coefficients(
                linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=2000)
            )
        model = linear_model.PoissonRegressor if name == "poisson" else linear_model.GammaRegressor
        return coefficients(model(alpha=0, solver=solver, tol=tol, max_iter=2000))

    def statsmodels():
        link = sm.families.links.Log()
        family = {
            "poisson": sm.families.Poisson(),
            "bernoulli": sm.families.Binomial(),
            "gamma": sm.families.Gamma(link),
        }
        return sm.GLM(y, sm.add_constant(x), family[name], var_weights=weights).fit().params

    contenders = {
        US: lambda: next(iter(gh.fit(name, x, y, weights=weights).coef.values())),
        "scikit-learn (Newton)": lambda: scikit_learn("newton-cholesky", 1e-7),
        "scikit-learn (L-BFGS)": lambda: scikit_learn("lbfgs", 1e-8),
        "statsmodels": statsmodels,
    }
    if glum := installed("glum"):
        family = "binomial" if name == "bernoulli" else name
        contenders["glum"] = lambda: coefficients(
            glum.GeneralizedLinearRegressor(
                family=family, alpha=0, gradient_tol=1e-6 * len(y) ** 0.5
            )
        )
    return contenders


def _measure(case: str, name: str, x: np.ndarray, y: np.ndarray, weights=None) -> Result:
    contenders = _contenders(name, x, y, weights)
    jax.clear_caches()
    start = time.perf_counter()
    contenders[US]()
    cold = time.perf_counter() - start
    result = race(case, f"{len(y):,} x {x.shape[1]}", contenders, 2e-3, slowest=3)
    result.extra["Cold"] = f"{cold:.2f} s"
    return result


def results(data: Path | None) -> Iterator[Result]:
    """Races each family on simulated columns, and on freMTPL2 if its folder is given."""
    for name in FAMILIES:
        yield _measure(name, name, *correlated(name, 500_000))
    if data:
        policies = fremtpl2.load(data)
        x, claims, exposure = (
            fremtpl2.features(policies),
            policies.claims.to_numpy(),
            policies.Exposure.to_numpy(),
        )
        yield _measure("freMTPL2 poisson", "poisson", x, claims / exposure, exposure)
        yield _measure("freMTPL2 bernoulli", "bernoulli", x, 1.0 * (claims > 0))
        some = claims > 0
        yield _measure(
            "freMTPL2 gamma",
            "gamma",
            x[some],
            policies.amount.to_numpy()[some] / claims[some],
            claims[some],
        )


def memory_rows() -> list[list[str]]:
    """The peak host memory that a Poisson fit allocates, at one size and at ten times it."""
    rows = []
    for count in (200_000, 2_000_000):
        x, y = correlated("poisson", count)
        gh.fit("poisson", x[:5000], y[:5000])
        tracemalloc.start()
        gh.fit("poisson", x, y)
        rows.append(
            [
                f"{count:,} x 64",
                f"{x.nbytes / 1e6:.0f}",
                f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}",
            ]
        )
        tracemalloc.stop()
    return rows


def compare_rows(size: int = 10_000) -> list[list[str]]:
    """Where `compare` ranks the true family, from a cold start each time."""
    rows, x = [], np.random.default_rng(0).normal(size=(size, 3))
    for name in COMPARED:
        family = problems.build(name)
        etas = family.start(None) | {family.parameter_names[0]: 1 + x @ [0.4, -0.3, 0.2]}
        etas |= {key: -0.7 for key in ("dispersion", "zero", "shape") if key in etas}
        y = np.asarray(family.from_eta(etas).sample(jax.random.key(1)))
        jax.clear_caches()
        start = time.perf_counter()
        found = gh.compare(x, y, progress=False)
        seconds = time.perf_counter() - start
        rank, row = next(
            (i, row) for i, row in enumerate(found.ranking, 1) if row.family.name == name
        )
        behind = row.behind / row.behind_stderr if rank > 1 else 0
        rows.append(
            [
                name,
                f"{rank} of {len(found.ranking)}",
                f"{behind:.1f}",
                found.best.name,
                f"{seconds:.1f}",
            ]
        )
    return rows
