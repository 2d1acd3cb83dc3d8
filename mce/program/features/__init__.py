"""Features as operators, so that no solver needs to know how they are stored."""

from mce.program.features.base import Features, Subset
from mce.program.features.combined import Affine, Stack, stack
from mce.program.features.dense import Dense, PerMember
from mce.program.features.margins import Codes, Margins
from mce.program.features.sparse import Sparse
from mce.program.features.tables import Tables

__all__ = [
    "Affine",
    "Codes",
    "Dense",
    "Features",
    "Margins",
    "PerMember",
    "Sparse",
    "Stack",
    "Subset",
    "Tables",
    "stack",
]
