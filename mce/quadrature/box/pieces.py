"""Reading expressions as polynomials between straight cuts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mce.language.expression.nodes import Expression
from mce.language.expression.operations import OPERATIONS
from mce.quadrature.domain import Domain
from mce.quadrature.points import whole_power
from mce.quadrature.polynomial import Expansion, Polynomial

_ARITHMETIC = frozenset(("add", "mul", "neg", "div", "pow"))
_BREAKS = frozenset(("abs", "maximum", "minimum", "lt", "le", "gt", "ge"))
_PRODUCTS_AND_SUMS = frozenset(("add", "mul", "neg", "and", "or", "not"))


class Pieces(NamedTuple):
    """Where expressions have kinks or jumps, and the point about which their powers are taken."""

    cuts: list[float]
    origin: list[float]


def is_a_box(domain: Domain) -> bool:
    return domain.where is None and not domain.floors and len(domain.names) <= 2


def pieces_of(expressions: Sequence[Expression], domain: Domain) -> Pieces | None:
    """None unless these are polynomials on a box. Only a line may have cuts."""
    names = domain.names
    if not is_a_box(domain):
        return None
    cuts, origin = set(), [0.0] * len(names)
    linear = Expansion.about(names, origin, degree=1)
    pending, seen = list(expressions), set()
    while pending:
        node = pending.pop()
        op, args = node.op, node.args
        if not args or id(node) in seen or not node.names:
            continue
        seen.add(id(node))
        if op in _BREAKS and len(names) == 1:
            if (line := linear(args[0] if op == "abs" else args[0] - args[1])) is None:
                return None
            cuts.add(_zero(line, 0))
            continue
        if op == "pow" and whole_power(node):
            if args[0].args and len(args[0].names) == 1 and (line := linear(args[0])):
                index = names.index(min(args[0].names))
                origin[index] = origin[index] or _zero(line, index)
        elif op not in _PRODUCTS_AND_SUMS and (op != "div" or args[1].names):
            return None
        pending += args
    lo, hi = domain.ends[0]
    return Pieces(sorted(cut for cut in cuts if lo < cut < hi), [0.0] if cuts else origin)


def _zero(line: Polynomial, index: int) -> float:
    slope = line.get((index,))
    return -line.get((), 0.0) / slope + 0.0 if slope else 0.0


def coefficients_of(
    expressions: Sequence[Expression], names: Sequence[str], origin: Sequence[float]
) -> np.ndarray | None:
    """Those of the distances from the origin, if they give values as exactly as the trees do."""
    return as_array(map(Expansion.about(names, origin, may_cancel=False), expressions))


def as_array(polynomials: Iterable[Polynomial | None]) -> np.ndarray | None:
    """Shaped (polynomials, power of the first variable, power of the second); None if one is."""
    entries, count = [], 0
    for count, terms in enumerate(polynomials, 1):
        if terms is None:
            return None
        for monomial, value in terms.items():
            second = sum(monomial)
            entries.append((count - 1, len(monomial) - second, second, value))
    _, firsts, seconds, _ = zip(*entries, (0, 0, 0, 0))
    coefficients = np.zeros((count, max(firsts) + 1, max(seconds) + 1))
    for row, first, second, value in entries:
        coefficients[row, first, second] = value
    return coefficients


def expansion_past(name: str, cut: float, side: float) -> Expansion:
    """Expands in the distance past the last cut on a side, where every kink keeps to one branch."""

    def branch(node: Expression) -> Polynomial | None:
        if node.op == "variable" or node.op in _ARITHMETIC:
            return None
        lines = [expansion(arg) or {} for arg in node.args]
        far = [np.float64(line.get((), 0) + line.get((0,), 0) * (1 + abs(cut))) for line in lines]
        operation = OPERATIONS[node.op].numpy
        if node.op == "abs":
            return {monomial: np.sign(far[0]) * value for monomial, value in lines[0].items()}
        value = operation(far[0] != 0) if node.op == "not" else reduce(operation, far)
        return lines[far.index(value)] if node.op in ("maximum", "minimum") else {(): float(value)}

    expansion = Expansion({name: {(): cut, (0,): side}}, branch)
    return expansion
