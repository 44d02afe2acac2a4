"""The heads for Flax Linen."""

from glmheads.heads.linen import GLMHead, make_head, make_quantile_head

__all__ = ["GLMHead", "make_head", "make_quantile_head"]
