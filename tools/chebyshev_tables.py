"""Writes `glmheads/numerics/_tables.py`: Chebyshev series on [0, 1], from mpmath.

Run `python tools/chebyshev_tables.py` from the repository root.
"""

import textwrap
from pathlib import Path

import mpmath as mp

mp.mp.dps = 60
NODES = 96
SMALLEST = 1e-19


def stirling(u):
    """Stirling's remainder at x = 1 / u, over u."""
    x = 1 / u
    return x * (mp.loggamma(x + 1) - (x + 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def log_factorial(x):
    """log(x!) / x."""
    return mp.loggamma(1 + x) / x


def hazard_excess(u):
    """The normal hazard at x = 4 / u - 4, minus x, over u."""
    x = 4 / u - 4
    return (mp.npdf(x) / mp.ncdf(-x) - x) / u


def log1p_ratio(x):
    """log(1 + x) / x."""
    return mp.log1p(x) / x


def log1p_excess(u):
    """(log(1 + x) - x) / x^2 at x = (2 u - 1) / 3."""
    x = (2 * u - 1) / 3
    return (mp.log1p(x) - x) / x**2


def student_large(u):
    """log(Gamma(h + 1/2) / (Gamma(h) sqrt(h))) at h = 1 / (2 u), over u."""
    h = 1 / (2 * u)
    return (mp.loggamma(h + 0.5) - mp.loggamma(h) - mp.log(h) / 2) / u


def student_small(df):
    """The same logarithm at h = df / 2, minus log(df) / 2."""
    return student_large(1 / df) / df - mp.log(df) / 2


def series(function):
    angles = [mp.pi * (j + 0.5) / NODES for j in range(NODES)]
    values = [function((1 + mp.cos(angle)) / 2) for angle in angles]
    terms = [
        2 * mp.fdot(values, [mp.cos(k * angle) for angle in angles]) / NODES for k in range(NODES)
    ]
    terms[0] /= 2
    while abs(terms[-1]) < SMALLEST:
        terms.pop()
    return [float(term) for term in terms]


def main():
    text = (
        '"""Chebyshev series on [0, 1], written by `tools/chebyshev_tables.py`."""\n\n# fmt: off\n'
    )
    functions = stirling, log_factorial, hazard_excess, log1p_ratio, log1p_excess
    for function in (*functions, student_large, student_small):
        body = textwrap.fill(", ".join(map(repr, series(function))) + ",", 96)
        text += f"\n# {function.__doc__}\n{function.__name__.upper()} = (\n"
        text += textwrap.indent(body, "    ") + "\n)\n"
    Path("glmheads/numerics/_tables.py").write_text(text)


if __name__ == "__main__":
    main()
