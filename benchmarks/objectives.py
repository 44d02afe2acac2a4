"""Races a mean loss, in each of the ways that users call one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import US, Result, bound, floor, race, torch_call


class Variant(NamedTuple):
    """A way to call a loss."""

    interface: str = "function"
    jit: bool = True
    gradient: bool = True
    masked: bool = False
    reduced: bool = True

    def __str__(self) -> str:
        marks = {
            "no jit": not self.jit,
            "value": not self.gradient,
            "masked": self.masked,
            "unreduced": not self.reduced,
        }
        return ", ".join([self.interface, *(text for text, applies in marks.items() if applies)])


class Objective(NamedTuple):
    """A loss, with its inputs, as glmheads and each peer spell it.

    Attributes:
        losses: By contender, a function of `(inputs, *data)` and its inputs. Ours takes the rules
            as keywords, and a peer's gives one value per example.
        data: The arrays that are not differentiated, with the targets first.
        torch: PyTorch's function of `(inputs, *data, reduction)` and its inputs, if it has one.
    """

    losses: dict[str, tuple[Callable, Any]]
    data: tuple
    torch: tuple[Callable, Any] | None = None

    def mean(self, name: str, masked: bool = False, reduced: bool = True) -> Callable:
        """One contender's mean loss. If it is masked, the mask is its last argument.

        Unless `reduced`, we too give one value per example, and leave the mean to the caller.
        """
        loss = self.losses[name][0]

        def mean(*args):
            args, where = (args[:-1], args[-1]) if masked else (args, None)
            if name == US and reduced:
                return loss(*args, where=where, reduction="mean")
            return jnp.mean(loss(*args), where=where)

        return mean


def _torch_contender(objective: Objective, data: tuple, variant: Variant) -> Callable:
    loss, inputs = objective.torch

    def mean(*args):
        own, rest = args[: len(inputs)], args[len(inputs) :]
        if not variant.masked:
            return loss(own, *rest, reduction="mean")
        return loss(own, *rest[:-1], reduction="none").where(rest[-1], 0).sum() / rest[-1].sum()

    return torch_call(mean, inputs, data, variant.gradient)


def measure(case: str, objective: Objective, variant: Variant) -> Result:
    """Races one way of calling a loss, against its memory floor if no peer has it."""
    data, size = objective.data, len(objective.data[0])
    if variant.masked:
        data += (np.random.default_rng(0).random(size) < 0.8,)
    contenders, on_device = {}, jax.device_put(data)
    for name, (_, inputs) in objective.losses.items():
        function = objective.mean(name, variant.masked, variant.reduced)
        function = jax.value_and_grad(function) if variant.gradient else function
        contenders[name] = bound(jax.jit(function) if variant.jit else function, inputs, *on_device)
    if objective.torch:
        contenders["PyTorch"] = _torch_contender(objective, data, variant)
    if len(contenders) == 1:
        inputs = objective.losses[US][1]
        contenders |= floor(data, inputs) if variant.gradient else floor((data, inputs), ())

    def compared(output):
        # Layers arrange their weights differently, so only their losses can be compared.
        return output if variant.interface == "function" else jax.tree.leaves(output)[0]

    result = race(case, size, contenders, compared=compared)
    result.variant = str(variant)
    return result
