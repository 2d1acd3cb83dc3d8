"""Expressions and events: immutable trees of plain data.

The operations (`.op`) and their `.args`:

    constant variable parameter columns   leaves, with .value, .name or .keys
    statistic                             a leaf: .detail is a statistic inside a feature
    vector                                scalars side by side
    add                                   two or more terms; a - b is add(a, neg(b))
    neg mul div pow mod, and functions    one or two arguments: see `operations`
    apply                                 .function called on the arguments
    lt le gt ge eq ne                     events on two arguments
    and or                                events on two or more events
    not isin                              events on one argument; isin has .values
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from mce import limits
from mce.errors import InputError
from mce.language import usage_errors
from mce.language.expression.exact import LARGEST_WHOLE, Exact, form_of, whole_or_float, with_form
from mce.language.expression.literals import (
    is_labelled,
    plain_array,
    to_array,
    to_scalar,
    to_vector,
)
from mce.language.expression.operations import OPERATIONS, STEEP
from mce.language.expression.overloading import Operators
from mce.language.expression.printing import text
from mce.language.expression.structure import in_component_order
from mce.language.expression.ufuncs import from_ufunc
from mce.language.usage_errors import brief

NOTHING: frozenset[str] = frozenset()
# Among an expression's `parameters` if a statistic stands in it, whose value is not yet known.
STATISTIC = "a statistic"
# A power up to this stays within the floats for numbers of any ordinary size.
_LARGEST_TAME_POWER = 16


class Expression(Operators["Expression", "Event"]):
    """A function of the outcome, and perhaps of parameters.

    `names` are the variables it reads and `parameters` the parameters. `width` is None for a
    scalar and the number of components for a vector. `detail` is whatever else defines the node.
    It `is_steep` if some part of it, such as a factorial, easily leaves the range of floats.
    """

    __slots__ = (
        "_key", "args", "depth", "detail", "is_steep", "names", "op", "parameters", "size", "width"
    )  # fmt: skip

    def __init__(self, op: str, args: tuple[Expression, ...] = (), detail: Any = None) -> None:
        if len(args) > 2:
            names = NOTHING.union(*[arg.names for arg in args])
            parameters = NOTHING.union(*[arg.parameters for arg in args])
        elif args:
            first, last = args[0], args[-1]
            names, parameters = first.names or last.names, first.parameters or last.parameters
            if last.names and last.names is not names:
                names = names | last.names
            if last.parameters:
                parameters = parameters | last.parameters
        else:
            names = parameters = NOTHING
        self.args: tuple[Expression, ...] = args
        self.names: frozenset[str] = names
        self.parameters: frozenset[str] = parameters
        self._describe(op, args, detail)

    def _describe(self, op: str, args: tuple[Expression, ...], detail: Any) -> None:
        width, depth, size = None, 0, 1
        steep = op in STEEP or (op == "pow" and not _is_small(args[1]))
        for arg in args:
            size += arg.size
            steep = steep or arg.is_steep
            if arg.depth >= depth:
                depth = arg.depth if op == "add" == arg.op else arg.depth + 1
            if arg.width is not None:
                width = common_width(width, arg.width)
        if depth > limits.MAX_EXPRESSION_DEPTH:
            raise too_deep()
        if size > limits.MAX_EXPRESSION_SIZE:
            raise InputError(
                f"The expression has more than {limits.MAX_EXPRESSION_SIZE:,} operations. "
                "Compute it in a function and pass that to apply."
            )
        self.op: str = op
        self.detail: Any = detail
        self.width: int | None = len(args) if op == "vector" else width
        self.depth: int = depth
        self.size: int = size
        self.is_steep: bool = steep
        self._key: Hashable = None

    @property
    def key(self) -> Hashable:
        """A hashable value that is equal for expressions of the same structure."""
        if self._key is None:
            detail = self.detail
            if isinstance(self, Constant):
                detail = self.literal if self.width is None else tuple(self.literal)
            elif self.op == "statistic":
                detail = detail.key
            elif self.op == "apply":
                detail = id(detail)
            self._key = (self.op, detail, *[arg.key for arg in self.args])
        return self._key

    @property
    def varies(self) -> bool:
        """Whether it is known to depend on the outcome, or else holds a statistic."""
        return bool(self.names - self.parameters) or STATISTIC in self.parameters

    def with_args(self, args: tuple[Expression, ...]) -> Expression:
        """The same operation on other arguments."""
        return type(self)(self.op, args, self.detail)

    def isin(self, values: Iterable[Any]) -> Event:
        """The event that this takes one of the listed numbers or labels."""
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise usage_errors.SpellingError(f"isin takes a list of values: isin([{values!r}]).")
        if not isinstance(values, list | tuple):
            return Membership("isin", (self,), tuple(to_array(values, "isin").tolist()))
        given = [whole_or_float(_as_member(value)) for value in values]
        plain = to_array(given, "isin").tolist()
        members = [own if isinstance(own, Exact) else each for own, each in zip(given, plain)]
        return Membership("isin", (self,), tuple(members))

    def between(self, lo: Any, hi: Any) -> Event:
        """The event lo <= self <= hi."""
        return (self >= lo) & (self <= hi)

    def _operand(self, other: Any) -> Any:
        if type(other) is float or type(other) is int:
            return Constant(other)
        if isinstance(other, Expression):
            return other
        if getattr(other, "__array_ufunc__", True) is None:
            # Beside a parameter, a statistic makes a statistic, and knows how.
            return literal(other) if self.varies and _is_statistic(other) else NotImplemented
        if is_labelled(other):
            other = in_component_order(other, self)
        return literal(other)

    def _arithmetic(self, op: str, other: Any, reflected: bool = False) -> Expression:
        if op == "matmul" and getattr(other, "ndim", 1) == 2:
            lines = other if reflected else other.T
            return literal([self @ line for line in _rows(lines)])
        operand = self._operand(other)
        if operand is NotImplemented:
            return operand
        if not operand.names and type(other) is not float and type(other) is not int:
            _require_number(other, operand)
        left, right = (operand, self) if reflected else (self, operand)
        if op in ("mul", "div", "pow", "mod"):
            return Expression(op, (left, right))
        if op == "add":
            return add(left, right)
        if op == "matmul":
            return _inner_product(left, right)
        return add(left, -right) if op == "sub" else Expression("floor", (left / right,))

    def _compare(self, op: str, other: Any) -> Event:
        operand = self._operand(other)
        return operand if operand is NotImplemented else Event(op, (self, operand))

    def __neg__(self) -> Expression:
        return self.args[0] if self.op == "neg" else Expression("neg", (self,))

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return Expression("abs", (self,))

    def __and__(self, other: Any) -> Event:
        return join("and", (self, other))

    def __or__(self, other: Any) -> Event:
        return join("or", (self, other))

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Event:
        if not isinstance(self, Event):
            raise usage_errors.needs_parentheses("~")
        return Event("not", (self,))

    def __float__(self) -> float:
        if self.names or self.parameters or self.width is not None:
            raise usage_errors.SpellingError(
                f"{brief(self)} is not a number. Use mce.log, mce.exp and the like in place "
                "of the math module's, or mce.apply for a function of your own."
            )
        if not self.args:
            _require_number(None, self)
            return self.detail
        values: list[Any] = [np.float64(float(arg)) for arg in self.args]
        operation = OPERATIONS[self.op].numpy
        with np.errstate(all="ignore"):
            if self.op in ("add", "and", "or"):
                return float(functools.reduce(operation, values))
            if self.op == "apply":
                return float(operation(self.detail, *values))
            return float(operation(*values, *[self.detail] * (self.op == "isin")))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        side = 0 if isinstance(inputs[0], Expression) else 1
        return from_ufunc(ufunc, method == "__call__" and not options, inputs, side, call)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.op, self.args, self.detail) if self.args else (self.detail,)

    def __repr__(self) -> str:
        return text(self)


class Event(Expression):
    """A set of outcomes. It counts as 0 or 1 in arithmetic."""

    __slots__ = ()


class Membership(Event):
    """The event that an expression takes one of `values`."""

    __slots__ = ()

    @property
    def values(self) -> tuple[Any, ...]:
        return self.detail


class Applied(Expression):
    """A user's vectorised `function` of other expressions."""

    __slots__ = ()

    @property
    def function(self) -> Any:
        return self.detail


class Sum(Expression):
    """A flat sum. Sums in it are opened on first use, so adding term by term takes linear time."""

    __slots__ = ("_parts",)

    def __init__(self, op: str, args: tuple[Expression, ...], detail: Any = None) -> None:
        self._parts = args
        if Sum in map(type, args):
            self._describe(op, args, detail)
        else:
            Expression.__init__(self, op, args)

    def __getattr__(self, attribute: str) -> Any:
        if attribute not in ("args", "names", "parameters"):
            raise AttributeError(f"An expression has no attribute {attribute!r}.")
        self._parts = gathered(self._parts, Sum)
        Expression.__init__(self, "add", self._parts)
        return getattr(self, attribute)


class Leaf(Expression):
    __slots__ = ()

    def _define(
        self,
        op: str,
        detail: Any,
        names: frozenset[str] = NOTHING,
        parameters: frozenset[str] = NOTHING,
        width: int | None = None,
    ) -> None:
        self.op, self.detail, self.width = op, detail, width
        self.names, self.parameters = names, parameters
        self.args, self.depth, self.size, self._key = (), 0, 1, None
        self.is_steep = False


class Constant(Leaf):
    """A float, a label, or a 1-D array of either.

    `exact` is the same with any exact forms kept: see `exact.form_of`. For a vector that has some,
    it is a list.
    """

    __slots__ = ("exact",)
    exact: Any

    def __init__(self, value: Any) -> None:
        width = None
        if type(value) is float:
            self.exact = value
        elif type(value) is int and abs(value) < LARGEST_WHOLE:
            self.exact = value = float(value)
        elif isinstance(value, list | tuple | range) or getattr(value, "shape", None):
            items, value = getattr(value, "exact_items", None) or value, to_vector(value)
            width = len(value)
            formed = value.dtype.kind == "f" and _has_forms(items, value)
            self.exact = [_exact_scalar(item) for item in items] if formed else value
        else:
            self.exact = _exact_scalar(value)
            value = float(self.exact) if isinstance(self.exact, float) else self.exact
        self._define("constant", value, NOTHING, NOTHING, width)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (self.exact,)

    @property
    def value(self) -> Any:
        return self.detail

    @property
    def literal(self) -> Any:
        """The value, or a list of them, with an int for each whole number that a float rounds."""
        if isinstance(self.exact, np.ndarray):
            return self.exact.tolist()
        return list(map(whole_or_float, self.exact)) if self.width else whole_or_float(self.exact)

    @property
    def is_label(self) -> bool:
        if self.width is None:
            return type(self.detail) is not float
        return self.detail.dtype.kind != "f"

    def __neg__(self) -> Expression:
        _require_number(None, self)
        exact = self.exact
        return Constant([-item for item in exact] if isinstance(exact, list) else -exact)


def _has_forms(items: Any, floats: np.ndarray) -> bool:
    if isinstance(items, list | tuple) and not {Exact, Fraction}.isdisjoint(map(type, items)):
        return True
    return bool((np.abs(floats[np.isfinite(floats)]) >= LARGEST_WHOLE).any())


def _exact_scalar(value: Any) -> Any:
    """A label, or a float that keeps any digits of the value which it cannot hold."""
    if isinstance(value, Exact):
        return value
    scalar = to_scalar(value)
    if isinstance(value, int | np.integer) and abs(scalar) >= LARGEST_WHOLE:
        return with_form(float(scalar), Fraction(int(value)))
    return with_form(float(scalar), form_of(value)) if isinstance(value, Fraction) else scalar


class Variable(Leaf):
    """A coordinate of the outcome, or a column of a sample, known by its name."""

    __slots__ = ()

    def __init__(self, name: str) -> None:
        self._define("variable", name, frozenset((_checked_name(name),)))

    @property
    def name(self) -> str:
        return self.detail


class Parameter(Leaf):
    """A number that is given in `params` when the problem is solved or swept.

    Parameters
    ----------
    name
        Its key in `params`.

    Raises
    ------
    InputError
        If the name is not a string.

    Examples
    --------
    >>> E("x") == 2 * Parameter("m")
    E(x) == 2*m
    """

    __slots__ = ()

    def __init__(self, name: str) -> None:
        self._define("parameter", name, NOTHING, frozenset((_checked_name(name),)))

    @property
    def name(self) -> str:
        return self.detail


class InnerStatistic(Leaf):
    """A statistic inside a feature. It stands for its pinned value, or in a query its own."""

    __slots__ = ()

    def __init__(self, statistic: Any) -> None:
        statistic.terms  # noqa: B018 (a table has none, and says so)
        self._define("statistic", statistic, NOTHING, frozenset((STATISTIC,)), statistic.width)


def _as_member(value: Any) -> Any:
    """A constant expression, such as sqrt(2), as its number."""
    is_constant = isinstance(value, Expression) and not value.names and not value.parameters
    return constant_value(value) if is_constant else value


def _is_statistic(value: Any) -> bool:
    return hasattr(type(value), "read_target")


def _is_small(exponent: Expression) -> bool:
    scalar = exponent.op == "constant" and type(exponent.detail) is float
    return scalar and abs(exponent.detail) <= _LARGEST_TAME_POWER


def component(expression: Expression, index: int) -> Expression:
    """One component of a vector. A scalar is each of its own components."""
    if expression.width is None:
        return expression
    if expression.op == "columns":
        return Variable(expression.detail[index])
    if isinstance(expression, Constant):
        return Constant(expression.exact[index])
    if expression.op == "statistic":
        return InnerStatistic(expression.detail.component(index))
    if expression.op == "vector":
        return expression.args[index]
    return expression.with_args(tuple([component(arg, index) for arg in expression.args]))


def _inner_product(left: Expression, right: Expression) -> Expression:
    if left.width is None or right.width is None:
        raise usage_errors.SpellingError(
            '@ multiplies two vectors, as in sample[["a", "b"]] @ [0.4, 0.6]. For a single '
            "value write *."
        )
    width = common_width(left.width, right.width) or 0
    return add(*[component(left, index) * component(right, index) for index in range(width)])


def _rows(matrix: Any) -> list[Any]:
    """A matrix's rows. Those of a data frame keep their labels."""
    if hasattr(matrix, "iterrows"):
        return [row for _, row in matrix.iterrows()]
    return list(plain_array(matrix))


def add(*terms: Expression) -> Expression:
    """The flat sum of the terms, without zeros."""
    kept = tuple([t for t in terms if t.op != "constant" or not _is_zero(t)])
    return Sum("add", kept) if len(kept) > 1 else (kept or terms)[0]


def _is_zero(constant: Any) -> bool:
    return type(constant.exact) is float and constant.exact == 0


def call(name: str, *arguments: Any) -> Expression:
    """A function of the language, by its name."""
    return Expression(name, tuple(map(as_expression, arguments)))


def gathered(parts: tuple[Any, ...], nested: type[Any]) -> tuple[Any, ...]:
    """The parts in order, with each one of the `nested` type replaced by its own parts."""
    terms, pending = [], list(parts)
    while pending:
        part = pending.pop()
        if isinstance(part, nested):
            pending.extend(part._parts)
        else:
            terms.append(part)
    return tuple(reversed(terms))


def join(op: str, events: Iterable[Any]) -> Event:
    """The flat intersection ("and") or union ("or") of events."""
    parts: list[Expression] = []
    for event in events:
        if isinstance(event, bool | np.bool_):
            raise usage_errors.plain_boolean(event, "an event")
        if not isinstance(event, Event):
            raise usage_errors.needs_parentheses("&" if op == "and" else "|")
        parts.extend(event.args if event.op == op else (event,))
    return Event(op, tuple(parts))


def literal(value: Any) -> Expression:
    """A constant, or the vector of a list. Strings are labels here."""
    if isinstance(value, Expression):
        return value
    if _is_statistic(value):
        return InnerStatistic(value)
    if isinstance(value, list | tuple) and any(isinstance(item, Expression) for item in value):
        items = tuple(item if isinstance(item, Expression) else as_numeric(item) for item in value)
        if any(item.width is not None for item in items):
            raise InputError("The components of a vector must be scalars, not vectors.")
        return Expression("vector", items)
    return Constant(value)


_read_text: Callable[[str, Any], Any]


def read_text_with(parse: Callable[[str, Any], Any]) -> None:
    """Give expressions their parser, which itself is built on them."""
    global _read_text
    _read_text = parse


def as_expression(value: Any) -> Expression:
    """An expression from a number, a list, an array or text."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, str):
        return as_expression(_read_text(value, None))
    if isinstance(value, list | tuple) and any(isinstance(item, str) for item in value):
        value = [as_expression(item) for item in value]
    return as_numeric(value)


def constant_value(value: Any) -> float:
    """A number, text or an expression without variables as a float, with its exact form."""
    if type(value) is float:
        return value
    expression = as_expression(_read_text(value, ()) if isinstance(value, str) else value)
    return with_form(float(expression), form_of(expression))


def common_width(first: int | None, second: int | None) -> int | None:
    """The width of a combination of two scalars or vectors."""
    if first is not None and second is not None and first != second:
        raise InputError(f"Vectors of {first} and {second} components cannot be combined.")
    return second if first is None else first


def too_deep() -> InputError:
    return InputError(
        f"The expression is nested more than {limits.MAX_EXPRESSION_DEPTH} deep. "
        "Simplify it, or compute it in a function and pass that to apply."
    )


def as_numeric(value: Any) -> Expression:
    """An operand of arithmetic. A string is a label here, and so refused."""
    expression = literal(value)
    _require_number(value, expression)
    return expression


def _require_number(value: Any, expression: Expression) -> None:
    if isinstance(value, bool | np.bool_):
        raise usage_errors.plain_boolean(value, "an expression or an event")
    if isinstance(expression, Constant) and expression.is_label:
        raise usage_errors.SpellingError(
            f"{brief(expression)} is not a number, so it has no place in arithmetic. "
            "Labels can be compared, with ==, != and isin."
        )


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise InputError(f'A name must be a string such as "x", not {brief(repr(name))}.')
    return name
