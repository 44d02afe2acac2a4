"""`Family`: what a distribution declares, and what it gets in return."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from glmheads import domains
from glmheads._values import Value, did_you_mean, spelling
from glmheads.arrays import Data, Shape, check_range
from glmheads.domains import Domain, Vectors
from glmheads.families import distribution, integrals, likelihood
from glmheads.families.assembly import assemble, by_parameter
from glmheads.families.censored import Censored
from glmheads.families.distribution import Params
from glmheads.families.parameter import Parameter
from glmheads.families.prediction import Prediction
from glmheads.families.sample import Guess, Sample
from glmheads.links import Identity, Link, Linked
from glmheads.losses.catalogue import as_probabilities
from glmheads.numerics.probability import Tails
from glmheads.numerics.sampling import uniform_tails

LinkChoice = str | Link | Mapping[str, str | Link] | None


class Family(Value, abc.ABC):
    """A distribution for the target, with a link and a mode for each parameter.

    A subclass sets `name`, `support` and `parameters`, and defines `log_density`. The other
    formulas each add the `Prediction` methods that need them. All take `p`, a dict of
    `links.Linked` parameters, and need only hold inside the support.

    Args:
        link: The first parameter's link, `"canonical"`, or a dict of links by parameter name.
        **options: For each parameter after the first: `"learned"`, `"predicted"` or a fixed value.
            Also the family's constants, such as `delta`.

    Attributes:
        name: The name in messages and tables.
        support: The values that the distribution takes.
        parameters: Its parameters, in order.
        constants: Its other options, each with a default and a range. They become attributes.
        targets: The targets that it scores, if those go beyond its support.
        canonical: The link that gives the natural parameter, if there is one.
        atom: Whether a continuous family has a point mass at the lower end of its support.
        takes_trials: Whether it counts outcomes among a given number of trials.
        exact_guess: Whether `guess` is the best constant prediction when there is no offset.
        redundant_intercept: Whether other parameters absorb any shift of the first predictor.
        plain_softmax: Whether its loss is just the softmax cross-entropy, which has a faster form.
        heavy: Whether its density has a long formula.
        iterates: Whether its density may need a loop, as a series or a distribution function does.
    """

    name: str
    support: Domain | Vectors
    parameters: tuple[Parameter, ...]
    constants: ClassVar[Mapping[str, tuple[float, Domain]]] = {}
    targets: Domain | Vectors | None = None
    canonical: Link | None = None
    atom: bool = False
    takes_trials: bool = False
    exact_guess: bool = False
    redundant_intercept: bool = False
    plain_softmax: bool = False
    heavy: bool = False
    iterates: bool = False

    def __init__(self, link: LinkChoice = None, **options: Any) -> None:
        first, *others = self.parameters
        known = [one.name for one in others if one.mode != "fixed"] + list(self.constants)
        for name in options.keys() - set(known):
            choices = f"Its options are: {', '.join(known)}." if known else "It has none."
            raise TypeError(
                f"{self.name} has no option {name!r}.{did_you_mean(name, known)} {choices}"
            )
        for name, (default, domain) in self.constants.items():
            check_range(name, options.get(name, default), domain)
            self._set(**{name: float(options.get(name, default))})
        others = [
            one.with_setting(options[one.name]) if one.name in options else one for one in others
        ]
        self._set(parameters=(dataclasses.replace(first, mode="predicted"), *others))
        chosen = by_parameter(self, link, "`link`")
        self._set(
            parameters=tuple(
                self._linked(one, chosen.get(one.name, one.link)) for one in self.parameters
            )
        )

    def _linked(self, parameter: Parameter, link: str | Link) -> Parameter:
        if not isinstance(link, str) or spelling(link) != "canonical":
            return parameter.with_link(link, self.name)
        if self.canonical is None or parameter is not self.parameters[0]:
            raise ValueError(
                f"`{parameter.name}` of {self} has no canonical link. "
                f"Leave `link` out for the default, {parameter.link.name}."
            )
        return parameter.with_link(self.canonical, self.name)

    # Formulas, which a family defines.

    @abc.abstractmethod
    def log_density(self, p: Params, y: Array) -> Array:
        """The log density, or log mass, with its constants."""

    def mean(self, p: Params) -> Array:
        """The expected value."""
        raise self._lacks("mean")

    def variance(self, p: Params) -> Array:
        """The variance."""
        raise self._lacks("variance")

    def mode(self, p: Params) -> Array:
        """The likeliest value."""
        raise self._lacks("mode")

    def log_tails(self, p: Params, y: Array) -> Tails:
        """log P(Y <= y) and log P(Y > y)."""
        raise self._lacks("log_tails")

    def quantile(self, p: Params, level: Tails) -> Array:
        """The inverse of `log_tails`. By default a root-finder computes it."""
        return distribution.solved_quantile(self, p, level)

    def rough_quantile(self, p: Params, level: Tails) -> Array:
        """Where that root-finder starts. It only affects speed."""
        try:
            return distribution.matched_quantile(self, p, level)
        except NotImplementedError:
            return self.blank(p) + distribution.number_line(self).middle

    def sample(self, p: Params, key: Array) -> Array:
        """One draw per example. By default, the quantile of a uniform draw."""
        return distribution.quantile(self, p, uniform_tails(key, self.blank(p)))

    def log_between(self, p: Params, lower: Array, upper: Array) -> Array:
        """log P(lower <= Y <= upper), for any bounds."""
        return distribution.log_between(self, p, lower, upper)

    def kink(self, p: Params) -> Array | None:
        """Where the density has a corner, if it has one."""
        return None

    def peaks(self, p: Params) -> Array:
        """Points near every local mode, on a new first axis."""
        return self.mode(p)[None]

    def knots(self, p: Params) -> Array:
        """Sorted points on a new first axis, between which the cdf is smooth, for integrals."""
        knots, kink = integrals.quantile_knots(self, p), self.kink(p)
        return knots if kink is None else integrals.with_knot(knots, kink)

    def log_classes(self, p: Params) -> Array | None:
        """Each outcome's log-probability on a last axis, for a family that classifies."""
        return None

    def saturated(self, p: Params, y: Array) -> Params | None:
        """The parameters with the first set to fit y exactly, or None if there is no deviance."""
        first, trials = self.parameters[0], distribution.trials_of(p)
        if first.vector is None:
            return p | {
                first.name: Linked(y if trials is None else y / jnp.maximum(trials, 1), Identity())
            }
        shares = as_probabilities(y, p[first.name].eta)
        return p | {
            first.name: Linked(jnp.log(shares + ~shares.any(-1, keepdims=True)), first.link)
        }

    def dispersion(self, p: Params) -> Array | float:
        """The factor phi by which a classical GLM scales its variance function."""
        return 1.0

    def largest(self, classes: int | None, trials: Array | None) -> Array | float:
        """The upper end of a scalar support."""
        assert isinstance(self.support, Domain)
        return self.support.high if classes is None else min(self.support.high, classes - 1)

    def guess(self, sample: Sample) -> Guess:
        """Rough constant values for any of the parameters, which `init_from` then refines."""
        return {self.parameters[0].name: sample.mean()}

    def spread(self, sample: Sample) -> np.ndarray:
        """The typical size of the targets' variation: the unit of an identity link."""
        return np.sqrt(sample.variance())

    def start(self, classes: int | None) -> dict[str, np.ndarray]:
        """Each parameter's predictor at the start of training, without `init_from`."""
        return {one.name: np.full(one.shape(classes), one.start_eta()) for one in self.parameters}

    def _lacks(self, formula: str) -> NotImplementedError:
        return NotImplementedError(f"{self.name} does not define `{formula}`.")

    # What follows from them.

    @property
    def nll(self) -> likelihood.NegativeLogLikelihood:
        """`nll(pred, y, *, weights=None, where=None, reduction="none")`."""
        return likelihood.NegativeLogLikelihood(self)

    def from_eta(self, eta: Any, *, offset: Any = None, trials: Data | None = None) -> Prediction:
        """A prediction from the first parameter's linear predictor, or a dict of them by name."""
        return assemble(self, eta, offset, trials, natural=False)

    def from_params(self, *, trials: Data | None = None, **values: Data) -> Prediction:
        """A prediction from the parameters' natural values."""
        return assemble(self, values, None, trials, natural=True)

    def check_targets(
        self,
        y: Data,
        *,
        trials: Data | None = None,
        where: Data | None = None,
        classes: int | None = None,
    ) -> None:
        """Raises a `ValueError` that says which targets are invalid, and which family would fit."""
        likelihood.check_targets(self, y, trials, None, where, classes)

    @property
    def link(self) -> Link:
        """The first parameter's link."""
        return self.parameters[0].link

    @property
    def parameter_names(self) -> list[str]:
        """The parameters' names, in order."""
        return [one.name for one in self.parameters]

    @property
    def kinked(self) -> bool:
        """Whether the density has a corner, which exact fits must round off."""
        return type(self).kink is not Family.kink

    @property
    def has_classes(self) -> bool:
        """Whether `out_features` counts classes, instead of independent targets."""
        return any(isinstance(one.vector, str) for one in self.parameters)

    @property
    def elements(self) -> Domain:
        """The support, or that of each element of a vector."""
        return self.support if isinstance(self.support, Domain) else self.support.elements

    @property
    def takes_vectors(self) -> bool:
        """Whether targets may have a class axis."""
        return isinstance(self.targets or self.support, Vectors)

    @property
    def ordered(self) -> bool:
        """Whether its values have an order, and so a cdf and quantiles."""
        return not self.takes_vectors

    def classes(self, p: Params) -> int | None:
        """The number of classes, if it has any."""
        return self.count_classes({name: one.eta.shape for name, one in p.items()})

    def count_classes(self, shapes: Mapping[str, Shape]) -> int | None:
        """The number of classes that predictors of these shapes, and the fixed values, imply."""
        counts = (
            one.classes(shapes.get(one.name, one.fixed_shape + one.components))
            for one in self.parameters
        )
        return next(filter(None, counts), None)

    def blank(self, p: Params) -> Array:
        """Zeros in the batch's shape."""
        eta = p[self.parameters[0].name].eta
        return jnp.zeros(eta.shape[: eta.ndim - self.parameters[0].rank], eta.dtype)

    def target_domain(self, vectors: bool, classes: int | None) -> Domain | Vectors:
        """The targets that it scores, when they do or do not have a class axis."""
        domain = self.targets if self.targets and vectors == self.takes_vectors else self.support
        if isinstance(domain, Vectors) or classes is None:
            return domain
        return dataclasses.replace(
            domain, high=min(domain.high, domains.labels(classes).high), brackets="[]"
        )

    def accepts(self, y: Any, vectors: bool, classes: int | None, trials: Array | None) -> Array:
        """Whether each target is valid."""
        if isinstance(y, Censored):
            support = distribution.number_line(self)
            lower = distribution.ceil_to(support, jnp.maximum(y.lower, support.low))
            upper = jnp.minimum(y.upper, self.largest(classes, trials))
            has_mass = (support.step > 0) | (self.atom & (lower == support.low))
            some = (lower < upper) | ((lower == upper) & has_mass & jnp.isfinite(lower))
            return jnp.where(
                y.lower == y.upper, self.accepts(y.lower, False, classes, trials), some
            )
        valid = self.target_domain(vectors, classes).contains(y)
        if trials is None:
            return valid
        return (
            valid
            & domains.COUNTS.contains(trials)
            & (y.sum(-1) == trials if vectors else y <= trials)
        )

    def require_trials(self, trials: Any) -> Any:
        """Returns the numbers of trials, or raises if there are none."""
        if trials is None:
            raise ValueError(
                f"{self.name} needs the numbers of trials here. Give `trials=` with the inputs: to "
                "the head, to `from_eta` or `from_params`, or to `Targets`."
            )
        return trials

    def __repr__(self) -> str:
        declared = zip(self.parameters[1:], type(self).parameters[1:], strict=True)
        shown = [
            f"link={self.link.name}",
            *(one.describe(default.link) for one, default in declared),
        ]
        shown += [f"{name}={getattr(self, name):g}" for name in self.constants]
        return f"{self.name}({', '.join(shown)})"
