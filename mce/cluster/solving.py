"""Solving and bounding on partitions, by the code that does both in memory."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import numpy as np

from mce import finite
from mce.cluster.compiling import compile_partitioned, ground_of
from mce.cluster.measure import Inquiry, PartitionedMeasure
from mce.cluster.outcomes import PartitionedOutcomes
from mce.cluster.solution import PartitionedSolution
from mce.cluster.weighing import Weigher
from mce.compiling.model import Model, Params
from mce.finite.diagnosis import condition_masses
from mce.finite.solving import certified, fit_of
from mce.language.usage_errors import brief
from mce.spaces.base import not_in_memory
from mce.spaces.measure import TINY_MASS


def solve(
    model: Model, params: Params, method: str, solver: str, start: PartitionedSolution | None = None
) -> PartitionedSolution:
    if method in ("conic", "both"):
        model.space.require_in_memory("The conic engine", 'Use method="auto" or "newton".')
    compiled = compile_partitioned(model, params)
    answer = certified(compiled, "newton", solver)
    answer.note = "the rows stay in their Dask partitions"
    ground, outcomes = compiled.ground, answer.program.outcomes
    assert isinstance(outcomes, PartitionedOutcomes)
    if compiled.conditioned:
        masses = condition_masses(outcomes, attrgetter("p"))
        if masses.min() < TINY_MASS:  # to the engine, such a statement reads 0 = 0
            constraint = compiled.conditioned[masses.argmin()][0].constraint
            raise not_in_memory(
                f"{brief(constraint)}, whose condition has a probability below {TINY_MASS:g},"
            )
    attained, spread = answer.audit.attained[:, 0], answer.audit.spread[:, 0]
    # Dividing by the total would move masses past their caps.
    mass = 1.0 if compiled.caps else float(attained[0])
    sizes = np.abs(attained) + np.abs(answer.program.centre[:, 0]) + spread
    weigher = Weigher(ground.builder, outcomes.steps, mass)
    inquiry = Inquiry(ground, weigher, model.total, (attained / mass, sizes))
    return PartitionedSolution(model, params, fit_of(compiled, answer), ground, inquiry)


def bounds(model: Model, params: Params, statistic: Any) -> tuple[Any, Any]:
    return finite.bounds(model, params, statistic, compile_partitioned)


def prior_measure(model: Model, params: Params) -> PartitionedMeasure:
    ground = ground_of(model, params, [], [], np.empty((0, 1)))
    inquiry = Inquiry(ground, Weigher(ground.builder), model.total, (np.ones(1), np.ones(1)))
    return PartitionedMeasure(inquiry, of_prior=True)
