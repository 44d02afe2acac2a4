"""Wide heads, with the gradients of features and weights, beside dense layers."""

import timeit
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import glmheads as gh
from benchmarks import peers
from benchmarks.harness import US, Result, installed, jitted, race, scratch_bytes, torch_call

SOFTMAX = [
    (4096, 64, 32_768),
    (3001, 64, 50_257),
    (4096, 64, 130_000),
    (4096, 256, 32_768),
    (4096, 1024, 32_768),
]
# An accelerator's default products keep three digits.
_TOLERANCE = 1e-3 if jax.default_backend() == "cpu" else 5e-3


def matmul_peak() -> float:
    """The best FLOP/s of several large square float32 products."""
    size = 3072 if jax.default_backend() == "cpu" else 16_384
    x = np.random.default_rng(0).standard_normal((size, size), np.float32)
    product = jitted(jnp.matmul, x, x)
    return (
        2
        * len(x) ** 3
        / min(timeit.repeat(lambda: product().block_until_ready(), number=1, repeat=12))
    )


def _race(case: str, size: str, losses: dict, args: tuple, others: dict) -> Result:
    steps = {name: jax.value_and_grad(loss, (0, 1)) for name, loss in losses.items()}
    contenders = {name: jitted(step, *args) for name, step in steps.items()}
    result = race(case, size, contenders | others, _TOLERANCE, slowest=4)
    ours, *theirs = (scratch_bytes(step, *args) / 1e6 for step in steps.values())
    result.extra["Scratch MB"] = f"{ours:,.0f} (dense: {theirs[0]:,.0f})"
    return result


def softmax(rows: int, depth: int, classes: int, peak: float) -> Result:
    """Races the mean cross-entropy of a linear layer."""
    rng = np.random.default_rng(0)
    x, kernel = (
        rng.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, classes))
    )
    kernel, y = kernel * np.float32(depth**-0.5), rng.integers(0, classes, rows, np.int32)
    losses = {
        US: lambda x, w, y: gh.losses.linear_cross_entropy(x, w, y, reduction="mean"),
        "dense + optax": lambda x, w, y: optax.losses.softmax_cross_entropy_with_integer_labels(
            x @ w, y
        ).mean(),
    }
    if tokamax := installed("tokamax"):
        losses["Tokamax"] = lambda x, w, y: tokamax.linear_softmax_cross_entropy_loss(
            x, y, w, reduction="mean", implementation="chunked_xla"
        )
    others = {}
    if (torch := installed("torch")) and hasattr(torch.nn, "LinearCrossEntropyOptions"):
        options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=256)

        def chunked(x, w, y):
            return torch.nn.functional.linear_cross_entropy(x, w, y, options=options)

        call = torch_call(chunked, [x, kernel.T.copy()], [y.astype(np.int64)])

        def transposed():
            value, (of_x, of_w) = call()
            return value, (of_x, of_w.T)

        others["PyTorch"] = transposed
    result = _race("softmax", f"{rows:,} x {depth} x {classes:,}", losses, (x, kernel, y), others)
    rate = 6 * rows * depth * classes / result.seconds[US]
    result.extra["Of matmul peak"] = f"{rate / peak:.0%} of {peak / 1e12:.3g} TFLOP/s"
    return result


def genes(cells: int = 1024, depth: int = 64, count: int = 20_000) -> Result:
    """Races a zero-inflated negative binomial head with a learned dispersion per gene."""
    rng, family = np.random.default_rng(0), gh.families.ZeroInflated("negative_binomial")
    x = rng.standard_normal((cells, depth), np.float32)
    y = np.float32(rng.poisson(2, (cells, count)) * (rng.random((cells, count)) < 0.5))
    head = gh.make_head(family).layer(
        depth, count, rngs=nnx.Rngs(0), kernel_init=jax.nn.initializers.normal(0.05)
    )
    graph, params, rest = nnx.split(head, nnx.Param, ...)
    losses = {US: lambda x, w, y: nnx.merge(graph, w, rest).nll(x, y, reduction="mean")}
    for peer, build in peers.distributions(family.name).items():

        def dense(x, w, y, build=build):
            mean, zero = (x @ w["kernel"][name] + w["bias"][name] for name in ("mean", "zero"))
            return -build(mean, w["bias"]["dispersion"], zero).log_prob(y).mean()

        losses[f"dense + {peer}"] = dense
    return _race(
        family.name,
        f"{cells:,} x {depth} x {count:,}",
        losses,
        (x, nnx.to_pure_dict(params), y),
        {},
    )


def results(depth: int | None = None) -> Iterator[Result]:
    """Every wide case, or the softmaxes with so many features."""
    for sizes in SOFTMAX:
        if depth in (None, sizes[1]):
            # The peak drifts, so it is measured beside each case.
            yield softmax(*sizes, matmul_peak())
    if depth is None:
        yield genes()
