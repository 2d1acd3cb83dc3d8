"""SymPy's expressions in sentences: as text in our language, and as LaTeX."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.printer import Printer
from sympy.printing.str import StrPrinter

from mce.language.expression.nodes import Expression, Variable
from mce.language.expression.operations import OPERATIONS
from mce.language.expression.printing import latex, latex_escape
from mce.symbolic.facts import Cell, Point, Range
from mce.symbolic.functions import Indicator, Label, Unknown
from mce.symbolic.reports import Math, Sentence

_OUR_NAMES = {row.sympy: name for name, row in OPERATIONS.items() if row.summary}
_CONSTANTS = {sp.E: "exp(1)", sp.EulerGamma: "(-digamma(1))", sp.oo: "inf", -sp.oo: "-inf"}
# A list in a sentence is cut after this many items.
_LONGEST_LIST = 8
_LONGEST_NUMBER = 30


class _AsWritten(Printer):
    """What text and LaTeX share: decimals stay decimals, and a sum starts with a plus."""

    times: str

    def _as_ordered_terms(self, e: sp.Expr, order: Any = None) -> list[sp.Expr]:
        """x - m rather than -m + x."""
        terms = super()._as_ordered_terms(e, order)
        first = next((t for t in terms if not t.could_extract_minus_sign()), terms[0])
        return [first, *[term for term in terms if term is not first]]

    def _print_Mul(self, e: sp.Mul) -> str:
        weight, rest = e.as_coeff_Mul()
        if not (weight.is_Rational and _decimal(weight)):
            return super()._print_Mul(e)
        factor = self.parenthesize(rest, PRECEDENCE["Mul"], strict=True)
        return self._print(weight) + self.times + factor


class _Text(_AsWritten, StrPrinter):
    times = "*"

    def _print_Function(self, e: sp.Function) -> str:
        name, args = _OUR_NAMES.get(e.func.__name__, e.func.__name__), e.args
        if isinstance(e, Indicator):
            return f"({self._print(e.relation(*args, evaluate=False))})"
        if name in ("polygamma", "iv") and args[0] in (0, 1)[: 1 + (name == "iv")]:
            name, args = "digamma" if name == "polygamma" else f"i{args[0]}", args[1:]
        return f"{name}({self.stringify(args, ', ')})"

    def _print_LatticeOp(self, e: Any) -> str:
        if isinstance(e, sp.Max | sp.Min):
            return self._print_Function(e)
        return super()._print_LatticeOp(e)

    def _print_Relational(self, e: sp.Rel) -> str:
        return f"{self._print(e.lhs)} {e.rel_op} {self._print(e.rhs)}"

    def _print_Rational(self, e: sp.Rational) -> str:
        return _decimal(e) or super()._print_Rational(e)

    def _print_Mod(self, e: sp.Mod) -> str:
        top, modulus = (self.parenthesize(arg, PRECEDENCE["Mul"]) for arg in e.args)
        return f"({top} % {modulus})"

    def _print_Unknown(self, e: Unknown) -> str:
        return _name_of(e).text

    def _print_ComplexRootOf(self, e: sp.Expr) -> str:
        return f"{float(e):.12g}..."

    def _print(self, e: Any, **options: Any) -> str:
        is_constant = isinstance(e, sp.Atom) and e in _CONSTANTS
        return _CONSTANTS[e] if is_constant else super()._print(e, **options)


def _decimal(number: sp.Rational) -> str | None:
    """A fraction that was surely written as a decimal, as that decimal."""
    places = max(sp.multiplicity(2, number.q), sp.multiplicity(5, number.q))
    if number.q <= 100 or 10**places % number.q:
        return None
    return str(Decimal(f"{number.p * 10**places // number.q}e-{places}")).lower()


class _Latex(_AsWritten, LatexPrinter):
    times = r" \cdot "

    def _print_Rational(self, e: sp.Rational) -> str:
        digits, _, power = (_decimal(e) or "").partition("e")
        scaled = rf"{digits} \cdot 10^{{{power}}}" if power else digits
        return scaled or super()._print_Rational(e)

    def _print(self, e: Any, **options: Any) -> str:
        if isinstance(e, Label):
            return latex_escape(e.name)
        if isinstance(e, Indicator):
            return rf"\left[{self._print(e.relation(*e.args, evaluate=False))}\right]"
        return super()._print(e, **options)

    def _print_Symbol(self, e: sp.Symbol, style: str = "plain") -> str:
        name: Expression = Variable(e.name)
        return _name_of(e).latex if isinstance(e, Unknown) else latex(name)

    def _print_ComplexRootOf(self, e: sp.Expr) -> str:
        return rf"{self._print(e.evalf(12))}\ldots"

    def _print_polygamma(self, e: sp.Function, exp: str | None = None) -> str:
        order = "" if e.args[0] == 0 else f"_{{{self._print(e.args[0])}}}"
        power = "" if exp is None else f"^{{{exp}}}"
        return rf"\psi{order}\left({self._print(e.args[1])}\right){power}"


def math(e: Any) -> Math:
    return e if isinstance(e, Math) else Math(_Text().doprint(e), _Latex().doprint(e))


_SIGNS = {"<=": r"\le", ">=": r"\ge", "!=": r"\ne"}


def chain(*items: Any) -> Math:
    """Formulas with the relations between them, as in chain(a, "<=", b)."""
    parts = [Math(i, _SIGNS.get(i, i)) if isinstance(i, str) else math(i) for i in items]
    return Math(*[" ".join(notation) for notation in zip(*parts)])


def mean_of(feature: sp.Expr) -> Math:
    text, tex = math(feature)
    if isinstance(feature, Indicator):
        text, tex = math(feature.relation(*feature.args, evaluate=False))
        return Math(f"P({text})", rf"\operatorname{{P}}\left({tex}\right)")
    return Math(f"E({text})", rf"\operatorname{{E}}\left({tex}\right)")


def multiplier(number: int) -> Math:
    return Math(f"λ{number}", rf"\lambda_{{{number}}}")


def _name_of(unknown: Unknown) -> Math:
    return multiplier(int(unknown.name.removeprefix("lambda").rstrip("_")))


def beside(value: sp.Expr, target: sp.Expr) -> Math:
    """The value exactly, or if it is a long number, to enough digits to show it off the target."""
    exact = math(value)
    if len(exact.text) <= _LONGEST_NUMBER or not (value.is_number and target.is_number):
        return exact
    miss = (value - target).evalf(2, maxn=400)
    if not miss.is_Float or abs(miss) > 1e-6 * abs(target):
        return math(value.evalf(8))
    return chain(target, "+" if miss > 0 else "-", abs(miss))


def linear_form(features: Sequence[tuple[int, sp.Expr]]) -> Math:
    """λ0 + λ1*f1 + ..., for numbered features."""
    terms = [multiplier(0)]
    for number, feature in features[:_LONGEST_LIST]:
        weight, (text, tex) = multiplier(number), math(feature)
        if feature.is_Add or text.startswith("-"):
            text, tex = f"({text})", rf"\left({tex}\right)"
        product = r" \cdot " if tex[0].isdigit() else r"\,"
        terms.append(Math(f"{weight.text}*{text}", weight.latex + product + tex))
    terms += [Math("...", r"\dots")] * (len(features) > _LONGEST_LIST)
    return Math(*[" + ".join(notation) for notation in zip(*terms)])


def listing(items: Iterable[Any]) -> Sentence:
    """The items with commas between them, and "and" before the last."""
    shown: list[Any] = list(items)
    if len(shown) > _LONGEST_LIST + 1:
        shown[_LONGEST_LIST:] = [f"{len(shown) - _LONGEST_LIST} more"]
    joints = [", "] * (len(shown) - 2) + [" and "] * (len(shown) > 1)
    return say("".join(f"{{}}{joint}" for joint in [*joints, ""]) if shown else "", *shown)


def say(template: str, *items: Any) -> Sentence:
    """The template with an item at each {}. Strings stay words, and the rest are formulas."""
    first, *others = template.split("{}")
    parts: list[str | Math] = [first]
    for item, words in zip(items, others, strict=True):
        parts += item if isinstance(item, Sentence) else [item if type(item) is str else math(item)]
        parts.append(words)
    return Sentence(parts)


def range_text(r: Range) -> Math:
    if r.is_point:
        return chain(r.symbol, "=", r.lo)
    below, above = ("<=", ">=") if r.step else ("<", ">")
    if r.lo.is_infinite == r.hi.is_infinite:
        below = "<" if r.lo.is_infinite else below
        return chain(r.lo, below, r.symbol, below, r.hi)
    return chain(r.symbol, below, r.hi) if r.lo.is_infinite else chain(r.symbol, above, r.lo)


def cell_text(cell: Cell) -> Sentence:
    bounded = [r for r in cell if not (r.lo.is_infinite and r.hi.is_infinite)]
    return listing(map(range_text, bounded or cell))


def on_piece(cell: Cell) -> Sentence:
    return say(" for {}", cell_text(cell)) if cell else say("")


def at_point(point: Point) -> Sentence:
    return say(" at {}", point_text(point)) if point else say("")


def point_text(point: Point) -> Sentence:
    return listing(chain(s, "=", point[s]) for s in sp.ordered(point))
