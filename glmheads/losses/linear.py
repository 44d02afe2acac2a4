"""The cross-entropy of a linear layer, for vocabularies too large to hold as logits."""

import dataclasses
import functools
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from glmheads import domains
from glmheads.arrays import Data, Shape, as_array, check_range, check_shape, float_type, stage
from glmheads.domains import CLOSED_UNIT, NON_NEGATIVE, POSITIVE, Domain
from glmheads.losses import rules
from glmheads.losses.blockwise import Batch, linear_loss
from glmheads.losses.catalogue import class_batch
from glmheads.losses.classification import smoothed_cross_entropy
from glmheads.numerics.elementary import tanh
from glmheads.numerics.fusion import fence
from glmheads.numerics.softmax import label_loss, one_hot, pick, shift, softmax_cross_entropy


def project(features: Array, kernel: Array, precision: Any, dtype: np.dtype) -> Array:
    """features @ kernel in their own type, with sums in `dtype`."""
    return jnp.matmul(features, kernel, precision=precision, preferred_element_type=dtype)


def _logits(precision: Any, features: Array, kernel: Array, unit: Array, bias: Array) -> Array:
    product = project(features, kernel, precision, bias.dtype)
    return product * jnp.broadcast_to(unit, product.shape) + jnp.broadcast_to(bias, product.shape)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def softmax_layer_loss(
    precision: Any, features: Array, kernel: Array, unit: Array, bias: Array, y: Array
) -> Array:
    """The cross-entropy of unit * (features @ kernel) + bias, for labels y and a positive unit."""
    return softmax_cross_entropy(_logits(precision, features, kernel, unit, bias), y)


def _softmax_layer_loss_jvp(precision: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Normalises the features, not the logits, so that those are written only twice."""
    features, kernel, unit, bias, y = primals
    of_features, of_kernel, of_unit, of_bias, _ = tangents
    product, index = (
        project(features, kernel, precision, bias.dtype),
        y.astype(jnp.int32).clip(0, len(bias) - 1),
    )
    logits = _logits(precision, *primals[:4])
    peak = fence(lax.stop_gradient(logits).max(-1, keepdims=True))
    own = shift(pick(product, y) * unit[index] + bias[index], peak[..., 0])
    # The unit goes into the exponent, so that this one array serves every product below.
    exponents = shift(logits, peak) + jnp.broadcast_to(jnp.log(unit), logits.shape)
    pulls = jnp.exp(jnp.where(one_hot(y, logits), -jnp.inf, exponents))
    rest = jnp.matmul(pulls, 1 / unit, precision="highest")
    value, total = label_loss(own, rest)
    pulls = jnp.put_along_axis(
        pulls, index[..., None], -(rest * unit[index])[..., None], -1, inplace=False
    )

    def back(matrix: Array) -> Array:
        factors = pulls.astype(kernel.dtype), matrix
        return jnp.einsum(
            "...k,dk->...d", *factors, precision=precision, preferred_element_type=bias.dtype
        )

    step = jnp.zeros_like(value)
    if isinstance(of_features, Array):
        step += (of_features * back(kernel)).sum(-1)
    if isinstance(of_kernel, Array):
        step += (features * back(of_kernel)).sum(-1)
    if isinstance(of_bias, Array):
        step += jnp.matmul(pulls, of_bias / unit, precision="highest")
    if isinstance(of_unit, Array):
        step += jnp.matmul(pulls * product, of_unit / unit, precision="highest")
    return value, step / total


softmax_layer_loss.defjvp(_softmax_layer_loss_jvp, symbolic_zeros=True)


@dataclasses.dataclass(frozen=True)
class Labelled(rules.Objective):
    """Applies the rules to losses of labels that are already computed."""

    support: Domain

    def values(self, inputs: Any, targets: Any) -> Array:
        return inputs

    def accepts(self, targets: Any) -> Array:
        return self.support.contains(targets)

    def requirement(self, targets: Any, selected: np.ndarray) -> str:
        return f"The labels are {self.support}."


def reduce_labelled(
    values: Array, y: Array, classes: int, batch: Batch, reduction: rules.Reduction
) -> Array:
    """Masks, weights and reduces the losses of labels."""
    objective = Labelled(domains.labels(classes))
    return rules.reduced(
        objective, values, y, batch.weights, batch.where, values.shape, values.dtype, reduction
    )


@dataclasses.dataclass(frozen=True)
class _CrossEntropy:
    precision: Any
    dtype: np.dtype

    def __call__(self, layer: Any, batch: Batch, shape: Shape, reduction: rules.Reduction) -> Array:
        (kernel, bias), (y, options) = layer, rules.spread(batch.data, shape, self.dtype)
        kind = jnp.promote_types(batch.features.dtype, kernel.dtype)
        features = jnp.broadcast_to(batch.features, shape + kernel.shape[:1]).astype(kind)
        bias = jnp.broadcast_to(jnp.asarray(bias, self.dtype), kernel.shape[1:])
        arrays = features, kernel.astype(kind), jnp.ones_like(bias), bias
        if options:
            values = _with_options(_logits(self.precision, *arrays), y, **options)
        else:
            values = softmax_layer_loss(self.precision, *arrays, y)
        return reduce_labelled(values, y, len(bias), batch, reduction)


def _with_options(
    logits: Array, y: Array, label_smoothing: Any = None, z_loss: Any = None, soft_cap: Any = None
) -> Array:
    if soft_cap is not None:
        logits = soft_cap[..., None] * tanh(logits / soft_cap[..., None])
    values = plain = softmax_cross_entropy(logits, y)
    if label_smoothing is not None:
        values = smoothed_cross_entropy(logits, y, label_smoothing)
    return values if z_loss is None else values + z_loss * (plain + pick(logits, y)) ** 2


def linear_cross_entropy(
    features: Data,
    kernel: Data,
    labels: Data,
    *,
    bias: Data | None = None,
    label_smoothing: Data = 0.0,
    z_loss: Data = 0.0,
    soft_cap: Data | None = None,
    precision: Any = None,
    **keywords: Unpack[rules.Rules],
) -> Array:
    """The cross-entropy of `features @ kernel + bias`, which is computed in blocks and never held.

    Args:
        features: An array of shape `(..., in_features)`.
        kernel: An array of shape `(in_features, classes)`, such as a transposed embedding.
        labels: An array of shape `(...)`.
        bias: An array of shape `(classes,)`.
        label_smoothing: The share of each target that is spread evenly over all classes.
        z_loss: Adds z_loss * logsumexp(logits)^2.
        soft_cap: Replaces the logits by soft_cap * tanh(logits / soft_cap).
        precision: The precision of the matrix products, as in `jax.numpy.matmul`.
        **keywords: `weights`, `where` and `reduction`, as for every loss.
    """
    features, kernel, y = (
        as_array(features, "features"),
        as_array(kernel, "kernel"),
        as_array(labels, "labels"),
    )
    if np.ndim(kernel) != 2 or np.shape(features)[-1:] != kernel.shape[:1]:
        raise ValueError(
            f"`features` of shape {np.shape(features)} need a `kernel` of shape (in_features, "
            f"classes), but it has {np.shape(kernel)}. For an embedding, pass `embedding.T`."
        )
    classes, bias = kernel.shape[1], as_array(0.0 if bias is None else bias, "bias")
    shape = class_batch((*features.shape[:-1], classes), np.shape(y))
    check_shape("labels", np.shape(y), shape, "the features' rows")
    check_shape("bias", np.shape(bias), (classes,), "the classes")
    options = {}
    given = {
        "label_smoothing": (label_smoothing, CLOSED_UNIT),
        "z_loss": (z_loss, NON_NEGATIVE),
        "soft_cap": (soft_cap, POSITIVE),
    }
    for name, (value, domain) in given.items():
        if value is not None and not (
            isinstance(value, float | int) and value == 0 and domain.contains(0)
        ):
            options[name] = as_array(value, name)
            check_shape(name, np.shape(options[name]), shape, "the batch")
            check_range(name, options[name], domain)

    dtype = float_type([features, kernel])
    features, layer, data = jax.tree.map(
        lambda x: stage(x, dtype), (features, (kernel, bias), (y, options))
    )
    weights, where, reduction = rules.checked(
        Labelled(domains.labels(classes)), data[0], shape, dtype, **keywords
    )
    batch = Batch(features, data, weights, where)
    return linear_loss(
        _CrossEntropy(precision, dtype), layer, batch, shape, classes, False, dtype, reduction
    )
