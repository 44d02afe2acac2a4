"""Trains an ensemble's members side by side, each stopped early on held-out rows."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

MEMBERS = 5


class Schedule(NamedTuple):
    """AdamW with a cosine decay. The weights that count are a moving average of its steps."""

    rounds: int
    steps: int
    batch: int
    rate: float
    decay: float
    memory: float = 0.99


def build(member: Callable[[nnx.Rngs], nnx.Module], seed: int = 0) -> nnx.Module:
    """One module whose arrays have the members on their first axis."""
    keys = jax.random.split(jax.random.key(seed), MEMBERS)
    return nnx.vmap(lambda key: member(nnx.Rngs(key)))(keys)


@functools.partial(jax.jit, static_argnums=3)
def train(ensemble: nnx.Module, fitted, held, schedule: Schedule) -> nnx.Module:
    """Returns each member as it was after its best round.

    A member has the methods `loss(rows)` and `held_out_loss(rows)`. Rows are a tuple of arrays.
    """
    graph, params, rest = nnx.split(ensemble, nnx.Param, ...)
    total = schedule.rounds * schedule.steps
    rate = optax.warmup_cosine_decay_schedule(0, schedule.rate, 100, total)
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adamw(rate, b2=0.99, weight_decay=schedule.decay)
    )

    def train_member(key, params, rest, fitted, held):
        def step(state, key):
            params, memory, average = state
            index = jax.random.randint(key, schedule.batch, 0, len(fitted[0]))
            rows = jax.tree.map(lambda x: x[index], fitted)
            slopes = jax.grad(lambda p: nnx.merge(graph, p, rest).loss(rows))(params)
            updates, memory = optimizer.update(slopes, memory, params)
            params = optax.apply_updates(params, updates)
            average = optax.incremental_update(params, average, 1 - schedule.memory)
            return (params, memory, average), None

        def one_round(carry, key):
            state, _ = jax.lax.scan(step, carry[0], jax.random.split(key, schedule.steps))
            now = nnx.merge(graph, state[2], rest).held_out_loss(held), state[2]
            return (state, optax.tree.where(now[0] < carry[1][0], now, carry[1])), None

        start = (params, optimizer.init(params), params), (jnp.float32(jnp.inf), params)
        return jax.lax.scan(one_round, start, jax.random.split(key, schedule.rounds))[0][1][1]

    train_all = jax.vmap(train_member, (0, 0, 0, None, None))
    keys = jax.random.split(jax.random.key(1), MEMBERS)
    return nnx.merge(graph, train_all(keys, params, rest, fitted, held), rest)
