"""A problem once its statements are in linear form, and the values of its parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from mce.errors import InputError, suggestion
from mce.language.expression.exact import LARGEST_WHOLE
from mce.language.expression.nodes import Expression, Parameter
from mce.language.lowering.free_variance import FreeVariance
from mce.language.lowering.linear import lower, with_pinned_moments
from mce.language.lowering.parameters import parameters_of
from mce.language.lowering.parts import Cells, Custom, MarginalMean, Statement
from mce.language.statements.combinations import Statistic
from mce.language.statements.constraints import Constraint
from mce.language.text.resolving import as_constraint
from mce.language.usage_errors import brief
from mce.program.divergences import Member, divergence_named
from mce.spaces import Sample, Space
from mce.spaces.frames import is_pandas
from mce.spaces.functions import required_arguments
from mce.spaces.priors import snapshot

# A float, or in a sweep an array with a value per member.
Params = Mapping[str, Any]
# A quoted parameter, a label, or a name that is not called.
_WORDS = re.compile(r"""parameter\(['"](.*?)['"]\)|'[^']*'|"[^"]*"|\b([^\W\d]\w*)\b(?!\()""")


@dataclass
class Model:
    """What a back end is given. `prior` is in the form that the user gave it."""

    space: Space | Sample
    constraints: list[Constraint]
    statements: list[Statement]
    prior: Any
    direction: Member
    title: str | None = None
    marginal_mean: MarginalMean | None = None  # the moments that a whole marginal pins

    def __post_init__(self) -> None:
        self._kinds = {type(statement.parts[0]) for statement in self.statements}

    @classmethod
    def of(
        cls,
        space: Space | Sample,
        constraints: Any,
        prior: Any,
        direction: Any,
        title: str | None,
        marginal_mean: MarginalMean | None = None,
    ) -> Model:
        if hasattr(constraints, "keys"):
            raise InputError("Give the statements as a list, and name one with .named(label).")
        if isinstance(constraints, str) or not hasattr(constraints, "__iter__"):
            constraints = [constraints]
        names = dict.fromkeys(space.names)
        parsed = [as_constraint(constraint, names) for constraint in constraints]
        if isinstance(space, Sample):
            space.check_statements(parsed)
            space.expect_tables(parsed)
        prior, divergence = snapshot(prior), divergence_named(direction)
        statements = lower(parsed, *_context(space, marginal_mean))
        return cls(space, parsed, statements, prior, divergence, title, marginal_mean)

    def stating(self, constraints: list[Constraint]) -> Model:
        """The same space, prior and direction under other statements."""
        statements = lower(constraints, *_context(self.space, self.marginal_mean))
        return replace(self, constraints=constraints, statements=statements)

    def has(self, kind: type) -> bool:
        """Whether some statement comes down to a part of this type."""
        return kind in self._kinds

    @property
    def is_linear(self) -> bool:
        """Whether the statements are one program for Newton: no Convex, and no free mean."""
        return not (self.has(Custom) or self.has_free_mean)

    @property
    def has_free_mean(self) -> bool:
        return FreeVariance in self._kinds

    @property
    def quickest_method(self) -> str:
        return "auto" if self.has(Custom) else "newton"

    def require_linear(self, operation: str) -> None:
        for statement in self.statements:
            if isinstance(statement.parts[0], Custom | FreeVariance):
                raise InputError(
                    f"{operation} need linear statements, and {brief(statement.constraint)} is "
                    "not one."
                )

    def parameters(self, *also: Any) -> set[str]:
        """The words of the model and of `also` that could name a parameter."""
        parts = [*self.constraints, self.space.where, self.prior, *also]
        kinds = (str, Expression, Statistic, Constraint)
        text = " ".join(str(part) for part in parts if isinstance(part, kinds))
        words = {quoted or bare for quoted, bare in _WORDS.findall(text)}
        words.update(*[required_arguments(part) for part in parts if callable(part)])
        return words - {"", *self.space.names}

    def free_names(self, free: Any) -> list[str]:
        """The names in `free`, which is one parameter or several, each of which is used."""
        if type(free) is tuple and not free:
            return []
        is_one = isinstance(free, (str, Expression)) or not hasattr(free, "__iter__")
        items = [free] if is_one else free
        names = [item.name if isinstance(item, Parameter) else item for item in items]
        used = set().union(*map(parameters_of, self.statements)) if names else set()
        for name in names:
            if not isinstance(name, str):
                raise InputError(
                    f"free takes the names of parameters, as in free=['m']; got {name!r}."
                )
            if name in self.space.names:
                raise InputError(f"{name!r} is a variable of the space, so it cannot be free.")
            if name not in used and name not in self.parameters():
                hint = suggestion(name, self.parameters())
                raise InputError(f"The problem has no parameter {name!r} to set free.{hint}")
        return list(dict.fromkeys(names))

    def linear_form(self, statistic: Statistic) -> Statistic:
        """A statistic such as Var as a mean, from the moments that the statements pin."""
        context = _context(self.space, self.marginal_mean)
        return with_pinned_moments(statistic, self.constraints, *context)

    @property
    def total(self) -> float | None:
        """The total of the first Counts, if there is one."""
        parts = (statement.parts[0] for statement in self.statements)
        return next((part.total for part in parts if isinstance(part, Cells) and part.total), None)


def _context(space: Space | Sample, marginal_mean: MarginalMean | None) -> tuple[Any, ...]:
    """What lowering needs to know about the space."""
    if space.is_continuous:
        return None, cast(Space, space).variables, marginal_mean
    return (partial(_levels, space),)


def _levels(space: Space | Sample, name: str) -> tuple[Any, bool]:
    if isinstance(space, Sample) and space.where is not None:
        if space.where.parameters:
            raise InputError("A sample whose where= has a parameter has no fixed levels.")
        space = space.kept()
    return space.levels(name)


def read_params(given: Any, defaults: Params, arrays: bool) -> dict[str, Any]:
    """Finite floats by name; with `arrays`, also one-dimensional arrays of one common length."""
    if given is not None and not hasattr(given, "items"):
        raise InputError("params maps each parameter's name to its value, as in {'mu': 4.5}.")
    params, index = {}, None
    for key, value in [*defaults.items(), *(() if given is None else given.items())]:
        name = key.name if isinstance(key, Parameter) else str(key)
        if is_pandas(value, "Series"):
            index = value.index if index is None else index
            if not value.index.equals(index) and set(value.index) == set(index):
                raise InputError(
                    f"The parameter {name!r} has the index of another, in another order. Align "
                    "them in a DataFrame, or pair them by position with .to_numpy()."
                )
        params[name] = _read_value(name, value)
    lengths = {name: len(value) for name, value in params.items() if isinstance(value, np.ndarray)}
    if lengths and not arrays:
        raise InputError(
            f"The parameter {next(iter(lengths))!r} has several values. Give one, or use sweep."
        )
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"Parameters are paired by position, so need equal lengths: {listed}.")
    return params


def _read_value(name: str, value: Any) -> Any:
    if type(value) is float and math.isfinite(value):
        return value
    try:
        array: np.ndarray = np.ma.filled(np.ma.array(value, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"The parameter {name!r} must be a number, or several.") from None
    if array.ndim > 1 or not array.size:
        raise InputError(f"The values of {name!r} must be a flat list that is not empty.")
    if not np.isfinite(array).all():
        place = f" at position {np.isfinite(array).argmin()}" if array.ndim else ""
        raise InputError(f"The parameter {name!r} is not a finite number{place}.")
    if np.abs(array).max() >= LARGEST_WHOLE:
        for item in np.ravel(np.array(value, dtype=object)):
            if isinstance(item, int | np.integer) and int(item) != float(item):
                raise InputError(
                    f"The parameter {name!r} would round {item}, as parameters are floats. Write "
                    "that number into the statement, or pass float(...) if rounding does no harm."
                )
    return array if array.ndim else float(array)


def batch_size(params: Params) -> int | None:
    """How many values the swept parameters have, if any is swept."""
    return next((len(value) for value in params.values() if isinstance(value, np.ndarray)), None)


def members_of(params: Params, members: int | slice) -> dict[str, Any]:
    """The parameters of one member, or of a run of them."""
    chosen = {k: v[members] if isinstance(v, np.ndarray) else v for k, v in params.items()}
    return {name: value if np.ndim(value) else float(value) for name, value in chosen.items()}


def params_text(params: Params) -> str:
    return ", ".join(f"{name}={value:.10g}" for name, value in params.items())
