"""Wide heads against the dense computation, at sizes that no tile divides."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import glmheads as gh
from glmheads.families import Mixture, ZeroInflated
from glmheads.losses import blockwise
from tests.apis import build_linen, build_nnx

ROWS, DEPTH, WIDE = (3, 7), 5, 263
NOISE = {
    "kernel_init": jax.nn.initializers.normal(0.3),
    "bias_init": jax.nn.initializers.normal(0.3),
}
pytestmark = pytest.mark.usefixtures("lenient_ranks")


@pytest.fixture(autouse=True)
def _exact_products():
    """An accelerator's default products keep too few digits to compare."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(blockwise, "_tile_shape", lambda rows, outputs, *_: (4, min(outputs, 50)))
    blockwise.linear_loss.clear_cache()


def agree(tiled, dense, *args, second_order=False):
    """Compares values and every gradient, and if asked also forward mode over those."""

    def results(loss):
        both = jax.value_and_grad(lambda args: loss(*args))
        return jax.jit(
            lambda args: (
                jax.jvp(both, (args,), (jax.tree.map(jnp.cos, args),))
                if second_order
                else both(args)
            )
        )(args)

    assert "scan" in str(jax.make_jaxpr(tiled)(*args))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5 * np.abs(b).max()),
        results(tiled),
        results(dense),
    )


@pytest.mark.parametrize(
    ("family", "build", "reduction"),
    [
        ("categorical", build_nnx, "mean"),
        ("categorical", build_linen, "none"),
        ("multinomial", build_nnx, "sum"),
        ("bernoulli", build_linen, "sum"),
        ("gaussian", build_nnx, "none"),
        ("negative_binomial", build_nnx, "mean"),
        (ZeroInflated("negative_binomial"), build_nnx, "mean"),
        (Mixture("gaussian", 2), build_nnx, "mean"),
    ],
    ids=lambda value: getattr(value, "name", getattr(value, "__name__", value)),
)
def test_a_wide_head_equals_the_dense_one(small_tiles, rng, family, build, reduction):
    family, x = gh.get_family(family), np.float32(rng.normal(size=(*ROWS, DEPTH)))
    labelled = family.name == "categorical"
    y = rng.integers(0, WIDE, ROWS) if labelled else rng.integers(0, 2, (*ROWS, WIDE))
    batch = ROWS if family.has_classes else y.shape
    where, weights = rng.random(batch) < 0.7, np.float32(rng.random((1, *batch[1:])))
    where[0, 0] = False
    head, hole = (
        build(family, x, WIDE, init_from=y, **NOISE),
        np.where(np.arange(21).reshape(*ROWS, 1), 0, np.nan),
    )
    offset = (
        None
        if labelled
        else np.float32(rng.normal(size=(*ROWS, WIDE if family.has_classes else 1)))
    )

    def tiled(params, x, offset, weights):
        return head.nll(
            params, x + hole, y, offset=offset, weights=weights, where=where, reduction=reduction
        ).sum()

    def dense(params, x, offset, weights):
        return family.nll(
            head.predict(params, x, offset=offset),
            y,
            weights=weights,
            where=where,
            reduction=reduction,
        ).sum()

    agree(
        tiled,
        dense,
        head.params,
        x,
        offset,
        weights,
        second_order=family.name in ("categorical", "gaussian", "bernoulli"),
    )


def test_a_softmax_heads_units_are_respected(small_tiles, rng):
    head = gh.make_head("categorical").layer(DEPTH, WIDE, rngs=nnx.Rngs(0), **NOISE)
    head.unit["probs"][...] = jnp.asarray(rng.uniform(0.5, 2, WIDE))
    x, y, (graph, state) = rng.normal(size=(21, DEPTH)), rng.integers(0, WIDE, 21), nnx.split(head)
    agree(
        lambda state: nnx.merge(graph, state).nll(x, y, reduction="mean"),
        lambda state: optax.softmax_cross_entropy_with_integer_labels(
            nnx.merge(graph, state)(x).eta, y
        ).mean(),
        state,
    )


@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1, "z_loss": 0.01, "soft_cap": 3.0}])
def test_linear_cross_entropy(small_tiles, rng, options):
    x, kernel, bias = (
        np.float32(rng.normal(size=shape)) for shape in ((*ROWS, DEPTH), (DEPTH, WIDE), WIDE)
    )
    y, where = rng.integers(0, WIDE, ROWS), rng.random(ROWS) < 0.7

    def tiled(x, kernel, bias):
        return gh.losses.linear_cross_entropy(
            x, kernel, np.where(where, y, -100), bias=bias, where=where, reduction="mean", **options
        )

    def dense(x, kernel, bias):
        logits = 3 * jnp.tanh((x @ kernel + bias) / 3) if options else x @ kernel + bias
        targets = optax.smooth_labels(np.eye(WIDE)[y], options.get("label_smoothing", 0))
        extra = options.get("z_loss", 0) * jax.nn.logsumexp(logits, -1) ** 2
        return (optax.softmax_cross_entropy(logits, targets) + extra).mean(where=where)

    agree(tiled, dense, x, kernel, bias, second_order=True)
    with pytest.raises(ValueError, match="invalid"):
        gh.losses.linear_cross_entropy(x, kernel, y + WIDE)
    slope = jax.jit(
        jax.grad(lambda x, y: gh.losses.linear_cross_entropy(x, kernel, y, reduction="sum"))
    )
    np.testing.assert_array_equal(np.isnan(slope(x, np.where(where, y, -1))).all(-1), ~where)


def test_bfloat16_inputs_are_summed_in_float32(small_tiles, rng):
    x, kernel = (
        jnp.asarray(rng.normal(size=shape), jnp.bfloat16) for shape in ((999, DEPTH), (DEPTH, WIDE))
    )
    y = rng.integers(0, WIDE, 999)
    value, slope = jax.value_and_grad(
        lambda w: gh.losses.linear_cross_entropy(x, w, y, reduction="sum")
    )(kernel)
    exact, exact_slope = jax.value_and_grad(
        lambda w: optax.softmax_cross_entropy_with_integer_labels(np.float32(x) @ w, y).sum()
    )(np.float32(kernel))
    assert (value.dtype, slope.dtype) == (jnp.float32, jnp.bfloat16)
    assert value == pytest.approx(float(exact), rel=1e-5)
    assert np.abs(np.float32(slope) - exact_slope).max() < 0.01 * np.abs(exact_slope).max()


def test_scratch_memory_does_not_grow_with_the_examples():
    def scratch(rows):
        shapes = [
            jax.ShapeDtypeStruct(shape, np.float32) for shape in ((rows, 64), (64, 32_768), (rows,))
        ]
        step = jax.grad(
            lambda *args: gh.losses.linear_cross_entropy(*args, reduction="mean"), (0, 1)
        )
        return jax.jit(step).lower(*shapes).compile().memory_analysis().temp_size_in_bytes

    blockwise.linear_loss.clear_cache()
    rows = 4096 if jax.default_backend() == "cpu" else 16 * 4096  # Its tiles are that much larger.
    assert scratch(rows) < 2 * rows * 32_768 * 4 / 12
    assert scratch(10 * rows) < scratch(rows) + 2 * 10 * rows * 64 * 4
