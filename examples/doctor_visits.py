"""Trains one small network under three heads on the RAND Health Insurance Experiment's visits.

The data ship with statsmodels. The figure goes to `demo.png`, or to the path given as an argument.
"""

import sys

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import nnx
from statsmodels.datasets import randhie
from tqdm import trange

import glmheads as gh

FAMILIES = ["gaussian", "poisson", "negative_binomial"]
EPOCHS, BATCH = 40, 256


class Network(nnx.Module):
    def __init__(self, family, x, y, rngs):
        self.hidden = nnx.Linear(x.shape[1], 32, rngs=rngs)
        self.head = gh.make_head(family).layer(32, rngs=rngs, init_from=y)

    def __call__(self, x):
        return self.head(nnx.tanh(self.hidden(x)))


def load(rng):
    data = randhie.load_pandas()
    x = ((data.exog - data.exog.mean()) / data.exog.std()).to_numpy(np.float32)
    y = data.endog.to_numpy()
    test, train = np.split(rng.permutation(len(y)), [len(y) // 4])
    return (x[train], y[train]), (x[test], y[test])


def train(family, x, y, rng):
    model, steps = Network(family, x, y, nnx.Rngs(0)), len(y) // BATCH
    rate = optax.cosine_decay_schedule(1e-2, EPOCHS * steps)
    optimizer = nnx.Optimizer(model, optax.adamw(rate, weight_decay=1e-2), wrt=nnx.Param)
    nll = model.head.family.nll

    @nnx.jit
    def step(model, optimizer, x, y):
        grads = nnx.grad(lambda model: nll(model(x), y, reduction="mean"))(model)
        optimizer.update(model, grads)

    for _ in trange(EPOCHS, desc=f"{family:>17}", unit="epoch"):
        for rows in rng.permutation(len(y))[: steps * BATCH].reshape(steps, BATCH):
            step(model, optimizer, x[rows], y[rows])
    return model


def report(predictions, y):
    print(f"\nHeld-out scores on {len(y):,} person-years")
    print(f"{'head':<18}{'RMSE':>7}{'NLL':>8}{'90% interval covers':>21}{'its lowest end':>16}")
    for family, pred in predictions.items():
        low, high = pred.interval(0.9)
        error = gh.losses.squared_error(pred.mean(), y, reduction="mean") ** 0.5
        nll = f"{pred.family.nll(pred, y, reduction='mean'):.3f}"
        nll = nll if pred.family.support.step else f"({nll})"
        covered = ((low <= y) & (y <= high)).mean()
        print(f"{family:<18}{error:>7.3f}{nll:>8}{covered:>21.1%}{low.min():>16.1f}")
    print("The Gaussian NLL is of a density, so only the two count heads' can be compared.")
    print("An interval of counts includes both ends, so a sound one covers more than 90%.")


def plot(predictions, y, path):
    visits = np.arange(-8, 21)
    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    axes.bar(visits, (y == visits[:, None]).mean(1), color="0.82", label="observed")
    for family, pred in predictions.items():
        shares = pred.log_prob(visits[:, None])
        axes.plot(visits, jax.numpy.exp(shares).mean(1), ".-", label=f"{family} head")
    axes.set(xlabel="Doctor visits in a year", ylabel="Share of held-out people")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)
    print(f"\nSaved {path}")


def main(path="demo.png"):
    rng = np.random.default_rng(0)
    training, (x, y) = load(rng)
    predictions = {family: train(family, *training, rng)(x) for family in FAMILIES}
    report(predictions, y)
    plot(predictions, y, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
