"""The set over which an integral runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mce.language.evaluation.walker import unknown_variable
from mce.language.expression.nodes import Expression, join
from mce.language.expression.trees import components
from mce.language.expression.variables import Discrete, Integer
from mce.quadrature.algebra import with_logarithms_split
from mce.quadrature.discrete.encoding import codes_of, encoded
from mce.quadrature.discrete.gamma_ratios import with_gamma_ratios_as_betas
from mce.quadrature.points import Points
from mce.quadrature.preparing import prepare


@dataclass(frozen=True)
class Domain:
    """The variables, their intervals, and the event that cuts out a region of them.

    Each of `floors` keeps only the patches on which it is not negative. `marks` are events that
    only add cuts, around peaks that a mesh might miss. `nearest` is the logarithm of the least
    distance from a cut at which expressions are evaluated. Cuts that go on for ever, as those of
    sin(x) > 0 do, are made only within the `focus`, which has an interval for each variable.
    """

    names: tuple[str, ...]
    ends: tuple[tuple[float, float], ...]
    where: Expression | None = None
    floors: tuple[Expression, ...] = ()
    marks: tuple[Expression, ...] = ()
    nearest: float = -280.0  # a square of that distance is still a float
    marginals: tuple[tuple[str, Any], ...] = ()  # the Density that a variable is stated to have
    is_coupled: bool = False  # whether even a sum of features ties its variables together
    focus: tuple[tuple[float, float], ...] | None = None
    integers: tuple[str, ...] = ()
    # The name and the declared values of each Discrete variable. Labels stand as their positions.
    levels: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    @classmethod
    def of(cls, space: Any, params: Mapping[str, Any] | None = None) -> Domain:
        levels = {v.name: tuple(v.values.tolist()) for v in space if isinstance(v, Discrete)}
        codes = {name: codes_of(values).tolist() for name, values in levels.items()}
        ends = [(min(c), max(c)) if (c := codes.get(v.name)) else (v.lo, v.hi) for v in space]
        integers = tuple([variable.name for variable in space if isinstance(variable, Integer)])
        where = None if space.where is None else encoded(space.where, integers, levels, params)
        where = None if where is None else prepare(where, params)
        listed = tuple(levels.items())
        return cls(space.names, tuple(ends), where, integers=integers, levels=listed)

    @property
    def is_plain(self) -> bool:
        """Whether all its variables are continuous."""
        return not self.integers and not self.levels

    @cached_property
    def listed(self) -> dict[str, np.ndarray]:
        """The numbers that each Discrete variable takes, in order of size."""
        return {name: np.sort(codes_of(values)) for name, values in self.levels}

    def require_variables(self, expression: Expression) -> None:
        for name in sorted(expression.names - set(self.names)):
            raise unknown_variable(name, self.names)

    def means(
        self, mean: Callable[[Expression], float], expression: Expression, params: Mapping[str, Any]
    ) -> Any:
        """A user's expression averaged by `mean`, which takes one prepared component at a time."""
        self.require_variables(expression)
        with np.errstate(all="ignore"):
            parts = [self.prepare(part, params) for part in components(expression)]
            means = [mean(part) if part.names else float(part) for part in parts]
        return means[0] if expression.width is None else np.array(means)

    def prepare(self, node: Expression, params: Mapping[str, Any] | None = None) -> Expression:
        """A user's scalar expression, ready for the rules and densities of this domain."""
        if self.is_plain and len(self.names) > 2:
            positive = frozenset(name for name, (lo, _) in zip(self.names, self.ends) if lo >= 0)
            return with_logarithms_split(prepare(node, params), positive)
        if self.is_plain:
            return prepare(node, params)
        node = prepare(encoded(node, self.integers, dict(self.levels), params), params)
        return with_gamma_ratios_as_betas(node)

    @cached_property
    def region(self) -> Expression | None:
        """The event that `where` and the floors hold, if there are any."""
        events: list[Any] = [floor >= 0.0 for floor in self.floors]
        events += [] if self.where is None else [self.where]
        return join("and", events) if len(events) > 1 else next(iter(events), None)

    def holds(self, points: Points) -> Any:
        """Which of the points meet `where` and the floors, and are whole where they must be."""
        inside = True if self.where is None else points.value(self.where) == 1
        for name in self.integers:
            inside = inside & (points.columns[name] % 1 == 0)
        for floor in self.floors:
            inside = inside & (points.number(floor) >= 0)
        return inside
