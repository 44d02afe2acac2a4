"""A family's head, beside a dense layer of the same Flax API that feeds each peer's loss."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import linen, nnx

import glmheads as gh
from benchmarks import likelihoods
from benchmarks.harness import US, installed
from benchmarks.objectives import Objective
from benchmarks.problems import CLASSES, Problem

FEATURES = 16
_INIT = jax.nn.initializers.normal(0.03)


def _functional(module: nnx.Module) -> tuple[Callable, Any]:
    """An NNX module as a function of its parameters, which is the fastest way to jit one."""
    graph, params, rest = nnx.split(module, nnx.Param, ...)

    def apply(params, *args, **keywords):
        return nnx.merge(graph, params, rest)(*args, **keywords)

    return apply, nnx.to_pure_dict(params)


def _head(interface: str, family: gh.Family, x: np.ndarray) -> tuple[Callable, Any]:
    options = {"out_features": CLASSES if family.has_classes else None, "kernel_init": _INIT}
    if interface == "NNX":
        return _functional(gh.make_head(family).layer(FEATURES, rngs=nnx.Rngs(0), **options))
    head = gh.linen.make_head(family).layer(**options)
    params = head.init(jax.random.key(0), x[:1])["params"]
    return lambda params, *args, **keys: head.apply({"params": params}, *args, **keys), params


def _dense(interface: str, width: int) -> Callable:
    if interface == "NNX":
        return _functional(nnx.Linear(FEATURES, width, rngs=nnx.Rngs(0)))[0]
    layer = linen.Dense(width)
    return lambda params, x: layer.apply({"params": params}, x)


def objective(problem: Problem, interface: str) -> Objective:
    """A loss of `(weights, y, features)`, and of the numbers of trials if the family has them."""
    family, plain = problem.family, likelihoods.objective(problem)
    x = np.random.default_rng(0).standard_normal((1000, FEATURES), np.float32)
    x = np.resize(x, (len(problem.y), FEATURES))
    head, params = _head(interface, family, x)

    # The peers get the same weights, with one kernel for all the predicted parameters.
    start = family.start(CLASSES if family.has_classes else None)
    predicted = [name for name in problem.names if name in params["kernel"]]
    learned = [name for name in problem.names if name not in predicted]
    edges = [0, *itertools.accumulate(math.prod(start[name].shape) for name in predicted)]
    spans = dict(zip(predicted, itertools.pairwise(edges), strict=True))
    kernel = np.concatenate([params["kernel"][name] for name in predicted], 1)
    bias = np.concatenate([np.ravel(start[name]) for name in predicted], dtype=np.float32)
    weights = [kernel, bias, *(np.float32(start[name]) for name in learned)]

    def ours(params, y, x, trials=None, **rules):
        return family.nll(head(params, x, trials=trials), y, **rules)

    def theirs(loss: Callable, dense: Callable) -> Callable:
        def of_weights(weights, y, x, *extra, **keywords):
            out = dense({"kernel": weights[0], "bias": weights[1]}, x)
            etas = dict(zip(learned, weights[2:], strict=True)) | {
                name: out[:, low:high] if start[name].ndim else out[:, low]
                for name, (low, high) in spans.items()
            }
            return loss([etas[name] for name in problem.names], y, *extra, **keywords)

        return of_weights

    def torch_dense(params, x):
        return installed("torch").addmm(params["bias"], x, params["kernel"])

    dense = _dense(interface, edges[-1])
    losses = {name: (theirs(loss, dense), weights) for name, (loss, _) in plain.losses.items()}
    torch = plain.torch and (theirs(plain.torch[0], torch_dense), weights)
    return Objective(losses | {US: (ours, params)}, (problem.y, x, *problem.extra), torch)
