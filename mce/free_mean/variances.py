"""A model's statements about variances with free means, and the linear ones that stand for them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mce.compiling.model import Model, Params
from mce.errors import Error
from mce.language.evaluation.values import evaluate_constant
from mce.language.expression.nodes import Event, Expression, Parameter, literal
from mce.language.lowering.free_variance import FreeVariance
from mce.language.statements.queries import Measure, value_of
from mce.language.statements.statistics import E
from mce.program.arrays import LAST_BITS
from mce.results.solution import Solution
from mce.spaces.priors import weighted


@dataclass(frozen=True, eq=False)
class Mean:
    """A free mean, and the name of the parameter that stands for it."""

    name: str
    feature: Expression
    condition: Event | None

    def of(self, solution: Solution, power: float = 1.0, centre: float = 0.0) -> float:
        """The mean of (f − centre)^power."""
        deviation = self.feature - centre
        statistic = E(deviation if power == 1 else deviation**power, self.condition)
        return float(value_of(statistic, solution._measure(), solution.params))

    def excess(self, solution: Solution, centre: float) -> float:
        """The share of the mean square about the centre that is not variance."""
        drift = self.of(solution, 1.0, centre)
        return drift**2 / self.of(solution, 2.0, centre) if drift else 0.0

    def drift(self, solution: Solution) -> tuple[float, float]:
        """How far the mean is from its centre, and the distance that is only the solver's error."""
        centre = solution.params[self.name]
        spread = np.sqrt(self.of(solution, 2.0, centre))
        noise = solution.certificate.limit.value / 10 * spread + LAST_BITS * abs(centre)
        return self.of(solution, 1.0, centre), noise


class Variances:
    """`parts` has the statements by position, and `means` their means by key."""

    def __init__(self, model: Model) -> None:
        self.model = model
        parts = {statement.position: statement.parts[0] for statement in model.statements}
        self.parts = {at: part for at, part in parts.items() if isinstance(part, FreeVariance)}
        self.means: dict[Hashable, Mean] = {}
        for part in self.parts.values():
            for key, feature in part.means:
                name = f"free mean {len(self.means)}"
                self.means.setdefault(key, Mean(name, feature, part.condition))

    def means_of(self, part: FreeVariance) -> list[Mean]:
        """One for each component."""
        return [self.means[key] for key, _ in part.means]

    def extremes(self, mean: Mean, params: Params) -> list[float] | None:
        """The least and greatest value of a feature with no condition, on outcomes in memory."""
        space = self.model.space
        if space.is_continuous or space.is_partitioned or mean.condition is not None:
            return None
        uniform = weighted(space, None, params)
        return [float(uniform.quantile(mean.feature, level)) for level in (0, 1)]

    def centre(self, part: FreeVariance, values: Params | None = None) -> Expression:
        """The statement's means as parameters, or at their values."""
        names = [mean.name for mean in self.means_of(part)]
        centres = [Parameter(name) if values is None else values[name] for name in names]
        return literal(centres if part.feature.width else centres[0])

    def stating(self, linear: Callable[[FreeVariance], Any], *more: Any) -> Model:
        """The model with a linear statement in the place of each of these."""
        constraints = list(self.model.constraints)
        for position, part in self.parts.items():
            # Messages about it should show the statement as the user wrote it.
            stated = constraints[position]
            constraints[position] = linear(part).changed(source=str(stated), label=stated.label)
        return self.model.stating([*constraints, *more])

    def centres(self, measure: Measure | None, params: Params) -> dict[str, float]:
        """The free means under a measure, with 0 for one that does not exist."""
        found = {mean.name: 0.0 for mean in self.means.values()}
        if measure is None:
            return found
        for mean in self.means.values():
            with suppress(Error):
                centre = value_of(E(mean.feature, mean.condition), measure, params)
                found[mean.name] = float(centre) if np.isfinite(centre) else 0.0
        return found

    def optimal_centres(self, found: Solution) -> dict[str, float]:
        """The means under an optimum, or the centres that gave it, where those are as good.

        Near the greatest variance, the last digits of a centre move the solution's mean far.
        """
        centres = self.centres(found._measure(), found.params)
        for mean in self.means.values():
            centre = found.params[mean.name]
            with suppress(Error):
                if 0 < mean.excess(found, centre) <= found.certificate.limit.value / 10:
                    centres[mean.name] = centre
        return centres

    def soft_excess(self, solution: Solution, centres: Params) -> float:
        """The greatest share by which a penalised mean square is not the variance."""
        soft = [
            m for part in self.parts.values() if part.sd is not None for m in self.means_of(part)
        ]
        return max((mean.excess(solution, centres[mean.name]) for mean in soft), default=0.0)

    def linear_model(self, measure: Measure, params: Params, centres: Params) -> Model:
        """The user's model with each variance about its centre, if finite under the measure.

        At an optimum, the multiplier of the mean is 0, so this needs no statement to pin it.
        """

        def linear(part: FreeVariance) -> Any:
            stated = part.about(self.centre(part, centres))
            finite = np.isfinite(value_of(stated.statistic, measure, params)).all()
            return stated if finite else part.about(0.0, floor=False, ceiling=False)

        pairs = zip(self.stating(linear).statements, self.model.constraints)
        return replace(self.model, statements=[replace(s, constraint=c) for s, c in pairs])

    def violations(self, measure: Measure, params: Params, side: str = "") -> dict[int, float]:
        """By position, each statement's miss relative to the sizes of its terms.

        A `side`, "floor" or "ceiling", leaves out the other. Only then does a soft target count.
        """
        centres, found = self.centres(measure, params), {}
        for position, part in self.parts.items():
            if part.sd is not None and not side:
                continue
            sides = {"floor": side != "ceiling", "ceiling": side != "floor"}
            stated = replace(part, sd=None).about(self.centre(part, centres), **sides)
            lower, upper = (evaluate_constant(end, params) for end in (stated.lower, stated.upper))
            value, rest = value_of(stated.statistic, measure, params), 0.0
            if part.rest is not None:
                rest = value_of(E(part.rest, part.condition), measure, params)
            with np.errstate(all="ignore"):
                target = np.clip(value, lower, upper)
                size = np.abs(value - rest) + np.abs(rest) + np.abs(target)
                misses = np.where(value == target, 0, np.abs(value - target) / size)
            found[position] = float(np.nan_to_num(misses, nan=np.inf).max())
        return found

    def violation(self, solution: Solution, side: str = "") -> float:
        return max(self.violations(solution._measure(), solution.params, side).values(), default=0)

    def hold_in(self, solution: Solution, side: str = "") -> bool:
        return self.violation(solution, side) <= solution.certificate.limit.value
