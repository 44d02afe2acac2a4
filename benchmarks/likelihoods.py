"""Each family's negative log-likelihood of given predictors, as glmheads and the peers spell it."""

import optax

from benchmarks import peers
from benchmarks.harness import US
from benchmarks.objectives import Objective
from benchmarks.problems import Problem

_OPTAX = {
    "bernoulli": optax.losses.sigmoid_binary_cross_entropy,
    "categorical": optax.losses.softmax_cross_entropy_with_integer_labels,
}


def objective(problem: Problem) -> Objective:
    """A loss of `(etas, y)`, and of the numbers of trials if the family has them."""
    name, builders = problem.family.name, peers.distributions(problem.family.name)

    def ours(etas, y, *extra, **rules):
        return problem.family.nll(problem.predict(etas, *extra), y, **rules)

    def theirs(build):
        def loss(etas, y, *extra, reduction="none"):
            values = build(*etas, *extra).log_prob(y)
            return -(values.mean() if reduction == "mean" else values)

        return loss

    losses = {US: ours} | {peer: theirs(build) for peer, build in builders.items()}
    if name in _OPTAX:
        losses["optax"] = lambda etas, y: _OPTAX[name](*etas, y)
    losses = {peer: (loss, problem.etas) for peer, loss in losses.items()}
    torch = losses.pop("PyTorch", None)
    return Objective(losses, (problem.y, *problem.extra), torch)
