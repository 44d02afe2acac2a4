"""One recipe on the eight UCI regression sets, beside its trunk under a hand-written head."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import glmheads as gh
from benchmarks import ensembles
from glmheads.families import Mixture

# Test negative log-likelihoods, as quoted in the WGBoost and CARD papers: Deep Ensembles, and best.
PUBLISHED = {
    "concrete": (3.06, 2.83),
    "energy": (1.38, 0.53),
    "kin8nm": (-1.20, -1.31),
    "naval": (-5.63, -6.49),
    "power": (2.79, 2.60),
    "protein": (2.83, 2.47),
    "wine": (0.94, 0.87),
    "yacht": (1.18, 0.16),
}
# The heads by flexibility, and how many distinct targets it needs. On fewer, it would win
# with a spike on each. A set tries the last two that it allows.
HEADS = {
    "Gaussian, one scale": (gh.get_family("gaussian"), 0),
    "Gaussian": (gh.get_family("gaussian", scale="predicted"), 0),
    "t": (gh.get_family("student_t", scale="predicted"), 20),
    "mixture": (Mixture(gh.get_family("gaussian", scale="predicted"), 4), 100),
}
SCHEDULE = ensembles.Schedule(rounds=70, steps=100, batch=128, rate=6e-3, decay=0.05)
WIDTH, WAVES, PITCH = 64, 4, 0.2


class Trunk(nnx.Module):
    """Three hidden layers, on the features and on waves of each with learned frequencies."""

    def __init__(self, features: int, rngs: nnx.Rngs):
        self.pitch = nnx.Param(PITCH * rngs.normal((features, WAVES)))
        sizes = (features * (1 + 2 * WAVES), WIDTH, WIDTH)
        self.layers = nnx.List(nnx.Linear(size, WIDTH, rngs=rngs) for size in sizes)

    def __call__(self, x):
        phase = (2 * jnp.pi * x[..., None] * self.pitch[None]).reshape(len(x), -1)
        x = jnp.concatenate([x * WAVES**0.5, jnp.sin(phase), jnp.cos(phase)], -1)
        for layer in self.layers:
            x = nnx.gelu(layer(x))
        return x


class Matched(nnx.Module):
    """The trunk under one of our heads."""

    def __init__(self, family: gh.Family, x, y, rngs: nnx.Rngs):
        self.trunk = Trunk(x.shape[1], rngs)
        self.head = gh.make_head(family).layer(WIDTH, rngs=rngs, init_from=y)

    def __call__(self, x):
        return self.head(self.trunk(x))

    def loss(self, rows):
        return self.head.nll(self.trunk(rows[0]), rows[1], reduction="mean")

    def held_out_loss(self, rows):
        # The scale will be calibrated, so a member is judged at its best widening.
        loss = functools.partial(self.head.nll, self.trunk(rows[0]), rows[1], reduction="mean")
        return jax.vmap(lambda c: loss(offset={"scale": c}))(jnp.linspace(0, 2, 11)).min()


class HandWritten(nnx.Module):
    """The trunk under the usual head: a mean and a softplus variance, of standardised targets."""

    def __init__(self, x, y, rngs: nnx.Rngs):
        self.trunk, self.last = Trunk(x.shape[1], rngs), nnx.Linear(WIDTH, 2, rngs=rngs)
        self.units = nnx.Variable(jnp.array([y.mean(), y.std()]))

    def moments(self, x):
        (mean, raw), (centre, spread) = self.last(self.trunk(x)).T, self.units[...]
        return centre + spread * mean, spread**2 * (nnx.softplus(raw) + 1e-6)

    def __call__(self, x):
        mean, variance = self.moments(x)
        return gh.get_family("gaussian").from_params(loc=mean, scale=jnp.sqrt(variance))

    def loss(self, rows):
        mean, variance = self.moments(rows[0])
        return jnp.mean(jnp.log(variance) + (rows[1] - mean) ** 2 / variance) / 2

    held_out_loss = loss


def load(data: Path, name: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """The fitted, validation and test rows, with the standard splits on a first axis."""
    found = np.load(data / "data" / "uci" / f"{name}.npz")
    train = np.random.default_rng(0).permuted(found["train_idx"], axis=1)
    count = min(round(0.15 * train.shape[1]), 1000)
    x = found["X"][train[:, count:]]
    centre, spread = x.mean(1, keepdims=True), x.std(1, keepdims=True)
    spread[np.ptp(x, 1, keepdims=True) == 0] = 1
    return [
        (np.float32((found["X"][index] - centre) / spread), np.float32(found["y"][index]))
        for index in (train[:, count:], train[:, :count], found["test_idx"])
    ]


_each_member = nnx.jit(nnx.vmap(lambda module, x: module(x), in_axes=(0, None)))


def trained(member, fitted, held) -> list[nnx.Module]:
    """One ensemble of `member(x, y, rngs)` for each split."""
    found = []
    for seed, (x, y, *own) in enumerate(zip(*fitted, *held, strict=True)):
        ensemble = ensembles.build(functools.partial(member, x, y), seed)
        found.append(ensembles.train(ensemble, (x, y), tuple(own), SCHEDULE))
    return found


def calibrated(family: gh.Family, fitted, held) -> tuple[list[Matched], list[float]]:
    """Each split's calibrated ensemble under one family, and its validation loss."""
    models, losses = trained(functools.partial(Matched, family), fitted, held), []
    for model, x, y in zip(models, *held, strict=True):
        gh.calibrate(model.head, _each_member(model.trunk, x), y)
        losses.append(-float(_each_member(model, x).mix().log_prob(y).mean()))
    return models, losses


def scores(models: list[nnx.Module], rows) -> np.ndarray:
    """For each split: the negative log-likelihood, the CRPS and the coverage of 90% intervals."""
    found = []
    for model, x, y in zip(models, *rows, strict=True):
        pred = _each_member(model, x).mix()
        crps, coverage = gh.metrics.crps(pred, y).mean(), gh.metrics.coverage(pred, y, 0.9)
        found.append([-pred.log_prob(y).mean(), crps, coverage])
    return np.array(found)


def _summary(found: np.ndarray) -> list[str]:
    (nll, crps, coverage), errors = found.mean(0), found.std(0, ddof=1) / len(found) ** 0.5
    places = 2 - int(np.floor(np.log10(crps)))
    return [
        f"{nll:.3f} ± {errors[0]:.3f}",
        f"{crps:.{places}f} ± {errors[1]:.{places}f}",
        f"{100 * coverage:.1f} ± {100 * errors[2]:.1f}",
    ]


HEADER = ["Set", "Head (splits)", "NLL", "CRPS", "Coverage, %", "Deep Ensembles", "Best published"]


def rows(data: Path, name: str) -> list[list[str]]:
    """Two rows of the table: the recipe's, and the hand-written head's."""
    fitted, held, test = load(data, name)
    heads = [head for head, (_, least) in HEADS.items() if len(np.unique(fitted[1])) >= least][-2:]
    candidates = (calibrated(HEADS[head][0], fitted, held) for head in heads)
    models, losses = zip(*candidates, strict=True)
    best = np.argmin(losses, 0)
    ours = scores([models[k][split] for split, k in enumerate(best)], test)
    usual = scores(trained(HandWritten, fitted, held), test)
    chosen = "; ".join(f"{heads[k]} ({n})" for k, n in enumerate(np.bincount(best)) if n)
    return [
        [name, chosen, *_summary(ours), *(f"{figure:.2f}" for figure in PUBLISHED[name])],
        ["", "hand-written", *_summary(usual), "", ""],
    ]


def all_rows(data: Path) -> list[list[str]]:
    """The whole table."""
    return [row for name in PUBLISHED for row in rows(data, name)]
