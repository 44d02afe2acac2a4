import jax
import numpy as np
import pytest
import statsmodels.api as sm
from flax import nnx
from scipy import optimize, special, stats
from sklearn import linear_model

import glmheads as gh
from tests.apis import train

NOISE = {
    "kernel_init": jax.nn.initializers.normal(0.1),
    "bias_init": jax.nn.initializers.normal(0.1),
}


def solved(api, method, family, x, y, out_features=None, init_from=None, **keywords):
    """A noisy head's predictor function, before and after a solver has had it."""
    if api == "nnx":
        head = gh.make_head(family).layer(
            x.shape[-1], out_features, rngs=nnx.Rngs(0), init_from=init_from, **NOISE
        )
        before = nnx.clone(head)
        getattr(gh, method)(head, x, y, **keywords)
        return before, head
    head = gh.linen.make_head(family).layer(out_features=out_features, init_from=init_from, **NOISE)
    old = head.init(jax.random.key(0), x)
    new = getattr(gh.linen, method)(head, old, x, y, **keywords)
    return [jax.tree_util.Partial(head.apply, variables) for variables in (old, new)]


@pytest.mark.parametrize("api", ["nnx", "linen"])
def test_refit_copes_with_dead_and_duplicate_features(rng, api):
    live, offset = np.float32(np.maximum(rng.normal(size=(500, 3)), 0)), rng.normal(size=(500, 1))
    x, y = np.c_[live, 0 * live[:, 0], 2 * live[:, 1]], rng.poisson(np.exp(offset + live[:, :2]))
    _, head = solved(api, "refit", "poisson", x, y, 2, offset=offset)
    mean = np.asarray(head(x, offset=offset).mean())
    np.testing.assert_allclose(mean.sum(0), y.sum(0), 1e-5)
    reference = sm.GLM(
        y[:, 1], sm.add_constant(live), sm.families.Poisson(), offset=offset[:, 0]
    ).fit()
    np.testing.assert_allclose(mean[:, 1], reference.mu, 1e-4)


def test_refit_works_in_the_users_units_and_leaves_the_scale(rng):
    x = rng.normal(size=(200, 3))
    y = 1e3 + 50 * x[:, 0] + rng.normal(size=200)
    before, after = solved("nnx", "refit", "gaussian", x, y, init_from=y, l2=0.01)
    scale = float(before(x).params["scale"][0])
    np.testing.assert_allclose(
        after(x).mean(), linear_model.Ridge(0.01 * scale**2).fit(x, y).predict(x), 1e-6
    )
    np.testing.assert_array_equal(after(x).params["scale"], scale)


def test_refit_of_a_softmax(rng):
    x, y = rng.normal(size=(300, 2)), rng.integers(0, 3, 300)
    _, head = solved("nnx", "refit", "categorical", x, y, 3)
    np.testing.assert_allclose(
        head(x).mean(), sm.MNLogit(y, sm.add_constant(x)).fit(disp=False).predict(), 1e-4
    )


def test_refit_restrains_a_unit_that_fires_only_on_zeros(rng):
    x, y = (
        np.c_[rng.normal(size=200), np.arange(200) < 2],
        rng.poisson(2, 200) * (np.arange(200) >= 2),
    )
    with pytest.warns(gh.BoundaryWarning, match="separates"):
        _, head = solved("nnx", "refit", "poisson", x, y)
    assert head(x).mean().sum() == pytest.approx(y.sum(), rel=1e-5)
    assert abs(head.kernel["mean"][1, 0]) < 5


@pytest.mark.parametrize("method", [gh.refit, gh.calibrate])
def test_a_failure_leaves_the_head_as_it_was(rng, method):
    x = rng.normal(size=(50, 2))
    head = gh.make_head("bernoulli").layer(2, 2, rngs=nnx.Rngs(0), **NOISE)
    # The first output can be solved, and the second is separated.
    y, before = (
        np.c_[rng.random(50) < special.expit(9 * head(x).eta[:, 0]), head(x).eta[:, 1] > 0],
        head(x).eta,
    )
    with pytest.raises(gh.FitError, match="separation"):
        method(head, x, y)
    with pytest.raises(ValueError, match="'x1' is nan"):
        method(head, x * [1, np.nan], y)
    np.testing.assert_array_equal(head(x).eta, before)


@pytest.mark.parametrize("api", ["nnx", "linen"])
def test_calibrate_finds_a_temperature(rng, api):
    x, labels = 8 * rng.normal(size=(400, 3)), np.arange(400) % 5 // 2
    probe, _ = solved(api, "refit", "categorical", x, labels, 3, init_from=labels)
    logits = np.asarray(probe(x).eta, float)
    y = rng.multinomial(1, special.softmax(0.5 * logits, 1)).argmax(1)
    _, head = solved(api, "calibrate", "categorical", x, y, 3, init_from=labels)
    best = optimize.minimize_scalar(
        lambda t: -special.log_softmax(t * logits, 1)[np.arange(400), y].sum()
    )
    np.testing.assert_allclose(head(x).eta, best.x * logits, 1e-4, 1e-5)


def test_calibrate_repairs_an_overfitted_networks_intervals(rng):
    def draw(count):
        x = rng.normal(size=(count, 4))
        return x, np.sin(x[:, 0]) + rng.normal(size=count)

    (x, y), held_out, fresh = draw(150), draw(2000), draw(10_000)
    rngs = nnx.Rngs(0)
    trunk = nnx.Sequential(nnx.Linear(4, 64, rngs=rngs), nnx.tanh)
    model = nnx.Sequential(trunk, gh.make_head("gaussian").layer(64, rngs=rngs, init_from=y))
    graph, params, rest = nnx.split(model, nnx.Param, ...)
    nll = gh.get_family("gaussian").nll
    nnx.update(
        model,
        train(lambda w: nll(nnx.merge(graph, w, rest)(x), y, reduction="mean"), params, 500, 0.02)[
            0
        ],
    )

    def covered():
        low, high = model(fresh[0]).interval(0.9)
        return ((low <= fresh[1]) & (fresh[1] <= high)).mean()

    assert covered() < 0.7
    gh.calibrate(model.layers[1], trunk(held_out[0]), held_out[1])
    assert 0.88 <= covered() <= 0.92


def test_a_poisson_head_has_nothing_to_calibrate():
    with pytest.raises(ValueError, match="negative_binomial"):
        gh.calibrate(gh.make_head("poisson").layer(1, rngs=nnx.Rngs(0)), np.ones((2, 1)), [1, 2])


def _ensemble(family, **options):
    layer = gh.make_head(family).layer
    init = jax.nn.initializers.normal(0.3)
    return nnx.vmap(lambda key: layer(3, rngs=nnx.Rngs(key), kernel_init=init, **options))(
        jax.random.split(jax.random.key(0), 4)
    )


def test_calibrating_an_ensemble_suits_its_mixture(rng):
    features, y = np.float32(rng.normal(size=(4, 500, 3))), rng.normal(size=(500, 2)) * [1, 3]
    heads = _ensemble("gaussian", out_features=2)
    gh.calibrate(heads, features, y)
    pred = nnx.vmap(lambda head, x: head(x))(heads, features)
    for k in range(2):

        def loss(scale, k=k):
            return -np.log(stats.norm.pdf(y[:, k], pred.eta[..., k], scale).mean(0)).sum()

        best = optimize.minimize_scalar(loss, bounds=(0.1, 10)).x
        np.testing.assert_allclose(pred.params["scale"][..., k], best, 1e-3)


def test_an_ensemble_that_cannot_be_solved_says_why():
    features, y = np.ones((4, 50, 3)), np.ones(50)
    with pytest.raises(ValueError, match="each member in turn"):
        gh.calibrate(_ensemble("bernoulli"), features, y)
    with pytest.raises(ValueError, match="each member in turn"):
        gh.refit(_ensemble("gaussian"), features, y)
    with pytest.raises(ValueError, match="members on their first axis"):
        gh.calibrate(_ensemble("gaussian"), features[0], y)


def test_identical_linen_members_calibrate_as_one_does(rng):
    layer, x, y = gh.linen.make_head("gaussian").layer(), np.ones((3, 50, 2)), rng.normal(0, 3, 50)
    variables = jax.vmap(layer.init)(jax.random.split(jax.random.key(0), 3), x)
    found = gh.linen.calibrate(layer, variables, x, y)["params"]["bias"]["scale"]
    np.testing.assert_allclose(np.exp(found), np.sqrt(np.mean(y**2)), 1e-5)
