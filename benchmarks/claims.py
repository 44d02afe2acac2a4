"""Claim frequency and pure premium on freMTPL2, under the Wuthrich-Merz protocol."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx

import glmheads as gh
from benchmarks import ensembles, fremtpl2

SCHEDULE = ensembles.Schedule(rounds=30, steps=100, batch=2048, rate=5e-3, decay=0.3)
WIDTH = 48


class Rows(NamedTuple):
    """Policies, as a network sees them."""

    numbers: Any
    levels: Any
    log_exposure: Any
    y: Any


def _levels(policies: pd.DataFrame) -> np.ndarray:
    """Indices into one table, for the values that may each have an effect of their own."""
    columns = [
        policies.BonusMalus.clip(upper=150),
        policies.VehAge.clip(upper=20),
        policies.DrivAge.clip(upper=90) // 3,
    ]
    codes = np.stack([pd.factorize(column, sort=True)[0] for column in columns], 1)
    return np.int32(codes + np.r_[0, np.cumsum(codes.max(0) + 1)[:-1]])


def split(policies: pd.DataFrame, target: str) -> list[Rows]:
    """The fitted, validation and test rows. Validation takes a tenth of the learning rows."""
    arrays = fremtpl2.features(policies), np.log(policies.Exposure), policies[target]
    numbers, log_exposure, y = (np.asarray(x, np.float32) for x in arrays)
    rows, test = Rows(numbers, _levels(policies), log_exposure, y), policies.test.to_numpy()
    held = np.random.default_rng(0).random(len(test)) < 0.1
    return [Rows(*(x[mask] for x in rows)) for mask in (~test & ~held, ~test & held, test)]


def _offset(family: gh.Family, log_exposure) -> dict:
    """Exposure scales a count's mean. A rate has it as a prior weight."""
    return {"mean": log_exposure} if family.name == "poisson" else {"dispersion": -log_exposure}


class Network(nnx.Module):
    """Two hidden layers under a head."""

    def __init__(self, family: gh.Family, rows: Rows, rngs: nnx.Rngs):
        self.first = nnx.Linear(rows.numbers.shape[1], WIDTH, rngs=rngs)
        zeros = nnx.initializers.zeros
        self.table = nnx.Embed(int(rows.levels.max()) + 1, WIDTH, embedding_init=zeros, rngs=rngs)
        self.second = nnx.Linear(WIDTH, WIDTH // 2, rngs=rngs)
        start = gh.Targets(rows.y, offset=_offset(family, rows.log_exposure))
        self.head = gh.make_head(family).layer(WIDTH // 2, rngs=rngs, init_from=start)

    def __call__(self, rows: Rows) -> gh.Prediction:
        x = nnx.relu(self.first(rows.numbers) + sum(map(self.table, rows.levels.T)))
        x = nnx.relu(self.second(x))
        return self.head(x, offset=_offset(self.head.family, rows.log_exposure))

    def loss(self, rows: Rows):
        return self.head.family.nll(self(rows), rows.y, reduction="mean")

    held_out_loss = loss


def networks(family: gh.Family, fitted: Rows, held: Rows, test: Rows) -> gh.Prediction:
    """Five networks' predictions for the test rows, stacked."""
    ensemble = ensembles.build(functools.partial(Network, family, fitted))
    ensemble = ensembles.train(ensemble, fitted, held, SCHEDULE)
    return nnx.vmap(lambda network: network(test))(ensemble)


def _linear(family: gh.Family, parts: list[Rows], columns: slice) -> gh.Prediction:
    """A GLM's prediction for the test rows, from all the learning rows."""
    rows, test = jax.tree.map(lambda *x: np.concatenate(x), *parts[:2]), parts[2]
    offset = _offset(family, rows.log_exposure)
    result = gh.fit(family, rows.numbers[:, columns], rows.y, offset=offset)
    return result.predict(test.numbers[:, columns], offset=_offset(family, test.log_exposure))


def _models(family: gh.Family, parts: list[Rows]) -> dict[str, list[gh.Prediction]]:
    stacked = networks(family, *parts)
    return {
        "Constant": [_linear(family, parts, slice(0))],
        "GLM": [_linear(family, parts, slice(None))],
        "One network, mean of five seeds": list(stacked),
        "Their ensemble": [stacked.mix()],
    }


def _summary(values: list, places: int) -> str:
    error = f" ± {np.std(values, ddof=1) / len(values) ** 0.5:.{places}f}" if values[1:] else ""
    return f"{np.mean(values):.{places}f}{error}"


def frequency_rows(data: Path) -> list[list[str]]:
    """Each model's test deviance, and its predicted total over the observed one."""
    parts = split(fremtpl2.load(data), "claims")
    y, rows = parts[2].y, []
    for name, preds in _models(gh.get_family("poisson"), parts).items():
        means = [pred.mean() for pred in preds]
        deviance = [100 * gh.losses.poisson_deviance(mean, y, reduction="mean") for mean in means]
        rows.append([name, _summary(deviance, 3), _summary([m.sum() / y.sum() for m in means], 3)])
    return rows


def premium_rows(data: Path) -> list[list[str]]:
    """Each Tweedie model's power, test loss, deviance at one common power, and balance."""
    policies = fremtpl2.load(data)
    parts = split(policies.assign(rate=policies.amount / policies.Exposure), "rate")
    y, exposure, rows = parts[2].y, jnp.exp(parts[2].log_exposure), []
    deviance = functools.partial(gh.losses.tweedie_deviance, power=1.5, reduction="mean")
    for name, preds in _models(gh.get_family("tweedie"), parts).items():
        columns = [
            ([pred.params["power"].mean() for pred in preds], 3),
            ([-pred.log_prob(y).mean() for pred in preds], 4),
            ([deviance(pred.mean(), y, weights=exposure) for pred in preds], 2),
            ([pred.mean() @ exposure / (y @ exposure) for pred in preds], 2),
        ]
        rows.append([name, *(_summary(*column) for column in columns)])
    return rows
