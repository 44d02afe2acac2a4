"""Every loss in mpmath, as its textbook formula, with the options that the tests give it."""

import itertools

import mpmath as mp
from mpmath import exp, log

from tests.oracles.likelihoods import huber, sigmoid


def _excess(r):
    return max(0, abs(r) - 0.25)


def _tukey(r, c=2):
    return mp.mpf(c) ** 2 / 6 * (1 - max(0, 1 - (r / c) ** 2) ** 3)


OF_RESIDUAL = {
    "squared_error": ({}, lambda r: r * r),
    "absolute_error": ({}, abs),
    "huber": ({"delta": 1.5}, lambda r: huber(r, 1.5)),
    "log_cosh": ({}, lambda r: log(mp.cosh(r))),
    "pinball": ({"tau": 0.75}, lambda r: max(0.75 * r, -0.25 * r)),
    "epsilon_insensitive": ({"epsilon": 0.25}, _excess),
    "squared_epsilon_insensitive": ({"epsilon": 0.25}, lambda r: _excess(r) ** 2),
    "huberized_epsilon_insensitive": (
        {"epsilon": 0.25, "delta": 2.0},
        lambda r: huber(_excess(r), 2) / 2,
    ),
    "logarithmic": ({"scale": 2.0}, lambda r: log(1 + abs(r) / 2)),
    "cauchy": ({"scale": 0.03125}, lambda r: log(1 + (32 * r) ** 2)),
    "student_t": ({"df": 1e4, "scale": 0.5}, lambda r: 5000.5 * log(1 + r * r / 2500)),
    "fair": ({"scale": 8.0}, lambda r: 64 * (abs(r) / 8 - log(1 + abs(r) / 8))),
    "tukey": ({"scale": 2.0}, _tukey),
}


def xlog(x, y):
    return x * log(y) if x else 0


def tweedie(m, y, p=1.5):
    p = mp.mpf(p)
    own = max(y, 0) ** (2 - p) / ((1 - p) * (2 - p))
    return 2 * (own - y * m ** (1 - p) / (1 - p) + m ** (2 - p) / (2 - p))


OF_MEAN = {
    "squared_log_error": ({}, lambda m, y: log(y / m) ** 2),
    "poisson_deviance": ({}, lambda m, y: 2 * (xlog(y, y / m) - y + m)),
    "gamma_deviance": ({}, lambda m, y: 2 * ((y - m) / m - log(y / m))),
    "tweedie_deviance": ({"power": 1.5}, tweedie),
}


def _binary_focal(s, y, gamma=0.5, alpha=0.25):
    p, q = sigmoid(s), sigmoid(-s)
    return -alpha * q**gamma * xlog(y, p) - (1 - alpha) * p**gamma * xlog(1 - y, q)


OF_LOGIT = {
    "binary_cross_entropy": ({}, lambda s, y: 2 * _binary_focal(s, y, 0, 0.5)),
    "binary_focal": ({"gamma": 0.5, "alpha": 0.25}, _binary_focal),
}

OF_SCORE = {
    "bipolar_cross_entropy": ({}, lambda s, y: log(1 + exp(-y * s))),
    "hinge": ({}, lambda s, y: max(0, 1 - y * s)),
    "squared_hinge": ({}, lambda s, y: max(0, 1 - y * s) ** 2),
}


def _of_probabilities(divergence):
    def loss(s, p):
        weights = [exp(x) for x in s]
        return divergence(list(zip(p, [w / sum(weights) for w in weights], strict=True)))

    return loss


def _margins(s, c):
    return [max(0, 1 + x - s[c]) for k, x in enumerate(s) if k != c]


def _kl(pairs):
    return sum(xlog(p, p) - xlog(p, q) for p, q in pairs)


def _js(pairs):
    return sum(_kl([(pair[side], sum(pair) / 2) for pair in pairs]) for side in (0, 1)) / 2


def renyi(pairs, alpha=2.5):
    return log(sum(p**alpha * q ** (1 - alpha) for p, q in pairs if p)) / (alpha - 1)


def wasserstein(pairs, order=2):
    """Moves the mass greedily from left to right, which is optimal on a line."""
    ends = [[0, *itertools.accumulate(side)] for side in zip(*pairs, strict=True)]
    cost = 0
    for i, j in itertools.product(range(len(pairs)), repeat=2):
        shared = min(ends[0][i + 1], ends[1][j + 1]) - max(ends[0][i], ends[1][j])
        cost += max(shared, 0) * abs(i - j) ** order
    return mp.root(cost, order)


_DIVERGENCES = {
    "categorical_cross_entropy": ({}, lambda pairs: -sum(xlog(p, q) for p, q in pairs)),
    "focal": ({"gamma": 0.5}, lambda pairs: -sum((1 - q) ** 0.5 * xlog(p, q) for p, q in pairs)),
    "kl_divergence": ({}, _kl),
    "jensen_shannon": ({}, _js),
    "hellinger": ({}, lambda pairs: mp.sqrt(sum((p**0.5 - q**0.5) ** 2 for p, q in pairs) / 2)),
    "total_variation": ({}, lambda pairs: sum(abs(p - q) for p, q in pairs) / 2),
    "bhattacharyya": ({}, lambda pairs: -log(sum(mp.sqrt(p * q) for p, q in pairs))),
    "renyi": ({"alpha": 2.5}, renyi),
    "wasserstein": ({"order": 2}, wasserstein),
}

OF_CLASSES = {
    **{name: (options, _of_probabilities(f)) for name, (options, f) in _DIVERGENCES.items()},
    "crammer_singer": ({}, lambda s, p: sum(w * max(_margins(s, c)) for c, w in enumerate(p) if w)),
    "weston_watkins": ({}, lambda s, p: sum(w * sum(_margins(s, c)) for c, w in enumerate(p) if w)),
}
