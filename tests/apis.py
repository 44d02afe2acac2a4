"""Both Flax APIs behind one interface, so that one test serves for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax
from flax import nnx

import glmheads as gh


class Built(NamedTuple):
    params: Any
    predict: Callable
    nll: Callable


def build_nnx(family, x, out_features=None, maker=gh.make_head, **options):
    head = maker(family).layer(x.shape[-1], out_features, rngs=nnx.Rngs(0), **options)
    graph, params, rest = nnx.split(head, nnx.Param, ...)

    def at(params):
        return nnx.merge(graph, params, rest)

    return Built(
        nnx.to_pure_dict(params),
        lambda params, *args, **kwargs: at(params)(*args, **kwargs),
        lambda params, *args, **kwargs: at(params).nll(*args, **kwargs),
    )


def build_linen(family, x, out_features=None, maker=gh.linen.make_head, **options):
    head = maker(family).layer(out_features=out_features, **options)
    variables = head.init(jax.random.key(0), x)

    def apply(params, *args, **kwargs):
        return head.apply(variables | {"params": params}, *args, **kwargs)

    return Built(
        variables["params"], apply, lambda *args, **kwargs: apply(*args, method="nll", **kwargs)
    )


APIS = [build_nnx, build_linen]


def train(loss, params, steps=400, rate=0.05, eps=1e-8):
    """Full-batch Adam. Returns the parameters and every step's loss."""
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps, 0.01), eps=eps)

    def step(state, _):
        value, slopes = jax.value_and_grad(loss)(state[0])
        updates, memory = optimizer.update(slopes, state[1])
        return (optax.apply_updates(state[0], updates), memory), value

    (params, _), history = jax.lax.scan(step, (params, optimizer.init(params)), length=steps)
    return params, history
