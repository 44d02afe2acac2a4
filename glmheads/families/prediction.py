"""`Prediction`: one predictive distribution per example."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.lib.array_utils import normalize_axis_index

from glmheads.arrays import Data, Shape, as_array, check_range, float_type, is_traced, stage
from glmheads.domains import CLOSED_UNIT, Domain, Vectors
from glmheads.families import distribution
from glmheads.families.censored import Censored, as_targets
from glmheads.families.distribution import Params
from glmheads.links import Identity, Linked
from glmheads.losses import routes
from glmheads.losses.rules import spread
from glmheads.numerics.elementary import log
from glmheads.numerics.probability import swap
from glmheads.numerics.sharding import auto_sharded

if TYPE_CHECKING:
    from glmheads.families.base import Family


def link_up(family: "Family", etas: dict[str, Array], trials: Array | None) -> Params:
    """Pairs each predictor with its link, as formulas take them, and adds the fixed parameters."""
    first, p = family.parameters[0], {}
    like = etas[first.name]
    for one in family.parameters:
        if one.name in etas:
            p[one.name] = Linked(etas[one.name], one.link)
        else:
            shape = like.shape[: like.ndim - first.rank] + one.fixed_shape + one.components
            p[one.name] = Linked(
                jnp.broadcast_to(one.fixed_eta(like.dtype), shape), one.link, one.fixed
            )
    return p if trials is None else p | {"trials": Linked(trials, Identity())}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Linear predictors with their family: a pytree that indexes along its batch axes.

    A head returns one, as do `family.from_eta` and `family.from_params`. An argument of a method
    is a scalar or has at least the batch's rank, so several quantiles are `q[:, None]`.

    Attributes:
        family: The distribution that the predictors describe.
        stored: The predictors that are arrays: all but those of fixed parameters with no offset.
        trials: The numbers of trials, for the families that have them.
    """

    family: "Family" = dataclasses.field(metadata={"static": True})
    stored: dict[str, Array]
    trials: Array | None = None

    @functools.cached_property
    def compact(self) -> dict[str, Array]:
        """`stored`, with length 1 on the batch axes along which a predictor is known to be shared.

        This spares a loss the work of treating a learned parameter as one per example.
        """
        return self.stored

    def sharing(self, shared: dict[str, Array]) -> "Prediction":
        """Records which predictors are broadcasts. Any copy forgets that, and so stays right."""
        vars(self)["compact"] = self.stored | shared
        return self

    @property
    def etas(self) -> dict[str, Array]:
        """Every parameter's linear predictor, by name."""
        return {name: one.eta for name, one in link_up(self.family, self.stored, None).items()}

    @property
    def eta(self) -> Array:
        """The first parameter's linear predictor."""
        return self.stored[self.family.parameters[0].name]

    @property
    def params(self) -> dict[str, Array]:
        """Every parameter on its natural scale, by name."""
        values = self.apply(_natural)
        return {name: values[name] for name in self.family.parameter_names}

    @property
    def shape(self) -> Shape:
        """The batch's shape, without class and component axes."""
        return self.eta.shape[: self.eta.ndim - self.family.parameters[0].rank]

    @property
    def classes(self) -> int | None:
        """The number of classes, for the families that have them."""
        return self.family.count_classes({name: eta.shape for name, eta in self.stored.items()})

    def replace(self, **etas: Data) -> "Prediction":
        """A copy with some linear predictors replaced."""
        return self.family.from_eta(self.stored | etas, trials=self.trials)

    def mean(self) -> Array:
        """The expected value; for classes, their probabilities. It is inf or NaN if none exists."""
        return self.apply(_mean)

    def variance(self) -> Array:
        """The variance; for classes, that of each one's share. It is inf or NaN if none exists."""
        return self.apply(_variance)

    def stddev(self) -> Array:
        """The standard deviation."""
        return jnp.sqrt(self.variance())

    def median(self) -> Array:
        """The quantile at 1/2."""
        return self.quantile(0.5)

    def mode(self) -> Array:
        """The likeliest value. A point mass counts as likelier than any density."""
        return self.apply(_mode)

    def log_prob(self, y: Data) -> Array:
        """The log density or log mass, which is -inf outside the support. `y` may be `Censored`."""
        y = as_targets(y)
        return self.apply(distribution.log_prob, y, vectors=self._holds_vectors(y), single=True)

    def log_cdf(self, y: Data) -> Array:
        """log P(Y <= y), accurate far into both tails."""
        return self.apply(_log_cdf, as_array(y, "y"), single=True)

    def log_survival(self, y: Data) -> Array:
        """log P(Y > y), accurate far into both tails."""
        return self.apply(_log_survival, as_array(y, "y"), single=True)

    def cdf(self, y: Data) -> Array:
        """P(Y <= y)."""
        return self.apply(_cdf, as_array(y, "y"), single=True)

    def survival(self, y: Data) -> Array:
        """P(Y > y)."""
        return self.apply(_survival, as_array(y, "y"), single=True)

    def quantile(self, q: Data) -> Array:
        """The smallest value at which the cdf reaches `q`."""
        return self.apply(_quantile, _level(q, "q"), single=True)

    def interval(self, mass: Data) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval that holds at least this mass."""
        mass = _level(mass, "mass")
        return _interval(self, stage(mass, float_type([self.eta, mass])))

    def sample(self, key: Array, sample_shape: int | Shape = ()) -> Array:
        """Random draws, with `sample_shape` before the batch's. Labels are integers."""
        return _sample(self, key, tuple(np.atleast_1d(sample_shape).astype(int).tolist()))

    def mix(self, axis: int = 0) -> "Prediction":
        """Turns an ensemble's predictions, stacked along a batch axis, into their equal mixture."""
        from glmheads.families.mixture import Mixture  # It builds on this module.

        axis = normalize_axis_index(axis, len(self.shape))
        etas = {name: jnp.moveaxis(eta, axis, -1) for name, eta in self.stored.items()}
        trials = self.trials
        if trials is not None:
            trials, most = trials.min(axis), trials.max(axis)
            if not is_traced(trials) and (trials != most).any():
                raise ValueError("The members of a mixture need the same `trials`.")
            trials = jnp.where(trials == most, trials, jnp.nan)
        return Prediction(Mixture(self.family, self.shape[axis], "equal"), etas, trials)

    def apply(
        self,
        function: Callable[..., Any],
        y: Any = None,
        *,
        vectors: bool = False,
        single: bool = False,
    ) -> Any:
        """Calls `function(family, p)` or `function(family, p, y)`, jitted and broadcast.

        A function that gives a `single` float for each example may take a faster route.
        """
        dtype = float_type([self.eta, *jax.tree.leaves(y)])
        shape = y.shape if isinstance(y, Censored) else np.shape(y)
        own = shape[: len(shape) - vectors]
        if 0 < len(own) < len(self.shape) or not _broadcasts(own, self.shape):
            raise ValueError(
                f"An argument of shape {shape} does not fit a prediction of shape {self.shape}. "
                "Give a scalar, one value per example, or several on a new first axis, as in "
                f"`q[:{', None' * len(self.shape)}]`."
            )
        y = jax.tree.map(lambda x: stage(x, dtype), y)
        return _apply(
            function, self, y, np.broadcast_shapes(own, self.shape), dtype, vectors, single
        )

    def _holds_vectors(self, y: Any) -> bool:
        if isinstance(y, Censored) or not self.family.takes_vectors:
            return False
        fits = np.shape(y)[-1:] == (self.classes,)
        if isinstance(self.family.support, Vectors):
            if not fits:
                raise ValueError(
                    f"Expected {self.classes} classes on the last axis of {np.shape(y)}."
                )
            return True
        if not fits or y.ndim <= len(self.shape) or not _broadcasts(y.shape[:-1], self.shape):
            return False
        # Where the shape could be either, integers are labels, as `sample` returns them.
        return not (jnp.issubdtype(y.dtype, jnp.integer) and _broadcasts(y.shape, self.shape))

    def __getitem__(self, index: Any) -> "Prediction":
        index = index if isinstance(index, tuple) else (index,)
        index = tuple(
            np.asarray(i) if hasattr(i, "__len__") and not isinstance(i, Array) else i
            for i in index
        )
        rank = len(self.shape)
        return jax.tree.map(lambda x: x[index + (slice(None),) * (x.ndim - rank)], self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar prediction has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Prediction"]:
        return (self[i] for i in range(len(self)))

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError(
            "A Prediction is a distribution, not an array. Use `pred.mean()` or `pred.eta`."
        )

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(x, 'shape', x)}" for name, x in self.stored.items())
        return f"Prediction({self.family}, {shown})"


def _broadcasts(a: Shape, b: Shape) -> bool:
    return all(n == m or 1 in (n, m) for n, m in zip(a[::-1], b[::-1], strict=False))


def _level(data: Data, name: str) -> Any:
    level = as_array(data, name)
    check_range(name, level, CLOSED_UNIT)
    return level


def _widened(pred: Prediction, batch: Shape, dtype: np.dtype) -> Params:
    return link_up(pred.family, *spread((pred.stored, pred.trials), batch, dtype))


def _of_rank(pred: Prediction, rank: int) -> Prediction:
    return pred[(None,) * (rank - len(pred.shape))]


@functools.partial(jax.jit, static_argnums=(0, 3, 4, 5, 6))
def _apply(
    function: Callable[..., Any],
    pred: Prediction,
    y: Any,
    batch: Shape,
    dtype: np.dtype,
    vectors: bool,
    single: bool,
) -> Any:
    def call(pred: Prediction, y: Any) -> Any:
        y = jax.tree.map(lambda x: lax.broadcast_to_rank(x, len(batch) + vectors), y)
        leaves, structure = jax.tree.flatten((_of_rank(pred, len(batch)), y))

        def values(shape: Shape, parts: list[Array]) -> Any:
            pred, y = jax.tree.unflatten(structure, parts)
            targets = [] if y is None else [spread(y, shape, dtype)]
            return function(pred.family, _widened(pred, shape, dtype), *targets)

        leaves = [x.astype(dtype) for x in leaves]
        # Several levels for every example share arithmetic, which a grid would repeat.
        if single and pred.shape in ((), batch):
            return routes.each(values, batch, leaves, "heavy")
        return values(batch, leaves)

    rank = len(pred.shape)
    return auto_sharded(call, (pred, y), pred.eta, rank, len(batch) - rank)


def _natural(family: "Family", p: Params) -> dict[str, Array]:
    return {one.name: one.to_value(p[one.name].eta) for one in family.parameters}


@functools.partial(jax.jit, static_argnums=2)
def _sample(pred: Prediction, key: Array, sample_shape: Shape) -> Array:
    def draw(pred: Prediction, key: Array) -> Array:
        batch = sample_shape + pred.shape
        family, p = pred.family, _widened(_of_rank(pred, len(batch)), batch, pred.eta.dtype)
        return _as_labels(family, p, family.elements.nearest(family.sample(p, key)))

    return auto_sharded(draw, (pred, key), pred.eta, len(pred.shape), len(sample_shape))


def _as_labels(family: "Family", p: Params, y: Array) -> Array:
    labelled = family.classes(p) is not None and isinstance(family.support, Domain)
    return y.astype(jnp.int32) if labelled else y


def _mean(family: "Family", p: Params) -> Array:
    return family.mean(p)


def _variance(family: "Family", p: Params) -> Array:
    return family.variance(p)


def _mode(family: "Family", p: Params) -> Array:
    return _as_labels(family, p, family.mode(p))


def _log_cdf(family: "Family", p: Params, y: Array) -> Array:
    return distribution.log_tails(family, p, y)[0]


def _log_survival(family: "Family", p: Params, y: Array) -> Array:
    return distribution.log_tails(family, p, y)[1]


def _cdf(family: "Family", p: Params, y: Array) -> Array:
    return jnp.exp(_log_cdf(family, p, y))


def _survival(family: "Family", p: Params, y: Array) -> Array:
    return jnp.exp(_log_survival(family, p, y))


def _quantile(family: "Family", p: Params, q: Array) -> Array:
    return distribution.quantile(family, p, (log(q), jnp.log1p(-q)))


def _end(family: "Family", p: Params, signed_mass: Array) -> Array:
    """The lower end of a central interval if the mass is negated, and otherwise the upper."""
    upper = ~jnp.signbit(signed_mass)
    tail = (1 - jnp.where(upper, signed_mass, -signed_mass)) / 2
    return distribution.quantile(family, p, swap(upper, log(tail), jnp.log1p(-tail)))


@jax.jit
def _interval(pred: Prediction, mass: Array) -> tuple[Array, Array]:
    mass = jnp.where(mass < 0, jnp.nan, mass)
    return pred.apply(_end, -mass, single=True), pred.apply(_end, mass, single=True)
