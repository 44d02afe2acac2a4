"""A whole Adam step of a small network, under our head or a dense layer with a peer's loss."""

import itertools
from collections.abc import Callable

import jax
import numpy as np
import optax

from benchmarks import layers, problems
from benchmarks.harness import Result, race

_WIDTHS = (layers.FEATURES, 64, layers.FEATURES)


def _stepper(loss: Callable, last, y, x, *extra) -> Callable:
    rng, optimizer = np.random.default_rng(0), optax.adam(1e-4)
    trunk = [
        (np.float32(rng.normal(0, n**-0.5, (n, m))), np.zeros(m, np.float32))
        for n, m in itertools.pairwise(_WIDTHS)
    ]

    def network_loss(params, y, x, *extra):
        for kernel, bias in params[0]:
            x = jax.nn.relu(x @ kernel + bias)
        return loss(params[1], y, x, *extra)

    def step(state, *data):
        value, slopes = jax.value_and_grad(network_loss)(state[0], *data)
        updates, memory = optimizer.update(slopes, state[1])
        return value, (optax.apply_updates(state[0], updates), memory)

    params, data = jax.tree.map(jax.numpy.array, ((trunk, last), (y, x, *extra)))
    state, step = (params, optimizer.init(params)), jax.jit(step, donate_argnums=0)

    def call():
        nonlocal state
        value, state = step(state, *data)
        return value

    return call


def measure(name: str, size: int, interface: str) -> Result:
    """Races a step of a network with two hidden layers, and a head with the default options."""
    objective = layers.objective(problems.simulate(name, size, learned=True), interface)
    contenders = {
        peer: _stepper(objective.mean(peer), weights, *objective.data)
        for peer, (_, weights) in objective.losses.items()
    }
    result = race(name, size, contenders)
    result.variant = interface
    return result
