"""A grid for each component of a mixture, since one frame cannot suit peaks that lie apart."""

from __future__ import annotations

from collections.abc import Sequence

from mce.language.expression.nodes import Expression
from mce.quadrature.algebra import factors, terms
from mce.quadrature.multivariate.grid import Grid
from mce.quadrature.multivariate.patches import Patch

# Each grid needs some tens of thousands of nodes.
_MOST_GRIDS = 24


def first_grids(
    names: tuple[str, ...], patches: Sequence[Patch], density: Expression
) -> list[Grid]:
    """Each grid is weighted by its component's share of the mixture, and so sees no other."""
    shares: Sequence[Expression | None] = [None]
    for factor in factors(density):
        parts = terms(factor)
        if len(shares) < len(parts) <= _MOST_GRIDS / len(patches or [None]) and _is_mixture(parts):
            shares = [part / factor for part in parts]
    return [Grid.first(names, patch, share) for patch in patches for share in shares]


def _is_mixture(parts: Sequence[Expression]) -> bool:
    """Whether they are all exponentials with positive weights, or positive constants."""
    leaves = (leaf for part in parts for leaf in factors(part))
    return all(leaf.op == "exp" or (not leaf.names and float(leaf) > 0) for leaf in leaves)
