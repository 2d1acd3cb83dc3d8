"""Prepared expressions read as sums and as products."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from mce.language.expression.nodes import Constant, Expression, add
from mce.quadrature.points import whole_power
from mce.quadrature.preparing import ONE, ZERO


def terms(node: Expression) -> list[Expression]:
    """The terms of a sum, with constant factors multiplied in."""
    op, args = node.op, node.args
    if op == "add":
        return [term for arg in args for term in terms(arg)]
    if op == "neg":
        return [-term for term in terms(args[0])]
    if op == "mul" and not args[0].names:
        return [args[0] * term for term in terms(args[1])]
    if op in ("mul", "div") and not args[1].names:
        return [node.with_args((term, args[1])) for term in terms(args[0])]
    return [node]


def factors(node: Expression) -> list[Expression]:
    """The factors of a product. The exponential of a sum has one for each term."""
    op, args = node.op, node.args
    if op in ("mul", "and"):
        return [factor for arg in args for factor in factors(arg)]
    if op == "div":
        return factors(args[0]) + [ONE / factor for factor in factors(args[1])]
    if op == "neg":
        return [Constant(-1.0), *factors(args[0])]
    if op == "exp":
        return [Expression("exp", (term,)) for term in terms(args[0])]
    if op in ("pow", "sqrt", "abs") and not any(arg.names for arg in args[1:]):
        inner = factors(args[0])
        if op == "abs" or whole_power(node) or all(f.op in ("exp", "abs") for f in inner):
            return [node.with_args((factor, *args[1:])) for factor in inner]
    return [node]


def product(parts: Sequence[Expression]) -> Expression:
    """A shallow product, with its exponentials gathered into one."""
    powers = [part.args[0] for part in parts if part.op == "exp"]
    rest = [part for part in parts if part.op != "exp" and part is not ONE]
    rest += [Expression("exp", (add(*powers),))] if powers else []
    while len(rest) > 1:
        rest = [math.prod(rest[i + 1 : i + 2], start=rest[i]) for i in range(0, len(rest), 2)]
    return rest[0] if rest else ONE


def is_power(node: Expression) -> bool:
    """Whether this has a constant exponent, or a constant base that is positive."""
    if node.op != "pow":
        return False
    base, exponent = node.args
    return exponent.op == "constant" or (base.op == "constant" and base.detail > 0)


def with_one_exponential(
    found: Iterator[tuple[Expression, float]],
) -> list[tuple[Expression, float]]:
    """With the exponentials as one, since their arguments may all but cancel."""
    others, exponents = [], []
    for base, power in found:
        if base.op == "exp" and base.names:
            exponents.append((base, power))
        else:
            others.append((base, power))
    if len(exponents) < 2:
        return others + exponents
    terms = [
        term if power == 1 else float(power) * term
        for base, power in exponents
        for term in (base.args[0].args if base.args[0].op == "add" else base.args)
    ]
    return [*others, (Expression("exp", (add(*terms),)), 1.0)]


def powers_in(node: Expression, power: float) -> Iterator[tuple[Expression, float]]:
    """Bases and exponents whose product has the size of this power of the node."""
    op, args = node.op, node.args
    if not node.names:
        yield node, power
    elif op in ("mul", "div"):
        yield from powers_in(args[0], power)
        yield from powers_in(args[1], power if op == "mul" else -power)
    elif op in ("neg", "abs", "sqrt"):
        yield from powers_in(args[0], power / 2 if op == "sqrt" else power)
    elif op == "pow" and args[1].op == "constant":
        if args[1].detail:
            yield from powers_in(args[0], power * args[1].detail)
    elif is_power(node):
        yield Expression("exp", (args[1],)), power * math.log(args[0].detail)
    else:
        yield node, power


def as_arithmetic(node: Expression) -> Expression | None:
    """An event of events, or an exponential of a sum, in terms of sums and products."""
    if node.op == "not":
        return 1.0 - node.args[0]
    if node.op == "or":
        return 1.0 - product([1.0 - event for event in node.args])
    if node.op in ("and", "exp") and len(parts := factors(node)) > 1:
        return math.prod(parts[1:], start=parts[0])
    return None


def logarithm(node: Expression) -> Expression:
    """log|node| as a sum, so that nothing underflows and exponents stay polynomials."""
    return add(ZERO, *map(_log_of_factor, factors(node)))


def _log_of_factor(node: Expression) -> Expression:
    op, args = node.op, node.args
    if op == "exp":
        return args[0]
    if op == "constant":
        return Constant(math.log(abs(node.detail)) if node.detail else -math.inf)
    if op == "div":
        return logarithm(args[0]) - logarithm(args[1])
    if op == "pow" and not args[1].names:
        return args[1] * logarithm(args[0]) if float(args[1]) else ZERO
    if op == "sqrt":
        return logarithm(args[0]) / 2.0
    return Expression("log", (abs(node),))


def with_logarithms_split(node: Expression, positive: frozenset[str]) -> Expression:
    """The logarithm of a product of positive variables as a sum, which couples nothing."""
    if len(node.names) < 2:
        return node
    if node.op == "log" and node.names <= positive and _is_monomial(node.args[0]):
        return add(*[Expression("log", (factor,)) for factor in factors(node.args[0])])
    return node.with_args(tuple(with_logarithms_split(arg, positive) for arg in node.args))


def _is_monomial(node: Expression) -> bool:
    if node.op in ("mul", "div", "pow"):
        return all(map(_is_monomial, node.args))
    return node.op == "variable" or (node.op == "constant" and node.detail > 0)
