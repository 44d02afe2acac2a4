"""The Flax NNX layer."""

import dataclasses
import types
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from glmheads.arrays import Data
from glmheads.families import Family, Prediction, get_family
from glmheads.families.base import LinkChoice
from glmheads.fitting.data import Companions, Targets
from glmheads.heads import calibration, core, quantiles, solving
from glmheads.losses.rules import Rules

_NO_METADATA: Mapping[str, Any] = types.MappingProxyType({})


class Units(nnx.Variable):
    """A head's shift or unit: saved in checkpoints, but out of the optimizer's reach."""


class GLMHead(nnx.Module):
    """An output layer that returns a `Prediction`. `make_head` supplies its family.

    For each parameter, eta = shift + unit * (features @ kernel + bias) + offset.

    Args:
        family: The target's distribution.
        in_features: The length of the features' last axis.
        out_features: None for one target per example, k for k independent targets, or the number
            of classes for a family that has them.
        rngs: The random streams for the initializers.
        init_from: Training targets, or a `Targets`. The head then starts at their best constant
            prediction, and trains in units of their spread.
        use_bias: Whether predicted parameters have a trainable bias.
        dtype: The type in which features and kernels are multiplied. Sums are at least float32.
        param_dtype: The type in which kernels and biases are stored.
        precision: The precision of the matrix product, as in `jax.numpy.matmul`. By default it
            is the highest for a head with under 256 predictors, and JAX's own for a wider one.
        kernel_init: The kernels' initializer.
        bias_init: The biases' initializer.
        kernel_metadata: Metadata for each kernel, such as its sharding.
        bias_metadata: Metadata for each bias, shift and unit.

    Attributes:
        kernel: By parameter name, `(in_features, width)` for each predicted parameter.
        bias: By parameter name, `(width,)` for each predicted or learned parameter.
        shift: By parameter name, `(width,)`. It is not an `nnx.Param`.
        unit: By parameter name, `(width,)`. It is not an `nnx.Param`.
    """

    def __init__(
        self,
        family: str | Family,
        in_features: int,
        out_features: int | None = None,
        *,
        rngs: nnx.Rngs,
        init_from: Data | Targets | None = None,
        use_bias: bool = True,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        precision: Any = None,
        kernel_init: jax.nn.initializers.Initializer = jax.nn.initializers.zeros,
        bias_init: jax.nn.initializers.Initializer = jax.nn.initializers.zeros,
        kernel_metadata: Mapping[str, Any] = _NO_METADATA,
        bias_metadata: Mapping[str, Any] = _NO_METADATA,
    ) -> None:
        self.layout = core.Layout(get_family(family), out_features, use_bias, dtype, precision)

        def params(shapes: dict[str, Any], init: Any, metadata: Mapping[str, Any]) -> Any:
            values = {
                name: init(rngs.params(), shape, param_dtype) for name, shape in shapes.items()
            }
            return nnx.data({name: nnx.Param(value, **metadata) for name, value in values.items()})

        def units(values: dict[str, Any]) -> Any:
            stored = {
                name: jnp.asarray(x, core.storage_type(param_dtype)) for name, x in values.items()
            }
            return nnx.data({name: Units(value, **bias_metadata) for name, value in stored.items()})

        start = self.layout.start(init_from)
        self.kernel = params(self.layout.kernel_shapes(in_features), kernel_init, kernel_metadata)
        self.bias = params(self.layout.bias_shapes(), bias_init, bias_metadata)
        self.shift, self.unit = units(start.shift), units(start.unit)

    @property
    def family(self) -> Family:
        """The target's distribution."""
        return self.layout.family

    def arrays(self) -> core.Arrays:
        """The current values of the head's variables."""
        groups = (self.kernel, self.bias, self.shift, self.unit)
        return core.Arrays(*({name: v[...] for name, v in group.items()} for group in groups))

    def __call__(
        self, features: Data, *, offset: Any = None, trials: Data | None = None
    ) -> Prediction:
        """Predicts a distribution for each row of features.

        Args:
            features: An array of shape `(..., in_features)`.
            offset: Added to the first predictor, or a dict of offsets by parameter name.
            trials: The numbers of trials, for the families that have them.
        """
        return core.predict(self.layout, self.arrays(), features, offset, trials)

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
        return core.nll(
            self.layout, self.arrays(), features, y, offset=offset, trials=trials, **rules
        )


class QuantileHead(GLMHead):
    """An output layer that returns quantiles, with the levels on a last axis."""

    def __call__(self, features: Data, *, offset: Any = None) -> Array:  # type: ignore[override]
        """Predicts the quantiles for each row of features. An offset shifts them all."""
        return quantiles.quantiles_of(super().__call__(features, offset=offset))


@dataclasses.dataclass(frozen=True)
class _Layer:
    """Builds a head of one family. It compares and pickles by value."""

    module: type[GLMHead]
    family: Family

    def __call__(self, in_features: int, out_features: int | None = None, **options: Any) -> Any:
        core.refuse_call("layer(in_features, rngs=nnx.Rngs(0))", in_features, out_features)
        return self.module(self.family, in_features, out_features, **options)


def make_head(family: str | Family, link: LinkChoice = None, **options: Any) -> core.Pair[GLMHead]:
    """Returns an NNX output layer and its matching negative log-likelihood.

    Args:
        family: A family or its name.
        link: The first parameter's link, `"canonical"`, or a dict of links by parameter name.
        **options: For each parameter after the first: `"learned"`, `"predicted"` or a fixed value.
            Also the family's constants, such as `delta`.

    Returns:
        The pair `(layer, nll)`. `layer` takes the arguments of `GLMHead` after the family.
    """
    built = get_family(family, link, **options)
    return core.Pair(_Layer(GLMHead, built), built.nll)


def make_quantile_head(levels: Sequence[float]) -> quantiles.QuantilePair[QuantileHead]:
    """Returns an NNX layer whose quantiles cannot cross, and their mean pinball loss.

    Args:
        levels: Increasing numbers between 0 and 1.

    Returns:
        The pair `(layer, loss)`. `layer` takes the arguments of `GLMHead` after the family, and
        `loss(quantiles, y)` takes the keywords of every loss.
    """
    family = quantiles.Quantiles(levels)
    return quantiles.QuantilePair(
        _Layer(QuantileHead, family), quantiles.MeanPinball(family.levels)
    )


def refit(
    head: GLMHead,
    features: Data,
    y: Data,
    *,
    l2: float = 0.0,
    **companions: Unpack[Companions],
) -> None:
    """Solves the first parameter's kernel and bias exactly, in place, on the training data.

    Dispersions stay as they are, since a network overfits its training residuals. On failure the
    head is unchanged. The keywords are those of `fit`.
    """
    _write(head, solving.refit(*_read(head), features, Targets(y, **companions), l2))


def calibrate(
    head: GLMHead,
    features: Data,
    y: Data,
    **companions: Unpack[Companions],
) -> None:
    """Solves the other parameters' biases or a classifier's temperature, in place.

    Give it held-out data. If the head's arrays and the features have an ensemble's members on
    their first axis, it sets the one change of dispersion that suits their mixture.

    On failure the head is unchanged. The keywords are those of `fit`.
    """
    _write(head, calibration.calibrate(*_read(head), features, Targets(y, **companions)))


def _read(head: GLMHead) -> tuple[core.Layout, core.Arrays]:
    if not isinstance(head, GLMHead):
        raise TypeError(
            f"Expected an NNX head, such as `model.head`, but got {type(head).__name__}. "
            "For Linen, use `gh.linen.refit(head, variables, ...)` and `gh.linen.calibrate`."
        )
    return head.layout, head.arrays()


def _write(head: GLMHead, arrays: core.Arrays) -> None:
    for variables, values in ((head.kernel, arrays.kernel), (head.bias, arrays.bias)):
        for name, variable in variables.items():
            variable[...] = solving.like(variable[...], values[name])
