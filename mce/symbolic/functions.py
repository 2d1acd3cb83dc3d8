"""What the language has and SymPy lacks."""

from __future__ import annotations

from typing import Any

import mpmath
import sympy as sp


class Label(sp.AtomicExpr):
    """A value that is not a number. It equals itself and nothing else."""

    is_commutative = True
    name: str

    def __new__(cls, name: str) -> Label:
        self = super().__new__(cls)
        self.name = name
        return self

    def __getnewargs__(self) -> tuple[str]:
        return (self.name,)

    def _hashable_content(self) -> tuple[str]:
        return (self.name,)

    def _eval_Eq(self, other: sp.Basic) -> Any:
        return None if other.free_symbols else sp.S(self == other)

    def _sympystr(self, printer: Any) -> str:
        return repr(self.name)


class Unknown(sp.Symbol):
    """A multiplier that is yet to be found, named lambda1, lambda2 and so on."""


class Indicator(sp.Function):
    """1 where `relation(difference, 0)` holds, and 0 elsewhere. Subclasses name the relation."""

    is_real = is_nonnegative = True
    relation: Any
    holds_for: frozenset[int]

    @classmethod
    def eval(cls, left: sp.Expr, right: sp.Expr) -> Any:
        if left.is_infinite or right.is_infinite:
            return sp.S(int(sp.sign(left if left.is_infinite else -right) in cls.holds_for))
        if left.free_symbols or right.free_symbols:
            return None
        if isinstance(left, Label) or isinstance(right, Label):
            return sp.S(int(left == right)) if cls.relation is sp.Eq else None
        difference = left - right
        if difference.is_Rational:
            return sp.S(int(sp.sign(difference) in cls.holds_for))
        return None

    def complement(self) -> sp.Expr:
        other = {sp.Lt: AtMost, sp.Le: Less}.get(self.relation)
        return 1 - self if other is None else other(*self.args[::-1])

    def _eval_evalf(self, prec: int) -> Any:
        difference = (self.args[0] - self.args[1])._eval_evalf(prec)
        if difference is None or not difference.is_Number:
            return None
        return sp.Float(int(int(sp.sign(difference)) in self.holds_for), precision=prec)


class Less(Indicator):
    relation, holds_for = sp.Lt, frozenset({-1})


class AtMost(Indicator):
    relation, holds_for = sp.Le, frozenset({-1, 0})


class Equal(Indicator):
    relation, holds_for = sp.Eq, frozenset({0})


class Defined(Indicator):
    """1 where its one argument is real and finite. SymPy's own arithmetic forgets that of m/m."""

    @classmethod
    def eval(cls, part: sp.Expr) -> Any:  # type: ignore[override]
        # An event that fails would hide an undefined factor.
        return sp.S.Zero if part.has(sp.zoo, sp.nan) and not part.has(Indicator) else None


class _Undecided:
    """A switch that only fractions decide by themselves.

    SymPy's own would round the numbers in them, and so take floor(erf(30)) for 1.
    """

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if all(sp.S(arg).is_Number for arg in args):
            return getattr(sp, cls.__name__)(*args)  # a subclass of Max would pick the wrong one
        return super().__new__(cls, *args, evaluate=False)  # type: ignore[call-arg]


# SymPy's printers go by the name of a class, so these keep the names of their originals.
class Abs(_Undecided, sp.Abs): ...


class Max(_Undecided, sp.Max): ...


class Min(_Undecided, sp.Min): ...


class Mod(_Undecided, sp.Mod):
    def __new__(cls, top: Any, modulus: Any, **options: Any) -> Any:
        return sp.nan if modulus == 0 else super().__new__(cls, top, modulus)


class floor(_Undecided, sp.floor): ...


UNDECIDED = {kind.__name__: kind for kind in (Abs, Max, Min, Mod, floor)}


class zeta_derivative(sp.Function):
    """The derivative of order n of Hurwitz's zeta(s, a) with respect to s."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        if argindex != 2:
            return super().fdiff(argindex)
        return zeta_derivative(self.args[0] + 1, *self.args[1:])

    def _eval_evalf(self, prec: int) -> Any:
        if self.free_symbols:
            return None
        with mpmath.workprec(prec + 10):
            s, a = (arg._to_mpmath(prec + 10) for arg in self.args[1:])
            return sp.Expr._from_mpmath(mpmath.zeta(s, a, int(self.args[0])), prec)


def derivative(expression: sp.Expr, symbol: sp.Symbol, order: int = 1) -> sp.Expr:
    """As `diff`, but the derivatives of zeta can be evaluated."""
    marked = expression.replace(sp.zeta, lambda s, a=1: zeta_derivative(0, s, a))
    return marked.diff(symbol, order).replace(
        lambda node: isinstance(node, zeta_derivative) and node.args[0] == 0,
        lambda node: sp.zeta(*node.args[1:]),
    )


def exported(expression: sp.Basic) -> sp.Basic:
    """The expression for users: indicators as Piecewise, and symbols with no assumptions."""
    expression = expression.replace(
        lambda node: isinstance(node, Indicator),
        lambda node: sp.Piecewise((1, node.relation(*node.args)), (0, True)),
    )
    expression = expression.replace(
        lambda node: isinstance(node, _Undecided),
        lambda node: getattr(sp, node.func.__name__)(*node.args),
    )
    return expression.xreplace({s: sp.Symbol(s.name) for s in expression.atoms(sp.Symbol)})
