"""Prepared expressions multiplied out as polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mce.language.expression.nodes import Constant, Expression, Variable, add
from mce.quadrature.points import whole_power

# A monomial lists the indices of its factors in order, each as often as its power.
Polynomial = dict[tuple[int, ...], Any]
Atom = Callable[[Expression], Polynomial | None]

# Multiplying out more pairs of terms than this takes over a second.
_MOST_PRODUCTS = 400_000
_HIGHEST_POWER = 64


class _NotPolynomial(Exception):
    """Ends an expansion."""


class Expansion:
    """Expands expressions in their `variables`, and in any other parts that `atom` reads.

    Coefficients have the type `number`. Unless it `may_cancel`, no sum is multiplied by a sum, so
    the monomials are rounded no worse than the expression as it was written.
    """

    def __init__(
        self,
        variables: Mapping[str, Polynomial],
        atom: Atom | None = None,
        degree: float = math.inf,
        may_cancel: bool = True,
        number: Callable[[float], Any] = float,
    ) -> None:
        self._variables, self._atom, self._degree = variables, atom, degree
        self._may_cancel, self._number = may_cancel, number
        self._known: dict[int, tuple[Expression, Polynomial]] = {}

    @classmethod
    def about(cls, names: Sequence[str], origin: Sequence[float], **options: Any) -> Expansion:
        """In each variable's distance from the origin."""
        variables: dict[str, Polynomial] = {
            name: {(index,): 1.0, (): float(at)} if at else {(index,): 1.0}
            for index, (name, at) in enumerate(zip(names, origin))
        }
        return cls(variables, **options)

    def __call__(self, node: Expression) -> Polynomial | None:
        """None if the node is no such polynomial. The terms are kept, and must not be changed."""
        try:
            terms = self._add(node, self._number(1.0), {})
        except (_NotPolynomial, ZeroDivisionError):
            return None
        self._known[id(node)] = node, terms
        return terms

    def _add(self, node: Expression, weight: Any, total: Polynomial) -> Polynomial:
        """Add a multiple of the node to the total."""
        op, args = node.op, node.args
        if not node.names:
            total[()] = total.get((), 0) + weight * self._constant(node)
            return total
        if id(node) in self._known:
            part = self._known[id(node)][1]
        elif self._atom and (read := self._atom(node)) is not None:
            part = read
        elif op == "add":
            for arg in args:
                self._add(arg, weight, total)
            return total
        elif op == "mul" and not args[0].names:
            return self._add(args[1], weight * self._constant(args[0]), total)
        elif op == "neg":
            return self._add(args[0], -weight, total)
        elif op == "div" and not args[1].names:
            return self._add(args[0], weight / self._constant(args[1]), total)
        else:
            part = self._factor(node)
        for monomial in part:
            total[monomial] = total.get(monomial, 0) + weight * part[monomial]
        return total

    def _constant(self, node: Expression) -> Any:
        return self._number(node.detail if node.op == "constant" else float(node))

    def _factor(self, node: Expression) -> Polynomial:
        """A variable, a product or a power."""
        if node.op == "variable" and node.detail in self._variables:
            return self._variables[node.detail]
        if node.op == "mul":
            product = self._times(self._terms(node.args[0]), self._terms(node.args[1]))
        elif exponent := whole_power(node, _HIGHEST_POWER):
            product = self._power(self._terms(node.args[0]), exponent)
        else:
            raise _NotPolynomial
        self._known[id(node)] = node, product
        return product

    def _terms(self, node: Expression) -> Polynomial:
        """Those that are not 0."""
        if node.op in ("variable", "pow") and node.names and not self._atom:
            return self._factor(node)
        terms = self._add(node, self._number(1.0), {})
        return {monomial: value for monomial, value in terms.items() if value} or terms

    def _power(self, base: Polynomial, exponent: int) -> Polynomial:
        if len(base) == 1:
            ((monomial, value),) = base.items()
            if len(monomial) == 1 and exponent <= self._degree and 1e-9 < abs(value) < 1e9:
                return {monomial * exponent: value**exponent}
        product = base
        for _ in range(exponent - 1):
            product = self._times(product, base)
        return product

    def _times(self, left: Polynomial, right: Polynomial) -> Polynomial:
        are_sums = len(left) > 1 and len(right) > 1
        if (are_sums and not self._may_cancel) or len(left) * len(right) > _MOST_PRODUCTS:
            raise _NotPolynomial
        total: Polynomial = {}
        for first, weight in left.items():
            for second, value in right.items():
                if len(monomial := tuple(sorted(first + second))) > self._degree:
                    raise _NotPolynomial
                total[monomial] = total.get(monomial, 0) + weight * value
        return total


def expand(node: Expression, atom: Atom) -> Polynomial | None:
    """The node as a polynomial in the parts that `atom` reads, if it is one."""
    return Expansion({}, atom)(node)


def polynomial(
    node: Expression, names: Sequence[str], degree: float, origin: np.ndarray | None = None
) -> Polynomial | None:
    """The node as a polynomial in each variable's distance from the origin."""
    at = [0.0] * len(names) if origin is None else origin.tolist()
    return Expansion.about(names, at, degree=degree)(node)


def affine(node: Expression, names: Sequence[str]) -> np.ndarray | None:
    """The constant and then each variable's coefficient, if the node is affine."""
    if (found := polynomial(node, names, 1)) is None:
        return None
    form = np.zeros(len(names) + 1)
    for monomial, value in found.items():
        form[monomial[0] + 1 if monomial else 0] = value
    return form


def quadratic(
    node: Expression, names: Sequence[str], origin: np.ndarray | None = None
) -> np.ndarray | None:
    """The symmetric F for which the node is vᵀFv, with v = (1, x − origin), if there is one."""
    if (found := polynomial(node, names, 2, origin)) is None:
        return None
    form = np.zeros((len(names) + 1,) * 2)
    for monomial, value in found.items():
        i, j = (-1, -1, *monomial)[-2:]
        form[i + 1, j + 1] += value / 2
        form[j + 1, i + 1] += value / 2
    return form


def linear_expression(form: np.ndarray, names: Sequence[str]) -> Expression:
    """The inverse of `affine`."""
    weighted = [(Variable(name), weight) for name, weight in zip(names, form[1:].tolist())]
    parts = [x if weight == 1 else Constant(weight) * x for x, weight in weighted if weight]
    return add(*parts, Constant(float(form[0])))
