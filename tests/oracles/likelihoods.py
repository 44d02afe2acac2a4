"""Textbook negative log-likelihoods in mpmath, as functions of the linear predictors."""

import mpmath as mp
from mpmath import exp, log, loggamma, pi


def sigmoid(x):
    return 1 / (1 + exp(-x))


def huber(z, delta):
    return z * z / 2 if abs(z) <= delta else delta * (abs(z) - delta / 2)


INVERSE_LINKS = {
    "identity": lambda x: x,
    "log": exp,
    "softplus": lambda x: mp.log1p(exp(x)),
    "squareplus": lambda x: (x + mp.sqrt(x * x + 4)) / 2,
    "relu": lambda x: max(x, 0),
    "sqrt": lambda x: x * x,
    "inverse": lambda x: 1 / x,
    "inverse_squared": lambda x: 1 / mp.sqrt(x),
    "logit": sigmoid,
    "probit": mp.ncdf,
    "cloglog": lambda x: -mp.expm1(-exp(x)),
    "loglog": lambda x: exp(-exp(-x)),
    "cauchit": lambda x: 0.5 + mp.atan(x) / pi,
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": mp.tanh,
    "bipolar_sigmoid": lambda x: mp.tanh(x / 2),
}

# Both tails of each bounded link, where 1 - p would need millions of digits.
TAILS = {
    "logit": lambda x: (sigmoid(x), sigmoid(-x)),
    "probit": lambda x: (mp.ncdf(x), mp.ncdf(-x)),
    "cloglog": lambda x: (-mp.expm1(-exp(x)), exp(-exp(x))),
    "loglog": lambda x: (exp(-exp(-x)), -mp.expm1(-exp(-x))),
    "cauchit": lambda x: (mp.atan2(1, -x) / pi, mp.atan2(1, x) / pi),
    "softsign": lambda x: ((1 + x / (1 + abs(x))) / 2, (1 - x / (1 + abs(x))) / 2),
    "tanh": lambda x: (sigmoid(2 * x), sigmoid(-2 * x)),
    "bipolar_sigmoid": lambda x: (sigmoid(x), sigmoid(-x)),
}


def _scaled(standard):
    return lambda y, loc, s, *rest: s + standard((y - loc) / exp(s), *map(exp, rest))


def _student(z, df):
    constant = loggamma(df / 2) - loggamma((df + 1) / 2) + log(df * pi) / 2
    return constant + (df + 1) / 2 * log(1 + z * z / df)


def _huber(z, delta=1.25):
    delta = mp.mpf(delta)
    total = mp.sqrt(2 * pi) * mp.erf(delta / mp.sqrt(2)) + 2 / delta * exp(-(delta**2) / 2)
    return huber(z, delta) + log(total)


def gamma(y, m, dispersion):
    k = exp(-dispersion)
    return loggamma(k) - k * (log(k * y) - m) + k * y * exp(-m) + log(y)


def poisson(y, mean):
    return mean - y * log(mean) + loggamma(y + 1)


def negative_binomial(y, m, dispersion):
    r, mean = exp(-dispersion), exp(m)
    ways = loggamma(y + r) - loggamma(r) - loggamma(y + 1)
    return -ways - r * log(r / (r + mean)) - y * log(mean / (r + mean))


def _binary(link):
    def nll(y, eta):
        p, q = TAILS[link](eta)
        return -y * log(p) - (1 - y) * log(q)

    return nll


def _binomial(y, eta, n):
    ways = loggamma(n + 1) - loggamma(y + 1) - loggamma(n - y + 1)
    return -ways - y * log(sigmoid(eta)) - (n - y) * log(sigmoid(-eta))


def _beta(y, m, precision):
    a, b = exp(precision) * sigmoid(m), exp(precision) * sigmoid(-m)
    return loggamma(a) + loggamma(b) - loggamma(a + b) - (a - 1) * log(y) - (b - 1) * log(1 - y)


def tweedie_parts(m, dispersion, power):
    """The Poisson rate, and each claim's gamma shape and scale."""
    p = 1 + sigmoid(power)
    rate = exp((2 - p) * m - dispersion) / (2 - p)
    return rate, (2 - p) / (p - 1), (p - 1) * exp(dispersion + (p - 1) * m)


def _tweedie(y, m, dispersion, power):
    """The compound Poisson sum. Where it has millions of terms, every few stand for the rest."""
    rate, shape, scale = tweedie_parts(m, dispersion, power)
    if y == 0:
        return rate
    centre = tweedie_parts(log(y), dispersion, power)[0]
    width = mp.sqrt(centre / (1 + shape))
    stride = max(1, int(width / 2))

    def log_term(n):
        count = n * log(rate) - rate - loggamma(n + 1)
        return count + n * shape * log(y / scale) - y / scale - loggamma(n * shape) - log(y)

    counts = range(max(1, int(centre - 11 * width - 3)), int(centre + 11 * width + 25), stride)
    return -log(stride * mp.fsum(exp(log_term(n)) for n in counts))


NLL = {
    ("gaussian", "identity"): _scaled(lambda z: z * z / 2 + log(2 * pi) / 2),
    ("laplace", "identity"): _scaled(lambda z: abs(z) + log(2)),
    ("cauchy", "identity"): _scaled(lambda z: log(pi * (1 + z * z))),
    ("hyperbolic_secant", "identity"): _scaled(lambda z: log(pi * mp.cosh(z))),
    ("huber", "identity"): _scaled(_huber),
    ("asymmetric_laplace", "identity"): _scaled(lambda z: max(7 * z, -z) / 8 - log(mp.mpf(7) / 64)),
    ("student_t", "identity"): _scaled(_student),
    ("double_pareto", "identity"): _scaled(lambda z, a: (a + 1) * log(1 + abs(z)) - log(a / 2)),
    ("lognormal", "log"): lambda y, m, s: NLL["gaussian", "identity"](log(y), m, s) + log(y),
    ("gamma", "log"): gamma,
    ("gamma", "softplus"): lambda y, m, d: gamma(y, log(INVERSE_LINKS["softplus"](m)), d),
    ("exponential", "log"): lambda y, m: m + y * exp(-m),
    ("inverse_gaussian", "log"): lambda y, m, d: (
        (y - exp(m)) ** 2 / (2 * y * exp(d + 2 * m)) + (log(2 * pi * y**3) + d) / 2
    ),
    ("weibull", "log"): lambda y, s, k: (y / exp(s)) ** exp(k) - k - exp(k) * (log(y) - s) + log(y),
    ("generalized_pareto", "log"): lambda y, s, k: s + (1 + exp(-k)) * log(1 + exp(k - s) * y),
    ("tweedie", "log"): _tweedie,
    ("poisson", "log"): lambda y, m: poisson(y, exp(m)),
    ("poisson", "softplus"): lambda y, m: poisson(y, INVERSE_LINKS["softplus"](m)),
    ("negative_binomial", "log"): negative_binomial,
    ("geometric", "log"): lambda y, m: negative_binomial(y, m, 0),
    **{("bernoulli", link): _binary(link) for link in ("logit", "probit", "cloglog", "cauchit")},
    ("binomial", "logit"): _binomial,
    ("beta", "logit"): _beta,
}

OPTIONS = {"huber": {"delta": 1.25}, "asymmetric_laplace": {"tau": 0.875}}


def slope(function, point, index):
    """A partial derivative, by a central difference that the working precision makes exact."""
    step = mp.mpf(10) ** -25 * (abs(point[index]) or 1)
    up, down = list(point), list(point)
    up[index] += step
    down[index] -= step
    return (function(*up) - function(*down)) / (2 * step)
