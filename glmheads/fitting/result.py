"""What `fit` returns."""

import dataclasses
import math
import statistics
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from glmheads import links
from glmheads.arrays import Data, check_range
from glmheads.domains import UNIT
from glmheads.families import Family, Prediction
from glmheads.fitting.design import read_features
from glmheads.fitting.precision import eager_float64


class Text(str):
    """A string that a notebook or prompt shows as it would be printed."""

    def __repr__(self) -> str:
        return self


def text_table(header: list[str], rows: list[list[str]]) -> str:
    """Lays out cells in columns: the first flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in [header, *rows]
    )
    return "\n".join(lines)


@dataclasses.dataclass(frozen=True, repr=False)
class FitResult:
    """A maximum-likelihood fit. Its arrays are NumPy float64.

    Attributes:
        family: The distribution.
        columns: The names of the features.
        coef: By parameter name, on the link scale: the intercept, then one row per column. Learned
            cutpoints are the cutpoints themselves.
        stderr: The standard errors, shaped like `coef`.
        covariance: That of all of `coef`, flattened and joined in order.
        log_likelihood: The maximum, without any penalty.
        deviance: The summed unit deviance, or NaN for a model that has none.
        parameter_count: The number of free coefficients.
        weight: The total weight of the rows, which is their number by default.
        converged: False if a parameter's best value is at a limit, such as a dispersion of 0. Its
            standard error is then infinite. Any other failure raises instead.
    """

    family: Family
    columns: list[str]
    coef: dict[str, np.ndarray]
    stderr: dict[str, np.ndarray]
    covariance: np.ndarray
    log_likelihood: float
    deviance: float
    parameter_count: int
    weight: float
    converged: bool

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * self.parameter_count - 2 * self.log_likelihood

    def _features(self, X: Data | None) -> np.ndarray:
        matrix, names = read_features(X)
        if hasattr(X, "columns") and set(self.columns) <= set(names):
            matrix = matrix[:, [names.index(name) for name in self.columns]]
        elif len(names) != len(self.columns) or (
            hasattr(X, "columns") and self.columns[:1] != ["x0"]
        ):
            raise ValueError(f"The fit has the columns {self.columns}, but `X` has {names}.")
        return matrix

    def _etas(self, X: Data | None) -> dict[str, np.ndarray]:
        matrix, etas = self._features(X), {}
        for one in self.family.parameters:
            if (coef := self.coef.get(one.name)) is None:
                continue
            if one.mode == "predicted":
                eta = coef[0] + np.tensordot(matrix, coef[1:], 1)
                etas[one.name] = eta[0] if X is None else eta
            elif isinstance(one.link, links.Ordered):
                etas[one.name] = np.concatenate([coef[:1], np.log(np.diff(coef, axis=0))])
            else:
                etas[one.name] = coef[0]
        return etas

    def predict(self, X: Data | None, offset: Any = None, trials: Data | None = None) -> Prediction:
        """The fitted distribution of each row. A frame's columns are matched by name."""
        etas, first = self._etas(X), self.family.parameters[0]
        if X is None and offset is not None:
            # With no features, the offsets say how many rows there are.
            rows = max(
                np.shape(x)[:1] for x in jax.tree.leaves(offset, lambda x: not isinstance(x, dict))
            )
            etas[first.name] = np.broadcast_to(etas[first.name], rows + etas[first.name].shape)
        return self.family.from_eta(etas, offset=offset, trials=trials)

    def band(
        self, X: Data | None, mass: float = 0.95, offset: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise confidence limits for the first parameter, on its natural scale.

        On a network's features this is the last-layer Laplace approximation. It says how well the
        parameter is known; `predict(X).interval(mass)` says where a new target will fall.
        """
        check_range("mass", mass, UNIT)
        first, reach = self.family.parameters[0], statistics.NormalDist().inv_cdf((1 + mass) / 2)
        coef, matrix = self.coef[first.name], self._features(X)
        x, width = np.c_[np.ones(len(matrix)), matrix], coef[0].size
        own = self.covariance[: coef.size, : coef.size].reshape(len(coef), width, len(coef), width)
        covariance = np.einsum("ni,iajb,nj->nab", x, own, x, optimize=True)
        with eager_float64():
            pred = self.predict(X, offset)
            eta, link = np.asarray(pred.eta), first.link
            variance = np.einsum("naa->na", covariance)
            if isinstance(link, links.Softmax):
                if first.components:
                    raise TypeError("A mixture of classes has no confidence band.")
                # Each class against the rest, on the logit scale.
                share, link = link.probability(jnp.asarray(eta)), links.Logit()
                p, q = np.atleast_2d(share.p), np.atleast_2d(share.q)
                slopes = (np.eye(width) - p[:, None]) / q[..., None]
                variance = np.einsum("nka,nab,nkb->nk", slopes, covariance, slopes)
                eta = np.asarray(share.log_p - share.log_q)
            error = reach * np.sqrt(variance).reshape(eta.shape)
            ends = np.asarray(link.inverse(jnp.stack([eta - error, eta + error])))
        return ends.min(0), ends.max(0)

    def summary(self) -> str:
        """A table of the coefficients, with Wald tests."""
        rows = []
        for one in self.family.parameters:
            coef = self.coef.get(one.name, np.zeros(0))
            plain = isinstance(one.link, links.Ordered) and one.mode == "learned"
            for index in np.ndindex(coef.shape):
                value, error = coef[index], self.stderr[one.name][index]
                term = "" if plain else ["(intercept)", *self.columns][index[0]]
                place = list(index if plain else index[1:]) or ""
                if error != 0:  # A pinned coefficient is no estimate.
                    z = value / error
                    cells = (
                        f"{value:.6g}",
                        f"{error:.4g}",
                        f"{z:.2f}",
                        f"{math.erfc(abs(z) / 2**0.5):.2g}",
                    )
                    rows.append([f"{one.name}{place} {term}", *cells])
        deviance = "" if math.isnan(self.deviance) else f", deviance {self.deviance:.7g}"
        return Text(
            f"{self.family}, fitted to {self.weight:,.9g} rows\n"
            f"Log-likelihood {self.log_likelihood:.7g}, AIC {self.aic:.7g}{deviance}\n\n"
            + text_table(["", "estimate", "std. error", "z", "p"], rows)
        )

    def __repr__(self) -> str:
        return str(self.summary())
