"""What an exact fit raises when it has no answer."""


class FitError(ValueError):
    """The data determine no maximum of the likelihood, or it could not be reached."""


class SeparationError(FitError):
    """The likelihood keeps rising as some coefficients go to infinity.

    Attributes:
        complete: Whether every target is then predicted with certainty.
    """

    complete = False


class BoundaryWarning(UserWarning):
    """The likelihood is highest at a limit of the model, so some estimates are not finite."""
