"""Asymptotic series: a few terms in falling order of growth, and the order of what is left out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from mce.asymptotics.coefficients import Coefficient, Unknown
from mce.asymptotics.monomials import (
    EXPONENT_ERROR,
    UNIT,
    Monomial,
    compare,
    exponential,
    growth_key,
    largest,
)

# Enough for every polynomial whose moments float64 can tell apart.
_MOST_TERMS = 64

Term = tuple[Monomial, Coefficient]


class Series(NamedTuple):
    """Σ terms + O(rest). Without a `rest` it is exact.

    A `depth` is how many terms of a Taylor series are taken.
    """

    terms: tuple[Term, ...] = ()
    rest: Monomial | None = None

    @staticmethod
    def of(terms: Iterable[Term], rest: Monomial | None = None) -> Series:
        sums: dict[Monomial, Coefficient] = {}
        for monomial, coefficient in terms:
            known = sums.get(monomial)
            sums[monomial] = coefficient if known is None else known.plus(coefficient)
        kept = [
            monomial
            for monomial, coefficient in sums.items()
            if not coefficient.vanishes and (rest is None or compare(monomial, rest) > 0)
        ]
        kept.sort(key=growth_key, reverse=True)
        rest = kept[_MOST_TERMS] if len(kept) > _MOST_TERMS else rest
        return Series(tuple([(monomial, sums[monomial]) for monomial in kept[:_MOST_TERMS]]), rest)

    @property
    def size(self) -> Monomial | None:
        """The order that bounds it; None if it is 0."""
        return self.terms[0][0] if self.terms else self.rest

    @property
    def sign(self) -> int | None:
        """The sign that it has from some T on, if there is one."""
        return self.terms[0][1].sign if self.terms else 0 if self.rest is None else None

    @property
    def is_bounded(self) -> bool:
        return self.size is None or compare(self.size, UNIT) <= 0

    def coefficient(self, monomial: Monomial) -> Coefficient:
        if self.rest is not None and compare(monomial, self.rest) <= 0:
            raise Unknown
        return dict(self.terms).get(monomial) or Coefficient.of(0)

    def number(self, monomial: Monomial) -> float:
        """A coefficient that is known and steady, and that a float can hold; or else nan."""
        try:
            lo, hi, _ = self.coefficient(monomial)
        except Unknown:
            return math.nan
        return float(lo) if lo == hi and (not lo or 1e-300 < abs(lo) < 1e300) else math.nan

    def below(self, monomial: Monomial) -> Series:
        """The part that this order outgrows."""
        return Series(tuple([t for t in self.terms if compare(t[0], monomial) < 0]), self.rest)

    def scaled(self, factor: float) -> Series:
        return self.times(constant(Coefficient.of(factor)))

    def times(self, other: Series) -> Series:
        if self.size is None or other.size is None:
            return Series()
        rest = largest(
            [self.rest and self.rest.times(other.size), other.rest and other.rest.times(self.size)]
        )
        pairs = [(m.times(n), c.times(d)) for m, c in self.terms for n, d in other.terms]
        return Series.of(pairs, rest)

    def absolute(self) -> Series:
        if self.sign is not None or not self.terms:
            return self.scaled(-1) if self.sign == -1 else self
        monomial, coefficient = self.terms[0]
        return Series(((monomial, coefficient.absolute()),), self.below(monomial).size)

    def raised(self, power: Decimal, depth: int) -> Series:
        whole = power == int(power)
        if whole and 0 <= power <= _MOST_TERMS and (len(self.terms) > 1 or not self.sign):
            result = constant(Coefficient.of(1))
            base = self if power % 2 or self.sign else self.absolute()
            for bit in f"{int(power):b}":
                result = result.times(result).times(base) if bit == "1" else result.times(result)
            return result
        if not self.sign and power > 0:
            return Series((), self.size and self.size.raised(float(power)))
        if not self.sign or (self.sign < 0 and not whole):
            raise Unknown
        monomial, coefficient = self.terms[0]
        leading = Series(((monomial.raised(float(power)), coefficient.raised(power)),))
        if len(self.terms) == 1 and self.rest is None:
            return leading
        binomials = [Decimal(1)]
        for k in range(1, depth):
            binomials.append(binomials[-1] * (power - k + 1) / k)
        return leading.times(self._relative_excess().taylor(list(map(Coefficient.of, binomials))))

    def log(self, depth: int, error: float) -> Series:
        """The logarithm of the absolute value. `error` is that of exponents that are not whole."""
        if not self.sign or self.terms[0][0].powers[-1]:
            raise Unknown
        monomial, coefficient = self.terms[0]
        terms = [
            (term, Coefficient.of(weight, error=(weight % 1 > 0) * (error + EXPONENT_ERROR)))
            for term, weight in monomial.logarithm()
        ]
        taylor = [coefficient.absolute().log()]
        taylor += [Coefficient.of(Decimal(-((-1) ** k)) / k) for k in range(1, depth)]
        return total([Series.of(terms), self._relative_excess().taylor(taylor)])

    def exp(self, depth: int) -> Series:
        large = [term for term in self.terms if compare(term[0], UNIT) > 0]
        # The weights in an exponent are floats, in which a term must not underflow and vanish.
        if not all(c.is_steady and 1e-300 < abs(c.lo) < 1e300 for _, c in large):
            raise Unknown
        monomial = exponential([(term, float(coefficient.lo)) for term, coefficient in large])
        if self.rest == UNIT:
            return Series((), monomial)
        leading = Series(((monomial, self.coefficient(UNIT).exp()),))
        taylor = [Coefficient.of(Decimal(1) / math.factorial(k)) for k in range(depth)]
        return leading.times(self.below(UNIT).taylor(taylor))

    def taylor(self, coefficients: Sequence[Coefficient]) -> Series:
        """A power series, cut off after these coefficients, of this one, which tends to 0."""
        if self.size is None:
            return constant(coefficients[0])
        result = Series((), UNIT)
        for coefficient in reversed(coefficients):
            result = total([constant(coefficient), self.times(result)])
        return result

    def _relative_excess(self) -> Series:
        """This over its leading term, less 1."""
        monomial, coefficient = self.terms[0]
        inverse = Series(((monomial.raised(-1.0), coefficient.raised(Decimal(-1))),))
        return Series(self.terms[1:], self.rest).times(inverse)


def constant(coefficient: Coefficient) -> Series:
    return Series(() if coefficient.vanishes else ((UNIT, coefficient),))


def total(parts: Sequence[Series]) -> Series:
    terms = [term for part in parts for term in part.terms]
    return Series.of(terms, largest([part.rest for part in parts]))
