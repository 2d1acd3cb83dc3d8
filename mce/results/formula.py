"""The closed form of a solution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mce.compiling.model import Params
from mce.compiling.pieces import Piece
from mce.language.expression.nodes import Constant, component
from mce.language.expression.printing import factor_text, latex, latex_escape, signed_sum
from mce.language.expression.trees import substitute
from mce.language.lowering.parts import Cells
from mce.program.arrays import Array
from mce.program.divergences import Member

_SHOWN_TERMS = 8
# A multiplier, and its feature as text and as LaTeX. A table has no single multiplier.
Term = tuple[float | None, str, str]


class Formula(str):
    """The formula as text, to full precision. `q` is the normalised prior.

    It can be given back to `check` as a claim, for which it carries its `closed_form`.
    """

    closed_form: Any = None

    def __new__(
        cls, alpha: float, prior: str, terms: Sequence[Term], caps: tuple[float, float] | None
    ) -> Formula:
        self = super().__new__(cls, _text(alpha, prior, terms, caps, repr))
        self._parts = alpha, prior, terms, caps
        return self

    _parts: tuple[float, str, Sequence[Term], tuple[float, float] | None]

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, self._parts, vars(self)

    def _shown(self) -> list[Term]:
        terms = list(self._parts[2])
        if len(terms) <= _SHOWN_TERMS + 1:
            return terms
        return [*terms[:_SHOWN_TERMS], (None, f"... ({len(terms) - _SHOWN_TERMS} more)", r"\dots")]

    def rounded(self, digits: int = 6) -> str:
        """The formula for reading: fewer digits, and only its first terms."""
        alpha, prior, _, caps = self._parts
        return _text(alpha, prior, self._shown(), caps, lambda value: f"{value:.{digits}g}")

    @property
    def latex(self) -> str:
        alpha, prior, _, caps = self._parts
        body = signed_sum(
            tex if weight is None else _latex_product(_latex_number(weight), tex)
            for weight, _, tex in self._shown()
        )
        factor = "" if prior == "1" else _latex_factors(prior) + r"\,"
        if caps is None and alpha == 0:
            return rf"\frac{{{prior}}}{{{body}}}"
        ratio = _latex_ratio(alpha, body)
        if caps is not None:
            ends = ", ".join(map(_latex_number, caps))
            ratio = rf"\operatorname{{clip}}\left({ratio}, {ends}\right)"
        return factor + ratio

    def _repr_latex_(self) -> str:
        return f"$p = {self.latex}$"


def formula_of(
    divergence: Member,
    prior: str,
    pieces: Sequence[Piece],
    weights: Array,
    params: Params,
    caps: tuple[float, float] | None = None,
) -> Formula:
    """`prior` is "q", or the text of the constant that it is."""
    terms: list[Term] = [(float(weights[0]), "", "")]
    for piece in pieces:
        if isinstance(piece.part, Cells):
            cell = ", ".join(piece.part.names)
            terms.append((None, f"lambda[{cell}]", rf"\lambda_{{{latex_escape(cell)}}}"))
            continue
        values = {name: Constant(params[name]) for name in piece.part.feature.parameters}
        whole = substitute(piece.part.feature, values) if values else piece.part.feature
        for index in np.flatnonzero(weights[piece.rows]):
            feature, weight = component(whole, int(index)), float(weights[piece.start + index])
            text, tex = factor_text(feature), latex(feature)
            if feature.op == "add" or text.startswith("-"):
                tex = rf"\left({tex}\right)"
            terms.append((weight, f"({text})" if text.startswith("-") else text, tex))
    shown = terms if weights[0] or len(terms) == 1 else terms[1:]
    return Formula(divergence.alpha, prior, shown, caps)


def _text(
    alpha: float,
    prior: str,
    terms: Sequence[Term],
    caps: tuple[float, float] | None,
    number: Callable[[float], str],
) -> str:
    body = signed_sum(
        text if weight is None else _product(number(weight), text) for weight, text, _ in terms
    )
    if caps is None and alpha == 0:
        return f"{prior} / ({body})"
    ratio = _ratio(alpha, body, caps is not None, number)
    if caps is not None:
        ratio = f"minimum(maximum({ratio}, {number(caps[0])}), {number(caps[1])})"
    return ratio if prior == "1" else f"{prior} * {ratio}"


def _ratio(alpha: float, form: str, capped: bool, number: Callable[[float], str]) -> str:
    """p/q. Under caps, a form may be negative beyond a pole too."""
    if alpha == 1:
        return f"exp({form})"
    base = f"maximum({form}, 0)" if alpha > 1 or capped else f"({form})"
    if alpha in (0, 2):
        return base if alpha else f"1 / {base}"
    return f"{base}**{number(1 / (alpha - 1))}"


def _latex_factors(prior: str) -> str:
    """The prior, and any factors such as a(x) that meet whole marginals."""
    return r"\,".join(latex_escape(part) if "(" in part else part for part in prior.split(" * "))


def _latex_ratio(alpha: float, form: str) -> str:
    if alpha in (0, 1):
        return rf"\exp\left({form}\right)" if alpha else rf"\frac{{1}}{{{form}}}"
    exponent = "" if alpha == 2 else f"^{{{_latex_number(1 / (alpha - 1))}}}"
    return rf"\left({form}\right)" + "_+" * (alpha > 1) + exponent


def _latex_product(weight: str, feature: str) -> str:
    if feature and weight in ("1", "-1"):
        return weight[:-1] + feature
    return weight + (r" \cdot " if feature[:1].isdigit() else r"\,") + feature


def _product(weight: str, feature: str) -> str:
    """A multiplier times its feature, with no factor of 1 on either side."""
    if not feature:
        return weight
    if weight.lstrip("-") in ("1", "1.0"):
        return weight.rstrip("1.0") + feature
    return weight + feature[1:] if feature.startswith("1/") else f"{weight}*{feature}"


def _latex_number(value: float) -> str:
    digits, _, exponent = f"{value:.6g}".replace("inf", r"\infty").partition("e")
    return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits
