"""A seeded sweep of every scalar likelihood against mpmath, from ordinary to absurd inputs."""

import functools
import itertools

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import glmheads as gh
from tests.oracles import likelihoods as oracle

# The range of each parameter's predictor after the first.
RANGES = {
    "scale": (-9, 13),
    "df": (-0.5, 17),
    "tail": (-1, 9),
    "dispersion": (-18, 4.5),
    "power": (-4.5, 6.9),
    "precision": (-1.5, 14),
    ("lognormal", "scale"): (-9, 2),
    ("weibull", "shape"): (-2.3, 4.6),
    ("generalized_pareto", "shape"): (-18, 1),
}


def draw_rows(name, link, count, seed):
    """Thirds: ordinary values, extreme parameters that fit the target, and ones that do not."""
    rng = np.random.default_rng(seed)
    family = gh.get_family(name, link, **oracle.OPTIONS.get(name, {}))
    regime = np.arange(count) % 3
    wide, wrong = regime > 0, regime == 2
    etas = {}
    for one in family.parameters[1:]:
        if one.mode != "fixed":
            low, high = RANGES.get((name, one.name)) or RANGES[one.name]
            etas[one.name] = np.where(
                wide, rng.uniform(low, high, count), rng.uniform(-1, 1, count)
            )
    noise = rng.normal(size=count) * np.where(wrong, 10 ** rng.uniform(0, 5, count), 1)
    size = np.exp(np.where(wide, rng.uniform(-14, 16, count), rng.normal(size=count)))
    trials = None
    if family.support == gh.domains.REAL:
        first = size * rng.choice([-1, 1], count)
        y = np.float32(first + np.exp(etas["scale"]) * noise)
        y = np.where(y == np.float32(first), np.nextafter(y, 0), y)  # A kink has no one slope.
    elif name == "bernoulli":
        first, y = np.clip(3 * noise, -80, 60), rng.choice([0, 1, 0.3], count)
    elif name == "binomial":
        trials, share = np.ceil(5 * size / 8), special.expit(3 * rng.normal(size=count))
        y = rng.binomial(trials.astype(int), share)
        first = special.logit(share) + wrong * rng.uniform(-70, 70, count)
    elif name == "beta":
        logit = rng.uniform(-1, 1, count) * np.where(wide, 13, 2)
        y, spread = special.expit(logit), np.minimum(np.exp(-etas["precision"] / 2), 1)
        first = np.clip(logit + spread * noise, -20, 20)
    else:
        y = np.round(size) if family.support.step else size
        y = np.where((rng.random(count) < 0.15) & family.support.contains(0.0 * y), 0, y)
        spread = np.exp(etas.get("dispersion", 0) / 2 + etas.get("scale", 0))
        spread = spread / np.exp(etas["shape"]) if name == "weibull" else spread
        spread = (
            np.hypot(spread * (name != "poisson"), size**-0.5) if family.support.step else spread
        )
        reach = 40 / np.exp(etas["shape"]).clip(2) if name == "weibull" else 15
        first = np.log(size) + np.clip(np.minimum(spread, 1) * noise, -reach, reach)
        first = np.where(first > 0, np.exp(first), first) if link == "softplus" else first
    columns = [y, first, *etas.values()] + ([] if trials is None else [trials])
    return family, np.stack(columns, 1).astype(np.float32)


@functools.cache
def expected(name, link, count, seed):
    """Each row's value and gradient, and how far they move per relative change of the inputs."""
    family, rows = draw_rows(name, link, count, seed)
    function, free = oracle.NLL[name, link], rows.shape[1] - 1 - family.takes_trials

    def outputs(point):
        return np.array(
            [function(*point), *(oracle.slope(function, point, 1 + i) for i in range(free))]
        )

    values, moves = [], []
    with mp.workdps(70):
        for row in rows:
            point, nudge = [mp.mpf(float(x)) for x in row], mp.mpf(10) ** -12
            values.append(outputs(point))
            moved = (
                [x * (1 + nudge * (i == j)) for j, x in enumerate(point)] for i in range(len(point))
            )
            moves.append(sum(abs(outputs(other) - values[-1]) for other in moved) / nudge)
    return family, rows, np.array(values, float), np.array(moves, float)


def errors(name, link, dtype, count, seed, copies=1):
    """Each error over its tolerance: a floor, plus what four roundings of the inputs would do."""
    family, *tables = expected(name, link, count, seed)
    rows, values, moves = (np.tile(table, (copies, 1)) for table in tables)
    names = [one.name for one in family.parameters if one.mode != "fixed"]
    y, *columns = rows.astype(dtype).T
    trials = columns.pop() if family.takes_trials else None

    def loss(columns):
        each = family.nll(family.from_eta(dict(zip(names, columns, strict=True)), trials=trials), y)
        return each.sum(), each

    with jax.enable_x64(dtype == np.float64):
        slopes, each = jax.jit(jax.grad(loss, has_aux=True))(columns)
    assert each.dtype == dtype
    floor = 1e-5 if dtype == np.float32 else 1e-12
    tolerance = floor * np.maximum(1, np.abs(values)) + 4 * np.finfo(dtype).eps * moves
    return rows, np.abs(np.stack([each, *slopes], 1) - values) / tolerance


@pytest.mark.parametrize(("name", "link"), oracle.NLL)
def test_value_and_gradient_match_mpmath(name, link):
    # The many copies make a batch that a CPU takes by another route, with another logarithm.
    for dtype, copies in ((np.float32, 1), (np.float64, 1), (np.float32, 281)):
        rows, error = errors(name, link, dtype, 30 if name == "tweedie" else 90, 0, copies)
        assert (error <= 1).all(), rows[~(error <= 1).all(1)]


@pytest.mark.parametrize("total", [0, 7, 10**7])
def test_multinomial_matches_mpmath(rng, total):
    logits = rng.normal(size=(5, 4)).astype(np.float32)
    y = np.stack([rng.multinomial(total, special.softmax(row.astype(float))) for row in logits])
    family = gh.get_family("multinomial")
    for row, counts, actual in zip(logits.tolist(), y.tolist(), family.nll(logits, y), strict=True):
        with mp.workdps(40):
            log_total = mp.log(sum(map(mp.exp, row)))
            terms = (
                mp.loggamma(k + 1) - k * (s - log_total) for s, k in zip(row, counts, strict=True)
            )
            value = float(sum(terms) - mp.loggamma(total + 1))
        assert actual == pytest.approx(value, abs=1e-5 + 1e-6 * total**0.5)


@pytest.mark.parametrize("precision", [0.5, 30.0, 1e6])
def test_dirichlet_matches_scipy(rng, precision):
    mean = np.array([0.5, 0.125, 0.375])
    y = rng.dirichlet(mean * max(precision, 5), 6)
    actual = gh.get_family("dirichlet").from_params(mean=mean, precision=precision).log_prob(y)
    expected = stats.dirichlet(mean * precision).logpdf(y.T)
    np.testing.assert_allclose(actual, expected, atol=1e-5 + 2e-6 * precision**0.5)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_ordinal_classes_keep_their_relative_accuracy(link):
    cut = np.array([-1, np.log(1e-6), 0.5], np.float32)
    loc = np.array([-25, -3, 0, 2, 25], np.float32)
    loc = loc.clip(-3) if link == "cloglog" else loc
    pred = gh.get_family("ordinal", link).from_eta({"loc": loc, "cutpoints": cut})
    with mp.workdps(400):
        edges = np.cumsum([mp.mpf(-1), *map(mp.exp, cut[1:].tolist())])
        cdf = [[0, *(oracle.TAILS[link](edge - x)[0] for edge in edges), 1] for x in loc.tolist()]
        expected = [[float(mp.log(mass)) for mass in np.diff(row)] for row in cdf]
    np.testing.assert_allclose(pred.log_prob(np.arange(4)[:, None]).T, expected, 2e-5, 1e-37)


@pytest.mark.parametrize("name", gh.families.FAMILIES)
def test_predictors_past_the_range_of_exp_give_no_nan(name):
    family = gh.get_family(name)
    free = [one for one in family.parameters if one.mode != "fixed"]
    reach = {"power": 6, "cutpoints": 20}
    grid = np.array(
        list(
            itertools.product(
                *([-reach.get(one.name, 100), 0, reach.get(one.name, 100)] for one in free)
            )
        ),
        np.float32,
    )
    etas = {
        one.name: np.outer(column, [0, 1, -1][: one.shape(3)[0]]) if one.vector else column
        for one, column in zip(free, grid.T, strict=True)
    }
    trials = 3 if family.takes_trials else None

    def loss(etas, y):
        each = family.nll(family.from_eta(etas, trials=trials), y)
        return each.sum(), each

    vectors = {"multinomial": [[3, 0, 0], [1, 1, 1]], "dirichlet": [[0.25, 0.25, 0.5]]}
    scalars = [y for y in np.array([0, 0.5, 1, 2]) if family.support.contains(y[None]).all()]
    slope = jax.jit(jax.grad(loss, has_aux=True))
    for y in vectors.get(name, scalars):
        slopes, values = slope(etas, np.float32([y] * len(grid)))
        assert not np.isnan(values).any(), (y, grid[np.isnan(values)])
        for one in slopes.values():
            broken = np.isnan(one).reshape(len(grid), -1).any(1) & (np.abs(values) < 1e30)
            assert not broken.any(), (y, grid[broken])
