"""The leading order of an expression along a path, and whether its integral converges there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from mce.asymptotics.coefficients import Coefficient, Unknown
from mce.asymptotics.expansion import Expansion, Magnitude, expanded
from mce.asymptotics.monomials import LOGARITHMS, UNIT, Monomial, compare
from mce.asymptotics.paths import Path, T
from mce.asymptotics.series import Series, total
from mce.language.calculus import derivative
from mce.language.expression.nodes import Expression


class Order(NamedTuple):
    """sign · T^power, times factors that grow or decay more slowly than any power.

    `exponential` is 1 or -1 if there is also a factor that does so faster than any power. An entry
    that is not known is nan. `sign` is 0 if the expression is 0 from some T on, and None if it may
    keep crossing or touching 0: the rest is then only an upper bound.
    """

    sign: int | None
    exponential: int
    power: float
    limit: float


def leading_order(expression: Expression, path: Path, error: float = 0.0) -> Order | None:
    """How the expression behaves along the path; None if that cannot be shown.

    `error` is the relative error of its constants, other than whole numbers. Terms that cancel to
    within that count as cancelling exactly.
    """

    def signed(expansion: Expansion) -> Order | None:
        order = _order(expansion.magnitude(expression))
        return None if order.sign is None else order

    found = expanded(path, error, signed)
    return found or expanded(path, error, lambda series: _order(series.magnitude(expression)))


def _order(magnitude: Magnitude) -> Order:
    sign, log = magnitude
    if sign == 0:
        return Order(0, -1, 0.0, 0.0)
    if not log.is_bounded and log.sign is None:
        raise Unknown
    exponential = log.sign if log.size and compare(log.size, LOGARITHMS[0]) > 0 else 0
    if log.is_bounded:
        limit = (
            float(log.coefficient(UNIT).exp().lo) if math.isfinite(log.number(UNIT)) else math.nan
        )
    else:
        limit = math.inf if log.sign == 1 else 0.0
    limit = limit and (sign or math.nan) * limit
    return Order(sign, exponential or 0, log.number(LOGARITHMS[0]), limit)


def converges(
    integrand: Expression, path: Path, error: float = 0.0, jacobian: Expression | None = None
) -> bool | None:
    """Whether an integral or a sum converges absolutely at the end of the path; None if in doubt.

    `jacobian` is the measure per unit of T, by default the speed of the first variable that moves.
    An exponent within its own error of a threshold counts as on it, and the next order decides.
    """
    if jacobian is None:
        moving = (p for p in path.values() if isinstance(p, Expression) and T.name in p.names)
        jacobian = derivative(next(moving), T.name)

    (sign,) = divergence_signs([integrand], path, jacobian, error)
    return None if sign is None else not sign


def divergence_signs(
    integrands: Sequence[Expression], path: Path, jacobian: Expression, error: float
) -> list[int | None]:
    """For each integral: its sign if it diverges, 0 if it converges, and None if in doubt."""
    signs: list[int | None] = [None] * len(integrands)

    def question(expansion: Expansion) -> bool | None:
        for index in [index for index, sign in enumerate(signs) if sign is None]:
            with suppress(ArithmeticError):
                sign, log = expansion.magnitude(integrands[index] * jacobian)
                excess = over_threshold(log)
                if sign == 0 or (excess.sign == -1 and not excess.is_bounded):
                    signs[index] = 0
                elif excess.is_bounded or excess.sign == 1:
                    signs[index] = sign
        return None if None in signs else True

    expanded(path, error, question)
    return signs


def over_threshold(log_integrand: Series) -> Series:
    """The logarithm of an integrand over 1/(T·log T·log log T), whose integral just diverges.

    The integral converges if this tends to -inf, and diverges if it is bounded below.
    """
    one = Coefficient.of(1)
    return total([log_integrand, Series(tuple((scale, one) for scale in LOGARITHMS))])


def stays_nonpositive(expression: Expression, path: Path, error: float, start: float) -> bool:
    """Whether at T = `start` a negative term already outweighs each later one that is not."""

    def question(expansion: Expansion) -> bool | None:
        series = expansion.series(expression)
        negative = [(term, abs(weight.hi)) for term, weight in series.terms if weight.sign == -1]
        for term, weight in series.terms:
            if weight.hi > weight.error and not any(
                compare(rival, term) > 0
                and _log_ratio(rival, term, start) > (len(series.terms) * weight.hi / size).ln()
                for rival, size in negative
            ):
                return None
        return True if negative or series.rest is None else None

    return bool(expanded(path, error, question))


def _log_ratio(larger: Monomial, smaller: Monomial, at: float) -> float:
    if larger.exponent != smaller.exponent:
        return math.inf
    total = 0.0
    for first, second in zip(larger.powers, smaller.powers):
        at = math.log(at)
        total += (first - second) * at
    return total
