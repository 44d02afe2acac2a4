"""The heads for Flax Linen."""

from glmheads.heads.linen import GLMHead, calibrate, make_head, make_quantile_head, refit

__all__ = ["GLMHead", "calibrate", "make_head", "make_quantile_head", "refit"]
