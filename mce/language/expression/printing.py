"""Expressions as text that parses back, and as LaTeX."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from mce.language.expression.exact import whole_or_float
from mce.language.expression.operations import COMPARISONS, OPERATIONS
from mce.language.expression.structure import Node

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_BINDING = {
    "or": _OR,
    "and": _AND,
    "not": _NOT,
    **dict.fromkeys((*COMPARISONS, "isin"), _COMPARISON),
    "mod": _COMPARISON,  # bracketed within any arithmetic, where its precedence is easily misread
    "add": _SUM,
    "mul": _PRODUCT,
    "div": _PRODUCT,
    "neg": _SIGN,
    "pow": _POWER,
}


def text(expression: Node) -> str:
    """The expression in the syntax that the parser reads."""
    return _Text().write(expression)


def latex(expression: Node) -> str:
    """The expression as LaTeX mathematics, without dollar signs. Names and labels are escaped."""
    return _Latex().write(expression)


def factor_text(expression: Node) -> str:
    """The text of an expression, in parentheses if it needs them beside a product sign."""
    return _Text().write(expression, _PRODUCT)


def value_text(value: Any) -> str:
    """A number, a label, an expression, or a list or dict of them, as it would be typed."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        whole = whole_or_float(value)
        if isinstance(whole, int) and Fraction(repr(float(value))) != whole:
            return str(whole)
        return repr(float(value) + 0.0).removesuffix(".0")
    if isinstance(value, dict):
        return f"{{{', '.join(f'{value_text(k)}: {value_text(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(value_text, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return repr(value)


def signed_sum(terms: Iterable[str]) -> str:
    """Terms joined by + or, where they lead with a minus sign, by -."""
    first, *rest = terms
    return first + "".join(f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in rest)


def latex_escape(words: str) -> str:
    """Arbitrary text for LaTeX's math mode, inert in HTML and Markdown too."""
    pieces = []
    for plain, other in _PLAIN_OR_OTHER.findall(words):
        pieces.append(rf"\text{{{plain}}}" if plain else _LATEX_SYMBOLS.get(other, r"\text{?}"))
    return "".join(pieces)


_GREEK_WORDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_WORDS.split(), strict=True))
_GREEK |= {"µ": "mu", "ς": "varsigma", "ϕ": "phi", "ϵ": "epsilon", "ϑ": "vartheta"}
_PLAIN_OR_OTHER = re.compile(rf"((?:[^\W_{''.join(_GREEK)}]|[ .,:;+=/()?!'-])+)|(.)", re.DOTALL)
# The functions that LaTeX has a command for.
_LATEX_OPERATORS = frozenset(("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"))
_LATEX_SYMBOLS = {
    **{letter: rf"\{word}{{}}" for letter, word in _GREEK.items()},
    **{symbol: f"\\{symbol}" for symbol in "_%#{}$&"},
    "\\": r"\backslash{}",
    "^": r"\wedge{}",
    "~": r"\sim{}",
    "<": r"\lt{}",
    ">": r"\gt{}",
    "*": r"\ast{}",
    "|": r"\vert{}",
    "[": r"\lbrack{}",
    "]": r"\rbrack{}",
    '"': r"\text{''}",
}


class _Text:
    signs = (" < ", " <= ", " > ", " >= ", " == ", " != ")
    remainder = " % "
    member, both, either, negation = " in ", " and ", " or ", "not "

    def write(self, node: Node, at_least: int = _OR) -> str:
        binding = _BINDING.get(node.op, _ATOM)
        written = self.bare(node)
        if node.op == "constant" and written.startswith("-"):
            binding = _SIGN
        return written if binding >= at_least else self.bracket(written)

    def bare(self, node: Node) -> str:
        op, args = node.op, node.args
        if op == "constant":
            return self.constant(node)
        if op == "statistic":
            return self.statistic(node.detail)
        if op in ("variable", "parameter"):
            return self.name(node.detail, op)
        if op == "columns":
            return self.columns(node.detail)
        if op == "vector":
            return f"[{', '.join([self.write(arg) for arg in args])}]"
        if op == "add":
            return signed_sum([self.term(arg) for arg in args])
        if op == "neg":
            inner = self.write(args[0], _PRODUCT)
            return f"-{self.bracket(inner)}" if inner.startswith("-") else f"-{inner}"
        if op in ("and", "or"):
            word = self.both if op == "and" else self.either
            return word.join([self.write(arg, _NOT) for arg in args])
        if op == "not":
            return self.negation + self.write(args[0], _SUM)
        if op == "isin":
            return self.write(args[0], _SUM) + self.member + self.value(list(node.detail))
        if op in COMPARISONS:
            return self.signs[COMPARISONS.index(op)].join([self.write(a, _SUM) for a in args])
        if op == "mod":
            return self.remainder.join([self.write(arg, _POWER) for arg in args])
        return self.operation(node)

    def term(self, node: Node) -> str:
        if node.op == "constant" and node.width and (node.detail <= 0).all():
            return f"-{self.value(-node.detail)}"
        return self.write(node, _PRODUCT)

    def operation(self, node: Node) -> str:
        op, args = node.op, node.args
        if op in ("mul", "div"):
            sign = "*" if op == "mul" else "/"
            return self.write(args[0], _PRODUCT) + sign + self.write(args[1], _POWER)
        if op == "pow":
            return f"{self.write(args[0], _ATOM)}**{self.write(args[1], _SIGN)}"
        name = f"apply({_function_name(node)}, " if op == "apply" else f"{op}("
        return f"{name}{', '.join([self.write(arg) for arg in args])})"

    def constant(self, node: Any) -> str:
        return self.value(node.exact)

    def statistic(self, statistic: Any) -> str:
        return str(statistic) if statistic.is_single else f"({statistic})"

    def bracket(self, written: str) -> str:
        return f"({written})"

    def value(self, value: Any) -> str:
        return value_text(value)

    def name(self, name: str, op: str) -> str:
        if name.isidentifier() and not keyword.iskeyword(name):
            return name
        return f"{'column' if op == 'variable' else 'parameter'}({name!r})"

    def columns(self, keys: tuple[str, ...]) -> str:
        return f"columns({', '.join(map(repr, keys))})"


class _Latex(_Text):
    signs = (r" \lt ", r" \leq ", r" \gt ", r" \geq ", " = ", r" \neq ")
    remainder = r" \bmod "
    member, both, either, negation = r" \in ", r" \text{ and } ", r" \text{ or } ", r"\text{not }"

    def operation(self, node: Node) -> str:
        op, args = node.op, node.args
        if op == "mul":
            left, right = self.write(args[0], _PRODUCT), self.write(args[1], _PRODUCT)
            right = self.bracket(right) if right.startswith("-") else right
            return left + (r" \cdot " if right[0].isdigit() else r" \, ") + right
        if op == "pow":
            base = self.write(args[0], _ATOM)
            base = self.bracket(base) if args[0].op == "constant" and "^" in base else base
            return f"{base}^{{{self.write(args[1], _SUM)}}}"
        inner = [self.write(arg, _SUM) for arg in args]
        usual = rf"\{op}" if op in _LATEX_OPERATORS else rf"\operatorname{{{op}}}"
        name = OPERATIONS[op].latex or usual
        if "#" in name:
            return re.sub("#([12])", lambda place: inner[int(place[1]) - 1], name)
        if op == "apply":
            name = latex_escape(_function_name(node))
        return rf"{name}\left({', '.join(inner)}\right)"

    def write(self, node: Node, at_least: int = _OR) -> str:
        if at_least >= _SUM and _BINDING.get(node.op, _ATOM) < _SUM and node.op != "mod":
            return rf"\mathbf{{1}}\left[{self.bare(node)}\right]"
        return super().write(node, at_least)

    def bare(self, node: Node) -> str:
        if node.op == "not":
            return self.negation + self.bracket(self.bare(node.args[0]))
        return super().bare(node)

    def constant(self, node: Any) -> str:
        return self.value(node.exact if node.width is None else node.detail)

    def statistic(self, statistic: Any) -> str:
        return latex_escape(super().statistic(statistic))

    def bracket(self, written: str) -> str:
        return rf"\left({written}\right)"

    def value(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            return f"[{', '.join(map(self.value, value.tolist()))}]"
        if isinstance(value, list):
            return rf"\{{{', '.join(map(self.value, value))}\}}"
        if not isinstance(value, float):
            return latex_escape(str(value))
        if value == math.pi:
            return r"\pi"
        digits, _, exponent = value_text(value).replace("inf", r"\infty").partition("e")
        return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits

    def name(self, name: str, op: str) -> str:
        indexed = re.fullmatch(r"([^\W\d_]+)_?([0-9]+)", name)
        stem, index = (indexed[1], f"_{{{indexed[2]}}}") if indexed else (name, "")
        if stem in _GREEK or stem in _GREEK.values():
            return f"\\{_GREEK.get(stem, stem)}{index}"
        return stem + index if re.fullmatch("[A-Za-z]", stem) else f"{{{latex_escape(name)}}}"

    def columns(self, keys: tuple[str, ...]) -> str:
        return f"[{', '.join(self.name(str(key), 'variable') for key in keys)}]"


def _function_name(node: Node) -> str:
    return str(getattr(node.detail, "__name__", type(node.detail).__name__))
