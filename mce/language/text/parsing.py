"""Text to the same objects that Python's operators build."""

from __future__ import annotations

import ast
import inspect
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

from mce import limits
from mce.errors import InputError, suggestion
from mce.language import usage_errors
from mce.language.expression.exact import PI, decimal, fold, whole_or_float
from mce.language.expression.functions import BY_NAME
from mce.language.expression.nodes import (
    Constant,
    Expression,
    Parameter,
    Variable,
    add,
    as_expression,
    as_numeric,
    call,
    join,
    literal,
    too_deep,
)
from mce.language.expression.operations import FUNCTIONS
from mce.language.expression.ufuncs import REWRITTEN
from mce.language.expression.variables import Columns, Undecided
from mce.language.statements import statistics
from mce.language.statements.combinations import Statistic, linear_sum
from mce.language.statements.constraints import Constraint, Ratio
from mce.language.statements.margins import Counts, Marginal
from mce.language.text.advice import unknown_function
from mce.language.text.syntax import syntax_tree
from mce.language.usage_errors import brief

Names = Collection[str]

_CONSTANTS = {"pi": PI, "inf": math.inf}
_STATISTICS = ("E", "P", "Var", "Std", "Cov", "Corr", "Skew", "Kurt", "Quantile", "Total")


def _rewritten(rewrite: Callable[..., Any]) -> Callable[..., Any]:
    if len(inspect.signature(rewrite).parameters) == 2:
        return lambda u: rewrite(call, as_expression(u))
    return lambda u, v: rewrite(call, as_expression(u), as_expression(v))


_CALLS: dict[str, Callable[..., Any]] = {
    **{name: _rewritten(rewrite) for name, rewrite in REWRITTEN.items()},
    **{name: BY_NAME[row.name] for name, row in FUNCTIONS.items() if name[0] != "_"},
    **{name: getattr(statistics, name) for name in _STATISTICS},
    "Marginal": lambda *variables: Marginal(*map(_as_variable, variables)),
    "Counts": lambda *variables: Counts(*map(_as_variable, variables)),
    "Ratio": Ratio,
    "column": Variable,
    "columns": lambda *keys: Columns(Variable(key).name for key in keys),
    "parameter": Parameter,
    "Parameter": Parameter,
}
_METHODS = {
    "between": "a statistic or an expression",
    "isin": "an expression",
    "named": "a statement in parentheses",
    "soft": "a statement in parentheses",
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.MatMult: operator.matmul,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_FOLDED: dict[type, str] = {ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda left, right: as_numeric(left).isin(right),
    ast.NotIn: lambda left, right: ~as_numeric(left).isin(right),
}


def parse(text: str, names: Names | None) -> Any:
    """Whatever the text describes. With `names=None`, bare names are left undecided."""
    tree, source = syntax_tree(text)
    try:
        return _Reader(source, names).read(tree)
    except RecursionError:
        raise too_deep() from None
    except InputError as error:
        raise type(error)(f"In {brief(text)!r}: {error}") from None


def meaning(name: str, names: Names) -> Expression | float:
    """What a bare name stands for: a variable first, then a constant, then a parameter."""
    if name in names:
        return Variable(name)
    return _CONSTANTS[name] if name in _CONSTANTS else Parameter(name)


class _Reader:
    def __init__(self, source: str, names: Names | None) -> None:
        self.names = names
        self.lines = source.encode().splitlines()
        self.depth = 0
        self.in_feature = names is None  # where a statistic is a part of an expression

    def read(self, node: ast.expr) -> Any:
        self.depth += 1
        if self.depth > 2 * limits.MAX_EXPRESSION_DEPTH:
            raise too_deep()
        value = getattr(self, f"_{type(node).__name__.lower()}", _unsupported)(node)
        self.depth -= 1
        return value

    def _constant(self, node: ast.Constant) -> Any:
        if node.value is None or isinstance(node.value, bool | str):
            return node.value
        if isinstance(node.value, float):
            return decimal(self._spelling(node))
        return Constant(node.value).exact

    def _spelling(self, node: ast.expr) -> str:
        return self.lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()

    def _name(self, node: ast.Name) -> Any:
        name = self._spelling(node)  # Python folds look-alike letters together; data does not
        return Undecided(name) if self.names is None else meaning(name, self.names)

    def _list(self, node: ast.List | ast.Tuple | ast.Set) -> list[Any]:
        return [self.read(item) for item in node.elts]

    _tuple = _list

    def _dict(self, node: ast.Dict) -> dict[Any, Any]:
        entries = {}
        for key_node, value in zip(node.keys, node.values):
            key = None if key_node is None else self.read(key_node)
            labels = key if isinstance(key, list) else [key]
            if not all(isinstance(label, str | float | bool) for label in labels):
                raise InputError("The keys of a dict are labels in quotes, numbers, or tuples.")
            labels = [whole_or_float(label) for label in labels]
            key = tuple(labels) if isinstance(key, list) else labels[0]
            if key in entries:
                raise InputError(f"The key {brief(repr(key))} is given twice.")
            entries[key] = self.read(value)
        return entries

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        operand = self.read(node.operand)
        if isinstance(node.op, ast.USub | ast.UAdd):
            operand = _operand(operand)
            return -operand if isinstance(node.op, ast.USub) else operand
        if isinstance(operand, Statistic | Constraint):
            return ~operand
        if isinstance(node.op, ast.Not):
            return ~statistics.require_event(operand, "not")
        return ~as_numeric(operand)

    def _binop(self, node: ast.BinOp) -> Any:
        kind = type(node.op)
        if kind in (ast.Add, ast.Sub):
            return self._sum(node)
        if kind in (ast.BitAnd, ast.BitOr):
            parts = [self.read(part) for _, part in _chain(node, (kind,))]
            return join("and" if kind is ast.BitAnd else "or", _not_statements(parts))
        if kind not in _ARITHMETIC:
            raise usage_errors.caret() if kind is ast.BitXor else _unsupported(node.op)
        left, right = _operand(self.read(node.left)), _operand(self.read(node.right))
        if kind is ast.MatMult:
            return as_expression(left) @ as_expression(right)
        if kind is ast.Mod and not _is_remainder(left, right, node):
            raise InputError(usage_errors.PERCENTAGE)
        if not isinstance(left, float) or not isinstance(right, float):
            return _ARITHMETIC[kind](left, right)
        if kind not in _FOLDED:
            return _ARITHMETIC[kind](Constant(left), right)
        try:
            return fold(_FOLDED[kind], left, right)
        except (ArithmeticError, TypeError):  # a complex result is a TypeError
            raise InputError(f"{brief(ast.unparse(node))} is not a finite number.") from None

    def _sum(self, node: ast.BinOp) -> Any:
        terms: list[Any] = []
        for sign, part in _chain(node, (ast.Add, ast.Sub)):
            term = _operand(self.read(part))
            term = -term if sign is ast.Sub else term
            if len(terms) == 1 and isinstance(terms[0], float) and isinstance(term, float):
                terms[0] = fold("add", terms[0], term)
            else:
                terms.append(term)
        if len(terms) == 1:
            return terms[0]
        varies = any(isinstance(term, Expression) and term.varies for term in terms)
        if not varies and any(isinstance(term, Statistic) for term in terms):
            return linear_sum(terms)
        return add(*map(as_numeric, terms))

    def _boolop(self, node: ast.BoolOp) -> Any:
        word = "and" if isinstance(node.op, ast.And) else "or"
        parts = _not_statements([self.read(part) for part in node.values])
        return join(word, [statistics.require_event(part, repr(word)) for part in parts])

    def _compare(self, node: ast.Compare) -> Any:
        sides = [self.read(node.left)]
        kinds = [type(op) for op in node.ops]
        for kind, side in zip(kinds, node.comparators):
            if kind not in _COMPARISONS:
                raise InputError("'is' does not compare values. Use == or !=.")
            members = isinstance(side, ast.Set) and kind in (ast.In, ast.NotIn)
            sides.append(self._list(side) if members else self.read(side))  # type: ignore[arg-type]
        if len(sides) == 3 and isinstance(sides[1], Statistic):
            if kinds == [ast.LtE, ast.LtE]:
                return sides[1].between(sides[0], sides[2])
            if kinds == [ast.GtE, ast.GtE]:
                return sides[1].between(sides[2], sides[0])
        links = [_compared(*link) for link in zip(kinds, sides, sides[1:])]
        return links[0] if len(links) == 1 else join("and", _not_statements(links))

    def _call(self, node: ast.Call) -> Any:
        name, function = self._callee(node.func)
        outer, self.in_feature = self.in_feature, self.in_feature or name in _STATISTICS
        args = [self.read(arg) for arg in node.args]
        options = {str(option.arg): self.read(option.value) for option in node.keywords}
        self.in_feature = outer
        if len(options) < len(node.keywords):
            raise InputError(f"An argument of {name} is given twice.")
        try:
            found = function(*args, **options)
            return as_expression(found) if outer and name in _STATISTICS else found
        except InputError:
            raise
        except TypeError as error:
            wanted = ", ".join(inspect.signature(function).parameters)
            cause = str(error).rpartition("() ")[2]
            raise InputError(f"Write {name}({wanted}): this call {cause}.") from None

    def _callee(self, node: ast.expr) -> tuple[str, Callable[..., Any]]:
        if isinstance(node, ast.Attribute) and node.attr in _METHODS:
            owner = self.read(node.value)
            if not hasattr(owner, node.attr):
                raise InputError(f".{node.attr} must follow {_METHODS[node.attr]}.")
            return f".{node.attr}", getattr(owner, node.attr)
        if isinstance(node, ast.Attribute):
            near = suggestion(node.attr, _METHODS)
            bare = f" Write {node.attr}(...) on its own." if node.attr in _CALLS else near
            raise InputError(f"There is no method .{brief(node.attr)}.{bare}")
        if not isinstance(node, ast.Name):
            raise InputError("Only a function can be called. Write a product with *.")
        if node.id in ("Convex", "apply"):
            raise InputError(f"{node.id} takes a Python function, so it cannot be given as text.")
        if node.id not in _CALLS:
            raise unknown_function(node.id, _CALLS, self.names or ())
        return node.id, _CALLS[node.id]


def _chain(node: ast.expr, kinds: tuple[type, ...]) -> list[tuple[type | None, ast.expr]]:
    """The operands of a left-nested run of operators, each with the operator before it."""
    links: list[tuple[type | None, ast.expr]] = []
    while isinstance(node, ast.BinOp) and type(node.op) in kinds:
        links.append((type(node.op), node.right))
        node = node.left
    return [(None, node), *reversed(links)]


def _as_variable(value: Any) -> Any:
    """A table's axis is never a parameter, so an unknown name is a misspelt variable."""
    return value.name if isinstance(value, Parameter) else value


def _operand(value: Any) -> Any:
    """A number, a statistic or an expression: something with arithmetic."""
    if isinstance(value, float | Statistic | Expression):
        return value
    return as_numeric(value)


def _compared(kind: type, left: Any, right: Any) -> Any:
    for side in (left, right):
        if isinstance(side, Constraint):
            raise InputError("A statement cannot be compared. For a range write a <= E(x) <= b.")
    if not any(isinstance(side, Statistic | Expression) for side in (left, right)):
        left = literal(left)
        if not left.names and not left.parameters and not literal(right).names:
            quoted = isinstance(left.detail, str)
            raise InputError(
                "The comparison involves no variable."
                + (f" To name a column, write column({brief(left)})." if quoted else "")
            )
    return _COMPARISONS[kind](left, right)


def _not_statements(parts: list[Any]) -> list[Any]:
    if any(isinstance(part, Statistic | Constraint) for part in parts):
        raise InputError(
            "Statements cannot be joined. List them separately, and all will hold; "
            "write a range as a <= E(x) <= b, and a condition as P(a, given=b)."
        )
    return parts


def _is_remainder(left: Any, right: Any, node: ast.BinOp) -> bool:
    """Python reads `50% - a` as a remainder too, of 50 by -a."""
    if isinstance(node.right, ast.UnaryOp) or any(isinstance(s, Statistic) for s in (left, right)):
        return False
    return isinstance(left, Expression) or isinstance(right, Expression)


def _unsupported(node: ast.AST) -> Any:
    hints: dict[type, str] = {
        ast.Subscript: ' Call with round brackets, as in E(x); name a column with column("a").',
        ast.Attribute: ' For a name with a dot in it, write column("a.b").',
        ast.IfExp: " Multiply by events instead, as in (x > 0)*a + (x <= 0)*b.",
        ast.Set: " Write a list in square brackets.",
    }
    words = {ast.LShift: "<<", ast.RShift: ">>"}
    what = words.get(type(node)) or brief(ast.unparse(node))  # type: ignore[arg-type]
    raise InputError(f"{what} is not part of the language.{hints.get(type(node), '')}")
