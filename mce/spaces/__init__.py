"""The outcomes of a problem: a product of variables, or the rows of a sample."""

from mce.spaces.product import Space, as_space
from mce.spaces.sample import Sample

__all__ = ["Sample", "Space", "as_space"]
