"""What the table of operations says about a node: derivatives, singular points and growth."""

from __future__ import annotations

from functools import cache

from mce.language.expression.nodes import Constant, Event, Expression, add
from mce.language.expression.operations import OPERATIONS, Growth, Singular
from mce.language.expression.structure import walk
from mce.language.expression.trees import components, substitute
from mce.language.text.resolving import parse_expression

_ARGUMENTS = ("u", "v")
# The relative step of a central difference: the cube root of the rounding unit.
_STEP = 6e-6
_ZERO, _ONE = Constant(0.0), Constant(1.0)


@cache
def _template(text: str) -> Expression:
    return parse_expression(text, _ARGUMENTS)


def formula(text: str, node: Expression) -> Expression:
    """A formula of the table, with the node's arguments for u and v."""
    return substitute(_template(text), dict(zip(_ARGUMENTS, node.args)))


def definition(node: Expression) -> Expression | None:
    """The node in terms of simpler operations, if its own has a definition."""
    text = OPERATIONS[node.op].definition
    return None if text is None else formula(text, node)


def growth(node: Expression, limit: float) -> Growth | None:
    """The node's leading terms and their error, as its last argument tends to the limit."""
    found = OPERATIONS[node.op].growth.get(limit)
    return None if found is None else Growth(*[formula(text, node) for text in found])


def singular_points(node: Expression) -> list[Singular]:
    """Where the node's own operation is not smooth. Each `of` is an expression in variables."""
    if node.op not in OPERATIONS or (node.op == "pow" and _is_whole(node.args[1])):
        return []
    if node.op == "isin":
        numbers = [member for member in node.detail if isinstance(member, int | float)]
        found = [Singular("jump", node.args[0], float(member)) for member in numbers]
    elif any(isinstance(arg, Constant) and arg.is_label for arg in node.args):
        return []
    else:
        found = [
            point._replace(of=formula(point.of, node)) for point in OPERATIONS[node.op].singular
        ]
    return [point for point in found if point.of.names]


def _is_whole(exponent: Expression) -> bool:
    scalar = exponent.op == "constant" and exponent.width is None
    return scalar and exponent.detail >= 0 and exponent.detail.is_integer()


def derivative(expression: Expression, name: str) -> Expression:
    """The derivative by the variable or parameter of this name, wherever there is one.

    Jumps count for nothing, so an event has the derivative 0; `jumps_with` tells if there are any.
    A function whose derivative the language cannot write, such as the user's own, gets a central
    difference, good to about ten digits. A vector's derivative may be a scalar.
    """
    slopes: dict[int, Expression] = {}
    for node in walk(expression):
        if isinstance(node, Event) or (name not in node.names and name not in node.parameters):
            slope: Expression = _ZERO
        elif node.op == "columns":
            slope = Constant([float(key == name) for key in node.detail])
        elif not node.args:
            slope = _ONE
        else:
            slope = _chain_rule(node, [slopes[id(arg)] for arg in node.args])
        slopes[id(node)] = slope
    return slopes[id(expression)]


def jumps_with(expression: Expression, name: str) -> bool:
    """Whether the expression has a jump whose place depends on this variable or parameter."""
    return any(
        point.kind == "jump" and (name in point.of.names or name in point.of.parameters)
        for node in walk(expression)
        for point in singular_points(node)
    )


def _chain_rule(node: Expression, slopes: list[Expression]) -> Expression:
    if all(slope is _ZERO for slope in slopes):
        return _ZERO
    if node.op == "vector":
        return node.with_args(tuple(slopes))
    if node.op == "add":
        return add(*slopes)
    terms = [
        _times(_partial(node, position), slope)
        for position, slope in enumerate(slopes)
        if slope is not _ZERO
    ]
    return add(*terms)


def _partial(node: Expression, position: int) -> Expression:
    if node.op == "pow" and position == 0 and node.args[1].op == "constant":
        exponent = node.args[1]
        if exponent.width is None:
            lower = exponent.exact - 1  # type: ignore[attr-defined]
            if lower in (-1, 0):
                return exponent
            return exponent * (node.args[0] if lower == 1 else node.args[0] ** lower)
        return node.with_args((node.args[0], _vector_less_one(exponent))) * exponent
    text = None if node.op == "apply" else OPERATIONS[node.op].derivative[position]
    if text is not None:
        return formula(text, node)
    argument = node.args[position]
    step = _STEP * Expression("maximum", (abs(argument), _ONE))
    above, below = (
        node.with_args((*node.args[:position], moved, *node.args[position + 1 :]))
        for moved in (argument + step, argument - step)
    )
    return (above - below) / (2 * step)


def _vector_less_one(exponents: Expression) -> Expression:
    """Each exponent less 1, but 0 stays, so that x**0 has the slope 0 at x = 0 too."""
    return Constant([part.detail - (part.detail != 0) for part in components(exponents)])


def _times(first: Expression, second: Expression) -> Expression:
    for one, other in (first, second), (second, first):
        if one.op == "constant" and one.width is None and one.detail in (0, 1):
            return other if one.detail else _ZERO
    return first * second
