"""The mean negative log-likelihood of each family, beside each peer's."""

import jax
import optax

from benchmarks import peers, problems
from benchmarks.harness import US, Result, against_floor, jitted, race, torch_call

_OPTAX = {
    "bernoulli": optax.losses.sigmoid_binary_cross_entropy,
    "categorical": optax.losses.softmax_cross_entropy_with_integer_labels,
}


def measure(name: str, size: int, learned: bool = False) -> Result:
    """Races one family's value and gradient."""
    problem = problems.simulate(name, size, learned)
    extra = [] if problem.trials is None else [problem.trials]

    def ours(etas, y, trials=None):
        return problem.family.nll(problem.predict(etas, trials), y, reduction="mean")

    def contender(loss):
        return jitted(jax.value_and_grad(loss), problem.etas, problem.y, *extra)

    contenders, builders = {US: contender(ours)}, peers.distributions(name)
    if torch := builders.pop("PyTorch", None):
        contenders["PyTorch"] = torch_call(
            lambda *arrays: -torch(*arrays[:-1]).log_prob(arrays[-1]).mean(),
            list(problem.etas),
            [*extra, problem.y],
        )
    for peer, build in builders.items():
        contenders[peer] = contender(
            lambda etas, y, *extra, b=build: -b(*etas, *extra).log_prob(y).mean()
        )
    if name in _OPTAX:
        contenders["optax"] = contender(lambda etas, y: _OPTAX[name](*etas, y).mean())
    if len(contenders) == 1:
        return against_floor(name, size, contenders[US], (*problem.etas, problem.y))
    return race(name, size, contenders)
