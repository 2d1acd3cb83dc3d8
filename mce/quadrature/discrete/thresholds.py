"""Comparisons, floors and remainders on whole numbers, which rounding must not decide.

In floats 0.1*3 exceeds 0.3, and log(1000)/log(10) falls short of 3. Fractions are cleared, so that
0.1*k <= 0.3 becomes k <= 3. Any other threshold is moved by a few roundings.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import Any

from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Constant, Event, Expression, add
from mce.quadrature.discrete.periods import is_whole
from mce.quadrature.polynomial import Expansion, Polynomial
from mce.quadrature.preparing import prepare

# A float stands for a fraction with at most this denominator if it is within a rounding or two.
_LARGEST_DENOMINATOR, _ROUNDING = 10**6, 4e-16
# How far rounding may move a function's value, relatively; and a sine's, over a whole period.
_SLACK, _SLACK_OF_A_SINE = 2e-15, 1e-12
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def rounding_proof(
    node: Expression, whole: Collection[str], params: Mapping[str, Any] | None
) -> Expression:
    """The node, if it reads only these `whole` variables, with jumps where they were meant."""
    if node.op not in (*_COMPARISONS, "floor", "mod") or not node.names.issubset(whole):
        return node
    if all(map(is_whole, node.args)):
        return node
    parts: list[Expression] = []

    def atom(part: Expression) -> Polynomial | None:
        is_stepped = part.op == "floor" or (part.op == "mod" and all(map(is_whole, part.args)))
        parts.append(part)
        return {(len(parts) - 1,): 1} if is_stepped or is_whole(part) else None

    expand = Expansion({}, atom, degree=1, number=_as_fraction)
    sides = [side for arg in node.args if (side := expand(prepare(arg, params))) is not None]
    scale = math.lcm(*[weight.denominator for side in sides for weight in side.values()])
    if len(sides) < len(node.args) or scale > _LARGEST_DENOMINATOR:
        return _with_slack(node, params)
    args = tuple(
        add(
            *[_scaled(weight * scale, *[parts[at] for at in term]) for term, weight in side.items()]
        )
        for side in sides
    )
    if node.op == "floor":
        return node.with_args((args[0] / scale,))
    return node.with_args(args) / scale if node.op == "mod" else node.with_args(args)


def _with_slack(node: Expression, params: Mapping[str, Any] | None) -> Expression:
    left, right = node.args[0], node.args[-1]
    if node.op == "floor":
        is_exact = left.op == "div" and all(map(is_whole, left.args))
        return node if is_exact else node.with_args((left + _SLACK * abs(left),))
    if node.op == "mod" or (left.names and right.names):
        return node
    side, level = (left, right) if left.names else (right, left)
    at = float(evaluate_constant(level, params))
    slack = _SLACK_OF_A_SINE if side.op in ("sin", "cos") else _SLACK * abs(at)
    if not 0 < slack < 1 / 16:  # different whole numbers never merge
        return node
    if node.op in ("eq", "ne"):
        equal = side.between(at - slack, at + slack)
        return equal if node.op == "eq" else ~equal
    is_upper = (node.op in ("lt", "le")) == (side is left)
    moved = Constant(at + slack if is_upper == (node.op in ("le", "ge")) else at - slack)
    return Event(node.op, (side, moved) if side is left else (moved, side))


def _scaled(weight: Fraction, part: Expression | None = None) -> Expression:
    if part is None:
        return Constant(float(weight))
    return part if weight == 1 else float(weight) * part


def _as_fraction(value: float) -> Fraction:
    """The simple fraction that a float stands for; or else one that is too fine to be cleared."""
    if not math.isfinite(value):
        return Fraction(1, _LARGEST_DENOMINATOR + 1)
    near = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return near if math.isclose(near, value, rel_tol=_ROUNDING) else Fraction(value)
