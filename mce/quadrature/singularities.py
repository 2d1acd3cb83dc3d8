"""What an expression's tree says about where it is not smooth."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from mce.language.calculus import singular_points
from mce.language.expression.nodes import Constant, Event, Expression, Variable, add
from mce.language.expression.structure import walk
from mce.quadrature.points import whole_power
from mce.quadrature.preparing import ONE, ORDERS, ZERO, positive_log, prepare

LEVEL = Variable("level")
_HIGHEST_DEGREE = 16
_MOST_KINKS = 2


def breaks(node: Expression) -> list[tuple[Expression, str]]:
    """Expressions at whose zeros the node's own operation has a "kink", a "jump" or a "pole"."""
    if not node.names or node.op in ("variable", "add", "mul", "neg", "exp") or whole_power(node):
        return []
    found = [
        (add(argument, Constant(-at)), kind)
        for argument, marks in zip(node.args, getattr(node.detail, "landmarks", ()))
        for places, kind in zip(marks, ("jump", "pole"))
        for at in places
    ]
    for point in singular_points(node):
        argument = add(point.of, Constant(-point.at))
        if point.step:
            if point.last < np.inf:
                last = Constant(point.last - point.at + point.step / 2)
                argument = Expression("minimum", (argument, last))
            argument = Expression("sin", (Constant(math.pi / point.step) * argument,))
        argument = prepare(argument)
        terms = [term for term in argument.args if term.op != "constant" or term.detail]
        found.append((add(*terms) if argument.op == "add" else argument, str(point.kind)))
    return found


def critical(expressions: Iterable[Expression]) -> list[tuple[Expression, bool]]:
    """Expressions at whose zeros these are not smooth, inner ones first.

    Each comes with whether its zero may be a singularity, and not just a kink or a jump.
    """
    found: dict[Hashable, tuple[Expression, bool]] = {}
    for node in nodes_of(expressions):
        for argument, kind in breaks(node):
            for factor in _factors(argument):
                known = found.get(factor.key, (factor, False))[1]
                found[factor.key] = factor, kind == "pole" or known
    return list(found.values())


def nodes_of(expressions: Iterable[Expression]) -> list[Expression]:
    """Every distinct node that reads a variable, each after its arguments."""
    found: dict[int, Expression] = {}

    def visit(node: Expression) -> None:
        for arg in node.args:
            if arg.args and id(arg) not in found:
                visit(arg)
        if node.names:
            found[id(node)] = node

    for expression in expressions:
        visit(expression)
    return list(found.values())


def degree(node: Expression) -> float:
    """The total degree of a polynomial, as it is written; inf for anything else."""
    if not node.names or node.op == "variable":
        return len(node.names)
    if node.op in ("add", "neg"):
        return max(map(degree, node.args))
    if node.op == "mul" or (node.op == "div" and not node.args[1].names):
        return sum(map(degree, node.args))
    if node.op == "apply" and isinstance(getattr(node.detail, "degree", None), int):
        return node.detail.degree * max(map(degree, node.args))
    return exponent * degree(node.args[0]) if (exponent := whole_power(node)) else np.inf


def is_plain(node: Expression) -> bool:
    """Whether this is a polynomial between straight cuts, and so holds no surprise on a cell."""
    op, args = node.op, node.args
    if not node.names or op == "variable":
        return True
    if op in ("add", "mul", "neg", "and", "or", "not") or whole_power(node):
        return all(map(is_plain, args))
    if op == "div":
        return not args[1].names and is_plain(args[0])
    if op in ("abs", "maximum", "minimum", *ORDERS):
        return all(degree(arg) <= 1 for arg in args)
    return degree(node) < np.inf


def has_several_terms(density: Expression) -> bool:
    """Whether a density may have peaks apart: it is a mixture, a maximum or a Python function."""
    return any(
        node.op == "apply"
        or (node.op in ("maximum", "minimum") and not is_plain(node))
        or (node.op == "add" and any(term.is_steep or may_have_peak(term) for term in node.args))
        for node in nodes_of([density])
    )


def may_have_peak(expression: Expression) -> bool:
    """Whether it has an exponential or a reciprocal of something that may turn."""
    return any(
        degree(node.args[node.op == "div"]) > (node.op != "cosh")
        for node in nodes_of([expression])
        if node.op in ("exp", "div", "pow", "cosh") and not is_plain(node)
    )


def shifts(expressions: Iterable[Expression]) -> list[Expression]:
    """The linear bases of even powers, such as x − 30, at whose zeros peaks tend to lie."""
    bases = (node.args[0] for node in nodes_of(expressions) if whole_power(node) in range(2, 33, 2))
    factors = (factor for base in bases for factor in _factors(base))
    return list({f.key: f for f in factors if f.op == "add" and degree(f) == 1}.values())


def may_cancel(expressions: Iterable[Expression]) -> bool:
    """Whether a logarithm, root or divisor holds a difference, such as 1 − x or 1 − exp(−x)."""
    return any(
        part.op == "add"
        and any(arg.op == "neg" or (arg.op == "constant" and arg.detail < 0) for arg in part.args)
        for node in nodes_of(expressions)
        if node.op in ("log", "sqrt", "div") or (node.op == "pow" and not whole_power(node))
        for part in nodes_of([node.args[node.op == "div"]])
    )


def _factors(node: Expression) -> Iterator[Expression]:
    if node.op == "mul":
        yield from _factors(node.args[0])
        yield from _factors(node.args[1])
    elif node.op in ("neg", "abs", "sqrt", "pow", "div"):
        yield from _factors(node.args[0])
    elif node.op == "add" and all(positive_log(term) is not None for term in node.args):
        return  # a sum of exponentials is 0 only by underflow
    elif simpler := _unwrapped(node) or _branches(node):
        for equation in simpler:
            yield from _factors(equation)
    elif node.names and node.op != "exp" and not isinstance(node, Event):
        yield node


def _branches(node: Expression) -> list[Expression]:
    """A sum with one of its few kinks resolved each way. Their zeros include the sum's."""
    kinks = [part for part in walk(node) if part.op in ("abs", "maximum", "minimum")]
    if node.op != "add" or not 0 < len(kinks) <= _MOST_KINKS:
        return []
    kink = kinks[-1]

    def swapped(part: Expression, side: Expression) -> Expression:
        if part is kink or not part.args:
            return side if part is kink else part
        return part.with_args(tuple(swapped(arg, side) for arg in part.args))

    sides = (kink.args[0], -kink.args[0]) if kink.op == "abs" else kink.args
    return [prepare(swapped(node, side)) for side in sides]


def _unwrapped(node: Expression) -> list[Expression]:
    """For log(u) − c and the like, expressions in u itself with the same zeros."""
    varying = [arg for arg in node.args if arg.names]
    if (
        node.op != "add"
        or len(varying) != 1
        or any(arg.op != "constant" for arg in node.args if not arg.names)
    ):
        return []
    term, level = varying[0], -sum(arg.detail for arg in node.args if not arg.names)
    if term.op == "neg":
        term, level = term.args[0], -level
    if term.op == "log" and abs(level) < 700:
        return [add(term.args[0], Constant(-math.exp(level)))]
    if term.op == "exp" and level > 0:
        return [add(term.args[0], Constant(-math.log(level)))]
    if term.op == "sqrt" and level > 0:
        return [add(term.args[0], Constant(-(level**2)))]
    return []


def level_form(node: Expression) -> tuple[Expression, Expression] | None:
    """For sin(x + y) − c and the like: the function of LEVEL alone, and the part that is LEVEL."""
    varying = [arg for arg in node.args if arg.names]
    if len(varying) != 1:
        return (LEVEL, node) if varying else None
    if (found := level_form(varying[0])) is None:
        return None
    return node.with_args(tuple(found[0] if arg.names else arg for arg in node.args)), found[1]


def coefficients(node: Expression, name: str) -> list[Expression] | None:
    """The coefficients of a polynomial in the named variable, lowest first; else None."""
    if name not in node.names:
        return [node]
    if node.op == "variable":
        return [ZERO, ONE]
    exponent = whole_power(node)
    if node.op not in ("add", "neg", "mul", "div") and not exponent:
        return None
    parts = [part for arg in node.args if (part := coefficients(arg, name)) is not None]
    if len(parts) < len(node.args):
        return None
    if node.op == "add":
        degrees = range(max(map(len, parts)))
        return [add(*[part[k] for part in parts if k < len(part)]) for k in degrees]
    if node.op == "neg":
        return [-term for term in parts[0]]
    if node.op == "div":
        return [term / node.args[1] for term in parts[0]] if len(parts[1]) == 1 else None
    product, *factors = [parts[0]] * exponent or parts
    for factor in factors:
        if len(product) + len(factor) - 2 > _HIGHEST_DEGREE:
            return None
        product = _convolve(product, factor)
    return product


def _convolve(left: list[Expression], right: list[Expression]) -> list[Expression]:
    terms: list[list[Expression]] = [[ZERO] for _ in range(len(left) + len(right) - 1)]
    for i, j in np.ndindex(len(left), len(right)):
        if left[i] is not ZERO and right[j] is not ZERO:
            terms[i + j].append(left[i] * right[j])
    return [add(*group) for group in terms]
