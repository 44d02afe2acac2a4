"""One parameter of a family: its range, its link, its shape and how it is set."""

import dataclasses
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from glmheads import links
from glmheads.arrays import Shape, check_range
from glmheads.domains import POSITIVE, REAL, UNIT, Domain
from glmheads.links import Link

Mode = Literal["predicted", "learned", "fixed"]


@dataclasses.dataclass(frozen=True)
class Parameter:
    """Declares a parameter. A family's first one is always predicted.

    Attributes:
        name: The key of its predictor, and the option that sets its mode.
        domain: The values that it may take.
        link: Its link; a family's declaration gives the default.
        mode: Whether it depends on the features, is one trainable value, or is fixed.
        fixed: Its value when it is fixed.
        start: The value from which training starts without data, if a predictor of 0 is poor.
        limits: Bounds on the start that `init_from` picks, where gradients would vanish beyond.
        fixable: The values at which it may be fixed, if not its whole domain.
        vector: The length of its own axis, if it has one: a number, or what that counts.
        components: The lengths of the trailing axes that mixtures have added.
    """

    name: str
    domain: Domain = POSITIVE
    link: Link = links.Log()
    mode: Mode = "learned"
    fixed: float | tuple[float, ...] | None = None
    start: float | None = None
    limits: tuple[float, float] | None = None
    fixable: Domain | None = None
    vector: int | Literal["classes", "cutpoints"] | None = None
    components: Shape = ()

    @property
    def rank(self) -> int:
        """How many axes follow the batch's."""
        return (self.vector is not None) + len(self.components)

    @property
    def fixed_shape(self) -> Shape:
        """The shape of the fixed value."""
        return (len(self.fixed),) if isinstance(self.fixed, tuple) else ()

    def vector_shape(self, classes: int | None) -> Shape:
        """The axes that follow the batch's, without those of mixture components."""
        if not isinstance(self.vector, str):
            return () if self.vector is None else (self.vector,)
        assert classes is not None
        return (classes - (self.vector == "cutpoints"),)

    def shape(self, classes: int | None) -> Shape:
        """The axes that follow the batch's."""
        return self.vector_shape(classes) + self.components

    def classes(self, shape: Shape) -> int | None:
        """The number of classes that a predictor of this shape implies, if it implies any."""
        if not isinstance(self.vector, str) or len(shape) < self.rank:
            return None
        return shape[-self.rank] + (self.vector == "cutpoints")

    def to_eta(self, value: jax.Array) -> jax.Array:
        """The predictor of natural values."""
        return self._along_vector(self.link, value)

    def to_value(self, eta: jax.Array) -> jax.Array:
        """The natural values of a predictor."""
        return self._along_vector(self.link.inverse, eta)

    def _along_vector(self, function: Any, x: jax.Array) -> jax.Array:
        if self.vector is None:
            return function(x)
        return jnp.moveaxis(function(jnp.moveaxis(x, -self.rank, -1)), -1, -self.rank)

    def fixed_eta(self, dtype: np.dtype) -> jax.Array:
        """The predictor of the fixed value, with an axis of length 1 for each component axis."""
        eta = self.link(jnp.asarray(self.fixed, dtype))
        return eta.reshape(eta.shape + (1,) * len(self.components))

    def start_eta(self) -> float:
        """A valid predictor to start from, which is 0 wherever 0 will do."""
        if self.vector is not None:
            return 0.0
        low = max(self.domain.low, self.link.range.low)
        inner = Domain(low, min(self.domain.high, self.link.range.high))
        if self.start is None and inner.contains(float(self.link.inverse(jnp.zeros(())))):
            return 0.0
        value = self.start if self.start is not None else inner.middle or 1.0
        return float(self.link(jnp.asarray(value)))

    def describe(self, default_link: Link) -> str:
        """How it is set, as its option would say it, and its link if that is not the default."""
        text = f"{self.name}={self.fixed if self.mode == 'fixed' else self.mode}"
        return text if self.link == default_link else f"{text} [{self.link.name}]"

    def with_setting(self, setting: Any) -> "Parameter":
        """Applies the option of this parameter's name."""
        if isinstance(setting, str) and setting in ("learned", "predicted"):
            return dataclasses.replace(self, mode=setting)  # type: ignore[arg-type]
        wanted = "a number" if self.vector is None else "a sequence of numbers"
        if (
            setting is None
            or isinstance(setting, str | bool)
            or np.ndim(setting) != (self.vector is not None)
        ):
            raise ValueError(
                f"`{self.name}` is 'learned', 'predicted' or {wanted}, not {setting!r}."
            )
        self.check(setting, self.fixable or self.domain)
        values = np.asarray(setting, float).tolist()
        return dataclasses.replace(
            self, mode="fixed", fixed=tuple(values) if self.vector else values
        )

    def check(self, value: Any, domain: Domain) -> None:
        """Requires concrete values to lie in a domain and, as a vector, to suit the link."""
        check_range(self.name, value, domain)
        if self.vector is None or isinstance(value, jax.core.Tracer) or np.ndim(value) < self.rank:
            return
        vectors = np.moveaxis(np.asarray(value, float), -self.rank, -1)
        if isinstance(self.vector, int) and vectors.shape[-1] != self.vector:
            raise ValueError(f"`{self.name}` needs {self.vector} values, got {vectors.shape[-1]}.")
        if isinstance(self.link, links.Ordered) and (np.diff(vectors) <= 0).any():
            raise ValueError(f"`{self.name}` must be increasing.")
        if isinstance(self.link, links.Softmax) and (abs(vectors.sum(-1) - 1) > 2**-7).any():
            raise ValueError(f"`{self.name}` must sum to 1. For logits, use `from_eta`.")

    def with_link(self, link: str | Link, owner: str) -> "Parameter":
        """Applies a link, or refuses one that makes no sense here."""
        link = links.get_link(link)
        if not self._suits(link):
            valid = [name for name, named in links.LINKS.items() if self._suits(named)]
            raise ValueError(
                f"The {link.name} link makes no sense for `{self.name}` of {owner}, which takes "
                f"{self.domain}. The valid links are: {', '.join(valid or [self.link.name])}."
            )
        if self.vector is None and link.bounded and self.domain != REAL:
            onto = Domain(self.domain.low, self.domain.high)
            link = link if link.range == onto else links.Rescaled(link, onto)
        return dataclasses.replace(self, link=link)

    def _suits(self, link: Link) -> bool:
        if self.vector is not None or isinstance(link, links.Softmax | links.Ordered):
            return link == self.link
        if math.isinf(self.domain.high):
            return self.domain == REAL or not link.bounded
        # Log and identity give a probability's relative risks and risk differences.
        return link.bounded or (self.domain == UNIT and link in (links.Log(), links.Identity()))


def real(name: str) -> Parameter:
    """A parameter on the whole line, with the identity link."""
    return Parameter(name, REAL, links.Identity())


def probability(name: str, **fields: Any) -> Parameter:
    """A parameter between 0 and 1, with the logit link."""
    return Parameter(name, UNIT, links.Logit(), **fields)


def class_probabilities(name: str) -> Parameter:
    """One probability per class, with the softmax link."""
    return Parameter(name, UNIT, links.Softmax(), vector="classes")
