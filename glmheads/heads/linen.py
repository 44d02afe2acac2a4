"""The Flax Linen layer."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads.arrays import Data, as_array
from glmheads.families import Family, Prediction, get_family
from glmheads.families.base import LinkChoice
from glmheads.fitting.data import Companions, Targets
from glmheads.heads import calibration, core, quantiles, solving
from glmheads.losses.rules import Rules


@dataclasses.dataclass(frozen=True, repr=False)
class _Start:
    """What `init_from` reduces to, so that the module hashes and holds no data."""

    shift: tuple[tuple[str, bytes], ...]
    unit: tuple[tuple[str, bytes], ...]

    def __repr__(self) -> str:
        return "<best constant>"


@functools.lru_cache(maxsize=64)
def _default_start(layout: core.Layout) -> Any:
    """Without a `units` collection, every `apply` needs this."""
    return layout.start(None)


class GLMHead(nn.Module, kw_only=True):
    """An output layer that returns a `Prediction`. `make_head` supplies its family.

    Its fields are the arguments of the NNX `GLMHead`, without `in_features` and `rngs`. An
    `out_sharding` in the metadata becomes `nn.with_partitioning`.

    `init_from` creates a `units` collection beside `params`, which `apply` then needs. Any head
    reads that collection when it is given.
    """

    family: Family
    out_features: int | None = None
    init_from: Any = None
    use_bias: bool = True
    dtype: Any = None
    param_dtype: Any = jnp.float32
    precision: Any = None
    kernel_init: jax.nn.initializers.Initializer = jax.nn.initializers.zeros
    bias_init: jax.nn.initializers.Initializer = jax.nn.initializers.zeros
    kernel_metadata: Any = ()
    bias_metadata: Any = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", get_family(self.family))
        for field in ("kernel_metadata", "bias_metadata"):
            metadata = dict(getattr(self, field))
            if metadata.keys() - {"out_sharding"}:
                raise ValueError(f"In Linen, `{field}` takes only 'out_sharding', not {metadata}.")
            object.__setattr__(
                self, field, tuple((key, tuple(names)) for key, names in metadata.items())
            )
        layout = self.layout
        if not isinstance(self.init_from, _Start | None):
            packed = (
                tuple((name, x.tobytes()) for name, x in group.items())
                for group in layout.start(self.init_from)
            )
            object.__setattr__(self, "init_from", _Start(*packed))
        super().__post_init__()

    @property
    def layout(self) -> core.Layout:
        """Everything about the head that is not an array."""
        return core.Layout(
            self.family, self.out_features, self.use_bias, self.dtype, self.precision
        )

    @nn.compact
    def arrays(self, in_features: int) -> core.Arrays:
        """The head's arrays, which the first call creates."""

        def params(group: str, shapes: dict[str, Any], init: Any, metadata: Any) -> dict[str, Any]:
            for _, names in metadata:
                init = nn.with_partitioning(init, names)

            def create(key: Array) -> dict[str, Any]:
                keyed = zip(shapes.items(), jax.random.split(key, len(shapes)), strict=True)
                return {name: init(key, shape, self.param_dtype) for (name, shape), key in keyed}

            if self.has_variable("params", group):
                return dict(nn.unbox(self.get_variable("params", group)))
            return dict(self.param(group, create)) if shapes else {}

        kernel = params(
            "kernel", self.layout.kernel_shapes(in_features), self.kernel_init, self.kernel_metadata
        )
        bias = params("bias", self.layout.bias_shapes(), self.bias_init, self.bias_metadata)
        return core.Arrays(kernel, bias, *self._units())

    def _units(self) -> tuple[dict[str, Any], ...]:
        if not self.has_variable("units", "shift"):
            if self.init_from is None:
                return _default_start(self.layout)
            if not self.is_initializing():
                raise ValueError(
                    "This head was built with `init_from`, so `apply` needs the `units` collection "
                    "that `init` returned: `apply({'params': params, 'units': units}, ...)`."
                )
            dtype = core.storage_type(self.param_dtype)
            for group, packed in vars(self.init_from).items():
                values = {name: jnp.asarray(np.frombuffer(x), dtype) for name, x in packed}
                self.put_variable("units", group, values)
        return tuple(dict(self.get_variable("units", group)) for group in ("shift", "unit"))

    def __call__(
        self, features: Data, *, offset: Any = None, trials: Data | None = None
    ) -> Prediction:
        """Predicts a distribution for each row of features."""
        features = as_array(features, "features")
        arrays = self.arrays((np.shape(features) or (1,))[-1])
        return core.predict(self.layout, arrays, features, offset, trials)

    def nll(
        self,
        features: Data,
        y: Data,
        *,
        offset: Any = None,
        trials: Data | None = None,
        **rules: Unpack[Rules],
    ) -> Array:
        """`nll(head(features), y)`, which also ignores the features of unselected rows."""
        features = as_array(features, "features")
        arrays = self.arrays((np.shape(features) or (1,))[-1])
        return core.nll(self.layout, arrays, features, y, offset=offset, trials=trials, **rules)


class QuantileHead(GLMHead, kw_only=True):
    """An output layer that returns quantiles, with the levels on a last axis."""

    def __call__(self, features: Data, *, offset: Any = None) -> Array:  # type: ignore[override]
        """Predicts the quantiles for each row of features. An offset shifts them all."""
        return quantiles.quantiles_of(super().__call__(features, offset=offset))


@dataclasses.dataclass(frozen=True)
class _Layer:
    """Builds a head of one family. It compares and pickles by value."""

    module: type[GLMHead]
    family: Family

    def __call__(self, *positional: Any, **options: Any) -> Any:
        core.refuse_call("layer()", *positional)
        if positional:
            raise TypeError("A Linen layer takes keywords only, as in `layer(out_features=3)`.")
        return self.module(family=self.family, **options)


def make_head(family: str | Family, link: LinkChoice = None, **options: Any) -> core.Pair[GLMHead]:
    """Returns a Linen output layer and its matching negative log-likelihood.

    The arguments are those of `glmheads.make_head`. `layer` takes the fields of `GLMHead`.
    """
    built = get_family(family, link, **options)
    return core.Pair(_Layer(GLMHead, built), built.nll)


def make_quantile_head(levels: Sequence[float]) -> quantiles.QuantilePair[QuantileHead]:
    """Returns a Linen layer whose quantiles cannot cross, and their mean pinball loss."""
    family = quantiles.Quantiles(levels)
    return quantiles.QuantilePair(
        _Layer(QuantileHead, family), quantiles.MeanPinball(family.levels)
    )


def refit(
    head: GLMHead,
    variables: Mapping[str, Any],
    features: Data,
    y: Data,
    *,
    l2: float = 0.0,
    **companions: Unpack[Companions],
) -> dict[str, Any]:
    """`glmheads.refit` for Linen: returns a copy of the head's own variables, solved."""
    arrays = _read(head, variables)
    return _written(
        variables, solving.refit(head.layout, arrays, features, Targets(y, **companions), l2)
    )


def calibrate(
    head: GLMHead,
    variables: Mapping[str, Any],
    features: Data,
    y: Data,
    **companions: Unpack[Companions],
) -> dict[str, Any]:
    """`glmheads.calibrate` for Linen: returns a copy of the head's own variables, solved."""
    arrays = _read(head, variables)
    return _written(
        variables, calibration.calibrate(head.layout, arrays, features, Targets(y, **companions))
    )


def _read(head: GLMHead, variables: Mapping[str, Any]) -> Any:
    if "kernel" not in variables.get("params", {}):
        raise ValueError(
            "Give the head's own variables: `{collection: tree['head'] for collection, tree in "
            "variables.items()}`, with the head's name in your model."
        )
    return head.apply(variables, 0, method="arrays")


def _written(variables: Mapping[str, Any], arrays: core.Arrays) -> dict[str, Any]:
    params = {
        group: {
            name: jax.tree.map(
                functools.partial(solving.like, value=getattr(arrays, group)[name]), old
            )
            for name, old in values.items()
        }
        for group, values in variables["params"].items()
    }
    return {**variables, "params": params}
